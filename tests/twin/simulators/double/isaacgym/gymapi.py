"""The calls. Where the manual sets a rule or the double has no model of a setting, it asserts."""

import copy
import os
import signal
import time
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np

from . import geometry, structs
from .structs import *  # noqa: F403

FAULT = os.environ.get("DOUBLE_FAULT")
engine = import_module(f"isaacgym.engine_{os.environ.get('DOUBLE_ENGINE', 'mujoco')}")


def acquire_gym():
    return Gym()


def _depth_first(urdf, link):
    """The joints below a link, with siblings sorted by name, backwards so that no robot's own order is the same."""
    below = [joint for joint in urdf.findall("joint") if joint.find("parent").get("link") == link]
    for joint in sorted(below, key=lambda joint: joint.get("name"), reverse=True):
        yield joint
        yield from _depth_first(urdf, joint.find("child").get("link"))


def _body_properties(link):
    body = structs.RigidBodyProperties()
    body.mass = float(link.find("inertial/mass").get("value"))
    body.com = structs.Vec3(*map(float, link.find("inertial/origin").get("xyz").split()))
    return body


def _shares_in(tensor, sim):
    """Each actor with its part of a tensor."""
    return zip(sim.actors, tensor.memory().reshape(len(sim.actors), -1))


class Gym:
    _sim = None

    def create_sim(self, compute_device, graphics_device, kind, params):
        assert Gym._sim is None, "a process has one simulation at a time"
        assert kind == structs.SIM_PHYSX and params.up_axis == structs.UP_AXIS_Z and params.substeps == 1
        if FAULT == "crash":
            print("[Error] no such device")
            os.kill(os.getpid(), signal.SIGSEGV)
        graphics = graphics_device >= 0 and FAULT != "no_vulkan"
        Gym._sim = SimpleNamespace(params=params, graphics=graphics, mesh=None, boxes=[], friction=0, actors=[])
        Gym._sim.cameras, Gym._sim.tensors, Gym._sim.running = [], None, False
        return Gym._sim

    def add_triangle_mesh(self, sim, vertices, triangles, params):
        assert vertices.dtype == np.float32 and vertices.shape == (3 * params.nb_vertices,)
        assert triangles.dtype == np.uint32 and triangles.shape == (3 * params.nb_triangles,)
        assert params.static_friction == params.dynamic_friction
        sim.mesh, sim.friction = (vertices.reshape(-1, 3), triangles.reshape(-1, 3)), params.static_friction
        sim.boxes = geometry.boxes_of(*sim.mesh)

    def load_asset(self, sim, rootpath, filename, options):
        assert not (options.collapse_fixed_joints or options.angular_damping or options.armature)
        path = Path(rootpath, filename)
        urdf = ElementTree.parse(path).getroot()
        links = {link.get("name"): link for link in urdf.findall("link")}
        (root,) = links.keys() - {child.get("link") for child in urdf.iter("child")}
        tree = list(_depth_first(urdf, root))
        asset = SimpleNamespace(path=path, options=options, shapes=len(list(urdf.iter("collision"))))
        asset.joints = [joint.get("name") for joint in tree if joint.get("type") != "fixed"]
        asset.bodies = [root, *(joint.find("child").get("link") for joint in tree)]
        asset.masses = [_body_properties(links[name]) for name in asset.bodies]
        asset.build = engine.load(sim, asset)
        return asset

    def create_env(self, sim, lower, upper, per_row):
        assert lower == upper, "environments with a size are laid out in a grid, each with its own origin"
        return SimpleNamespace(sim=sim, actor=None)

    def create_actor(self, env, asset, pose, name, group, filter, segmentation):
        sim = env.sim
        assert sim.tensors is None, "no actor can be added after prepare_sim"
        assert filter > 0 and group == len(sim.actors), "the double has no contact between or within actors"
        dofs = np.zeros(len(asset.joints), structs.DOF_PROPERTIES)
        dofs["driveMode"], dofs["stiffness"], dofs["effort"] = asset.options.default_dof_drive_mode, 3e38, 1
        shapes = [structs.RigidShapeProperties() for _ in range(asset.shapes)]
        env.actor = SimpleNamespace(asset=asset, robot=asset.build(), bodies=asset.masses, shapes=shapes, dofs=dofs)
        env.actor.effort = np.zeros(len(dofs))
        env.actor.robot.set_root(np.array([*pose.p, *pose.r, *[0] * 6]))
        sim.actors.append(env.actor)
        return 0

    def get_actor_dof_names(self, env, actor):
        return list(env.actor.asset.joints)

    def get_actor_rigid_body_names(self, env, actor):
        return list(env.actor.asset.bodies)

    def get_actor_rigid_body_properties(self, env, actor):
        return [copy.copy(body) for body in env.actor.bodies]

    def set_actor_rigid_body_properties(self, env, actor, props, recomputeInertia=False):
        frozen = env.sim.tensors and (env.sim.params.use_gpu_pipeline or FAULT == "frozen_com")
        for index, (old, new) in enumerate(zip(env.actor.bodies, props)):
            if (old.mass, old.com) != (new.mass, new.com):
                env.actor.robot.set_mass(index, new.mass, old.com if frozen else new.com)
        env.actor.bodies = props
        return True

    def get_actor_rigid_shape_properties(self, env, actor):
        return [copy.copy(shape) for shape in env.actor.shapes]

    def set_actor_rigid_shape_properties(self, env, actor, props):
        (own,), ground = {shape.friction for shape in props}, env.sim.friction
        env.actor.shapes = props
        env.actor.robot.set_friction(own * ground if FAULT == "preview_3" else (own + ground) / 2)
        return True

    def get_actor_dof_properties(self, env, actor):
        return env.actor.dofs.copy()

    def set_actor_dof_properties(self, env, actor, props):
        assert not any(props[name].any() for name in ("stiffness", "damping", "friction"))
        env.actor.dofs = props.copy()
        env.actor.robot.set_armature(props["armature"])
        return True

    def prepare_sim(self, sim):
        asset, count = sim.actors[0].asset, len(sim.actors)
        shapes = {
            "root": (count, 13),
            "dofs": (count * len(asset.joints), 2),
            "contact": (count * len(asset.bodies), 3),
        }
        arrays = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        sim.tensors = {name: structs.Tensor(lambda array=array: array) for name, array in arrays.items()}
        return True

    def acquire_actor_root_state_tensor(self, sim):
        return sim.tensors["root"]

    def acquire_dof_state_tensor(self, sim):
        return sim.tensors["dofs"]

    def acquire_net_contact_force_tensor(self, sim):
        return sim.tensors["contact"]

    def refresh_actor_root_state_tensor(self, sim):
        self._refresh(sim, "root")

    def refresh_dof_state_tensor(self, sim):
        self._refresh(sim, "dofs")

    def refresh_net_contact_force_tensor(self, sim):
        self._refresh(sim, "contact")

    def _refresh(self, sim, name):
        assert not sim.running, "on the CPU, fetch_results comes first"
        for actor, part in _shares_in(sim.tensors[name], sim):
            part[:] = getattr(actor.robot, name)().ravel()

    def set_actor_root_state_tensor(self, sim, tensor):
        for actor, part in _shares_in(tensor, sim):
            if not (actor.asset.options.fix_base_link and FAULT == "fixed_base_stays"):
                actor.robot.set_root(part.astype(float))
        return True

    def set_dof_state_tensor(self, sim, tensor):
        for actor, part in _shares_in(tensor, sim):
            actor.robot.set_dofs(*part.reshape(-1, 2).T)
        return True

    def set_dof_actuation_force_tensor(self, sim, tensor):
        for actor, part in _shares_in(tensor, sim):
            most = actor.dofs["effort"] * (actor.dofs["driveMode"] == structs.DOF_MODE_EFFORT)
            actor.effort = np.maximum(np.minimum(part, most), -most)
        return True

    def simulate(self, sim):
        if FAULT == "hang":
            print("waiting for the driver")
            time.sleep(600)
        sim.running = True
        for actor in sim.actors:
            actor.robot.step(actor.effort)
            actor.effort = np.zeros(len(actor.dofs))

    def fetch_results(self, sim, wait):
        sim.running = not wait

    def create_camera_sensor(self, env, lens):
        if not env.sim.graphics:
            return structs.INVALID_HANDLE
        env.sim.cameras.append(SimpleNamespace(env=env, lens=copy.copy(lens), pose=None, rendered_from=None))
        return sum(camera.env is env for camera in env.sim.cameras) - 1

    def _camera(self, env, handle):
        return [camera for camera in env.sim.cameras if camera.env is env][handle]

    def set_camera_transform(self, handle, env, transform):
        self._camera(env, handle).pose = transform

    def step_graphics(self, sim):
        assert not sim.running

    def render_all_camera_sensors(self, sim):
        for camera in sim.cameras:
            camera.rendered_from = camera.pose

    def get_camera_image(self, sim, env, handle, kind):
        assert kind == structs.IMAGE_DEPTH
        camera = self._camera(env, handle)
        image = geometry.render(sim.boxes, camera.rendered_from, camera.lens)
        return image[::-1] if FAULT == "upside_down" else image

    def get_camera_proj_matrix(self, sim, env, handle):
        lens = self._camera(env, handle).lens
        across = 1 / np.tan(np.radians(lens.horizontal_fov) / 2)
        rows = [[across, 0, 0, 0], [0, across * lens.width / lens.height, 0, 0], [0, 0, 0, -1], [0, 0, 1e-3, 0]]
        return np.array(rows, np.float32)
