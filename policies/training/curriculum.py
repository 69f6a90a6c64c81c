"""Which lane a robot gets next."""

import numpy as np

from policies.training.lanes import Lane, obstacle_lane, open_ground

SHARES = {"gap": 0.29, "step": 0.36, "stairs": 0.18, "hurdle": 0.1, "flat": 0.07}
KINDS = ("gap", "step", "stairs", "hurdle")
MOST_BOXES = 20
EASIEST = 0.06
_FIELD_SHARE, _REVIEW_SHARE = 0.25, 0.35
_FRONTIER_SPREAD = (-0.15, 0.08)
_UP, _DOWN = 0.003, 0.005
"""Per obstacle, for 256 robots: a frontier rests where five in eight attempts succeed."""


class Curriculum:
    """Each kind has one frontier of difficulty, which all robots move: one robot alone sees too few episodes."""

    def __init__(self, frontier: list[float], count: int, field: list[Lane], rng: np.random.Generator) -> None:
        self.frontier, self.field, self.rng = np.array(frontier), field, rng
        self._tested = np.full(count, -1)
        """The kind whose frontier each robot's lane tests, if any."""
        self._pace = min(256 / count, 4)

    def lane(self, robot: int) -> Lane:
        rng, self._tested[robot] = self.rng, -1
        if self.field and rng.random() < _FIELD_SHARE:
            return self.field[rng.integers(len(self.field))]
        kind = list(SHARES)[np.searchsorted(np.cumsum(list(SHARES.values()))[:-1], rng.random())]
        if kind == "flat":
            return open_ground(rng)
        frontier = self.frontier[KINDS.index(kind)]
        if rng.random() < _REVIEW_SHARE:
            # A narrow gap is easy to step over but hard to see, so the smallest obstacles come up most often.
            difficulties = EASIEST / 2 + frontier * rng.random(2) ** 2
        else:
            difficulties, self._tested[robot] = frontier + rng.uniform(*_FRONTIER_SPREAD, 2), KINDS.index(kind)
        kinds = rng.choice(["stairs", "descent"], 2, p=[0.6, 0.4]).tolist() if kind == "stairs" else [kind] * 2
        obstacles = list(zip(kinds, difficulties.clip(EASIEST / 2, 1), strict=True))
        return obstacle_lane(obstacles, rng, rng.uniform(1.0, 2.6), (1.5, 2.6))

    def record(self, ids: np.ndarray, cleared: np.ndarray, failed: np.ndarray) -> np.ndarray:
        """Gives the obstacles cleared and failed at each frontier: [2, kinds]."""
        kind = self._tested[ids]
        counts = np.array([np.bincount(kind + 1, outcome, len(KINDS) + 1)[1:] for outcome in (cleared, failed)])
        self.frontier = (self.frontier + self._pace * (_UP * counts[0] - _DOWN * counts[1])).clip(EASIEST, 1)
        return counts
