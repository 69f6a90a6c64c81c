"""`doctor`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from app.commands.analyze import IsaacOption, Sim
from recorder.errors import InputError

commands = typer.Typer()


@commands.command()
def doctor(
    sim: Annotated[Sim | None, typer.Option(help="Run only this simulator's conformance suite, in detail.")] = None,
    isaac_python: IsaacOption = None,
) -> None:
    """Check the camera, capture rights, GPU and simulators on this machine."""
    if sim:
        _show_suite(sim, isaac_python)
        return
    from recorder.capture.camera import camera_status
    from recorder.capture.network import capture_status

    _show("Camera", *camera_status())
    _show("Capture", *capture_status())
    _show("GPU", *_gpu_status())
    _show("MuJoCo", *_simulator_status(Sim.mujoco, None))
    _show("Isaac Gym", *_simulator_status(Sim.isaacgym, isaac_python))


def _show(subject: str, good: bool, text: str) -> None:
    mark = typer.style("ok  " if good else "no  ", fg="green" if good else "yellow")
    typer.echo(f"{mark}{subject}: {text}")


def _show_suite(sim: Sim, isaac_python: Path | None) -> None:
    from twin.simulators.choice import conformance

    checks = conformance(sim.value, isaac_python)
    for check in checks:
        _show(check.name, check.passed, check.margin)
    failed = sum(not check.passed for check in checks)
    if failed:
        raise InputError(f"{sim.value} failed {failed} of {len(checks)} checks.")
    typer.echo(f"{sim.value} passed all {len(checks)} checks.")


def _simulator_status(sim: Sim, isaac_python: Path | None) -> tuple[bool, str]:
    from twin.simulators.choice import conformance

    try:
        checks = conformance(sim.value, isaac_python)
    except InputError as error:
        return False, str(error)
    failed = ", ".join(check.name for check in checks if not check.passed)
    if failed:
        return False, f"It failed these checks: {failed}. See `pietwin doctor --sim {sim.value}`."
    return True, f"It passed all {len(checks)} checks of the conformance suite."


def _gpu_status() -> tuple[bool, str]:
    if not find_spec("torch"):
        return False, "PyTorch is not installed. Only training needs it: install the `train` extra."
    import torch

    if not torch.cuda.is_available():
        why = "finds no GPU" if torch.version.cuda else "is a build without CUDA"
        return False, f"PyTorch {torch.__version__} {why}. Only training needs a GPU."
    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return True, "; ".join(f"{card.name}, {card.total_memory / 2**30:.0f} GiB" for card in cards) + "."
