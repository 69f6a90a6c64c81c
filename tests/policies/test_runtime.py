import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

from policies.runtime import load_policy
from recorder.errors import InputError
from tests.policies import tiny
from twin.controller import Sensors
from twin.robot import load_robot

ROBOT = load_robot("lite3")


def drive(policy, count, steps):
    controller, rng = policy.controller(ROBOT, count), np.random.default_rng(1)
    for _ in range(steps):
        sensors = Sensors(*(rng.normal(size=(count, size)) for size in (3, 3, 12, 12)))
        depth = rng.uniform(0.1, 2, (count, 6, 8))
        yield depth, controller.act(sensors, rng.normal(size=(count, 3)), depth)


def test_the_vendors_policy_gives_its_published_action():
    controller, zeros = load_policy("lite3_vendor_ppo").controller(ROBOT, 2), np.zeros((2, 3))
    at_rest = Sensors(zeros, zeros - [0, 0, 1], np.tile([0, -0.65, 1.3], (2, 4)), np.zeros((2, 12)))
    expected = [0.1561, -0.1595, -0.3759, -0.1458, -0.1889, -0.371, 0.1594, -0.287, -0.4708, -0.547, 0.1585, -0.4151]
    np.testing.assert_allclose(controller.act(at_rest, zeros, None).action, [expected] * 2, atol=1e-4)


@pytest.mark.parametrize(("batch", "one_at_a_time"), [("N", False), (1, False), (1, True)])
def test_a_batch_does_what_the_weights_say(tmp_path, batch, one_at_a_time):
    policy = load_policy(tiny.write(tmp_path, batch=batch, one_at_a_time=one_at_a_time))
    assert policy.wiring.actor.batched != one_at_a_time
    assert list(policy.wiring.vision.inputs) == ["depth"]
    weights, memory, history, frames = tiny.WEIGHTS, np.zeros((3, 8)), [], []
    for step, (depth, decision) in enumerate(drive(policy, 3, 12)):
        history = [*history[1:], decision.observation] if step else [decision.observation] * 3
        if step % 5 == 0:
            image = depth.reshape(3, -1) / 2 - 0.5
            frames = [frames[1] if step else image, image]
        felt, seen = np.hstack(history) @ weights["from_history"], np.hstack(frames) @ weights["from_depth"]
        memory = np.tanh(felt + seen + memory @ weights["from_memory"])
        np.testing.assert_allclose(decision.action, memory @ weights["to_action"], atol=1e-5)
        np.testing.assert_allclose(decision.estimates["velocity"], memory @ weights["to_beliefs"][:, :3] / 2, atol=1e-5)


def test_estimates_come_in_metres_and_in_the_products_order(tmp_path):
    axes = {"x": {"start": 0, "stop": 1, "count": 3}, "y": {"start": -1, "stop": 1, "count": 2}, "fastest": "x"}
    estimates = {
        "foot_clearance": {"output": "beliefs", "slice": [3, 7], "scale": 0.6, "legs": ["FR", "FL", "HR", "HL"]},
        "height_map": {"output": "beliefs", "slice": [7, 13], "scale": -5, "offset_m": -0.5, **axes},
        "velocity": {"output": "next_memory", "slice": [0, 3]},
    }
    policy = load_policy(tiny.write(tmp_path, tiny.manifest() | {"estimates": estimates}))
    controller, zeros = policy.controller(ROBOT, 1), np.zeros((1, 3))
    found = controller.act(Sensors(zeros, zeros, *np.ones((2, 1, 12))), zeros, np.ones((1, 6, 8))).estimates
    raw = controller.memory().carried["actor/memory"] @ tiny.WEIGHTS["to_beliefs"]
    np.testing.assert_allclose(found["foot_clearance"][0], 0.6 * raw[[4, 3, 6, 5]], atol=1e-6)
    np.testing.assert_allclose(found["height_map"][0], -5 * raw[[7, 10, 8, 11, 9, 12]] - 0.5, atol=1e-6)
    assert policy.grid[:3].tolist() == [[0, -1], [0, 1], [0.5, -1]]


def test_the_robot_as_trained(tmp_path):
    model = tmp_path / "urdf" / "heavy.urdf"
    shutil.copytree(ROBOT.model_path.parents[1], tmp_path, dirs_exist_ok=True)
    model.write_text(ROBOT.model_path.read_text().replace('<mass value="', '<mass value="1', 1))
    trainer = {"model": "urdf/heavy.urdf", "physics_dt": 0.002, "nominal": {"joint_damping_nms": 0.1}}
    ranges = {"armature_kgm2": [0.01, 0.03], "payload_kg": [-1, 3]}
    policy = load_policy(tiny.write(tmp_path, tiny.manifest() | {"trainer": trainer, "trained_ranges": ranges}))
    nominal = {name: values[-1] for name, values in policy.nominal(ROBOT).items()}
    assert policy.robot_as_trained(ROBOT).mass == pytest.approx(ROBOT.mass + 10)
    assert (policy.physics_dt, nominal["joint_damping_nms"], nominal["payload_kg"]) == (0.002, 0.1, 0)
    assert (nominal["armature_kgm2"], policy.nominal(ROBOT)["camera_rpy_deg"][1]) == (0.02, 25)


def test_a_copy_stands_alone_even_if_the_weights_were_in_another_file(tmp_path):
    source = tiny.write(tmp_path / "source")
    onnx.save(onnx.load(source / "policy.onnx"), source / "policy.onnx", save_as_external_data=True, location="w")
    policy = load_policy(source)
    policy.copy_to(tmp_path / "copy")
    shutil.rmtree(source)
    (_, before), (_, after) = (list(drive(one, 1, 6))[-1] for one in (policy, load_policy(tmp_path / "copy")))
    np.testing.assert_array_equal(before.target, after.target)


def test_the_fingerprint_follows_weights_that_lie_beside_the_graph(tmp_path):
    tiny.write(tmp_path)
    onnx.save(onnx.load(tmp_path / "policy.onnx"), tmp_path / "policy.onnx", save_as_external_data=True, location="w")
    before = load_policy(tmp_path).fingerprint
    assert load_policy(tmp_path).fingerprint == before
    (tmp_path / "w").write_bytes(bytes((tmp_path / "w").stat().st_size))
    assert load_policy(tmp_path).fingerprint != before


def test_a_network_whose_training_diverged_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(tiny.WEIGHTS, "to_beliefs", tiny.WEIGHTS["to_beliefs"] * np.nan)
    with pytest.raises(InputError, match="gives NaN or infinity as 'beliefs'"):
        load_policy(tiny.write(tmp_path))


def test_a_policy_for_another_robot_says_so():
    with pytest.raises(InputError, match="is for the robot lite3"):
        load_policy("lite3_vendor_ppo").controller(load_robot("go2"), 1)


def test_an_onnx_policy_needs_no_torch_and_reports_to_nobody(tmp_path):
    """With its telemetry on, ONNX Runtime keeps a device's identifier and a queue of events under the home folder."""
    script = "import sys, policies.runtime as r; r.load_policy('lite3_vendor_ppo'); print(*sys.modules)"
    new_user = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    loaded = subprocess.check_output([sys.executable, "-c", script], env=new_user, text=True).split()
    assert not list(tmp_path.rglob("*onnxruntime*"))
    assert "onnxruntime" in loaded
    assert not {"torch", "open3d", "mcap", "rosbags"} & set(loaded)


def test_check_policy_walks_a_right_manifest_and_refuses_a_wrong_one(pietwin, tmp_path):
    assert "stands and walks" in pietwin("check-policy", "lite3_vendor_ppo").stdout
    load_policy("lite3_vendor_ppo").copy_to(tmp_path)
    manifest = tmp_path / "policy.yaml"
    manifest.write_text(manifest.read_text().replace("{name: gravity}", "{name: gravity, scale: -1}"))
    assert "manifest is likely wrong" in pietwin("check-policy", tmp_path, status=2).stderr
