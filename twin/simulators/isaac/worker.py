"""Every call that PIE Twin makes to Isaac Gym. A script for the user's environment, which serves one simulation.

It uses the CPU pipeline, the only one on which a centre of mass may change after `prepare_sim`.
"""

from __future__ import annotations

import os
import runpy
import socket
import sys
from pathlib import Path
from typing import Any

import numpy as np
from isaacgym import gymapi, gymtorch

# isort: split
import torch  # Isaac Gym refuses to load after it.

# The rest of PIE Twin needs a newer Python, so these two files are loaded on their own.
wire = runpy.run_path(str(Path(__file__).with_name("wire.py")))
reported_torque = runpy.run_path(str(Path(__file__).parents[2] / "actuator.py"))["reported_torque"]

UNLIMITED = 1000.0
"""For Isaac Gym's own limits on speed and torque: ours are part of the actuator law."""
NEAR_M, FAR_M = 0.01, 100.0


def succeeded(result: Any, call: str) -> Any:
    """Isaac Gym reports a failure by printing it and returning None or False."""
    if result is None or result is False:
        raise RuntimeError(f"Isaac Gym's {call} failed")
    return result


def sim_params(dt: float, gravity: float) -> gymapi.SimParams:
    """The solver and contact settings are legged_gym's."""
    params = gymapi.SimParams()
    params.dt, params.substeps, params.use_gpu_pipeline = dt, 1, False
    params.up_axis, params.gravity = gymapi.UP_AXIS_Z, gymapi.Vec3(0.0, 0.0, -gravity)
    physx = params.physx
    physx.use_gpu, physx.num_threads = False, min(len(os.sched_getaffinity(0)), 10)
    physx.solver_type, physx.num_position_iterations, physx.num_velocity_iterations = 1, 4, 0
    physx.contact_offset, physx.rest_offset, physx.contact_collection = 0.01, 0.0, gymapi.CC_ALL_SUBSTEPS
    physx.bounce_threshold_velocity, physx.max_depenetration_velocity = 0.5, 1.0
    return params


def asset_options(fixed_base: bool) -> gymapi.AssetOptions:
    options = gymapi.AssetOptions()
    options.fix_base_link, options.collapse_fixed_joints = fixed_base, False
    options.default_dof_drive_mode = int(gymapi.DOF_MODE_EFFORT)
    options.replace_cylinder_with_capsule, options.use_physx_armature = False, True
    options.armature = options.linear_damping = options.angular_damping = options.thickness = 0.0
    options.max_linear_velocity = options.max_angular_velocity = UNLIMITED
    return options


class World:
    """Its public methods are the requests. Per-joint values are in Isaac Gym's order, which `create` tells."""

    def __init__(self) -> None:
        self.gym = gymapi.acquire_gym()
        self.cameras: dict[tuple[int, int, float], list[int]] = {}

    def identify(self) -> dict[str, Any]:
        installed = Path(gymapi.__file__)
        return {"installation": f"{installed} {installed.stat().st_mtime_ns} torch {torch.__version__}"}

    def create(
        self,
        urdf: np.ndarray,
        vertices: np.ndarray,
        triangles: np.ndarray,
        count: np.ndarray,
        dt: np.ndarray,
        gravity: np.ndarray,
        fixed_base: np.ndarray,
    ) -> dict[str, Any]:
        gym, path, self.dt = self.gym, Path(str(urdf)), float(dt)
        self.sim: gymapi.Sim = gym.create_sim(0, 0, gymapi.SIM_PHYSX, sim_params(self.dt, float(gravity)))
        succeeded(self.sim, "create_sim")
        if len(triangles):
            self._add_ground(vertices, triangles)
        asset = gym.load_asset(self.sim, str(path.parent), path.name, asset_options(bool(fixed_base)))
        succeeded(asset, "load_asset")
        self.robots: list[tuple[gymapi.Env, int]] = []
        for n in range(int(count)):
            # Environments of no size share one origin. Groups keep the robots apart, and filter 1 their own limbs.
            env = gym.create_env(self.sim, gymapi.Vec3(0.0, 0.0, 0.0), gymapi.Vec3(0.0, 0.0, 0.0), int(count))
            parked = gymapi.Transform(gymapi.Vec3(0.0, 0.0, FAR_M + n), gymapi.Quat(0.0, 0.0, 0.0, 1.0))
            self.robots.append((env, gym.create_actor(env, asset, parked, "robot", n, 1, 0)))
        succeeded(gym.prepare_sim(self.sim), "prepare_sim")
        self.root_tensor = gym.acquire_actor_root_state_tensor(self.sim)
        self.dof_tensor = gym.acquire_dof_state_tensor(self.sim)
        self.root = self._view(self.root_tensor, 13)[:, 0]
        self.dofs = self._view(self.dof_tensor, 2)
        self.contact = self._view(gym.acquire_net_contact_force_tensor(self.sim), 3)
        # Isaac Gym keeps only a tensor's address, so this one must outlive every call.
        self.effort = torch.from_numpy(np.zeros(self.dofs[..., 0].size, np.float32))
        first = self.robots[0]
        return {"joints": gym.get_actor_dof_names(*first), "bodies": gym.get_actor_rigid_body_names(*first)}

    def configure(
        self,
        torso: np.ndarray,
        mass: np.ndarray,
        com: np.ndarray,
        friction: np.ndarray,
        armature: np.ndarray,
        **drive: np.ndarray,
    ) -> dict[str, Any]:
        gym, self.drive = self.gym, drive
        for n, (env, actor) in enumerate(self.robots):
            bodies = gym.get_actor_rigid_body_properties(env, actor)
            bodies[int(torso)].mass, bodies[int(torso)].com = float(mass[n]), gymapi.Vec3(*com[n].tolist())
            succeeded(gym.set_actor_rigid_body_properties(env, actor, bodies, False), "set_actor_rigid_body_properties")
            shapes = gym.get_actor_rigid_shape_properties(env, actor)
            for shape in shapes:
                # A contact takes the mean of this and the ground's 0. Rounding bounds PhysX's number of materials.
                shape.friction, shape.restitution = 2 * round(float(friction[n]), 3), 0.0
            succeeded(gym.set_actor_rigid_shape_properties(env, actor, shapes), "set_actor_rigid_shape_properties")
            dofs = gym.get_actor_dof_properties(env, actor)
            dofs["driveMode"].fill(gymapi.DOF_MODE_EFFORT)
            dofs["stiffness"] = dofs["damping"] = dofs["friction"] = 0.0
            dofs["velocity"] = dofs["effort"] = UNLIMITED
            dofs["armature"] = armature[n]
            succeeded(gym.set_actor_dof_properties(env, actor, dofs), "set_actor_dof_properties")
        return {}

    def reset(self, root: np.ndarray, dofs: np.ndarray) -> dict[str, Any]:
        self.root[:], self.dofs[:] = root, dofs
        self.grip = np.zeros(dofs.shape[:2])
        succeeded(self.gym.set_dof_state_tensor(self.sim, self.dof_tensor), "set_dof_state_tensor")
        succeeded(self.gym.set_actor_root_state_tensor(self.sim, self.root_tensor), "set_actor_root_state_tensor")
        return {}

    def step(self, targets: np.ndarray, record: np.ndarray) -> dict[str, Any]:
        gym, sim, rows = self.gym, self.sim, []
        for step in range(targets.shape[1]):
            torque = self._drive(targets[:, step])
            gym.simulate(sim)
            gym.fetch_results(sim, True)
            gym.refresh_dof_state_tensor(sim)
            if record or step == targets.shape[1] - 1:
                gym.refresh_actor_root_state_tensor(sim)
                gym.refresh_net_contact_force_tensor(sim)
                rows.append([part.astype(np.float32) for part in (self.root, self.dofs, self.contact, torque)])
        return {name: np.stack(part, 1) for name, part in zip(("root", "dofs", "contact", "torque"), zip(*rows))}

    def depth(self, poses: np.ndarray, shape: np.ndarray, fov_deg: np.ndarray) -> dict[str, Any]:
        """The cameras are placed, not attached: the bodies' poses are stale from a reset until the next step."""
        gym, sim, envs = self.gym, self.sim, [env for env, _ in self.robots]
        cameras = self._cameras(int(shape[0]), int(shape[1]), float(fov_deg))
        for env, camera, pose in zip(envs, cameras, poses.tolist()):
            gym.set_camera_transform(camera, env, gymapi.Transform(gymapi.Vec3(*pose[:3]), gymapi.Quat(*pose[3:])))
        gym.step_graphics(sim)
        gym.render_all_camera_sensors(sim)
        images = [gym.get_camera_image(sim, env, camera, gymapi.IMAGE_DEPTH) for env, camera in zip(envs, cameras)]
        projection = np.asarray(gym.get_camera_proj_matrix(sim, envs[0], cameras[0]))
        return {"depth": -np.array(images, np.float32), "edge_tangents": 1 / np.abs(np.diag(projection)[:2])}

    def _add_ground(self, vertices: np.ndarray, triangles: np.ndarray) -> None:
        mesh = gymapi.TriangleMeshParams()
        mesh.nb_vertices, mesh.nb_triangles = len(vertices), len(triangles)
        mesh.static_friction = mesh.dynamic_friction = mesh.restitution = 0.0
        points, corners = vertices.astype(np.float32).ravel(), triangles.astype(np.uint32).ravel()
        self.gym.add_triangle_mesh(self.sim, points, corners, mesh)

    def _view(self, tensor: gymapi.Tensor, width: int) -> np.ndarray:
        """[robots, parts, width], on Isaac Gym's own memory."""
        return gymtorch.wrap_tensor(tensor).numpy().reshape(len(self.robots), -1, width)

    def _drive(self, target: np.ndarray) -> np.ndarray:
        """Apply one step's torques, and give them as the drives report them."""
        drive, angle, speed = self.drive, self.dofs[..., 0], self.dofs[..., 1]
        error = target - angle - drive["encoder_offset_rad"]
        torque = reported_torque(error, speed, drive["kp"], drive["kd"], drive["limit"], drive)
        # PhysX's own joint friction is a share of the load. Ours is a torque: a stiff, damped spring that slips.
        most, to_stop = drive["joint_friction_nm"], drive["least_inertia"] * speed / self.dt
        self.grip = np.clip(self.grip + to_stop, -most, most)
        loss = np.clip(self.grip + to_stop / 2, -most, most) + drive["joint_damping_nms"] * speed
        self.effort.numpy()[:] = (torque * drive["motor_strength"] + drive["joint_torque_bias_nm"] - loss).ravel()
        applied = self.gym.set_dof_actuation_force_tensor(self.sim, gymtorch.unwrap_tensor(self.effort))
        succeeded(applied, "set_dof_actuation_force_tensor")
        return torque

    def _cameras(self, height: int, width: int, fov_deg: float) -> list[int]:
        if (height, width, fov_deg) not in self.cameras:
            lens = gymapi.CameraProperties()
            lens.height, lens.width, lens.horizontal_fov = height, width, fov_deg
            lens.near_plane, lens.far_plane = NEAR_M, FAR_M
            cameras = [self.gym.create_camera_sensor(env, lens) for env, _ in self.robots]
            succeeded(gymapi.INVALID_HANDLE not in cameras, "create_camera_sensor")
            self.cameras[height, width, fov_deg] = cameras
        return self.cameras[height, width, fov_deg]


def serve(descriptor: int) -> None:
    stream, world = socket.socket(fileno=descriptor).makefile("rwb"), World()
    while True:
        try:
            request = wire["receive"](stream)
        except EOFError:
            return
        wire["send"](stream, getattr(world, str(request.pop("request")))(**request))


if __name__ == "__main__":
    serve(int(sys.argv[1]))
