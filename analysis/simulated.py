"""Simulated sessions with known truth, for the demo, tests and benchmarks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np
from scipy.spatial.transform import Rotation

from recorder.session import Channel, Depth, Intrinsics, Session
from twin import frames
from twin.actuator import DelayLine
from twin.controller import Controller, Sensors, sense
from twin.depth import STOCK_ASPECT, STOCK_WIDTH_PX, as_d435i, render
from twin.motion.trajectory import Motion
from twin.parameters import Parameters, batch, nominal, with_values
from twin.robot import Robot
from twin.scene import Scene
from twin.simulators.mujoco_batch import MujocoSimulator
from twin.state import Reading, State, fallen, standing

EPOCH_S = 1_800_000_000.0
DT = 0.001
_TRUTH_EVERY = 5
_STAND_S, _STAND_KP, _STAND_KD = 0.4, 80.0, 1.5
_INFERENCE_S, _AFTER_FALL_S, _SIGHT_M = 0.0005, 0.5, 10.0
_ACCEL_NOISE_MS2, _TORQUE_NOISE_NM = 0.05, 0.05
_ORDINARY: dict[str, float | Sequence[float]] = {
    "armature_kgm2": [0.008, 0.008, 0.016],
    "joint_friction_nm": 0.15,
    "joint_damping_nms": 0.02,
    "friction": 0.8,
    "action_delay_s": 0.006,
    "gyro_noise_rads": 0.004,
    "attitude_noise_rad": 0.0005,
    "joint_position_noise_rad": 0.0001,
    "joint_velocity_noise_rads": 0.05,
    "camera_subpixel_noise_px": 0.08,
    "camera_hole_share": 0.01,
    "camera_min_range_m": 0.11,
    "depth_age_s": 0.05,
}

Stick = Callable[[float, State], np.ndarray]
"""The operator: forward, left and yaw rate, from the seconds since the policy started and the robot's state."""


def ordinary_robot(robot: Robot, **values: float | Sequence[float]) -> Parameters:
    """Believable motors and sensors, with `values` on top."""
    return with_values(nominal(robot), {**_ORDINARY, **values})


def along_x(speed: float = 1.0, start_s: float = 0.6, stop_x: float = np.inf) -> Stick:
    def stick(seconds: float, state: State) -> np.ndarray:
        if seconds < start_s or state.position[0] > stop_x:
            return np.zeros(3)
        turn = np.clip(-0.5 * state.position[1], -0.3, 0.3) - frames.heading(state.world_from_base)
        return np.array([speed, 0, np.clip(turn, -1, 1)])

    return stick


@dataclass(frozen=True)
class Truth:
    time: np.ndarray
    reading: Reading
    """At 200 Hz."""
    scene: Scene
    parameters: Parameters
    fell: bool

    def motion(self) -> Motion:
        """What a perfect reference would measure."""
        contact = np.linalg.norm(self.reading.foot_force, axis=-1) > 1
        return Motion(self.time, self.reading, np.zeros((len(contact), 3)), contact, np.zeros_like(contact), {})


class _Camera:
    """Frames are drawn again whenever they are read, so a long session holds none in memory."""

    def __init__(self, robot: Robot, scene: Scene, parameters: Parameters, rate_hz: float, seed: int) -> None:
        self.robot, self.scene, self.parameters, self.rate_hz, self.seed = robot, scene, parameters, rate_hz, seed
        self.shape = round(STOCK_WIDTH_PX / STOCK_ASPECT), STOCK_WIDTH_PX
        self.exposures: list[tuple[float, State]] = []

    def expose(self, time: np.ndarray, readings: Reading) -> None:
        while time[-1] >= len(self.exposures) / self.rate_hz:
            step = np.searchsorted(time, len(self.exposures) / self.rate_hz)
            self.exposures.append((time[step], readings[np.array([step])]))

    def newest(self, now: float) -> int:
        latency = max(self.parameters["depth_age_s"].item() - 0.5 / self.rate_hz, 0)
        return int(np.clip((now - latency) * self.rate_hz, 0, len(self.exposures) - 1))

    def read(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        for index in indices:
            state = self.exposures[index][1]
            scene = self.scene.near(state.position, _SIGHT_M)
            image = render(self.robot, scene, state, self.parameters, self.shape, STOCK_ASPECT)
            image = as_d435i(image, self.parameters, np.random.default_rng([self.seed, index]))[0]
            yield np.where(image < _SIGHT_M, np.round(1000 * image), 0).astype(np.uint16)

    def depth(self) -> Depth:
        height, width = self.shape
        focal = width / 2 / np.tan(np.radians(self.parameters["camera_horizontal_fov_deg"].item()) / 2)
        time = (
            EPOCH_S + np.array([time for time, _ in self.exposures]) + self.parameters["camera_stamp_offset_s"].item()
        )
        intrinsics = Intrinsics(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)
        return Depth(time, np.arange(len(time)), intrinsics, 0.001, self.read)


class _Run:
    """One robot under a stiff stand and then a controller, logged as a recorder would log it."""

    def __init__(
        self, robot: Robot, scene: Scene, parameters: Parameters, pose: np.ndarray, period_s: float, seed: int
    ):
        self.robot, self.parameters, self.rng = robot, parameters, np.random.default_rng(seed)
        self.simulator = MujocoSimulator(robot, scene, 1, DT)
        self.delay = DelayLine(pose[None], parameters["action_delay_s"], DT, period_s)
        self.rows: dict[str, list[dict[str, np.ndarray]]] = {"joints": [], "imu": [], "targets": [], "policy": []}
        self.truth: list[dict[str, np.ndarray]] = []
        self.tick, self.imu_velocity = 0, np.zeros((1, 3))
        self.set_gains(np.full(12, _STAND_KP), np.full(12, _STAND_KD))
        self.simulator.reset(standing(robot, pose[None]))
        self.simulator.advance(np.broadcast_to(pose, (1, round(0.5 / DT), 12)))

    def set_gains(self, kp: np.ndarray, kd: np.ndarray) -> None:
        self.kp, self.kd = kp, kd
        # The integrator applies kd to the speed at a step's end, which acts as this much more armature.
        p = self.parameters
        armature = np.maximum(p["armature_kgm2"] - DT * kd * p["kd_factor"] * p["motor_strength"], 0)
        self.simulator.configure(p | {"armature_kgm2": armature}, kp, kd)

    def log_step(self, channel: str, **signals: np.ndarray | float) -> None:
        signals["time"] = self.tick * DT + _INFERENCE_S
        self.rows[channel].append({name: np.array([value]) for name, value in signals.items()})

    def send(self, target: np.ndarray) -> tuple[np.ndarray, Reading, Sensors]:
        """One policy step. Gives its samples, and the newest of them as the sensors report it."""
        self.log_step("targets", position=target, kp=self.kp, kd=self.kd)
        true = self.simulator.record(self.delay.send(target[None]))[0]
        ticks = self.tick + np.arange(1, self.delay.steps + 1)
        self.tick, time, sensed = int(ticks[-1]), ticks * DT, sense(true, self.parameters, self.rng)
        signals = {name: np.asarray(values, np.float32) for name, values in vars(sensed).items()}
        torque = np.asarray(true.torque + self.rng.normal(0, _TORQUE_NOISE_NM, true.torque.shape), np.float32)
        joints = {"position": signals["joint_position"], "velocity": signals["joint_velocity"], "torque": torque}
        imu = {"gyro": signals["angular_velocity"], "accel": self._accel(true), "quat_xyzw": _attitude(true, sensed)}
        self.rows["joints"].append({"time": time, "tick": ticks, **joints})
        self.rows["imu"].append({"time": time, "tick": ticks, **imu})
        kept = ticks % _TRUTH_EVERY == 0
        self.truth.append({"time": time[kept]} | {f.name: getattr(true, f.name)[kept] for f in fields(true)})
        return time, true, Sensors(**{name: values[-1:].astype(float) for name, values in signals.items()})

    def _accel(self, true: Reading) -> np.ndarray:
        at_imu = true.velocity + np.cross(true.angular_velocity, self.robot.description.imu_position_m)
        velocity = frames.rotate(true.world_from_base, at_imu)
        world = np.diff(velocity, axis=0, prepend=self.imu_velocity) / DT + [0, 0, frames.GRAVITY]
        self.imu_velocity = velocity[-1:]
        noise = self.rng.normal(0, _ACCEL_NOISE_MS2, world.shape) + self.parameters["accel_bias_ms2"]
        return np.asarray(frames.unrotate(true.world_from_base, world) + noise, np.float32)


def _attitude(true: Reading, sensed: Sensors) -> np.ndarray:
    """The true attitude, tilted so that it gives the sensed direction of gravity."""
    tilt = np.cross(sensed.gravity, -true.world_from_base[:, 2])
    return (Rotation.from_quat(true.quat_xyzw) * Rotation.from_rotvec(tilt)).as_quat()


def _joined(rows: list[dict[str, np.ndarray]]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    signals = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
    return EPOCH_S + signals.pop("time"), signals


def simulate_session(
    robot: Robot,
    controller: Controller,
    scene: Scene,
    parameters: Parameters,
    seconds: float,
    stick: Stick | None = None,
    depth_hz: float | None = 30,
    seed: int = 0,
) -> tuple[Session, Truth]:
    """A controller for one robot, run in MuJoCo for `seconds` or until just after a fall. State is logged at 1 kHz."""
    one, stick = batch(parameters, 1), stick or along_x()
    pose = controller.default_pose * parameters["initial_joint_factor"]
    run, camera = (
        _Run(robot, scene, one, pose, controller.period_s, seed),
        _Camera(robot, scene, one, depth_hz or 30, seed),
    )
    for _ in range(round(_STAND_S / controller.period_s)):
        time, readings, sensors = run.send(pose)
        camera.expose(time, readings)
    run.set_gains(controller.kp, controller.kd)
    began, frame, fell = time[-1], -1, False
    while time[-1] < seconds:
        depth, state = None, readings[-1]
        if controller.view and controller.steps_until_depth() == 0:
            frame = camera.newest(time[-1])
            depth = next(camera.read([frame]))[None] * np.float32(0.001)
        command = stick(time[-1] - began, state)
        decision = controller.act(sensors, command[None], depth)
        used = {"observation": decision.observation[0], "action": decision.action[0], "reset": time[-1] == began}
        run.log_step("policy", command=command, tick=run.tick, depth_frame=frame, **used)
        time, readings, sensors = run.send(decision.target[0])
        camera.expose(time, readings)
        if not fell and fallen(state, 0.0):
            fell, seconds = True, min(seconds, time[-1] + _AFTER_FALL_S)
    channels = {name: Channel(*_joined(rows)) for name, rows in run.rows.items() if rows}
    session = Session(robot.description, channels, camera.depth() if depth_hz else None, metadata={"simulated": "true"})
    truth_time, truth = _joined(run.truth)
    return session, Truth(truth_time, Reading(**truth), scene, parameters, fell)


def simulate_sweep(robot: Robot, parameters: Parameters, amplitude: float = 0.35, seed: int = 0) -> Session:
    """A hanging robot follows a chirp for 12 s, simulated at 1 kHz and logged at 200 Hz. The seed shifts its phases."""
    period, rng = _TRUTH_EVERY * DT, np.random.default_rng(seed)
    time, kp, kd = np.arange(0, 12, period), np.full(12, 25.0), np.full(12, 0.8)
    phase = 2 * np.pi * (0.3 * time + 0.15 * time**2)[:, None] + (1 + seed) * np.arange(12)
    targets, one = robot.stand_pose + amplitude * np.sin(phase), batch(parameters, 1)
    simulator = MujocoSimulator(robot, Scene.empty(), 1, DT, fixed_base=True)
    simulator.configure(one, kp, kd)
    simulator.reset(standing(robot, targets[:1]))
    delay = DelayLine(targets[:1], parameters["action_delay_s"], DT, period)
    true = simulator.record(np.hstack([delay.send(target[None]) for target in targets]))[
        0, delay.steps - 1 :: delay.steps
    ]
    joints = {
        "position": true.joint_position + rng.normal(0, 1e-4, targets.shape),
        "velocity": true.joint_velocity,
        "torque": true.torque + rng.normal(0, 0.03, targets.shape),
    }
    sent = {"position": targets, "kp": np.tile(kp, (len(time), 1)), "kd": np.tile(kd, (len(time), 1))}
    channels = {"joints": Channel(time + period, joints), "targets": Channel(time, sent)}
    return Session(robot.description, channels, metadata={"base": "fixed", "simulated": "true"})
