"""The paper's measure, the mean difficulty level at which a run ends, and what goes with it."""

import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from policies.runtime import Policy, load_policy
from policies.training.heat import ENDINGS, ESTIMATES, LEVELS, Conditions, Heat, Outcomes, Trial, robot_for
from policies.training.lanes import FULL_SIZE
from policies.training.randomization import check_ranges, default_ranges
from recorder.errors import InputError
from twin.parameters import Parameters
from twin.ranges import Ranges

FORMAT_VERSION = 1
COURSES, PAPER_TERRAINS = 40, ("gap", "stairs", "step")
_HEAT_SIZE = 50
_CAMERA_TRIALS_SHARE = 0.1


@dataclass(frozen=True)
class _Job:
    policy: tuple[str, bool]
    trials: list[Trial]
    conditions: Conditions
    number: int


def conditions_for(policy: Policy, ranges: Ranges | None, seed: int, frozen_depth: bool) -> Conditions:
    """Every policy meets the same ranges, whatever it was trained on. Only the camera's mount is its own."""
    robot = robot_for(policy)
    ranges = default_ranges(robot, policy.nominal(robot)) if ranges is None else ranges
    check_ranges(ranges)
    return Conditions(ranges, seed, frozen_depth)


def camera_errors(conditions: Conditions, nominal: Parameters) -> dict[str, Conditions]:
    """Our own set. Each is beyond the default ranges."""
    errors: dict[str, tuple[str, Any]] = {
        "pitched 6° down": ("camera_rpy_deg", nominal["camera_rpy_deg"] + [0, 6, 0]),
        "4 cm too high": ("camera_position_m", nominal["camera_position_m"] + [0, 0, 0.04]),
        "view 8° narrower": ("camera_horizontal_fov_deg", nominal["camera_horizontal_fov_deg"] - 8),
        "disparity noise 0.6 px": ("camera_subpixel_noise_px", [0.6]),
        "15% holes": ("camera_hole_share", [0.15]),
        "frames 150 ms old": ("depth_age_s", [0.15]),
    }
    changed = {
        label: replace(conditions, ranges=conditions.ranges | {name: np.stack([value, value], -1)})
        for label, (name, value) in errors.items()
    }
    return {"none": conditions, **changed, "frozen": replace(conditions, frozen_depth=True)}


def evaluate(
    name_or_path: str,
    conditions: Conditions,
    robots: int,
    terrains: Sequence[str] = tuple(FULL_SIZE),
    with_camera_errors: bool = False,
    allow_torchscript: bool = False,
    workers: int = 1,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Any]:
    """`robots` is per terrain. The result is plain data, and does not depend on `workers`."""
    if unknown := [terrain for terrain in terrains if terrain not in FULL_SIZE]:
        raise InputError(f"There is no terrain {unknown[0]!r}. The terrains are {', '.join(FULL_SIZE)}.")
    policy, terrains = _policy(name_or_path, allow_torchscript), list(dict.fromkeys(terrains))
    errors = camera_errors(conditions, policy.nominal(robot_for(policy))) if with_camera_errors else {}
    few = max(round(_CAMERA_TRIALS_SHARE * robots), 1)
    groups = [(_trials(terrains, robots), conditions), *((_trials(PAPER_TERRAINS, few), c) for c in errors.values())]
    main, *others = _run((name_or_path, allow_torchscript), groups, workers, progress)
    scores = {
        name: _score(Outcomes(*(part[n * robots :][:robots] for part in main))) for n, name in enumerate(terrains)
    }
    report = {"format_version": FORMAT_VERSION, "policy": policy.name, "robots": robots, "seed": conditions.seed}
    report |= {key: {name: score[key] for name, score in scores.items()} for key in scores[terrains[0]]}
    if errors:
        means = (outcomes.cleared.reshape(-1, few).mean(1).tolist() for outcomes in others)
        levels = {label: dict(zip(PAPER_TERRAINS, next(means), strict=True)) for label in errors}
        report["camera_errors"] = {"robots": few, "levels": levels}
    return report


def _trials(terrains: Sequence[str], robots: int) -> list[Trial]:
    return [Trial(terrain, n % COURSES) for terrain in terrains for n in range(robots)]


def _run(
    policy: tuple[str, bool], groups: list[tuple[list[Trial], Conditions]], workers: int, progress: Callable
) -> list[Outcomes]:
    jobs = [
        (group, _Job(policy, trials[start : start + _HEAT_SIZE], conditions, start))
        for group, (trials, conditions) in enumerate(groups)
        for start in range(0, len(trials), _HEAT_SIZE)
    ]
    heats: list[list[Outcomes]] = [[] for _ in groups]
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        run = pool.map if min(workers, len(jobs)) > 1 else map
        progress(0, len(jobs))
        for done, outcomes in enumerate(run(_finish, [job for _, job in jobs])):
            heats[jobs[done][0]].append(outcomes)
            progress(done + 1, len(jobs))
    return [Outcomes(*map(np.concatenate, zip(*group, strict=True))) for group in heats]


_policy = cache(load_policy)


def _finish(job: _Job) -> Outcomes:
    return Heat(_policy(*job.policy), job.trials, job.conditions, job.number).finish()


def _score(outcomes: Outcomes) -> dict[str, Any]:
    cleared, count = outcomes.cleared, len(outcomes.cleared)
    reached = [int((cleared >= level).sum()) for level in range(LEVELS + 1)]
    errors = zip(ESTIMATES, outcomes.squared_error.sum(0), outcomes.samples.sum(0), strict=True)
    return {
        "levels": float(cleared.mean()),
        "standard_error": float(cleared.std(ddof=1) / count**0.5) if count > 1 else None,
        "success": [reached[n + 1] / reached[n] if reached[n] else None for n in range(LEVELS)],
        "endings": {name: float((outcomes.ending == n).mean()) for n, name in enumerate(ENDINGS)},
        "estimator_rmse": {name: float((total / samples) ** 0.5) for name, total, samples in errors if samples},
    }
