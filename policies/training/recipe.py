"""Everything that decides what a training run learns."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt

from policies.pie.layout import FRAME_STEPS, Ablation

Preset = Literal["default", "paper"]
Phase = Literal["warm start", "handover", "estimator in the loop"]
ROLLOUT_STEPS = 5 * FRAME_STEPS


class Recipe(BaseModel):
    """Steps are policy steps, summed over all robots and processes."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    preset: Preset = "default"
    """Chooses the rewards, the loss weights and what the critic sees."""
    ablation: Ablation | None = None
    seed: NonNegativeInt = 0
    robots: PositiveInt
    """In each process that torchrun starts."""
    ranges: dict[str, list]
    familiar: dict[str, list] = {}
    """The ranges that a fine-tuned policy had been trained on before."""
    steps: PositiveInt
    warm_until: NonNegativeInt = 0
    """The actor has true inputs, and there is no camera."""
    handover_until: NonNegativeInt = 0
    """The estimator learns to stand in for the true inputs, and drives more and more of the robots."""
    gentle_until: NonNegativeInt = 0
    """Penalties, and the chance that a touch of the torso ends an episode, grow to their full size."""

    def phase(self, step: int) -> Phase:
        if step < self.warm_until:
            return "warm start"
        return "handover" if step < self.handover_until else "estimator in the loop"

    def strictness(self, step: int) -> float:
        return _share(step, 0, self.gentle_until)

    def handed_over(self, step: int) -> float:
        return _share(step, self.warm_until, self.handover_until)

    def settled(self, step: int) -> float:
        """Exploration and the size of the updates shrink from a quarter of the way to the end."""
        return _share(step, self.steps // 4, self.steps)


def _share(step: int, start: int, end: int) -> float:
    return 1.0 if step >= end else max(step - start, 0) / max(end - start, 1)
