"""Small made-up files for the names that the manual's commands read."""

import re
import shlex
import shutil
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from analysis.field_scene import export_scene
from analysis.simulated import along_x, ordinary_robot, simulate_session
from benchmarks.recorder import write_run
from policies.runtime import BUNDLED, load_policy
from recorder.importers.column_map import expand
from recorder.writer import write_session
from tests.manual.pages import ROOT, blocks
from twin.robot import load_robot
from twin.scene import Scene

BLIND = BUNDLED / "lite3_vendor_ppo"


@cache
def walk():
    """Three seconds on a floor, with a few depth frames."""
    robot = load_robot("lite3")
    controller = load_policy(BLIND).controller(robot, 1)
    return simulate_session(robot, controller, Scene.floor(), ordinary_robot(robot), 3, along_x(0.6), depth_hz=3)[0]


def _mapped_table(path):
    """With the columns that the manual's own map names."""
    names = re.findall(r'columns: "(.*?)"', blocks(ROOT / "docs/importing.md", "yaml")[0])
    names = ["t", *(name for pattern in names for name in expand(pattern))]
    np.savetxt(path, np.full((3, len(names)), 0.5), delimiter=",", header=",".join(names), comments="")


def _isaac_gym_double(path):
    double = shlex.quote(str(ROOT / "tests/twin/simulators/double"))
    path.write_text(f'#!/bin/sh\nPYTHONPATH={double} exec {shlex.quote(sys.executable)} "$@"\n')
    path.chmod(0o755)


def makers(demo):
    """By a pattern for the name: what writes such a file or folder at a path. `demo` is the demo's results."""

    def results(path):
        shutil.copytree(demo.folder, path, dirs_exist_ok=True)

    def session(path):
        write_session(path, walk())

    return {
        r"demo|results/(monday|friday)": results,
        r"demo/session\.mcap": lambda path: results(path.parent),
        r"results": lambda path: results(path / "monday"),
        r"ranges\.yaml": lambda path: shutil.copy(demo.folder / "ranges.yaml", path),
        r"obstacle": lambda path: export_scene(demo, path),
        r"my_policy": lambda path: shutil.copytree(BLIND, path),
        r"policy\.onnx": lambda path: shutil.copy(BLIND / "policy.onnx", path),
        r"field_day": lambda path: session(path / "run_03/run.mcap"),
        r"field_day/run_03": lambda path: session(path / "run.mcap"),
        r"(yard1|cut)\.mcap": session,
        r"state\.mcap": lambda path: write_session(path, replace(walk(), depth=None)),
        r"depth\.mcap": lambda path: write_session(path, replace(walk(), channels={})),
        r"run/": lambda path: write_run(path, 1),
        r"log\.csv": _mapped_table,
        r"log\.yaml": lambda path: path.write_text(blocks(ROOT / "docs/importing.md", "yaml")[0]),
        r"lite3_config\.py": lambda path: path.write_text("class Cfg:\n class domain_rand:\n  friction_range = 0.2, 1"),
        r"~/.*/envs/.*/python": _isaac_gym_double,
    }


def provide(name, demo):
    """Unless an earlier command has made it."""
    path = Path(name).expanduser()
    for pattern, make in makers(demo).items():
        if re.fullmatch(pattern, name) and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            make(path)
