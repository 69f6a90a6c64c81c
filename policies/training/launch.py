"""From what a user asks for to a trainer: a new run, a resumed one, or a policy to fine-tune."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import distributed

from policies.pie.checkpoint import CHECKPOINT_NAME, WEIGHTS_NAME, Checkpoint, load_checkpoint
from policies.pie.layout import ROBOT, Ablation
from policies.runtime import find_manifest
from policies.training.lanes import Lane
from policies.training.randomization import check_ranges, default_ranges, paper_ranges
from policies.training.recipe import Preset, Recipe
from policies.training.trainer import Trainer, choose_device
from recorder.errors import InputError
from twin.parameters import nominal
from twin.ranges import Ranges, plain_ranges
from twin.robot import load_robot
from twin.scene_export import load_course

_STEPS, _FINE_TUNING_STEPS, _GENTLE_STEPS = 110_000_000, 10_000_000, 30_000_000
_WARM_SHARE, _HANDOVER_SHARE = 0.6, 0.165
_FINE_TUNING_STD = 0.45
"""A finished run has all but stopped exploring."""
_ROBOTS = {"cuda": 4096, "cpu": 768}


@dataclass(frozen=True)
class Request:
    folder: Path
    preset: Preset | None = None
    ablation: Ablation | None = None
    warm_start: bool | None = None
    seed: int = 0
    steps: int | None = None
    robots: int | None = None
    ranges: Ranges | None = None
    source: str | None = None
    """The policy or run to fine-tune."""
    scenes: Sequence[Path] = ()
    workers: int = 1


@contextmanager
def open_run(request: Request) -> Iterator[Trainer]:
    field = [field_lane(path) for path in request.scenes]
    source = load_weights(request.source) if request.source else None
    recipe = plan(request, source)
    if request.folder.is_file():
        raise InputError(f"{request.folder} is a file. A run needs a folder.")
    with ExitStack() as stack:
        if distributed.is_torchelastic_launched():
            if (device := choose_device()).type == "cuda":
                torch.cuda.set_device(device)
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
            stack.callback(distributed.destroy_process_group)
        if start := _saved_run(request.folder):
            recipe = _resumed(request, recipe, Recipe(**start["recipe"]))
        elif source:
            start = {key: source[key] for key in ("recipe", "frontier", "network")} | {"step": 0}
            start["network"]["log_std"].clamp_(min=np.log(_FINE_TUNING_STD))
        yield stack.enter_context(closing(Trainer(recipe, request.folder, start, field, request.workers)))


def load_weights(name_or_path: str | Path) -> Checkpoint:
    """From a run's folder, a checkpoint, or a policy that `pietwin export` wrote."""
    path = Path(name_or_path)
    if (path / CHECKPOINT_NAME).exists() or path.suffix == ".pt":
        return load_checkpoint(path / CHECKPOINT_NAME if path.is_dir() else path)
    if not (weights := find_manifest(name_or_path).with_name(WEIGHTS_NAME)).exists():
        raise InputError(f"{name_or_path} has no {WEIGHTS_NAME}: it was not made by `pietwin train` and `export`.")
    return load_checkpoint(weights)


def field_lane(path: Path) -> Lane:
    course = load_course(path)
    goal = course.length_m - 0.5
    ends = course.scene.ground_below(np.array([[0, 0, 100], [goal, 0, 100]]))
    if np.isnan(ends).any():
        raise InputError(f"{path} has no ground at the start or at the end of its course.")
    return Lane(course.scene, [goal], half_width=0.8, floor=ends.min())


def plan(request: Request, source: Checkpoint | None) -> Recipe:
    robot, robots = load_robot(ROBOT), request.robots or _ROBOTS[choose_device().type]
    if source:
        was = Recipe(**source["recipe"])
        if (
            request.warm_start
            or request.preset not in {None, was.preset}
            or request.ablation not in {None, was.ablation}
        ):
            raise InputError("Fine-tuning keeps a policy's own preset and ablation, and has no warm start.")
        if source["step"] <= was.warm_until:
            raise InputError(f"{request.source} is still in its warm start, so its estimator is untrained.")
        steps, phases = request.steps or _FINE_TUNING_STEPS, {}
        preset, ablation, ranges, familiar = was.preset, was.ablation, was.ranges, was.ranges
    else:
        steps, preset, ablation = request.steps or _STEPS, request.preset or "default", request.ablation
        phases = {"gentle_until": _GENTLE_STEPS} if preset == "default" else {}
        if request.warm_start or (request.warm_start is None and preset == "default"):
            phases["warm_until"] = round(_WARM_SHARE * steps)
            phases["handover_until"] = round((_WARM_SHARE + _HANDOVER_SHARE) * steps)
        base, familiar = nominal(robot), {}
        ranges = plain_ranges(paper_ranges(base) if preset == "paper" else default_ranges(robot, base))
    if request.ranges is not None:
        check_ranges(request.ranges)
        ranges = plain_ranges(request.ranges)
    return Recipe(
        preset=preset,
        ablation=ablation,
        seed=request.seed,
        robots=robots,
        ranges=ranges,
        familiar=familiar,
        steps=steps,
        **phases,
    )


def _saved_run(folder: Path) -> Checkpoint | None:
    """Only the first process has the folder, so the others get its checkpoint from it."""
    path, first = folder / CHECKPOINT_NAME, os.environ.get("RANK", "0") == "0"
    saved = [load_checkpoint(path) if first and path.exists() else None]
    if distributed.is_initialized():
        distributed.broadcast_object_list(saved)
    return saved[0]


def _resumed(request: Request, asked: Recipe, saved: Recipe) -> Recipe:
    """A run may be made longer, or move to a machine of another size. Its phases stay where they were."""
    changed = [
        name for name in ("preset", "ablation", "seed", "ranges") if getattr(asked, name) != getattr(saved, name)
    ]
    changed += ["warm start"] * (bool(asked.warm_until) != bool(saved.warm_until))
    if changed:
        raise InputError(
            f"{request.folder} holds a run that differs in: {', '.join(changed)}. "
            "Repeat its options to resume it, or choose another folder."
        )
    return saved.model_copy(update={"steps": request.steps or saved.steps, "robots": request.robots or saved.robots})
