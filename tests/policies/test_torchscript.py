import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from analysis.options import Options
from analysis.pipeline import analyze
from analysis.simulated import along_x, ordinary_robot, simulate_session
from policies.runtime import load_policy
from policies.trial import walk
from recorder.errors import InputError
from recorder.writer import write_session
from tests.policies import tiny
from twin.controller import Sensors
from twin.robot import load_robot
from twin.scene import Scene

ROBOT = load_robot("lite3")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def himloco(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("himloco")
    shutil.copyfile(shared / "policies/lite3_himloco/policy_6_11.pt", folder / "policy_6_11.pt")
    shutil.copyfile(Path(__file__).parents[2] / "examples/policies/lite3_himloco.yaml", folder / "policy.yaml")
    return load_policy(folder, allow_torchscript=True)


def test_himloco_gives_its_check_values(himloco):
    controller, zeros = himloco.controller(ROBOT, 2), np.zeros((2, 3))
    at_rest = Sensors(zeros, zeros - [0, 0, 1], np.tile(controller.default_pose, (2, 1)), np.zeros((2, 12)))
    expected = [0.5919, 0.0607, -0.1958, -0.5253, -0.0751, -0.3227, 0.6951, 0.2891, 0.0102, -0.4079, 0.365, 0.1424]
    np.testing.assert_allclose(controller.act(at_rest, zeros, None).action, [expected] * 2, atol=1e-4)


def test_himloco_walks_at_its_stated_speeds(himloco):
    walks = walk(himloco, ROBOT, np.array([[0, 0, 0], [0.5, 0, 0], [1, 0, 0], [0, 0, 0.5]]), seconds=8)
    stated = [[0, 0], [0.359, 0], [0.849, 0], [0, 0.431]]
    np.testing.assert_allclose([one.achieved[[0, 2]] for one in walks], stated, atol=0.05)
    np.testing.assert_allclose([one.height_m for one in walks], [0.231, 0.259, 0.271, 0.235], atol=0.01)


def test_himlocos_velocity_estimate_is_compared_though_it_has_no_other(himloco, tmp_path):
    controller = himloco.controller(ROBOT, 1)
    session, _ = simulate_session(ROBOT, controller, Scene.floor(), ordinary_robot(ROBOT), 4, along_x(), depth_hz=None)
    write_session(tmp_path / "run.mcap", session)
    results = analyze([tmp_path / "run.mcap"], tmp_path / "out", Options(policy=himloco.folder, allow_torchscript=True))
    assert 0.01 < results.summary.metrics["velocity_rmse_field_ms"] < 0.2
    assert not [finding for finding in results.summary.findings if finding.severity == "fault"]


class Remembering(torch.nn.Module):
    """Keeps its state in buffers, as legged_gym's export of a recurrent policy does."""

    def __init__(self):
        super().__init__()
        self.lstm, self.actor = torch.nn.LSTM(45, 8), torch.nn.Linear(8, 12)
        self.register_buffer("hidden_state", torch.zeros(1, 1, 8))
        self.register_buffer("cell_state", torch.zeros(1, 1, 8))

    def forward(self, x):
        out, (hidden, cell) = self.lstm(x.unsqueeze(0), (self.hidden_state, self.cell_state))
        self.hidden_state[:], self.cell_state[:] = hidden, cell
        return self.actor(out.squeeze(0))


def remembering(folder, memory=("hidden_state", "cell_state")):
    model, entries = Remembering(), tiny.manifest()
    torch.jit.script(model).save(folder / "policy.pt")
    entries["observation"] = {"input": "x", "terms": entries["observation"]["terms"]}
    links = [{"input": name, "output": name} for name in memory]
    entries |= {"network": "policy.pt", "depth": None, "estimates": {}, "memory": links}
    (folder / "policy.yaml").write_text(yaml.safe_dump(tiny.changed(entries, "action.output", "output")))
    return model


def test_torchscript_loads_only_with_the_flag(tmp_path):
    remembering(tmp_path)
    with pytest.raises(InputError, match="--allow-torchscript"):
        load_policy(tmp_path)


def test_each_robot_has_its_own_copy_of_a_modules_state(tmp_path):
    model, rng = remembering(tmp_path), np.random.default_rng(0)
    controller = load_policy(tmp_path, allow_torchscript=True).controller(ROBOT, 2)
    for _ in range(5):
        decision = controller.act(Sensors(*(rng.normal(size=(2, n)) for n in (3, 3, 12, 12))), np.ones((2, 3)), None)
        with torch.no_grad():
            np.testing.assert_allclose(decision.action[1:], model(torch.tensor(decision.observation[1:])), atol=1e-6)


def test_state_that_the_manifest_leaves_out_is_refused(tmp_path):
    remembering(tmp_path, memory=["hidden_state"])
    with pytest.raises(InputError, match="nothing feeds the input 'cell_state'"):
        load_policy(tmp_path, allow_torchscript=True)


def test_a_state_dict_is_sent_to_the_exporter(tmp_path):
    torch.save(remembering(tmp_path).state_dict(), tmp_path / "policy.pt")
    with pytest.raises(InputError, match="use the exporter"):
        load_policy(tmp_path, allow_torchscript=True)
