"""The default back end: MuJoCo's batch of simulations."""

import os

import mujoco
import numpy as np
from mujoco.batch import Batch

from twin import frames
from twin.controller import View
from twin.depth import render
from twin.parameters import Parameters
from twin.robot import Robot
from twin.scene import Scene
from twin.state import Reading, State

_RECORDED = ("qpos", "qvel", "actuator_force", "sensordata")
_UNLIMITED_RADS = 1e6
_RESISTANCE, _KP, _KD, _VOLTAGE = 0, 4, 6, 7
"""Places in a DC motor's `gainprm`."""
_MIN_ROBOTS_PER_THREAD = 4


def build_spec(robot: Robot, scene: Scene, dt: float, fixed_base: bool = False, visuals: bool = False) -> mujoco.MjSpec:
    """The robot in the scene, with drives and contact sensors. Its parts touch the ground but not each other."""
    spec = robot.spec(visuals)
    option = spec.option
    option.timestep, option.integrator = dt, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    option.cone, option.impratio, option.iterations, option.tolerance = mujoco.mjtCone.mjCONE_ELLIPTIC, 10, 10, 1e-6
    solid = [geom for geom in spec.geoms if geom.contype or geom.conaffinity]
    for number, geom in enumerate(solid):
        geom.name, geom.contype, geom.conaffinity, geom.condim, geom.margin = f"solid_{number}", 0, 1, 3, 0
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
    body, geom = mujoco.mjtObj.mjOBJ_BODY, mujoco.mjtObj.mjOBJ_GEOM
    watched = [(geom, solid[foot].name) for foot in robot.foot_geom_ids]
    watched += [(body, robot.model.body(robot.base_id).name)]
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
        field("body_mass")[rows, base] = self.model.body_mass[base] + p["payload_kg"][:, 0]
        field("body_ipos")[rows, base] = self.model.body_ipos[base] + p["torso_com_shift_m"]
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

    def advance(self, targets: np.ndarray) -> Reading:
        self.batch.rollout(targets.shape[1], self._controls(targets), record=())
        return self.reading()

    def reading(self) -> Reading:
        return self._reading({name: values[:, None] for name, values in self._latest.items()})[:, 0]

    def record(self, targets: np.ndarray) -> Reading:
        return self._reading(self.batch.rollout(targets.shape[1], self._controls(targets), record=_RECORDED))

    def depth(self, view: View) -> np.ndarray:
        return render(self.robot, self.scene, self.reading(), self.parameters, view.shape, view.aspect)

    def close(self) -> None:
        """There is nothing to release."""

    def _controls(self, targets: np.ndarray) -> np.ndarray:
        return targets - self.parameters["encoder_offset_rad"][:, None]

    def _reading(self, fields: dict[str, np.ndarray]) -> Reading:
        qpos, qvel = fields["qpos"], fields["qvel"]
        if self.fixed_base:
            pose = np.concatenate([self.batch.mocap_pos, self.batch.mocap_quat], -1).repeat(qpos.shape[1], 1)
            twist = np.zeros((*qpos.shape[:2], 6))
        else:
            pose, twist = qpos[..., :7].copy(), qvel[..., :6].copy()
        quat = pose[..., [4, 5, 6, 3]]
        forces = fields["sensordata"].reshape(*qpos.shape[:2], -1, 3)
        feet, legs, shanks = forces[..., :4, :].copy(), forces[..., 5::2, :], forces[..., 6::2, :]
        return Reading(
            position=pose[..., :3],
            quat_xyzw=quat,
            velocity=frames.unrotate(frames.matrix(quat), twist[..., :3]),
            angular_velocity=twist[..., 3:],
            joint_position=qpos[..., self._qpos],
            joint_velocity=qvel[..., self._dof],
            torque=fields["actuator_force"] / np.maximum(self.parameters["motor_strength"][:, None], 1e-9),
            foot_force=feet,
            torso_force=np.linalg.norm(forces[..., 4, :], axis=-1),
            leg_force=np.linalg.norm(np.stack([legs - shanks, shanks - feet], -2), axis=-1),
        )
