"""The measured reference: motion and terrain together, read at any moment."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analysis.comparison import Beliefs
from analysis.results import Moment, ObstacleResult
from policies.logged import LoggedRun
from policies.runtime import Policy
from twin import frames, scan
from twin.motion.trajectory import Motion
from twin.robot import Robot
from twin.state import fallen
from twin.terrain.clearance import measure_clearance
from twin.terrain.maps import Terrain

_ROWS_AT_ONCE = 2000
_ONE_FALL_S = 1.0


@dataclass(frozen=True)
class Measured:
    robot: Robot
    motion: Motion
    terrain: Terrain

    @cached_property
    def clearance(self) -> tuple[np.ndarray, np.ndarray]:
        """Values and standard deviations on the motion's clock."""
        return measure_clearance(self.terrain, self.motion, self.robot)

    @cached_property
    def velocity(self) -> np.ndarray:
        return np.where(np.isfinite(self.motion.velocity_std), self.motion.state.velocity, np.nan)

    def height_map(self, time: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Ground height minus base height and its standard deviation, NaN where the ground or the motion is unknown."""
        height, std = np.empty((2, len(time), len(cells)), np.float32)
        for first in range(0, len(time), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            state = self.motion.at(time[rows])
            points = scan.scan_points(state.position, state.world_from_base, cells)
            ground, std[rows] = self.terrain.height(points, time[rows])
            height[rows] = ground - state.position[:, 2:]
        lost = np.isnan(frames.interpolate(time, self.motion.time, self.motion.velocity_std)).any(1)
        height[lost] = std[lost] = np.nan
        return height, std

    def falls(self, obstacles: list[ObstacleResult]) -> list[Moment]:
        """At obstacles, and wherever else the robot turned over."""
        falls = [
            Moment(time=o.end, kind="fall", text=f"Fell at the {o.kind}") for o in obstacles if o.outcome == "fell"
        ]
        over = self.motion.time[fallen(self.motion.state, -np.inf)]
        for time in over[np.diff(over, prepend=self.motion.time[0]) > _ONE_FALL_S]:
            if all(abs(time - fall.time) > _ONE_FALL_S for fall in falls):
                falls.append(Moment(time=time, kind="fall", text="Fell"))
        return falls

    def beliefs(self, policy: Policy, run: LoggedRun) -> Beliefs:
        time = run.state_time

        def sampled(values: np.ndarray) -> np.ndarray:
            return frames.interpolate(time, self.motion.time, values)

        reference = {"velocity": sampled(self.velocity), "clearance": sampled(self.clearance[0])}
        if "height_map" in run.estimates:
            reference["height_map"] = self.height_map(time, policy.grid)[0]
        contact = sampled(self.motion.contact.astype(np.float32)) > 0.5
        return Beliefs.of(policy, time, run.estimates, run.observation, contact, **reference)
