import re
from pathlib import Path

import onnx
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from policies.manifest import Manifest, load_manifest, parse_manifest
from policies.runtime import load_policy
from recorder.errors import InputError
from tests.policies import tiny


@pytest.mark.parametrize("name", ["lite3_pie_reference", "lite3_vendor_ppo"])
def test_manifests_of_the_first_version_load_as_they_are(shared, name):
    assert load_policy(shared / "policies" / name).name == name


@pytest.mark.parametrize(
    ("path", "value", "told"),
    [
        ("format_version", 2, "newer PIE Twin"),
        ("rate_hz", None, "rate_hz: missing"),
        ("rate_hz", "FILL_IN", "draft: replace FILL_IN in rate_hz"),
        ("depth.rezise", "area", "depth.rezise: there is no such field"),
        ("observation.terms.2.scale", [1, 2], "scale of command must be one number or a list of 3"),
        ("observation.terms.1.name", "gravty", "observation.terms.1.name"),
        ("kp", float("nan"), "kp"),
        ("joints.3", "FL_HipX_joint", "12 different names"),
        ("depth.crop", {"left": 2}, "rendered"),
        ("trainer", {"physics_dt": 0.003}, "physics_dt must divide"),
        ("trainer", {"physics_dt": 1e-9}, "trainer.physics_dt"),
        ("trainer", {"commands": [[1.5, 0], [0, 0], [-1, 1]]}, "commands must be"),
        ("estimates.foot_clearance", {"output": "beliefs", "slice": [3, 7], "clip_m": [1, 0]}, "clip_m must be"),
        ("trained_ranges", {"mass": [0, 1]}, "no parameter 'mass'"),
        ("observation.history.length", 4, r"'history' takes 135 values.*history.length \(4\) makes 180"),
        ("observation.input", "obs", "no input 'obs'; the inputs are history, depth, memory"),
        ("depth.size.width", 9, "'depth' takes 96 values"),
        ("memory", None, "nothing feeds the input 'memory'"),
        ("memory.0.output", "action", "memory output 'action' makes 12"),
        ("action.output", "next_memory", "action needs 12 values"),
        ("estimates.velocity.output", "speed", "'speed', which is no output"),
        ("estimates.velocity.slice", None, "velocity needs 3 values"),
        ("network", "policy.yaml", "as an ONNX file"),
        ("network", "absent.onnx", "does not exist"),
    ],
)
def test_a_wrong_manifest_is_refused_with_its_cause(tmp_path, path, value, told):
    with pytest.raises(InputError, match=told):
        load_policy(tiny.write(tmp_path, tiny.changed(tiny.manifest(), path, value)))


def test_an_input_past_the_limit_is_refused_before_it_is_made(tmp_path):
    tiny.write(tmp_path, tiny.changed(tiny.manifest(), "depth.shape", [1, 4096, 4096, 4096]))
    model = onnx.load(tmp_path / "policy.onnx")
    model.graph.input[1].type.tensor_type.shape.dim[2].dim_param = "height"
    onnx.save(model, tmp_path / "policy.onnx")
    with pytest.raises(InputError, match="values a step"):
        load_policy(tmp_path)


def test_a_manifest_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "policy.yaml"
    text = yaml.safe_dump(tiny.manifest()).replace("0.05", "5e-2")
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_manifest(path) == parse_manifest(tiny.manifest(), "")


junk = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=5,
)


@given(st.sampled_from([*tiny.manifest(), "depth.camera", "observation.terms.0", "action.scale", "trainer"]), junk)
def test_any_junk_is_read_or_refused_but_never_crashes(path, value):
    try:
        assert parse_manifest(tiny.changed(tiny.manifest(), path, value), "file").observation.size == 45
    except InputError as error:
        assert str(error).startswith("file")


def test_the_manual_covers_every_field_and_its_example_loads(tmp_path):
    page = (Path(__file__).parents[2] / "docs/manifest.md").read_text()
    schema = Manifest.model_json_schema()
    fields = {field for section in (schema, *schema["$defs"].values()) for field in section["properties"]}
    assert fields <= set(re.findall(r"\w+", page))
    load_policy("lite3_vendor_ppo").copy_to(tmp_path)
    (tmp_path / "policy.yaml").write_text(re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)[0])
    assert load_policy(tmp_path).name == "walker"
