"""The default back end: MuJoCo's batch of simulations."""

import os

import mujoco
import numpy as np
from mujoco.batch import Batch

from twin import frames
from twin.controller import View
from twin.depth import render
from twin.parameters import Parameters, torso
from twin.robot import Robot
from twin.scene import Scene
from twin.simulators.interface import Diverged
from twin.state import Reading, State

_RECORDED = ("qpos", "qvel", "actuator_force", "sensordata")
_UNLIMITED_RADS = 1e6
_RESISTANCE, _KP, _KD, _VOLTAGE = 0, 4, 6, 7
"""Places in a DC motor's `gainprm`."""
_MIN_ROBOTS_PER_THREAD = 4
_XYZW = np.array([4, 5, 6, 3])
"""Places in a free joint's position."""


def build_spec(robot: Robot, scene: Scene, dt: float, fixed_base: bool = False, visuals: bool = False) -> mujoco.MjSpec:
    """The robot in the scene, with drives and contact sensors. Its parts touch the ground but not each other."""
    spec = robot.spec(visuals)
    option = spec.option
    option.timestep, option.integrator = dt, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    option.cone, option.impratio, option.iterations, option.tolerance = mujoco.mjtCone.mjCONE_ELLIPTIC, 10, 10, 1e-6
    # One robot is one island, so the search for them is wasted.
    option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND.value
    for geom in spec.geoms:
        if geom.contype or geom.conaffinity:
            geom.contype, geom.conaffinity, geom.condim, geom.margin = 0, 1, 3, 0
            # With the higher priority, the robot's friction and softness are the contact's.
            geom.priority, geom.solref, geom.solimp = 1, [max(2 * dt, 0.005), 1], [0.9, 0.95, 0.001, 0.5, 2]
    for centre, half, quat in zip(scene.centre, scene.half, scene.quat_xyzw, strict=True):
        box = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, pos=centre, size=half, quat=np.roll(quat, 1))
        box.contype, box.conaffinity = 1, 0
    for name in robot.joints:
        joint = spec.joint(name)
        # MuJoCo's default softness would turn dry friction round 10 ms before the joint turns.
        joint.actfrclimited, joint.solref_limit, joint.solref_friction = False, [max(2 * dt, 0.005), 1], [2 * dt, 1]
        drive = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        drive.set_to_dcmotor([1, 1], 1, saturation=[1, 0, 0], controller=[1, 0, 1, 0, 0, 1], ctrlspec=1)
    watched = [(mujoco.mjtObj.mjOBJ_GEOM, robot.model.geom(foot).name) for foot in robot.foot_geom_ids]
    watched += [(mujoco.mjtObj.mjOBJ_BODY, robot.model.body(robot.base_id).name)]
    watched += [(mujoco.mjtObj.mjOBJ_XBODY, robot.model.body(link).name) for link in robot.link_ids[:, ::2].ravel()]
    net_force = [1 << mujoco.mjtConDataField.mjCONDATA_FORCE.value, 3, 1]
    for kind, name in watched:
        spec.add_sensor(type=mujoco.mjtSensor.mjSENS_CONTACT, reftype=kind, refname=name, intprm=net_force)
    if fixed_base:
        base = spec.worldbody.first_body()
        spec.delete(base.joints[0])
        base.mocap = True
    return spec


class MujocoSimulator:
    """`ids`, where a method takes them, pick the robots that its arguments are for."""

    def __init__(
        self, robot: Robot, scene: Scene, count: int, dt: float, fixed_base: bool = False, threads: int | None = None
    ) -> None:
        self.robot, self.scene, self.count, self.dt, self.fixed_base = robot, scene, count, dt, fixed_base
        self.model = self._spec().compile()
        threads = threads or max(1, min(os.cpu_count() or 1, count // _MIN_ROBOTS_PER_THREAD))
        self.batch = Batch(self.model, count, threads)
        joints = [self.model.joint(name).id for name in robot.joints]
        self._qpos, self._dof = self.model.jnt_qposadr[joints], self.model.jnt_dofadr[joints]
        self._latest = {name: self.batch.bind(name) for name in _RECORDED}
        self.parameters: Parameters = {}

    def _spec(self) -> mujoco.MjSpec:
        return build_spec(self.robot, self.scene, self.dt, self.fixed_base)

    def configure(self, parameters: Parameters, kp: np.ndarray, kd: np.ndarray, ids: np.ndarray | None = None) -> None:
        rows, field, base = np.arange(self.count) if ids is None else ids, self.batch.expand, self.robot.base_id
        for name, values in parameters.items():
            self.parameters.setdefault(name, np.zeros((self.count, values.shape[-1])))[rows] = values
        p = {name: values[rows] for name, values in self.parameters.items()}
        field("body_mass")[rows, base], field("body_ipos")[rows, base] = torso(self.robot, p)
        field("body_sameframe")[rows, base] = mujoco.mjtSameFrame.mjSAMEFRAME_NONE.value
        field("geom_friction")[rows, :, 0] = p["friction"]
        joints = np.ix_(rows, self._dof)
        field("dof_armature")[joints] = p["armature_kgm2"]
        field("dof_frictionloss")[joints] = p["joint_friction_nm"]
        field("dof_damping")[joints] = p["joint_damping_nms"]
        # With a motor constant of 1, the supply voltage is the no-load speed and the resistance sets the stall torque.
        limit, gain = self.robot.torque_limit * p["motor_strength"], field("actuator_gainprm")
        gain[rows, :, _KP] = kp * p["kp_factor"] * p["motor_strength"]
        gain[rows, :, _KD] = kd * p["kd_factor"] * p["motor_strength"]
        gain[rows, :, _VOLTAGE] = np.minimum(p["no_load_speed_rads"], _UNLIMITED_RADS)
        gain[rows, :, _RESISTANCE] = gain[rows, :, _VOLTAGE] / np.maximum(limit * p["stall_torque_factor"], 1e-9)
        field("actuator_forcerange")[rows] = limit[..., None] * [-1, 1]
        self.batch.set_const(ids)

    def reset(self, state: State, ids: np.ndarray | None = None) -> None:
        rows, batch = np.arange(self.count) if ids is None else ids, self.batch
        batch.reset(ids, stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        wxyz = np.roll(state.quat_xyzw, 1, -1)
        if self.fixed_base:
            batch.mocap_pos[rows, 0], batch.mocap_quat[rows, 0] = state.position, wxyz
        else:
            batch.qpos[rows, :7] = np.hstack([state.position, wxyz])
            world_velocity = frames.rotate(state.world_from_base, state.velocity)
            batch.qvel[rows, :6] = np.hstack([world_velocity, state.angular_velocity])
        batch.qfrc_applied[np.ix_(rows, self._dof)] = self.parameters["joint_torque_bias_nm"][rows]
        batch.qpos[np.ix_(rows, self._qpos)] = state.joint_position
        batch.qvel[np.ix_(rows, self._dof)] = state.joint_velocity

    def advance(self, targets: np.ndarray, wanted: np.ndarray | None = None) -> Reading:
        self._rollout(targets, (), wanted)
        return self.reading()

    def reading(self) -> Reading:
        return self._reading(self._latest)

    def record(self, targets: np.ndarray) -> Reading:
        return self._reading(self._rollout(targets, _RECORDED, None))

    def depth(self, view: View) -> np.ndarray:
        return render(self.robot, self.scene, self.reading(), self.parameters, view.shape, view.aspect)

    def close(self) -> None:
        """There is nothing to release."""

    def _controls(self, targets: np.ndarray) -> np.ndarray:
        return targets - self.parameters["encoder_offset_rad"][:, None]

    def _rollout(self, targets: np.ndarray, record: tuple[str, ...], wanted: np.ndarray | None) -> dict:
        controls = self._controls(targets)[slice(None) if wanted is None else wanted]
        fields = self.batch.rollout(targets.shape[1], controls, record=record, ids=wanted)
        # MuJoCo only counts a warning, puts the robot back in the model's first pose and carries on.
        if self.batch.warning.any():
            raise Diverged
        return fields

    def _reading(self, fields: dict[str, np.ndarray]) -> Reading:
        """From arrays of [count, size], or of [count, steps, size]."""
        qpos, qvel = fields["qpos"], fields["qvel"]
        batch, each_step = qpos.shape[:-1], np.s_[:, None] if qpos.ndim == 3 else np.s_[:]
        if self.fixed_base:
            pose, twist = np.empty((*batch, 7)), np.zeros((*batch, 6))
            pose[:] = np.hstack([self.batch.mocap_pos[:, 0], self.batch.mocap_quat[:, 0]])[each_step]
        else:
            pose, twist = qpos[..., :7].copy(), qvel[..., :6].copy()
        quat, forces = pose.take(_XYZW, -1), fields["sensordata"].reshape(*batch, -1, 3)
        # After the feet come the torso, and all below each hip and knee, which less the next one down is a link's own.
        own = forces[..., 4:, :].copy()
        own[..., 1::2, :] -= forces[..., 6::2, :]
        own[..., 2::2, :] -= forces[..., :4, :]
        sizes = np.sqrt(np.vecdot(own, own))
        return Reading(
            position=pose[..., :3],
            quat_xyzw=quat,
            velocity=frames.unrotate(frames.matrix(quat), twist[..., :3]),
            angular_velocity=twist[..., 3:],
            joint_position=qpos.take(self._qpos, -1),
            joint_velocity=qvel.take(self._dof, -1),
            torque=fields["actuator_force"] / np.maximum(self.parameters["motor_strength"][each_step], 1e-9),
            foot_force=forces[..., :4, :].copy(),
            torso_force=sizes[..., 0],
            leg_force=sizes[..., 1:].reshape(*batch, 4, 2),
        )
