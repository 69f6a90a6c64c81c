"""A small random policy with history, depth and memory, whose answer NumPy can give too."""

import numpy as np
import onnx
import yaml

from recorder.description import load_description

JOINTS = list(load_description("lite3").joints)
_rng = np.random.default_rng(0)
WEIGHTS = {
    name: (size * _rng.standard_normal(shape)).astype(np.float32)
    for name, shape, size in [
        ("from_history", (135, 8), 0.1),
        ("from_depth", (96, 8), 0.3),
        ("from_memory", (8, 8), 0.2),
        ("to_action", (8, 12), 0.1),
        ("to_beliefs", (8, 13), 0.1),
    ]
}
_GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
tiny (float[{n}, 3, 45] history, float[{n}, 2, 6, 8] depth, float[{n}, 8] memory)
  => (float[{n}, 12] action, float[{n}, 8] next_memory) {{
    {flatten}
    pixels = Flatten(depth)
    seen = MatMul(pixels, from_depth)
    felt = MatMul(past, from_history)
    kept = MatMul(memory, from_memory)
    total = Sum(seen, felt, kept)
    next_memory = Tanh(total)
    beliefs = Gemm(next_memory, to_beliefs)
    action = MatMul(next_memory, to_action)
}}"""
_FLATTEN = "past = Flatten(history)"
_FLATTEN_ONE = "size = Constant<value_ints = [1, 135]>()\n past = Reshape(history, size)"


def manifest():
    return {
        "format_version": 1,
        "name": "tiny",
        "robot": "lite3",
        "network": "policy.onnx",
        "rate_hz": 50,
        "joints": list(JOINTS),
        "default_pose": [0, -0.7, 1.4] * 4,
        "kp": 30,
        "kd": 1,
        "action": {"output": "action", "scale": 0.25},
        "observation": {
            "input": "history",
            "terms": [
                {"name": "angular_velocity", "scale": 0.25},
                {"name": "gravity"},
                {"name": "command", "scale": [2, 2, 0.25]},
                {"name": "joint_position"},
                {"name": "joint_velocity", "scale": 0.05},
                {"name": "last_action"},
            ],
            "history": {"length": 3},
        },
        "depth": {
            "input": "depth",
            "size": {"height": 6, "width": 8},
            "range_m": [0, 2],
            "output_range": [-0.5, 0.5],
            "frames": 2,
            "every_steps": 5,
            "camera": {"position_m": [0.25, 0, 0.07], "rpy_deg": [0, 25, 0], "horizontal_fov_deg": 87, "aspect": 1.767},
        },
        "memory": [{"input": "memory", "output": "next_memory"}],
        "estimates": {"velocity": {"output": "beliefs", "slice": [0, 3], "scale": 0.5}},
    }


def write(folder, entries=None, batch="N", one_at_a_time=False):
    folder.mkdir(parents=True, exist_ok=True)
    model = onnx.parser.parse_model(_GRAPH.format(n=batch, flatten=_FLATTEN_ONE if one_at_a_time else _FLATTEN))
    model.graph.initializer.extend(onnx.numpy_helper.from_array(values, name) for name, values in WEIGHTS.items())
    onnx.save(model, folder / "policy.onnx")
    (folder / "policy.yaml").write_text(yaml.safe_dump(entries or manifest()))
    return folder


def changed(entries, path, value):
    """Sets a dotted path, such as `observation.terms.0.scale`. None deletes it."""
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
    place = entries
    for key in parents:
        place = place[key]
    if value is None:
        del place[last]
    else:
        place[last] = value
    return entries
