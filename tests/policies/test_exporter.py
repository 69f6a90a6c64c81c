"""PIETWIN_TORCH_PYTHON names another interpreter with torch and onnx, such as a Python 3.8, to export under."""

import argparse
import os
import pickle
import shutil
import subprocess
import sys
import zipfile
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml

from analysis.options import Options
from analysis.pipeline import analyze
from analysis.simulated import along_x, ordinary_robot, simulate_session
from policies.draft import draft_manifest
from policies.exporter import _training, load_weights
from policies.manifest import parse_manifest
from policies.proof import Differs, prove
from policies.runtime import BUNDLED, Policy, load_policy
from policies.trace import load_trace
from recorder.errors import InputError
from recorder.writer import write_session
from tests.policies import tiny
from twin.controller import Sensors
from twin.robot import load_robot
from twin.scene import Scene

ROBOT = load_robot("lite3")
STYLES = ["one_network", "two_networks"]


@pytest.fixture(scope="module")
def exported(pietwin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fork")
    pietwin("exporter", cwd=folder)
    python = os.environ.get("PIETWIN_TORCH_PYTHON", sys.executable)
    for style in STYLES:
        command = [
            python,
            "-B",
            Path(__file__).parent / f"foreign/{style}.py",
            BUNDLED / "lite3_vendor_ppo/policy.onnx",
        ]
        subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(folder)}, check=True)
    return folder


def edited(folder, path, value):
    return tiny.changed(yaml.safe_load((folder / "policy.yaml").read_text()), path, value)


def test_the_first_style_has_the_signature_of_the_published_pie_export(exported):
    network = load_policy(exported / "one_network").wiring.networks[0]
    assert network.shapes == {
        "observation": [1, 45],
        "history": [1, 450],
        "depth": [1, 2, 60, 86],
        "memory": [1, 1, 128],
    }


@pytest.mark.parametrize("style", STYLES)
def test_check_policy_passes_the_export(pietwin, exported, style):
    assert "does what it did in its trainer" in pietwin("check-policy", exported / style).stdout


@pytest.mark.parametrize("style", STYLES)
def test_from_raw_sensors_a_batch_gives_the_trainers_own_outputs(exported, style):
    policy, trace = load_policy(exported / style), load_trace(exported / style / "trace.npz")
    controller = policy.controller(ROBOT, 2)
    for step in range(len(trace.step)):
        both = [step, step]
        sensors = Sensors(*(getattr(trace.sensors, field.name)[both] for field in fields(Sensors)))
        decision = controller.act(sensors, trace.command[both], trace.raw_depth[both])
        velocity = trace.outputs["velocity"][both, :3] * policy.manifest.estimates.velocity.scale
        np.testing.assert_allclose(decision.action, trace.outputs["action"][both].clip(-1.2, 1.2), atol=1e-4)
        np.testing.assert_allclose(decision.estimates["velocity"], velocity, atol=1e-4)


def test_the_draft_reads_the_config(exported):
    policy = load_policy(exported / "one_network")
    assert {name: pairs.tolist() for name, pairs in policy.trained_ranges.items()} == {
        "payload_kg": [[-1, 2]],
        "friction": [[0.6, 1.1]],
    }
    assert policy.nominal(ROBOT)["armature_kgm2"][0] == 0.01
    assert policy.grid[[0, -1]].tolist() == [[-0.2, -0.1], [0.4, 0.1]]
    assert "lacks domain_rand.randomize_gravity" in (exported / "one_network/policy.yaml").read_text()


@pytest.mark.parametrize("style", STYLES)
def test_the_export_goes_through_analyze(exported, style, tmp_path):
    controller = load_policy(exported / style).controller(ROBOT, 1)
    session, _ = simulate_session(ROBOT, controller, Scene.floor(), ordinary_robot(ROBOT), 2.5, along_x(0.6), 10)
    write_session(tmp_path / "run.mcap", session)
    results = analyze([tmp_path / "run.mcap"], tmp_path / "out", Options(policy=exported / style))
    actions = results.table("estimated")[[f"action_{joint}" for joint in range(12)]]
    np.testing.assert_allclose(actions, session.channels["policy"]["action"], atol=1e-4)
    assert not [finding for finding in results.summary.findings if finding.severity == "fault"]
    assert results.summary.metrics["velocity_rmse_field_ms"] > 0
    assert results.table("twin_as_trained") is not None


GRAVITY_FIRST = ["gravity", "angular_velocity", "command", "joint_position", "joint_velocity", "last_action"]
SWAPPED_MEMORY = [{"input": "memory_h", "output": "next_memory_c"}, {"input": "memory_c", "output": "next_memory_h"}]
WRONG = [
    ("one_network", "rate_hz", 100, "rate_hz"),
    ("one_network", "observation.terms.4.scale", 0.05, "the scale of joint_velocity"),
    ("one_network", "observation.terms.2.scale", [2, 2, 0.25], "the scale of command"),
    ("one_network", "observation.terms", [{"name": name} for name in GRAVITY_FIRST], "the order of observation.terms"),
    ("one_network", "observation.history.group_by", "step", "observation.history"),
    ("one_network", "observation.history.order", "newest_first", "observation.history"),
    ("one_network", "observation.clip", 2, "observation.clip"),
    ("one_network", "default_pose", [0, -0.8, 1.6] * 4, "default_pose"),
    ("one_network", "action.scale", 0.3, "action.scale"),
    ("one_network", "action.clip", 100, "action.clip"),
    ("one_network", "kp", 30, "kp"),
    ("one_network", "kd", 0.7, "kd"),
    ("one_network", "depth.crop", {"left": 20}, "depth.crop"),
    ("one_network", "depth.distance", "axis", "depth.distance"),
    ("one_network", "depth.invalid", "near", "depth.invalid"),
    ("one_network", "depth.blur", None, "depth.blur"),
    ("one_network", "depth.order", "newest_first", "depth.order"),
    ("one_network", "depth.every_steps", 1, "depth.every_steps"),
    ("two_networks", "joints", tiny.JOINTS, "the order of joints"),
    ("two_networks", "observation.terms.7.period_s", 0.5, "the term clock"),
    ("two_networks", "observation.history.includes_current", True, "observation.history"),
    ("two_networks", "observation.history.start", "first", "observation.history"),
    ("two_networks", "depth.crop", {}, "depth.crop"),
    ("two_networks", "depth.resize", "bilinear", "depth.resize"),
    ("two_networks", "depth.range_m", [0.05, 2], "depth.range_m"),
    ("two_networks", "depth.output_range", [0, 1], "depth.output_range"),
    ("two_networks", "depth.delay_frames", 0, "depth.delay_frames"),
    ("two_networks", "depth.every_steps", 10, "depth.every_steps"),
    ("two_networks", "memory", SWAPPED_MEMORY, "memory"),
]


@pytest.mark.parametrize(("style", "path", "value", "named"), WRONG)
def test_a_wrong_manifest_is_caught_by_name(exported, style, path, value, named):
    policy = Policy(parse_manifest(edited(exported / style, path, value), ""), exported / style)
    with pytest.raises(Differs) as caught:
        list(prove(policy.wiring, load_trace(exported / style / "trace.npz")))
    assert caught.value.field == named, str(caught.value)


def test_a_manifest_that_contradicts_its_trace_goes_no_further(pietwin, exported):
    wrong = exported / "two_networks" / "wrong.yaml"
    wrong.write_text(yaml.safe_dump(edited(wrong.parent, "depth.crop", {})))
    assert "matches with depth.crop: {bottom: 2, left: 4, right: 4}" in pietwin("check-policy", wrong, status=2).stderr
    with pytest.raises(InputError, match=r"depth\.crop is wrong"):
        load_policy(wrong)


def test_a_checkpoint_that_holds_an_object_is_refused(tmp_path):
    model = torch.nn.Linear(1, 1)
    torch.save({"weights": model.state_dict(), "options": argparse.Namespace()}, tmp_path / "model.pt")
    with pytest.raises(pickle.UnpicklingError):
        load_weights(model, tmp_path / "model.pt", "weights")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_and_legacy_checkpoints_are_refused_before_torch_reads_them(tmp_path):
    model = torch.nn.Linear(1, 1)
    torch.jit.script(model).save(tmp_path / "script.pt")
    torch.save(model.state_dict(), tmp_path / "legacy.pt", _use_new_zipfile_serialization=False)
    with zipfile.ZipFile(tmp_path / "legacy.pt", "a") as appended:
        appended.writestr("note", "")
    for name, told in (("script.pt", "is TorchScript"), ("legacy.pt", "not a checkpoint of torch")):
        with pytest.raises(ValueError, match=told):
            load_weights(model, tmp_path / name)


@pytest.mark.parametrize(
    ("name", "spoil", "told"),
    [
        ("output/action", lambda values: values * np.nan, "holds NaN"),
        ("gravity", lambda values: values[:, :2], "not 3 values"),
        ("input/history", lambda values: values[:-1], "steps of"),
        ("input/history", lambda values: values[:, :-45], "another network"),
    ],
)
def test_a_spoilt_trace_proves_nothing(exported, tmp_path, name, spoil, told):
    shutil.copytree(exported / "one_network", tmp_path, dirs_exist_ok=True)
    stored = dict(np.load(tmp_path / "trace.npz"))
    np.savez(tmp_path / "trace.npz", **stored | {name: spoil(stored[name])})
    with pytest.raises(InputError, match=told):
        load_policy(tmp_path)


def test_a_heading_command_turns_faster_than_the_configs_range():
    ranges = SimpleNamespace(lin_vel_x=[0, 1], lin_vel_y=[0, 0], ang_vel_yaw=[0, 0])
    config = SimpleNamespace(commands=SimpleNamespace(heading_command=True, ranges=ranges))
    assert _training(config)[0]["trainer"]["commands"] == [[0, 1], [0, 0], [-1, 1]]


def test_a_draft_finds_the_exports_inputs_and_estimates(exported):
    draft = yaml.safe_load(draft_manifest(exported / "one_network/policy.onnx", "policy.onnx", {}))
    assert (draft["observation"]["current_input"], draft["depth"]["frames"]) == ("observation", 2)
    assert draft["estimates"].keys() == {"velocity", "foot_clearance", "height_map"}
