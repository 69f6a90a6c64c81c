"""Obstacles, and lanes of them. A lane starts at the origin on ground at z = 0 and runs along +x."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from twin.scene import Scene

FULL_SIZE = {"gap": 1.0, "stairs": 0.25, "step": 0.75, "hurdle": 0.75, "descent": 0.25, "ramp": 0.8}
"""Metres at difficulty 1: a gap's width, a stair's rise, or a height. A ramp climbs its height in 1.5 m."""
_RAMP_RUN_M = 1.5
_RUN_OUT_M = 1.0
"""An obstacle is cleared this far past its end, where the landing is over."""
_THICKNESS_M, _APRON_M = 3.0, 20.0


@dataclass(frozen=True)
class Lane:
    scene: Scene
    goals: Sequence[float]
    """The x at which each obstacle is cleared. With none, the robot may go where it likes."""
    half_width: float = np.inf
    """A robot that strays farther is walking around the obstacles."""
    floor: float = 0.0
    """The lowest ground that a robot should be on."""


class _Builder:
    """Lays one obstacle after another, each from `x` and the level `z`."""

    def __init__(self, rng: np.random.Generator, width: float, x: float) -> None:
        self.uniform, self.rng, self.width, self.x, self.z = rng.uniform, rng, width, x, 0.0
        self.boxes: list[tuple[float, ...]] = []
        self.goals: list[float] = []
        self.floor, self.ground_from = 0.0, -3.0

    def slab(self, start: float, end: float, top: float, width: float, y: float = 0, yaw: float = 0) -> None:
        half = (end - start) / 2, width / 2, _THICKNESS_M / 2
        self.boxes.append((start + half[0], y, top - half[2], *half, 0, yaw))

    def move_ground(self, resume: float, z: float) -> None:
        """End the present ground here. The next begins at `resume`, at the level `z`."""
        self.slab(self.ground_from, self.x, self.z, self.width if self.z else _APRON_M)
        self.x = self.ground_from = resume
        self.z, self.floor = z, min(self.floor, z)

    def gap(self, size: float) -> None:
        self.slab(self.x, self.x + size, -self.uniform(0.5, 1.5), _APRON_M)
        self.move_ground(self.x + size, self.z)

    def step(self, size: float) -> None:
        self._block(size, self.uniform(1.1, 2.0))

    def hurdle(self, size: float) -> None:
        self._block(size, self.uniform(0.1, 0.4))

    def stairs(self, size: float) -> None:
        count, tread = int(self.rng.integers(5, 8)), self.uniform(0.27, 0.35)
        for n in range(1, count):
            self.slab(self.x + (n - 1) * tread, self.x + n * tread, self.z + n * size, self.width)
        self.move_ground(self.x + (count - 1) * tread, self.z + count * size)

    def descent(self, size: float) -> None:
        self.stairs(-size)

    def ramp(self, size: float) -> None:
        slope, half = np.arctan2(size, _RAMP_RUN_M), np.hypot(size, _RAMP_RUN_M) / 2
        self.slab(self.x + _RAMP_RUN_M, self.x + _RAMP_RUN_M + 1, size, self.width)
        for middle, tilt in ((_RAMP_RUN_M / 2, -slope), (1.5 * _RAMP_RUN_M + 1, slope)):
            centre = self.x + middle - 0.2 * np.sin(tilt), 0, size / 2 - 0.2 * np.cos(tilt)
            self.boxes.append((*centre, half, self.width / 2, 0.2, tilt, 0))
        self.x += 2 * _RAMP_RUN_M + 1

    def _block(self, height: float, length: float) -> None:
        self.slab(self.x, self.x + length, height, self.width, yaw=self.uniform(-0.12, 0.12))
        self.x += length

    def scene(self) -> Scene:
        boxes = np.array(self.boxes)
        return Scene(boxes[:, :3], boxes[:, 3:6], Rotation.from_rotvec(np.insert(boxes[:, 6:], 0, 0, 1)).as_quat())


_OBSTACLES: dict[str, Callable[[_Builder, float], None]] = {
    "gap": _Builder.gap,
    "stairs": _Builder.stairs,
    "step": _Builder.step,
    "hurdle": _Builder.hurdle,
    "descent": _Builder.descent,
    "ramp": _Builder.ramp,
}


def obstacle_lane(
    obstacles: list[tuple[str, float]], rng: np.random.Generator, first_m: float, spacing_m: tuple[float, float]
) -> Lane:
    """Each obstacle is a kind and a difficulty. Two crates stand beside the lane, to be ignored."""
    lane = _Builder(rng, rng.uniform(1.6, 4.0), first_m)
    for kind, difficulty in obstacles:
        _OBSTACLES[kind](lane, difficulty * FULL_SIZE[kind])
        lane.goals.append(lane.x + _RUN_OUT_M)
        lane.x += rng.uniform(*spacing_m)
    for side in (-1, 1):
        x, y = rng.uniform(0, lane.x), side * (lane.width / 2 + rng.uniform(0.7, 1.5))
        lane.slab(x, x + 0.6, rng.uniform(0.2, 1.2), 0.6, y, rng.uniform(0, np.pi))
    lane.x += 5
    lane.move_ground(lane.x, lane.z)
    return Lane(lane.scene(), lane.goals, lane.width / 2 - 0.1, lane.floor)


def open_ground(rng: np.random.Generator) -> Lane:
    """A floor, half the time with low plates lying about."""
    lane = _Builder(rng, 0, 0)
    lane.slab(-_APRON_M, _APRON_M, 0, 2 * _APRON_M)
    for _ in range(14 * rng.integers(2)):
        x, (length, width) = rng.uniform(1.5, 7), rng.uniform(0.4, 1.4, 2)
        lane.slab(x, x + length, rng.uniform(0.01, 0.06), width, rng.uniform(-2.5, 2.5), rng.uniform(0, np.pi))
    return Lane(lane.scene(), ())
