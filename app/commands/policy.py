"""`check-policy`, `draft-manifest` and `exporter`."""

import os
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recorder.errors import InputError

if TYPE_CHECKING:
    from policies.runtime import Policy

commands = typer.Typer()
_COMMANDS = [[0, 0, 0], [0.5, 0, 0], [1, 0, 0], [0, 0, 0.5]]


@commands.command("check-policy")
def check_policy(
    path: Annotated[str, typer.Argument(help="A manifest, a folder that holds one, or a bundled policy's name.")],
    walk: Annotated[bool, typer.Option("--walk", help="Walk in the twin even if there is a trace.")] = False,
    robot: Annotated[
        str | None, typer.Option(help="A robot's name or description file. Default: the manifest's.")
    ] = None,
    allow_torchscript: Annotated[
        bool, typer.Option("--allow-torchscript", help="Load TorchScript, which runs its author's code.")
    ] = False,
) -> None:
    """Prove that a manifest and its network do what they did in your trainer."""
    from policies.manifest import load_manifest
    from policies.proof import prove
    from policies.runtime import Policy, find_manifest
    from policies.trace import load_trace

    manifest = find_manifest(path)
    policy = Policy(load_manifest(manifest), manifest.parent, allow_torchscript)
    estimates = ", ".join(policy.wiring.estimated) or "none"
    _show("shapes", f"the manifest fits the network; estimates: {estimates}")
    if trace := policy.manifest.trace:
        for passed in prove(policy.wiring, load_trace(policy.folder / trace)):
            _show(passed.part, passed.evidence)
    if walk or not trace:
        _walk(policy, robot or policy.manifest.robot.lower())
    typer.echo(
        f"{policy.name} does what it did in its trainer."
        if trace
        else f"{policy.name} stands and walks. With no trace, a slip that it can walk through stays hidden."
    )


def _walk(policy: "Policy", robot: str) -> None:
    import numpy as np

    from policies.proof import prove_velocity
    from policies.trial import walk
    from twin.robot import load_robot

    limits = np.array(policy.manifest.trainer.commands or [(-np.inf, np.inf)] * 3).T
    walks = walk(policy, load_robot(robot), np.array(_COMMANDS).clip(*limits))
    for one in walks:
        order = "forward {:g} m/s, yaw {:g} rad/s".format(*one.command[[0, 2]]) if one.command.any() else "stand"
        result = "{:.2f} m/s and {:.2f} rad/s, {:.2f} m high".format(*one.achieved[[0, 2]], one.height_m)
        _show(order, "it falls" if one.fell else result, good=not one.fell)
    fastest = max(walks, key=lambda one: one.command[0])
    if any(one.fell for one in walks) or fastest.achieved[0] < 0.4 * fastest.command[0]:
        raise InputError(
            f"{policy.name} {'falls' if any(one.fell for one in walks) else 'does not walk'} on a flat floor, so its "
            "manifest is likely wrong. Check joints, terms and scales, or export a trace: it names the mistake."
        )
    if fastest.estimated_velocity is not None:
        passed = prove_velocity(fastest.estimated_velocity, fastest.velocity)
        _show(passed.part, passed.evidence)


def _show(part: str, text: str, good: bool = True) -> None:
    typer.echo(f"{typer.style('ok' if good else 'no', fg='green' if good else 'red')}  {part}: {text}")


@commands.command("draft-manifest")
def draft_manifest(
    network: Annotated[Path, typer.Argument(help="An ONNX file.")],
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Default: policy.yaml beside the network.")] = None,
    estimate: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=TENSOR[A:B]", help="An inner tensor, or a slice of one, as an estimate."),
    ] = None,
) -> None:
    """Start a manifest for an existing ONNX file, and mark what you must fill in."""
    import yaml

    from policies import draft
    from policies.manifest import UNKNOWN, unknown_fields

    out = out or network.with_name("policy.yaml")
    chosen = dict(text.partition("=")[::2] for text in estimate or [])
    text = draft.draft_manifest(network, os.path.relpath(network.resolve(), out.resolve().parent), chosen)
    _write_new(out, text)
    typer.echo(f"Wrote {out}. Replace {UNKNOWN} in {', '.join(unknown_fields(yaml.safe_load(text)))}.")


@commands.command()
def exporter(
    out: Annotated[Path, typer.Option("--out", "-o", help="Put it next to your play script.")] = Path(
        "pietwin_export.py"
    ),
) -> None:
    """Write the one file that exports a PyTorch policy from your own training environment."""
    _write_new(out, files("policies").joinpath("exporter.py").read_text("utf-8"))
    typer.echo(f"Wrote {out}. Its first lines show how to call it.")


def _write_new(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another with --out.") from error
