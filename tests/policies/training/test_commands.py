import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from policies.pie.checkpoint import load_checkpoint, network_of
from policies.pie.export import export_policy
from policies.runtime import BUNDLED, load_policy
from policies.training.evaluation import camera_errors, conditions_for, evaluate
from policies.training.heat import Heat, Trial, robot_for
from policies.training.launch import Request, load_weights, open_run
from recorder.errors import InputError
from twin.ranges import parse_ranges
from twin.scene import Scene
from twin.scene_export import Course

ROOT = Path(__file__).parents[3]
TINY = ("--robots", 2, "--workers", 1)


def train(folder, **options):
    with open_run(Request(folder, **{"robots": 2, "steps": 200} | options)) as trainer:
        return [progress.phase for progress in trainer.run()]


def weights(folder):
    return torch.cat([part.flatten() for part in load_weights(folder)["network"].values()])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    assert train(folder, steps=300) == ["warm start"] * 4 + ["handover", "estimator in the loop"]
    return folder


def test_a_seed_gives_the_same_run_and_its_curves(run, tmp_path):
    train(tmp_path, steps=300)
    assert torch.equal(weights(run), weights(tmp_path))
    log = EventAccumulator(str(run)).Reload()
    assert [event.step for event in log.Scalars("level/gap")] == list(range(50, 301, 50))
    assert {"learning/velocity", "learning/height_map", "learning/latent_kl"} <= set(log.Tags()["scalars"])


def test_a_run_with_other_options_is_left_alone(run):
    before = weights(run)
    with pytest.raises(InputError, match="differs in: seed, warm start"):
        train(run, seed=1, warm_start=False)
    assert torch.equal(weights(run), before)


def test_a_killed_run_resumes(tmp_path):
    eager = "from policies.training import trainer; trainer._SAVE_EVERY_S = 0; from app.cli import main; main()"
    command = [sys.executable, "-c", eager, "train", "-o", tmp_path, "--preset", "paper", *map(str, TINY)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while not (tmp_path / "checkpoint.pt").exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
        process.communicate()  # Returns only once the workers, which share the pipe, have gone too.
    saved = load_weights(tmp_path)
    assert train(tmp_path, preset="paper", steps=saved["step"] + 50) == ["estimator in the loop"]
    counts = [state["descents"]["actor"]["moments"][0]["step"] for state in (saved, load_weights(tmp_path))]
    assert counts[1] / counts[0] == pytest.approx(1 + 50 / saved["step"])


def test_torchrun_spreads_a_run_over_two_processes(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [*launcher, f"--master-port={port}", "-m", "app.cli", "train", "-o", tmp_path, "--steps", 400, *TINY]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.count("Done at step 400") == 1, done.stdout + done.stderr
    assert [event.step for event in EventAccumulator(str(tmp_path)).Reload().Scalars("level/gap")] == [
        100,
        200,
        300,
        400,
    ]


def test_fine_tuning_on_new_ranges_and_a_scene_ends_in_a_policy(pietwin, tmp_path):
    (tmp_path / "ranges.yaml").write_text("armature_kgm2: [0.01, 0.02]\naction_delay_s: [0.03, 0.04]\n")
    Course(Scene.floor() + Scene.slab((2, 3), (-1, 1), (0, 0.3)), "step", 0.3, 4.5).save(tmp_path / "boxes.npz")
    options = "--from", "lite3_pie", "--ranges", "ranges.yaml", "--scene", "boxes.npz", "--steps", 50, *TINY
    assert "estimator in the loop" in pietwin("train", "-o", "tuned", *options, cwd=tmp_path).stdout
    pietwin("export", "tuned", "-o", "mine", cwd=tmp_path)
    policy = load_policy(tmp_path / "mine")
    assert policy.name == "mine" and policy.trained_ranges["action_delay_s"].tolist() == [[0.03, 0.04]]
    before, after = (load_weights(name)["network"] for name in ("lite3_pie", tmp_path / "mine"))
    assert after.pop("log_std").exp().min() > 0.4
    assert 0 < max((after[name] - before[name]).abs().max() for name in after) < 0.01


def test_bad_requests_name_their_cause(run, tmp_path):
    with pytest.raises(InputError, match="has no weights"):
        train(tmp_path, source="lite3_vendor_ppo")
    with pytest.raises(InputError, match="keeps a policy's own preset"):
        train(tmp_path, source=str(run), preset="paper")
    with pytest.raises(InputError, match="action_delay_s reaches 15 s"):
        train(tmp_path, ranges=parse_ranges({"action_delay_s": [0, 15]}, "milliseconds"))
    with pytest.raises(InputError, match="still in its warm start"):
        export_policy(load_weights(run) | {"step": 50}, tmp_path)
    (tmp_path / "policy.yaml").write_text("somebody's own")
    with pytest.raises(InputError, match="did not write"):
        export_policy(load_weights(run), tmp_path)
    for content, message in ((load_weights(run) | {"format_version": 2}, "newer"), (Path("code"), "not a checkpoint")):
        torch.save(content, tmp_path / "other.pt")
        with pytest.raises(InputError, match=message):
            load_checkpoint(tmp_path / "other.pt")


@torch.no_grad()
def test_the_bundled_export_matches_its_training_network_over_500_steps():
    policy, network = load_policy("lite3_pie"), network_of(load_weights("lite3_pie"))
    heat, decisions = Heat(policy, [Trial("stairs", 0)], conditions_for(policy, None, 0, False)), []
    controller, act, histories, frames = heat.controller, heat.controller.act, [], []
    controller.act = lambda *inputs: decisions.append(act(*inputs)) or decisions[-1]
    for _ in range(500):
        heat.step()
        histories.append(controller.observations.values)
        frames.append(controller.frames.values)
    assert heat.running.all()
    history, depth, estimator = (
        torch.tensor(np.array(histories)),
        torch.tensor(np.array(frames[::5])),
        network.estimator,
    )
    estimates = estimator.read(estimator.unroll(history, depth, torch.zeros(100, 1, dtype=bool), torch.zeros(1, 256)))
    expected = {
        "action": network.act(history[:, :, -1], estimates).clamp(-8, 8),
        "velocity": estimates.velocity,
        "foot_clearance": estimates.foot_clearance,
        "height_map": estimator.map_decoder(estimates.map_latent) - 0.3,
        "next_observation": estimator.next_observation(estimates, estimates.latent),
    }
    for name, values in expected.items():
        exported = np.array([(decision.estimates | {"action": decision.action})[name] for decision in decisions])
        assert abs(exported - values.numpy()).max() < 1e-4, name


def test_the_bundled_policy_does_parkour_by_sight(pietwin):
    report = json.loads(pietwin("evaluate", "lite3_pie", "--robots", 4, "--json").stdout)
    assert min(report["levels"][terrain] for terrain in ("gap", "stairs", "step")) > 5.5
    for terrain, level in report["levels"].items():
        assert np.cumprod([share or 0 for share in report["success"][terrain]]).sum() == pytest.approx(level)
    assert report["estimator_rmse"]["stairs"]["velocity"] < 0.2
    frozen = conditions_for(load_policy("lite3_pie"), None, 0, True)
    assert evaluate("lite3_pie", frozen, 4, ["gap"])["levels"]["gap"] < 3
    assert sum(file.stat().st_size for file in (BUNDLED / "lite3_pie").iterdir()) < 15e6


def test_each_camera_error_is_beyond_the_trained_ranges():
    policy = load_policy("lite3_pie")
    usual = conditions_for(policy, None, 0, False)
    errors = camera_errors(usual, policy.nominal(robot_for(policy)))
    assert errors.pop("none") is usual and errors.pop("frozen").frozen_depth and len(errors) == 6
    for conditions in errors.values():
        pairs = ((conditions.ranges[name], trained) for name, trained in policy.trained_ranges.items())
        assert sum(((now < was[:, :1]) | (now > was[:, 1:])).any() for now, was in pairs) == 1


def test_a_blind_policy_is_scored_and_filmed(pietwin, tmp_path):
    options = "--robots", 1, "--terrain", "hurdle", "--video", tmp_path / "run.gif"
    output = pietwin("evaluate", "lite3_vendor_ppo", *options).stdout
    assert float(re.search(r"hurdle +([\d.]+)", output)[1]) < 3 and "estimator" not in output
    assert Image.open(tmp_path / "run.gif").n_frames > 20
    assert "The terrains are gap" in pietwin("evaluate", "lite3_vendor_ppo", "--terrain", "lava", status=2).stderr


def test_the_example_crosses_its_gap():
    command = [sys.executable, "examples/run_policy.py", "policies/bundled/lite3_pie"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    x, z = map(float, re.search(r"at x = ([\d.]+) m, z = (\S+) m", output).groups())
    assert x > 4 and z > 0.25
