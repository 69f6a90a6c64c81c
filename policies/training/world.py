"""Robots on lanes, as training and evaluation both see them: physics, delays, camera, steering and failure."""

import numpy as np

from policies.pie.layout import MAX_YAW_RATE
from policies.training.camera import LENS, Shots
from policies.training.lanes import Lane
from policies.training.physics import LaneSimulator
from policies.training.randomization import MAX_DEPTH_AGE_S
from twin import frames, scan
from twin.actuator import DelayLine
from twin.depth import camera_pose, shank_boxes
from twin.parameters import Parameters
from twin.robot import Robot
from twin.state import Reading, State, fallen, standing

PROGRESS_M = 0.1
_FRAME_JITTER_S = 1 / 60
"""A 30 Hz camera's newest frame is this much older or younger than on average."""
_SLOTS, _CROWDED_SLOTS = 8, 24


class World:
    """`crowded` lanes, such as one rebuilt from a recording, have many boxes within a robot's reach."""

    def __init__(
        self,
        robot: Robot,
        count: int,
        gains: tuple[np.ndarray, np.ndarray],
        default_pose: np.ndarray,
        timing: tuple[float, float],
        most_boxes: int,
        rng: np.random.Generator,
        crowded: bool = False,
    ) -> None:
        self.robot, self.count, self.gains, self.default_pose, self.rng = robot, count, gains, default_pose, rng
        dt, self.period_s = timing
        self.simulator = LaneSimulator(robot, count, dt, most_boxes, _CROWDED_SLOTS if crowded else _SLOTS)
        self.parameters = self.simulator.parameters
        self.delay = DelayLine(np.zeros((count, 12)), np.zeros(count), dt, self.period_s)
        self.goals = np.full((count, 10), np.inf)
        self.half_width, self.floor, self.aim_y, self.stalled_s, self._gained_m = np.zeros((5, count))
        self.touched = np.zeros(count, bool)
        """Whose torso met the ground in the last step."""
        self._poses = np.zeros((int((MAX_DEPTH_AGE_S + _FRAME_JITTER_S) / self.period_s) + 3, count, 19))
        self._newest = 0

    def reset(self, ids: np.ndarray, lanes: list[Lane], parameters: Parameters) -> None:
        for robot, lane in zip(ids, lanes, strict=True):
            self.simulator.lay(robot, lane.scene)
            self.goals[robot] = np.inf
            self.goals[robot, : len(lane.goals)] = lane.goals
            self.half_width[robot], self.floor[robot] = lane.half_width, lane.floor
        pose = (self.default_pose * parameters["initial_joint_factor"]).clip(*self.robot.joint_range.T)
        start, (y, heading) = standing(self.robot, pose), self.rng.uniform(-0.2, 0.2, (2, len(ids)))
        start.position[:, 1], start.quat_xyzw[:, 2], start.quat_xyzw[:, 3] = y, np.sin(heading / 2), np.cos(heading / 2)
        self.simulator.configure(parameters, *self.gains, ids)
        self.simulator.reset(start, ids)
        self.delay.reset(ids, pose, parameters["action_delay_s"])
        self._poses[:, ids] = _pose(start)
        self.aim_y[ids] = self.stalled_s[ids] = self._gained_m[ids] = 0
        self._take(self.simulator.reading())

    def step(self, target: np.ndarray, ids: np.ndarray | None = None) -> None:
        reading, self.touched = self.simulator.drive(self.delay.send(target), ids)
        self._take(reading)
        self._newest = (self._newest + 1) % len(self._poses)
        self._poses[self._newest] = _pose(reading)

    def _take(self, reading: Reading) -> None:
        self.state = reading
        self.heading = frames.heading(reading.world_from_base)
        self.course = (0.3 * (self.aim_y - reading.position[:, 1])).clip(-0.2, 0.2)
        """The heading that leads to the line y = `aim_y`."""
        self.world_velocity = frames.rotate(reading.world_from_base, reading.velocity)

    def steering(self) -> np.ndarray:
        """The yaw rate that an operator commands, going by the yaw that an IMU reports."""
        yaw = np.arctan2(self.state.world_from_base[:, 1, 0], self.state.world_from_base[:, 0, 0])
        return frames.wrap(self.course - yaw).clip(-MAX_YAW_RATE, MAX_YAW_RATE)

    def watch_progress(self, speed: np.ndarray, expected: np.ndarray | bool = True) -> None:
        """Keeps `stalled_s`: the time since a robot that is expected to move last gained `PROGRESS_M`."""
        self._gained_m += speed * self.period_s
        stalled = (self._gained_m < PROGRESS_M) & expected
        self._gained_m *= stalled
        self.stalled_s = (self.stalled_s + self.period_s) * stalled

    def lost(self) -> np.ndarray:
        """Turned over, down a gap or off the lane."""
        return fallen(self.state, self.floor) | (abs(self.state.position[:, 1]) > self.half_width)

    def cleared(self) -> np.ndarray:
        return (self.state.position[:, :1] > self.goals).sum(1)

    def heights(self, cells: np.ndarray) -> np.ndarray:
        """Ground height minus base height, on a grid that turns with the heading."""
        points = scan.scan_points(self.state.position, self.state.world_from_base, cells)
        return self.simulator.ground(points) - self.state.position[:, 2:]

    def shots(self) -> Shots[np.ndarray]:
        """What each camera saw one frame's age ago."""
        age = self.parameters["depth_age_s"][:, 0]
        age = age + np.minimum(age, _FRAME_JITTER_S) * self.rng.uniform(-1, 1, self.count)
        whole, share = np.divmod(age / self.period_s, 1)
        newer, older = (self._poses[self._newest - whole.astype(int) - n, np.arange(self.count)] for n in (0, 1))
        pose, unused = newer + share[:, None] * (older - newer), np.empty(0)
        then = State(pose[:, :3], pose[:, 3:7], unused, unused, pose[:, 7:], unused)
        boxes = np.concatenate([self.simulator.boxes[:, :-1], shank_boxes(self.robot, then)], 1)
        return Shots(*camera_pose(then, self.parameters), boxes, np.hstack([self.parameters[name] for name in LENS]))


def _pose(state: State) -> np.ndarray:
    return np.hstack([state.position, state.quat_xyzw, state.joint_position])
