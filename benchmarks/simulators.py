"""The conformance suite and the demo on each back end, side by side.

The Isaac Gym worker runs on the test double, under PIETWIN_PYTHON38 or this interpreter. PIETWIN_SAPIEN_PYTHON adds
the double with PhysX behind it, and PIETWIN_ISAAC_PYTHON adds Isaac Gym itself.
"""

import os
import shlex
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from analysis.demo import run_demo
from analysis.options import Options
from twin.simulators.choice import PYTHON_SETTING, conformance

DOUBLE = Path(__file__).parents[1] / "tests/twin/simulators/double"


def on_double(launcher: Path, engine: str, python: str) -> Options:
    settings = f"DOUBLE_ENGINE={engine} PYTHONPATH={shlex.quote(str(DOUBLE))}"
    launcher.write_text(f'#!/bin/sh\n{settings} exec {shlex.quote(python)} "$@"\n')
    launcher.chmod(0o755)
    return Options(sim="isaacgym", isaac_python=launcher)


def back_ends(folder: Path) -> dict[str, Options]:
    python = os.environ.get("PIETWIN_PYTHON38", sys.executable)
    found = {"MuJoCo": Options(), "double": on_double(folder / "double", "mujoco", python)}
    if sapien := os.environ.get("PIETWIN_SAPIEN_PYTHON"):
        found["double on PhysX"] = on_double(folder / "physx", "physx", sapien)
    if PYTHON_SETTING in os.environ:
        found["Isaac Gym"] = Options(sim="isaacgym")
    return found


def measure(options: Options, folder: Path) -> dict[str, float | None]:
    checks = conformance(options.sim, options.isaac_python)
    rows = {f"{check.name} (at most {check.tolerance:g} {check.unit})": check.error for check in checks}
    before = sum(os.times()[:4])
    summary = run_demo(folder, options=options).summary
    cleared = pd.Series([obstacle.success_as_fitted for obstacle in summary.obstacles], dtype=float)
    return {
        **rows,
        "demo: obstacles": len(cleared),
        "demo: share of fitted twins that clear them": cleared.mean(),
        "demo: joint RMSE as trained, rad": summary.metrics["joint_rmse_nominal_rad"],
        "demo: joint RMSE as fitted, rad": summary.metrics["joint_rmse_fitted_rad"],
        "demo: CPU seconds": sum(os.times()[:4]) - before,
    }


def main() -> None:
    with TemporaryDirectory() as name:
        os.environ["XDG_CACHE_HOME"] = name
        table = {label: measure(options, Path(name, "demo")) for label, options in back_ends(Path(name)).items()}
    print(pd.DataFrame(table).to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
