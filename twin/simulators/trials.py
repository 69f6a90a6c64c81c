"""The conformance suite's experiments. Each gives the error of the worse of two unlike robots in one place."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from twin import frames
from twin.actuator import DelayLine
from twin.controller import View
from twin.depth import camera_pose, pixel_tangents
from twin.parameters import batch, nominal
from twin.robot import Robot
from twin.scene import Scene
from twin.simulators.interface import Simulator
from twin.state import Reading, State, standing

COUNT = 2
_G, _KNEE = frames.GRAVITY, 2
_SLOPE = Rotation.from_rotvec([0, -np.arctan(0.4), 0])
_ON_SLOPE, _WALL_X, _WALL_TOP = np.array([-20.0, 0, 0]), 2.0, 1.0
YARD = (
    Scene.slab((-3, 3), (-6, 6), (-1, 0))
    + Scene.slab((_WALL_X, 3), (-6, 6), (0, _WALL_TOP))
    + Scene(_ON_SLOPE - _SLOPE.apply([[0, 0, 0.5]]), np.array([[3, 3, 0.5]]), _SLOPE.as_quat()[None])
)
_TILTED = Rotation.from_euler("xyz", [[0.5, -0.3, 1.0], [-0.4, 0.7, -2.0]])
_ON_ITS_SIDE = Rotation.from_rotvec([np.pi / 2, 0, 0])
"""With the hips at zero, gravity then has no torque about the knees."""
_PAYLOAD_KG, _SHIFT_M = np.array([0.0, 4.0]), np.array([[0.0, 0.0, 0.0], [0.05, -0.04, -0.04]])
_STIFF = {"kp": 400, "kd": 20, "armature_kgm2": 0.5}


def _begin(sim: Simulator, state: State, kp: ArrayLike, kd: ArrayLike, **values: ArrayLike) -> dict[str, np.ndarray]:
    parameters = batch(nominal(sim.robot), COUNT)
    body = {"payload_kg": _PAYLOAD_KG[:, None], "torso_com_shift_m": _SHIFT_M}
    for name, value in (body | {"joint_friction_nm": 0, "joint_damping_nms": 0} | values).items():
        parameters[name][:] = value
    sim.configure(parameters, np.full(12, kp, float), np.full(12, kd, float))
    sim.reset(state)
    return parameters


def _posed(robot: Robot, turn: Rotation | None = None, position: ArrayLike | None = None) -> State:
    state = standing(robot, np.tile(robot.stand_pose, (COUNT, 1)))
    state.quat_xyzw[:] = state.quat_xyzw if turn is None else turn.as_quat()
    state.position[:] = state.position if position is None else position
    return state


def _hold(sim: Simulator, target: np.ndarray, seconds: float) -> tuple[np.ndarray, Reading]:
    steps = round(seconds / sim.dt)
    return sim.dt * np.arange(1, steps + 1), sim.record(np.repeat(target[:, None], steps, 1))


def _centre_of_mass(robot: Robot, state: State) -> np.ndarray:
    """In the base frame, with the payload."""
    torso_kg, torso_com = robot.model.body_mass[robot.base_id], robot.model.body_ipos[robot.base_id]
    bare = np.array([robot.posed(q).subtree_com[robot.base_id] for q in state.joint_position])
    payload = _PAYLOAD_KG[:, None]
    return (robot.mass * bare + payload * torso_com + (torso_kg + payload) * _SHIFT_M) / (robot.mass + payload)


def free_fall(sim: Simulator) -> float:
    state = replace(_posed(sim.robot, _TILTED, [0, 0, 10]), velocity=np.array([[1, 0.5, 2], [-2, 1, 0.0]]))
    _begin(sim, state, **_STIFF)
    time, run = _hold(sim, state.joint_position, 0.3)
    parabola = state.position + _TILTED.apply(state.velocity) * time[-1] - np.array([0, 0, _G * time[-1] ** 2 / 2])
    return np.abs(run.position[:, -1] - parabola).max()


def spin(sim: Simulator) -> float:
    """A spinning robot's centre of mass falls freely, and its orientation follows the angular velocity that it has."""
    state = replace(_posed(sim.robot, _TILTED, [0, 0, 10]), angular_velocity=np.array([[0, 0, 3], [1, -1, 2.0]]))
    _begin(sim, state, **_STIFF)
    time, run = _hold(sim, state.joint_position, 0.05)
    end = run[:, -1]
    before, after = (
        frames.rotate(s.world_from_base, s.velocity + np.cross(s.angular_velocity, _centre_of_mass(sim.robot, s)))
        for s in (state, end)
    )
    turned = (_TILTED.inv() * Rotation.from_quat(end.quat_xyzw)).as_rotvec() / time[-1]
    at_the_hips = 0.2 * (turned - (state.angular_velocity + end.angular_velocity) / 2)
    return np.abs([after - before + [0, 0, _G * time[-1]], at_the_hips]).max()


def _settled(sim: Simulator, state: State) -> Reading:
    """The last tenth of a second, since a solver's forces may flicker."""
    _begin(sim, state, **_STIFF)
    _hold(sim, state.joint_position, 0.7)
    return _hold(sim, state.joint_position, 0.1)[1]


def standing_weight(sim: Simulator) -> float:
    run, weight = _settled(sim, _posed(sim.robot)), (sim.robot.mass + _PAYLOAD_KG) * _G
    missing = np.linalg.norm(run.foot_force.sum(2).mean(1) - np.outer(weight, [0, 0, 1]), axis=1)
    return 100 * ((missing + (run.torso_force + run.leg_force.sum((2, 3))).mean(1)) / weight).max()


def centre_of_pressure(sim: Simulator) -> float:
    run = _settled(sim, _posed(sim.robot))
    end, load = run[:, -1], run.foot_force[..., 2:].mean(1)
    pressure = (load * end.feet(sim.robot)).sum(1) / np.maximum(load.sum(1), 1e-9)
    return np.abs(pressure - end.to_world(_centre_of_mass(sim.robot, end)[:, None])[:, 0])[:, :2].max()


def lying_on_its_back(sim: Simulator) -> float:
    """The torso carries the weight, and rests no lower for having another centre of mass."""
    run = _settled(sim, _posed(sim.robot, Rotation.from_rotvec([np.pi, 0, 0]), [0, 0, 0.08]))
    carried = (run.torso_force + run.leg_force[..., 0].sum(2)).mean(1) / ((sim.robot.mass + _PAYLOAD_KG) * _G)
    heights = run.position[:, -1, 2]
    return 100 * max(np.abs(carried - 1).max(), np.ptp(heights) / heights.max(), np.abs(run.foot_force).max())


def slipping(sim: Simulator) -> float:
    """On a slope of 0.4, a friction of 0.44 holds and one of 0.34 slides at g (sin - μ cos)."""
    friction, level = np.array([0.44, 0.34]), _posed(sim.robot)
    state = _posed(sim.robot, _SLOPE, _ON_SLOPE + _SLOPE.apply(level.position))
    _begin(sim, state, friction=friction[:, None], **_STIFF)
    time, run = _hold(sim, state.joint_position, 1.2)
    uphill, late = _SLOPE.apply([1, 0, 0]), time > 0.6
    acceleration = 2 * np.polyfit(time[late], (run.position[:, late] @ uphill).T, 2)[0]
    return np.abs((acceleration / _G + uphill[2]) / uphill[0] - np.minimum(friction, 0.4)).max()


def _look(sim: Simulator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The image, and each ray's depth and height at the wall's plane. The second robot stands in the first's view."""
    state = _posed(sim.robot, Rotation.from_rotvec([[0, 0, 0.2], [0, 0, -0.1]]), [[0, 0, 0.6], [0.9, 0, 0.6]])
    lens = {"camera_horizontal_fov_deg": [[87], [70]], "camera_rpy_deg": [[5, 8, -3], [-8, -5, 10]]}
    parameters, view = _begin(sim, state, **_STIFF, **lens), View((40, 48), 16 / 9)
    eye, axes = camera_pose(state, parameters)
    left, up = pixel_tangents(parameters["camera_horizontal_fov_deg"], view.shape, view.aspect)
    rays = frames.rotate(axes[:, None, None], np.stack(np.broadcast_arrays(1, left[:, None], up[..., None]), -1))
    depth = (_WALL_X - eye[:, 0, None, None]) / rays[..., 0]
    return sim.depth(view), depth, eye[:, 2, None, None] + depth * rays[..., 2]


def wall(sim: Simulator) -> float:
    image, depth, height = _look(sim)
    return np.abs(image - depth)[(height > 0.1) & (height < _WALL_TOP - 0.1)].max()


def sky(sim: Simulator) -> float:
    image, _, height = _look(sim)
    return (image[height > _WALL_TOP + 0.1] != np.inf).sum()


def _holding_torque(sim: Simulator, turn: Rotation) -> float:
    """Hanging with every joint at its own angle, each drive carries the weight of the links below it."""
    robot, model, state = sim.robot, sim.robot.model, _posed(sim.robot, turn, [0, 0, 1])
    state.joint_position[:] += 0.25 * np.sin(np.arange(1, 13) ** 2)
    _begin(sim, state, kp=100, kd=5, armature_kgm2=0.05)
    end = _hold(sim, state.joint_position, 0.4)[1][:, -1]
    errors = []
    for angles, torque, down in zip(end.joint_position, end.torque, -_G * state.world_from_base[:, 2], strict=True):
        links, below = robot.posed(angles), robot.link_ids.ravel()
        moment = np.cross(links.subtree_com[below] - links.xanchor[robot.joint_ids], down)
        errors.append(torque + model.body_subtreemass[below] * (moment * links.xaxis[robot.joint_ids]).sum(1))
    return np.abs(errors).max()


def joint_order(sim: Simulator) -> float:
    return _holding_torque(sim, Rotation.identity())


def quaternion_order(sim: Simulator) -> float:
    return _holding_torque(sim, _TILTED)


def _free_knee(sim: Simulator, kp: float, kd: float, armature: float, **values: ArrayLike) -> tuple[np.ndarray, float]:
    """Leave one knee to move, with the other joints too heavy to. Gives the pose and the knee's whole inertia."""
    robot, model, state = sim.robot, sim.robot.model, _posed(sim.robot, _ON_ITS_SIDE, [0, 0, 1])
    _begin(sim, state, kp, kd, armature_kgm2=np.where(np.arange(12) == _KNEE, armature, 100), **values)
    links, knee = robot.posed(robot.stand_pose), robot.joint_ids[_KNEE]
    shank, axis = model.body_weldid == model.jnt_bodyid[knee], links.xaxis[knee]
    own = model.body_inertia[shank] * frames.unrotate(links.ximat[shank].reshape(-1, 3, 3), axis) ** 2
    orbit = model.body_mass[shank, None] * np.cross(links.xipos[shank] - links.xanchor[knee], axis) ** 2
    return state.joint_position, armature + own.sum() + orbit.sum()


def _bent(robot: Robot, pose: np.ndarray, angle: ArrayLike) -> tuple[np.ndarray, float]:
    """A target with the knee bent further, and the sign of that direction."""
    sign = np.sign(robot.stand_pose[_KNEE])
    return pose + sign * np.outer(np.asarray(angle), np.arange(12) == _KNEE), sign


def _second_order(time: np.ndarray, inertia: float, stiffness: ArrayLike, damping: ArrayLike) -> np.ndarray:
    decay = np.divide(damping, 2 * inertia)
    rate, time = np.sqrt(np.divide(stiffness, inertia) - decay**2), np.maximum(time, 0)
    return 1 - np.exp(-decay * time) * (np.cos(rate * time) + decay / rate * np.sin(rate * time))


def step_response(sim: Simulator) -> float:
    kp, kd, strength, viscous, offset = np.array([[1, 1, 1, 0, 0], [1.4, 0.6, 0.8, 0.4, 0.05]]).T[..., None]
    drive = {"kp_factor": kp, "kd_factor": kd, "motor_strength": strength, "joint_damping_nms": viscous}
    pose, inertia = _free_knee(sim, 20, 1, 0.1, encoder_offset_rad=offset, **drive)
    target, sign = _bent(sim.robot, pose, 0.2)
    time, run = _hold(sim, target + offset, 0.4)
    moved = sign * (run.joint_position - pose[:, None])[..., _KNEE] / 0.2
    return 100 * np.abs(moved - _second_order(time, inertia, 20 * kp * strength, kd * strength + viscous)).max()


def delay(sim: Simulator) -> float:
    """A soft spring to a far target is a steady torque, so the speed tells how long it has acted."""
    (pose, inertia), late = _free_knee(sim, 0.1, 0, 0.1), np.array([0, 0.027])
    line, (target, sign) = DelayLine(pose, late, sim.dt, 0.02), _bent(sim.robot, pose, 10)
    end = sim.advance(np.concatenate([line.send(target), line.send(target)], 1))
    return np.abs(sign * end.joint_velocity[:, _KNEE] * inertia - (0.04 - late)).max()


def saturation(sim: Simulator) -> float:
    """At full effort one motor gives its torque limit, and a slow one tends to its no-load speed."""
    motors = {"no_load_speed_rads": [[np.inf], [2.0]], "motor_strength": [[0.8], [1.0]]}
    pose, inertia = _free_knee(sim, 1000, 0, 2.0, stall_torque_factor=1, **motors)
    target, sign = _bent(sim.robot, pose, 1.0)
    time, run = _hold(sim, target, 0.2)
    unhindered = sim.robot.torque_limit[_KNEE] * time[-1] / inertia
    expected = np.array([0.8 * unhindered, 2 * (1 - np.exp(-unhindered / 2))])
    return 100 * np.abs(sign * run.joint_velocity[:, -1, _KNEE] / expected - 1).max()


def joint_friction(sim: Simulator) -> float:
    """Against 0.5 N·m of dry friction, a steady 0.4 moves nothing and 0.9 accelerates the joint with what is left."""
    push, from_bias = np.array([0.4, 0.9]), 0.2
    bias = _bent(sim.robot, np.zeros(12), from_bias)[0]
    pose, inertia = _free_knee(sim, 0.01, 0, 0.1, joint_friction_nm=0.5, joint_torque_bias_nm=bias)
    target, sign = _bent(sim.robot, pose, (push - from_bias) / 0.01)
    time, run = _hold(sim, target, 0.3)
    net = inertia * sign * run.joint_velocity[:, -1, _KNEE] / time[-1]
    return np.abs(net - np.maximum(push - 0.5, 0)).max()
