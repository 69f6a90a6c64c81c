"""Which lane a robot gets next."""

import numpy as np

from policies.training.lanes import Lane, obstacle_lane, open_ground

SHARES = {"gap": 0.36, "step": 0.24, "stairs": 0.32, "hurdle": 0.04, "flat": 0.04}
KINDS = ("gap", "step", "stairs", "hurdle")
MOST_BOXES = 20
EASIEST = 0.06
_FIELD_SHARE = 0.25
_REVIEW_SHARE = (0.85, 0.95), (0.3, 0.85)
"""By the frontier: once it is near the top, what is left to learn lies anywhere below it."""
_FRONTIER_SPREAD = (-0.12, 0.08)
_UP, _DOWN = 0.0005, 0.0006
"""Per obstacle, for 256 robots. An outcome comes an episode after its lane, so larger moves make the frontier swing."""
_TENTHS = np.linspace(0.1, 1, 10)
_HARM = 1.3 - _TENTHS
"""To fail at a small obstacle is worse than at a large one."""
_REMEMBERED_ATTEMPTS = 60
_FRONTIER = -1


class Curriculum:
    """Each kind has one frontier of difficulty, which all robots move: one robot alone sees too few episodes.

    The other lanes review the sizes below it, and most often those that fail most. Small is not always easy: a narrow
    gap is hard to see, and low stairs need a gait of their own.
    """

    def __init__(self, frontier: list[float], count: int, field: list[Lane], rng: np.random.Generator) -> None:
        self.frontier, self.field, self.rng = np.array(frontier), field, rng
        self.failure = np.full((len(KINDS), len(_TENTHS)), 0.05)
        """The recent share of reviews that failed, by kind and by tenth of the full size."""
        self._tested: list[tuple[int, int] | None] = [None] * count
        """Each robot's kind of obstacle, with the tenth under review or `_FRONTIER`."""
        self._pace = min(256 / count, 4)

    def lane(self, robot: int) -> Lane:
        rng, self._tested[robot] = self.rng, None
        if self.field and rng.random() < _FIELD_SHARE:
            return self.field[rng.integers(len(self.field))]
        name = list(SHARES)[self._draw(np.array(list(SHARES.values())))]
        if name == "flat":
            return open_ground(rng)
        kind = KINDS.index(name)
        frontier = self.frontier[kind]
        below = frontier + 0.02 > _TENTHS
        if below.any() and rng.random() < np.interp(frontier, *_REVIEW_SHARE):
            tenth = self._draw(((self.failure[kind] + 0.015) * _HARM)[below])
            difficulties = _TENTHS[tenth] + rng.uniform(-0.05, 0.05, 2)
        else:
            tenth, difficulties = _FRONTIER, frontier + rng.uniform(*_FRONTIER_SPREAD, 2)
        self._tested[robot] = kind, tenth
        names = rng.choice(["stairs", "descent"], 2, p=[0.85, 0.15]).tolist() if name == "stairs" else [name] * 2
        obstacles = list(zip(names, difficulties.clip(EASIEST / 2, 1), strict=True))
        return obstacle_lane(obstacles, rng, rng.uniform(1.0, 2.6), (1.5, 2.6))

    def record(self, ids: np.ndarray, cleared: np.ndarray, failed: np.ndarray) -> np.ndarray:
        """Gives the obstacles cleared and failed at each frontier: [2, kinds]."""
        counts = np.zeros((2, len(KINDS)))
        for robot, up, down in zip(ids, cleared, failed, strict=True):
            if (tested := self._tested[robot]) and tested[1] == _FRONTIER:
                counts[:, tested[0]] += up, down
            elif tested:
                self.failure[tested] += (down - (up + down) * self.failure[tested]) / _REMEMBERED_ATTEMPTS
        self.frontier = (self.frontier + self._pace * (_UP * counts[0] - _DOWN * counts[1])).clip(EASIEST, 1)
        return counts

    def _draw(self, weights: np.ndarray) -> int:
        return int(np.searchsorted(weights.cumsum(), self.rng.random() * weights.sum()))
