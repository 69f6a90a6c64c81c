"""The simulator interface on Isaac Gym: PIE Twin's conventions on this side, Isaac Gym's in the worker."""

import tempfile
from pathlib import Path

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from twin import frames
from twin.controller import View
from twin.depth import camera_pose, render
from twin.parameters import Parameters, torso
from twin.robot import Robot
from twin.scene import Scene
from twin.simulators.interface import Diverged
from twin.simulators.isaac import camera, urdf
from twin.simulators.isaac.process import Worker
from twin.state import Reading, State

_DRIVE = (
    *("kp_factor", "kd_factor", "motor_strength", "no_load_speed_rads", "stall_torque_factor"),
    *("encoder_offset_rad", "joint_friction_nm", "joint_damping_nms", "joint_torque_bias_nm"),
)
_SLOWEST_S = {"create": 0.1, "step": 0.002}
"""Per robot, and per step of one. A worker that is slower than this by minutes has hung."""


class IsaacSimulator:
    def __init__(
        self, python: Path, robot: Robot, scene: Scene, count: int, dt: float, fixed_base: bool = False
    ) -> None:
        self.robot, self.scene, self.count, self.dt, self.fixed_base = robot, scene, count, dt, fixed_base
        self._parameters: Parameters = {}
        # Isaac Gym counts in single precision, and the scene may lie kilometres into a hike.
        self._origin = np.median(scene.centre, axis=0) if len(scene) else np.zeros(3)
        self._worker = Worker(python)
        vertices, triangles = scene.mesh()
        with tempfile.TemporaryDirectory() as folder:
            names = self._worker.ask(
                "create",
                count * _SLOWEST_S["create"],
                urdf=str(urdf.write_urdf(robot, Path(folder))),
                vertices=vertices - self._origin,
                triangles=triangles,
                count=count,
                dt=dt,
                gravity=frames.GRAVITY,
                fixed_base=fixed_base,
            )
        self._to_gym = np.array([robot.joints.index(name) for name in names["joints"]])
        self._from_gym = np.argsort(self._to_gym)
        self._bodies = names["bodies"].tolist()
        self._parts, self._least_inertia = _parts(robot, self._bodies), _least_inertia(robot)

    def configure(self, parameters: Parameters, kp: np.ndarray, kd: np.ndarray) -> None:
        for name, values in parameters.items():
            self._parameters[name] = np.broadcast_to(values, (self.count, values.shape[-1])).copy()
        p = self._parameters
        mass, com = torso(self.robot, p)
        # Damping that is held over a step acts like too little inertia, and with light legs it diverges. Half a step's
        # worth of it as armature gives the trapezoidal rule, which does neither.
        damping = kd * p["kd_factor"] * p["motor_strength"] + p["joint_damping_nms"]
        per_joint = {name: p[name] for name in _DRIVE} | {
            "kp": kp,
            "kd": kd,
            "limit": self.robot.torque_limit,
            "armature": p["armature_kgm2"] + damping * self.dt / 2,
            "least_inertia": p["armature_kgm2"] + self._least_inertia,
        }
        self._worker.ask(
            "configure",
            torso=self._bodies.index(urdf.body_link(self.robot.base_id)),
            mass=mass,
            com=com,
            friction=p["friction"][:, 0],
            **{name: np.broadcast_to(value, (self.count, 12))[:, self._to_gym] for name, value in per_joint.items()},
        )

    def reset(self, state: State) -> None:
        turn, free = state.world_from_base, not self.fixed_base
        twist = [frames.rotate(turn, part) * free for part in (state.velocity, state.angular_velocity)]
        root = np.hstack([state.position - self._origin, Rotation.from_matrix(turn).as_quat(), *twist])
        dofs = np.stack([state.joint_position, state.joint_velocity], -1)[:, self._to_gym]
        root, dofs = np.broadcast_to(root, (self.count, 13)), np.broadcast_to(dofs, (self.count, 12, 2))
        self._worker.ask("reset", root=root, dofs=dofs)
        self._now = self._state(root, dofs)

    def advance(self, targets: np.ndarray, wanted: np.ndarray | None = None) -> Reading:
        return self._step(targets, record=False)[:, 0]

    def record(self, targets: np.ndarray) -> Reading:
        return self._step(targets, record=True)

    def depth(self, view: View) -> np.ndarray:
        eye, axes = camera_pose(self._now, self._parameters)
        poses = np.hstack([eye - self._origin, Rotation.from_matrix(axes).as_quat()])
        fov = self._parameters["camera_horizontal_fov_deg"]
        shape, widest = camera.covering_lens(fov, view)
        seen = self._worker.ask("depth", poses=poses, shape=shape, fov_deg=widest)
        own_legs = render(self.robot, Scene.empty(), self._now, self._parameters, view.shape, view.aspect)
        return np.minimum(camera.resample(seen["depth"], seen["edge_tangents"], fov, view), own_legs, dtype=np.float32)

    def close(self) -> None:
        self._worker.close()

    def _step(self, targets: np.ndarray, record: bool) -> Reading:
        allowance = self.count * targets.shape[1] * _SLOWEST_S["step"]
        answer = self._worker.ask("step", allowance, targets=targets[..., self._to_gym], record=record)
        if not all(np.isfinite(part).all() for part in answer.values()):
            raise Diverged
        state, forces = self._state(answer["root"], answer["dofs"]), self._parts @ answer["contact"]
        self._now, sizes = state[:, -1], np.linalg.norm(forces[..., 4:, :], axis=-1)
        return Reading(
            **vars(state),
            torque=answer["torque"][..., self._from_gym].astype(float),
            foot_force=forces[..., :4, :],
            torso_force=sizes[..., 0],
            leg_force=sizes[..., 1:].reshape(*sizes.shape[:2], 4, 2),
        )

    def _state(self, root: np.ndarray, dofs: np.ndarray) -> State:
        root, dofs = root.astype(float), dofs[..., self._from_gym, :].astype(float)
        turn = frames.matrix(root[..., 3:7])
        twist = frames.unrotate(turn, root[..., 7:10]), frames.unrotate(turn, root[..., 10:])
        return State(root[..., :3] + self._origin, root[..., 3:7], *twist, dofs[..., 0], dofs[..., 1])


def _parts(robot: Robot, links: list[str]) -> np.ndarray:
    """[13, links] of 0 and 1: the links that make up each foot, the torso, and each leg's thigh and shank."""
    groups = [[robot.base_id], *(group for leg in robot.link_ids for group in (leg[:2], leg[2:]))]
    names = [[urdf.foot_link(leg)] for leg in range(4)]
    names += [
        [urdf.body_link(body) for body, weld in enumerate(robot.model.body_weldid) if weld in one] for one in groups
    ]
    return np.array([np.isin(links, part) for part in names], float)


def _least_inertia(robot: Robot) -> float:
    """What the links oppose to the easiest motion of the joints, with the legs straight."""
    model = robot.model
    inertia = np.empty((model.nv, model.nv))
    mujoco.mj_fullM(model, robot.posed(np.zeros(12)), inertia)
    return float(np.linalg.eigvalsh(inertia - np.diag(model.dof_armature))[0])
