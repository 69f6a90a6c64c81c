"""Does the loop close? Record a robot outside the trained ranges, analyse, tune and fine-tune, against a control.

python -m benchmarks.fine_tuning FOLDER [POLICY]. Stages whose output is in FOLDER are not repeated.
"""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from analysis.courses import course
from analysis.simulated import ordinary_robot, simulate_session
from policies.runtime import load_policy
from recorder.writer import write_session
from twin.ranges import ranges_yaml
from twin.robot import load_robot

ODD = {"action_delay_s": 0.034, "camera_rpy_deg": [0, 30, 0], "payload_kg": 2.0, "no_load_speed_rads": [35, 35, 24]}
FINE_TUNING = ("--steps", 3_000_000, "--robots", 384, "--workers", 1)
ROBOTS, LEVEL = 100, 6


def pietwin(*arguments):
    command = [sys.executable, "-m", "app.cli", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def propose(folder, policy):
    robot = load_robot("lite3")
    odd, ground = ordinary_robot(robot, **ODD), course((("step", 0.2), ("stairs", 0.1), ("gap", 0.6)))
    exactly = {name: np.stack([value, value], -1) for name, value in odd.items()}
    (folder / "robot.yaml").write_text(ranges_yaml(exactly))
    session, _ = simulate_session(robot, load_policy(policy).controller(robot, 1), ground.scene, odd, 15.0)
    write_session(folder / "run.mcap", session)
    pietwin("analyze", folder / "run.mcap", "--policy", policy, "-o", folder / "results")
    pietwin("tune", folder / "results", "-o", folder / "proposed.yaml")


def fine_tune(policy, run, options):
    if not (run / "policy").exists():
        pietwin("train", "--from", policy, "-o", run, *FINE_TUNING, *options)
        pietwin("export", run)
    return run / "policy"


def failures(policy, folder):
    """By terrain: the mean level, and the share of runs that end before `LEVEL` is cleared."""
    terrains = [f"--terrain={name}" for name in ("gap", "stairs", "step")]
    options = "--ranges", folder / "robot.yaml", "--robots", ROBOTS, "--json"
    report = json.loads(pietwin("evaluate", policy, *terrains, *options))
    reached = {name: np.prod([share or 0 for share in shares[:LEVEL]]) for name, shares in report["success"].items()}
    return {name: (report["levels"][name], 1 - share) for name, share in reached.items()}


def main(folder, policy="lite3_pie"):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "proposed.yaml").exists():
        propose(folder, policy)
    arms = {"tuned": ("--ranges", folder / "proposed.yaml"), "control": ()}
    with ThreadPoolExecutor(len(arms)) as pool:
        tuned = pool.map(lambda name: fine_tune(policy, folder / name, arms[name]), arms)
        policies = {**dict(zip(arms, tuned, strict=True)), "before": policy}
    print(f"Mean level, and share of {ROBOTS} runs that fail by level {LEVEL}")
    for name, path in policies.items():
        cells = (f"{terrain} {level:.2f} {failed:4.0%}" for terrain, (level, failed) in failures(path, folder).items())
        print(f"{name:8}", *cells, sep="   ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
