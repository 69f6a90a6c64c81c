"""One-stage training from scratch: PIE's curve, then the five ablations at an equal budget.

python -m benchmarks.ablations [STEPS_FOR_PIE [STEPS_FOR_EACH_ABLATION [ROBOTS [WORKERS]]]]
"""

import sys
import tempfile
from pathlib import Path
from typing import get_args

import pandas as pd

from policies.pie.layout import Ablation
from policies.training.launch import Request, open_run

ITERATIONS_PER_ROW = 25
SHOWN = ["task/reward_per_s", "ending/finished", "level/gap", "level/stairs", "level/step", "learning/velocity"]


def curve(ablation, steps, robots, workers):
    """The first `steps` of a run of the default length, so that all variants share one schedule."""
    with tempfile.TemporaryDirectory() as folder:
        request, rows = Request(Path(folder), ablation=ablation, warm_start=False, robots=robots, workers=workers), []
        with open_run(request) as trainer:
            while trainer.step < steps:
                rows.append(trainer.iterate().figures)
                if len(rows) % ITERATIONS_PER_ROW == 0:
                    means = pd.DataFrame(rows[-ITERATIONS_PER_ROW:], columns=SHOWN).mean()
                    print(f"{ablation or 'PIE':22}{trainer.step:>11,}", *(f"{x:7.3f}" for x in means), flush=True)


def main(steps=2_000_000, ablation_steps=800_000, robots=160, workers=1):
    print("variant, steps,", ", ".join(SHOWN))
    curve(None, steps, robots, workers)
    for ablation in get_args(Ablation):
        curve(ablation, ablation_steps, robots, workers)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
