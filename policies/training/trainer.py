"""A training run: collect, learn, log and save, until the steps or the time are used up."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import distributed
from torch.utils.tensorboard import SummaryWriter

from policies.pie.checkpoint import CHECKPOINT_NAME, Checkpoint, network_of, save_checkpoint
from policies.pie.layout import PERIOD_S
from policies.pie.network import Pie
from policies.training.cpu import keep_freed_memory, low_precision
from policies.training.curriculum import EASIEST, KINDS
from policies.training.lanes import Lane
from policies.training.learner import Learner, averaged
from policies.training.recipe import ROLLOUT_STEPS, Phase, Recipe
from policies.training.rollout import Rollout
from policies.training.task import ENDINGS, Setup, Task
from policies.training.workers import Workers

_SAVE_EVERY_S = 30.0
_HANDED_OVER_SHARE = 0.6
"""Of the robots, by the end of the handover. PPO goes on with the others."""


@dataclass(frozen=True)
class Progress:
    step: int
    phase: Phase
    figures: dict[str, float]


def choose_device() -> torch.device:
    return torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")


class Trainer:
    """`start` is this run's checkpoint, or another policy's weights with `step` 0."""

    def __init__(self, recipe: Recipe, folder: Path, start: Checkpoint | None, field: list[Lane], workers: int) -> None:
        self.recipe, self.folder, device = recipe, folder, choose_device()
        several, gpu = distributed.is_initialized(), device.type == "cuda"
        self.rank, self.ranks = (distributed.get_rank(), distributed.get_world_size()) if several else (0, 1)
        self.step = start["step"] if start else 0
        self.frontier = start["frontier"] if start else [EASIEST] * len(KINDS)
        seed = recipe.seed, self.rank, self.step
        self.workers = Workers(Setup(recipe, self.frontier, field, not gpu, seed), workers)
        keep_freed_memory()
        torch.set_num_threads(1 if gpu else workers)
        torch.set_float32_matmul_precision("high" if gpu else "highest")
        torch.manual_seed(recipe.seed)
        self.network = (network_of(start) if start else Pie(recipe.ablation, recipe.preset == "paper")).to(device)
        self.network.estimator.cnn.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        torch.manual_seed(int(np.random.SeedSequence(seed).generate_state(1)[0]))
        self.rollout = Rollout(self.network, self.workers, capture=gpu)
        self.learner = Learner(recipe, self.rollout, capture=gpu and not several)
        for name, state in (start or {}).get("descents", {}).items():
            self.learner.descents[name].restore(state)
        self.workers.call(Task.report)

    def run(self, seconds: float = np.inf) -> Iterator[Progress]:
        began = saved = time.monotonic()
        log = SummaryWriter(str(self.folder), purge_step=self.step + 1) if self.rank == 0 else None
        try:
            while self.step < self.recipe.steps and not self._anyone(time.monotonic() - began > seconds):
                progress = self.iterate()
                if log:
                    for name, value in progress.figures.items():
                        log.add_scalar(name, value, progress.step)
                if time.monotonic() - saved > _SAVE_EVERY_S:
                    saved = time.monotonic()
                    self.save()
                yield progress
            self.save()
        finally:
            if log:
                log.close()

    def iterate(self) -> Progress:
        recipe, began, phase = self.recipe, time.perf_counter(), self.recipe.phase(self.step)
        handed_over = _HANDED_OVER_SHARE * recipe.handed_over(self.step)
        with low_precision(self.rollout.device):
            self.rollout.collect(phase, recipe.strictness(self.step), handed_over)
        collected = time.perf_counter()
        losses = self.learner.update(phase, self.step)
        if not np.isfinite(list(losses.values())).all():
            raise FloatingPointError(f"Training has diverged at step {self.step}: {losses}")
        steps = ROLLOUT_STEPS * recipe.robots * self.ranks
        self.step += steps
        figures = self._task_figures() | {f"learning/{name}": value for name, value in losses.items()}
        figures["speed/steps_per_s"] = steps / (time.perf_counter() - began)
        figures["speed/collecting_share"] = (collected - began) / (time.perf_counter() - began)
        return Progress(self.step, phase, figures)

    def checkpoint(self) -> Checkpoint:
        return {
            "recipe": self.recipe.model_dump(),
            "step": self.step,
            "frontier": self.frontier,
            "network": self.network.state_dict(),
            "descents": {name: descent.state() for name, descent in self.learner.descents.items()},
        }

    def save(self) -> None:
        if self.rank == 0:
            save_checkpoint(self.folder / CHECKPOINT_NAME, self.checkpoint())

    def close(self) -> None:
        self.workers.close()

    def _task_figures(self) -> dict[str, float]:
        reports = self.workers.call(Task.report)
        frontier, endings, (cleared, failed), failure = (np.mean([r[name] for r in reports], 0) for name in reports[0])
        self.frontier, rollout = frontier.tolist(), self.rollout
        figures = {"task/reward_per_s": ((rollout.reward * rollout.running).sum() / rollout.running.sum()).item()}
        figures["task/reward_per_s"] /= PERIOD_S
        figures |= {f"level/{kind}": 10 * level for kind, level in zip(KINDS, self.frontier, strict=True)}
        figures |= {f"review_failure/{kind}": share for kind, share in zip(KINDS, failure.mean(1), strict=True)}
        figures |= {
            f"success/{k}": up / (up + down) for k, up, down in zip(KINDS, cleared, failed, strict=True) if up + down
        }
        return figures | {
            f"ending/{name}": n / endings.sum() for name, n in zip(ENDINGS, endings, strict=True) if endings.any()
        }

    def _anyone(self, flag: bool) -> bool:
        return bool(averaged(torch.tensor(float(flag), device=self.rollout.device)) > 0)
