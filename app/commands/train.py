"""`train`, `evaluate` and `export`."""

import json
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import typer

from recorder.errors import InputError

commands = typer.Typer()
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1)]
Workers = Annotated[int | None, typer.Option(min=1, max=256, help="Simulation processes. By default, one per core.")]
RangesFile = Annotated[Path | None, typer.Option(help="Randomization ranges, as `analyze` and `tune` write them.")]
Ablation = Literal["no-next-observation", "no-clearance", "no-velocity", "no-height-map", "predicted-observation"]


@commands.command()
def train(
    out: Annotated[Path, typer.Option("--out", "-o", help="The run's folder. A run found there resumes.")] = Path(
        "runs/pie"
    ),
    ranges: RangesFile = None,
    source: Annotated[str | None, typer.Option("--from", metavar="POLICY", help="Fine-tune this policy.")] = None,
    scene: Annotated[list[Path] | None, typer.Option(help="An obstacle from `export-scene`. May be repeated.")] = None,
    preset: Annotated[Literal["default", "paper"] | None, typer.Option(help="Rewards, ranges and losses.")] = None,
    ablation: Annotated[Ablation | None, typer.Option(help="One of the paper's five.")] = None,
    warm_start: Annotated[
        bool | None, typer.Option("--warm-start/--one-stage", help="Begin on true inputs, as the default preset does.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Policy steps in all, over all robots.")] = None,
    minutes: Annotated[float | None, typer.Option(min=0, help="Save and pause after this long.")] = None,
    robots: Annotated[int | None, typer.Option(min=1, max=65536, help="By default 4096 on a GPU, else 768.")] = None,
    workers: Workers = None,
    seed: Seed = 0,
) -> None:
    """Train PIE for the Lite3, or fine-tune a policy on new ranges and scenes."""
    _require_torch()
    from app.training_output import show_training
    from policies.training.launch import Request, open_run
    from twin.ranges import load_ranges

    request = Request(
        folder=out,
        preset=preset,
        ablation=ablation,
        warm_start=warm_start,
        seed=seed,
        steps=steps,
        robots=robots,
        ranges=load_ranges(ranges) if ranges else None,
        source=source,
        scenes=scene or (),
        workers=workers or max(_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1),
    )
    with open_run(request) as trainer:
        show_training(trainer, float("inf") if minutes is None else 60 * minutes)


@commands.command()
def evaluate(
    policy: Annotated[str, typer.Argument(help="A manifest, its folder, or the name of a bundled policy.")],
    robots: Annotated[int, typer.Option(min=1, max=1_000_000, help="Per terrain, spread over 40 courses.")] = 4000,
    terrain: Annotated[
        list[str] | None, typer.Option(help="gap, stairs, step, hurdle, descent or ramp. May be repeated; default all.")
    ] = None,
    ranges: RangesFile = None,
    camera_errors: Annotated[bool, typer.Option("--camera-errors", help="Also try faulty cameras.")] = False,
    frozen_depth: Annotated[bool, typer.Option("--frozen-depth", help="Keep giving the first frame.")] = False,
    video: Annotated[Path | None, typer.Option(help="Film one robot per terrain, as .gif or .webp.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")] = False,
    allow_torchscript: Annotated[
        bool, typer.Option("--allow-torchscript", help="Run a TorchScript file, which is code: only one you trust.")
    ] = False,
    workers: Workers = None,
    seed: Seed = 0,
) -> None:
    """Score a policy on courses of ten ever larger obstacles."""
    from app.training_output import evaluation_progress, show_evaluation
    from policies.runtime import load_policy
    from policies.training import evaluation
    from policies.training.lanes import FULL_SIZE
    from policies.training.video import check_video_path, write_video
    from twin.ranges import load_ranges

    if video:
        check_video_path(video)
    loaded, terrains = load_policy(policy, allow_torchscript), terrain or list(FULL_SIZE)
    conditions = evaluation.conditions_for(loaded, load_ranges(ranges) if ranges else None, seed, frozen_depth)
    with evaluation_progress() as progress:
        report = evaluation.evaluate(
            policy, conditions, robots, terrains, camera_errors, allow_torchscript, workers or _cores(), progress
        )
    if as_json:
        print(json.dumps(report, indent=1))
    else:
        show_evaluation(report)
    if video:
        write_video(video, loaded, terrains, conditions)


@commands.command()
def export(
    run: Annotated[Path, typer.Argument(help="A folder of `pietwin train`.")],
    out: Annotated[Path | None, typer.Option("--out", "-o", help="The policy's folder. By default RUN/policy.")] = None,
) -> None:
    """Write a trained network as ONNX, with its manifest and its weights for fine-tuning."""
    _require_torch()
    from policies.pie.checkpoint import CHECKPOINT_NAME, load_checkpoint
    from policies.pie.export import export_policy

    if not (run / CHECKPOINT_NAME).is_file():
        raise InputError(f"{run} holds no {CHECKPOINT_NAME}: give the folder of a `pietwin train` run.")
    out = out or run / "policy"
    export_policy(load_checkpoint(run / CHECKPOINT_NAME), out)
    print(f"Wrote {out}. Score it with: pietwin evaluate {out} --robots 100")


def _cores() -> int:
    return len(os.sched_getaffinity(0))


def _require_torch() -> None:
    if not (find_spec("torch") and find_spec("tensorboard")):
        raise InputError("This needs PyTorch and TensorBoard: in PIE Twin's folder, run pip install '.[train]'.")
