import numpy as np
import onnx
import pytest
import yaml

from policies.draft import draft_manifest
from policies.manifest import parse_manifest, unknown_fields
from policies.runtime import BUNDLED, load_policy
from recorder.errors import InputError
from tests.policies import tiny


def test_a_draft_with_its_blanks_filled_in_runs(pietwin, tmp_path):
    network, out = tiny.write(tmp_path) / "policy.onnx", tmp_path / "draft" / "policy.yaml"
    done = pietwin("draft-manifest", network, "-o", out, "--estimate", "velocity=beliefs[0:3]")
    assert "rate_hz" in done.stdout
    with pytest.raises(InputError, match="is a draft"):
        load_policy(out)
    draft, known = yaml.safe_load(out.read_text()), load_policy(tmp_path).manifest
    for path in list(unknown_fields(draft)):
        value = known.model_dump(mode="json")
        for key in path.split("."):
            value = value[int(key) if key.isdigit() else key]
        tiny.changed(draft, path, value)
    out.write_text(yaml.safe_dump(draft))
    filled = load_policy(out).manifest
    assert filled.model_dump(exclude={"name", "network"}) == known.model_dump(exclude={"name", "network"})
    assert "exists" in pietwin("draft-manifest", network, status=2).stderr


def test_inner_tensors_are_offered(tmp_path):
    network = tiny.write(tmp_path) / "policy.onnx"
    assert "# beliefs (13 values)" in draft_manifest(network, "policy.onnx", {})
    with pytest.raises(InputError, match=r"no tensor 'belief'\. It has beliefs"):
        draft_manifest(network, "policy.onnx", {"velocity": "belief"})


def test_metadata_in_the_style_of_mjlab_leaves_only_the_robot_and_the_rate(tmp_path):
    model = onnx.load(BUNDLED / "lite3_vendor_ppo" / "policy.onnx")
    metadata = {
        "joint_names": ",".join(tiny.JOINTS),
        "joint_stiffness": ",".join(["30.000"] * 12),
        "joint_damping": ",".join(["1.000"] * 12),
        "default_joint_pos": ",".join(["0.000,-0.650,1.300"] * 4),
        "action_scale": ",".join(["0.125,0.250,0.250"] * 4),
        "observation_names": "base_ang_vel,projected_gravity,command,joint_pos,joint_vel,actions",
        "observation_terms_scale": "0.250,1.000,1.000;1.000;1.000,1.000,0.050,1.000",
    }
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, tmp_path / "policy.onnx")
    draft = yaml.safe_load(draft_manifest(tmp_path / "policy.onnx", "policy.onnx", {}))
    assert list(unknown_fields(draft)) == ["robot", "rate_hz"]
    vendor = load_policy("lite3_vendor_ppo").manifest
    np.testing.assert_equal(parse_manifest(draft | {"robot": "lite3", "rate_hz": 50, "name": vendor.name}, ""), vendor)
