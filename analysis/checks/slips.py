"""What a policy would have done on a log under each of the usual slips in a deployment."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from policies.controller import Memory
from policies.logged import LoggedRun
from policies.variants import depth_variants, history_variants

WARM_UP, LONGEST_MEMORY = 50, 400
"""Steps: in which a slip takes hold, and for which a network may remember its start."""
_MOST_FRAMES_LATE = 15
Slip = tuple[str, str, np.ndarray]
"""The finding's code, the slip in words, and the actions."""
_IMAGE_MISTAKES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "the image mirrored left to right": lambda image: image[:, ::-1],
    "the image upside down": lambda image: image[::-1],
    "the image turned by 180°": lambda image: image[::-1, ::-1],
    "millimetres taken for metres": lambda image: image * 1000.0,
    "metres divided by 1000 again": lambda image: image / 1000,
    "an empty image": np.zeros_like,
}


def rerun(run: LoggedRun, rows: slice, **changes: Any) -> np.ndarray:
    """The actions of a changed run in these rows, from the unchanged run's memory a little earlier."""
    start = max(rows.start - WARM_UP, 0)
    return replace(run, **changes).actions_from(run.memory_at(run.time[start]), start, rows.stop)[rows.start - start :]


def usual_slips(run: LoggedRun, rows: slice, left_over: Memory | None) -> Iterator[Slip]:
    manifest = run.policy.manifest
    for text, changed in history_variants(manifest):
        yield "history_layout", text, rerun(run, rows, policy=run.policy.altered(changed))
    if manifest.memory:
        forgetful = run.policy.altered(manifest, carry_memory=False)
        yield "memory_not_carried", "the memory zeroed at every step", rerun(run, rows, policy=forgetful)
    if manifest.memory and left_over and rows.start < LONGEST_MEMORY:
        actions = run.actions_from(left_over.restarted(), 0, rows.stop)[rows]
        yield "memory_not_reset", "the memory that the previous attempt left", actions
    if run.steps.observation is None:
        yield from _term_slips(run, rows)
    if run.intake:
        yield from _depth_slips(run, rows)


def _term_slips(run: LoggedRun, rows: slice) -> Iterator[Slip]:
    for term, place in run.policy.manifest.observation.layout:
        factors = {f"{factor:.3g} times what it should be": factor for factor in (-1, 0, 0.25, 0.5, 2, 4, 180 / np.pi)}
        for text, factor in (factors | {"unscaled": 1 / np.where(term.scale, term.scale, 1)}).items():
            observation = run.observation[: rows.stop].copy()
            observation[:, place] *= factor
            yield "observation_scale", f"{term.name} {text}", rerun(run, rows, observation=observation)


def _depth_slips(run: LoggedRun, rows: slice) -> Iterator[Slip]:
    depth, intake = run.depth, run.intake
    assert depth and intake
    shown = np.unique(intake.index[max(rows.start - WARM_UP, 0) : rows.stop])
    indices = np.unique((shown[:, None] - np.arange(_MOST_FRAMES_LATE + 1)).clip(0)).tolist()
    images = dict(zip(indices, depth.read(indices), strict=True))

    def seeing(change: Callable[[np.ndarray], np.ndarray] = np.asarray, **others: Any) -> np.ndarray:
        return rerun(run, rows, depth=replace(depth, read=lambda wanted: (change(images[i]) for i in wanted)), **others)

    for text, changed in depth_variants(run.policy.manifest):
        yield "depth_preparation", text, seeing(policy=run.policy.altered(changed))
    for text, mistake in _IMAGE_MISTAKES.items():
        yield "depth_preparation", text, seeing(mistake)
    # A queue may have filled before the policy started, or only after.
    for late, first in product(range(1, _MOST_FRAMES_LATE + 1), {0, intake.index[0]}):
        if intake.recorded[rows].any():
            older = replace(intake, index=(intake.index - late).clip(first))
            yield "depth_stale", f"frames {late} older than those that the log names", seeing(intake=older)
