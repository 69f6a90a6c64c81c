"""A draft manifest for an existing ONNX file, from its signature and the metadata that mjlab's exports carry."""

import re
from math import prod
from pathlib import Path
from typing import Any

import onnx
import yaml

from policies.manifest import FORMAT_VERSION, TERM_SIZES, UNKNOWN
from policies.network import dimensions, graph_inputs, read_onnx
from recorder.errors import InputError

_PIE_TERMS = ("angular_velocity", "gravity", "command", "joint_position", "joint_velocity", "last_action")
_PIE_SIZE = 45
_TERM_WORDS = {
    "ang_vel": "angular_velocity",
    "gravity": "gravity",
    "command": "command",
    "joint_pos": "joint_position",
    "joint_vel": "joint_velocity",
    "action": "last_action",
}
_ESTIMATE_WORDS = {
    "velocity": "vel",
    "foot_clearance": "clear",
    "height_map": "map|scan",
    "next_observation": "next_obs",
}
_ESTIMATE_SIZES = {"velocity": 3, "foot_clearance": 4}
Sizes = dict[str, list[int]]


def draft_manifest(network: Path, reference: str, estimates: dict[str, str]) -> str:
    """`reference` is how the manifest names the network. `estimates` maps an estimate to TENSOR or TENSOR[A:B]."""
    model = read_onnx(network)
    inputs, outputs = _sizes(graph_inputs(model)), _sizes(model.graph.output)
    metadata = {entry.key: entry.value.split(",") for entry in model.metadata_props}
    memory = _memory(inputs, outputs)
    outputs = {name: sizes for name, sizes in outputs.items() if name not in memory.values()}
    image = next((name for name, sizes in inputs.items() if len(sizes) > 3 or "depth" in name.lower()), None)
    observed = {name: prod(sizes) for name, sizes in inputs.items() if name != image and name not in memory}
    actions = [name for name, sizes in outputs.items() if prod(sizes) == 12]
    if not observed or not actions:
        raise InputError(f"{network} has no {'output of 12 actions' if observed else 'input for observations'}.")
    draft = {
        "format_version": FORMAT_VERSION,
        "name": network.stem if network.stem != "policy" else network.resolve().parent.name,
        "robot": UNKNOWN,
        "network": reference,
        "rate_hz": UNKNOWN,
        "joints": metadata.get("joint_names", UNKNOWN),
        "default_pose": _numbers(metadata.get("default_joint_pos")),
        "kp": _numbers(metadata.get("joint_stiffness")),
        "kd": _numbers(metadata.get("joint_damping")),
        "action": {
            "output": min(actions, key=lambda name: "act" not in name),
            "scale": _numbers(metadata.get("action_scale")),
        },
        "observation": _observation(observed, metadata),
        "depth": image and _depth(image, inputs[image]),
        "memory": [{"input": name, "output": output} for name, output in memory.items()],
        "estimates": _estimates(model, outputs, estimates),
    }
    notes = [f"Replace each {UNKNOWN} (see docs/manifest.md), then run `pietwin check-policy`."]
    if "observation_names" not in metadata:
        notes.append("The file does not say what it observes. Check the terms, and their order, against your code.")
    if not draft["estimates"]:
        notes += ["Inner tensors that may be estimates, for --estimate NAME=TENSOR:", *_candidates(model)]
    text = yaml.safe_dump(
        {key: value for key, value in draft.items() if value}, sort_keys=False, default_flow_style=None
    )
    return "".join(f"# {' '.join(note.split())}\n" for note in notes) + text


def _sizes(values: Any) -> Sizes:
    return {value.name: [size or 1 for size in dimensions(value)] for value in values}


def _numbers(texts: list[str] | None) -> Any:
    try:
        values = [float(text) for text in texts or []]
    except ValueError:
        return UNKNOWN
    return values[0] if len(set(values)) == 1 else values or UNKNOWN


def _memory(inputs: Sizes, outputs: Sizes) -> dict[str, str]:
    """Inputs with an output of the same shape and of the same name, but for words such as `in`, `out` and `next`."""

    def stem(name: str) -> list[str]:
        return [word for word in re.findall("[a-z]+", name.lower()) if word not in {"in", "out", "next", "new", "prev"}]

    pairs = {name: output for name in inputs for output in outputs if stem(name) == stem(output)}
    return {name: output for name, output in pairs.items() if inputs[name] == outputs[output] and "obs" not in name}


def _observation(inputs: dict[str, int], metadata: dict[str, list[str]]) -> dict:
    widest, narrowest = max(inputs, key=inputs.__getitem__), min(inputs, key=inputs.__getitem__)
    terms: Any = UNKNOWN
    size = inputs[narrowest]
    if names := metadata.get("observation_names"):
        scales = metadata.get("observation_terms_scale", [""] * len(names))
        known = [next((term for word, term in _TERM_WORDS.items() if word in name), UNKNOWN) for name in names]
        terms = [
            {"name": name, "scale": _numbers(scale.split(";"))} for name, scale in zip(known, scales, strict=False)
        ]
        size = size if UNKNOWN in known else sum(TERM_SIZES[name] for name in known)
    elif size % _PIE_SIZE == 0:
        terms, size = [{"name": name, "scale": UNKNOWN} for name in _PIE_TERMS], _PIE_SIZE
    section = {"input": widest, **({"current_input": narrowest} if narrowest != widest else {}), "terms": terms}
    if inputs[widest] > size:
        # mjlab keeps one history for each term.
        order, group = ("oldest_first", "term") if names else (UNKNOWN, UNKNOWN)
        section["history"] = {"length": inputs[widest] // size, "order": order, "group_by": group}
    return section


def _depth(name: str, sizes: list[int]) -> dict:
    size = {"height": sizes[-2], "width": sizes[-1]} if len(sizes) > 2 else UNKNOWN
    unknown = dict.fromkeys(["distance", "invalid", "range_m", "resize", "output_range", "every_steps"], UNKNOWN)
    camera = dict.fromkeys(["position_m", "rpy_deg", "horizontal_fov_deg", "aspect"], UNKNOWN)
    return {"input": name, "size": size, "frames": prod(sizes[:-2]), **unknown, "camera": camera}


def _estimates(model: onnx.ModelProto, outputs: Sizes, chosen: dict[str, str]) -> dict:
    tensors, section = {name for node in model.graph.node for name in node.output}, {}
    for name, words in _ESTIMATE_WORDS.items():
        for output, sizes in outputs.items():
            if re.search(words, output.lower()) and _ESTIMATE_SIZES.get(name, prod(sizes)) == prod(sizes):
                chosen = {name: output} | chosen
    for name, text in chosen.items():
        tensor, *ends = part.groups() if (part := re.fullmatch(r"(.+)\[(\d+):(\d+)]", text)) else [text]
        if name not in _ESTIMATE_WORDS:
            raise InputError(f"There is no estimate {name!r}. The estimates are {', '.join(_ESTIMATE_WORDS)}.")
        if tensor not in tensors:
            raise InputError(f"The network has no tensor {tensor!r}. It has {', '.join(_candidates(model))}.")
        unknown = {
            "velocity": ["scale"],
            "foot_clearance": ["scale", "offset_m"],
            "height_map": ["scale", "offset_m", "x", "y"],
        }
        place = {"slice": list(map(int, ends))} if ends else {}
        section[name] = {"output": tensor, **place, **dict.fromkeys(unknown.get(name, []), UNKNOWN)}
    return section


def _candidates(model: onnx.ModelProto) -> list[str]:
    """An estimate comes from a linear layer with no activation after it."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    sizes = _sizes(graph.value_info)
    activated = {name for node in graph.node if node.op_type.lower().endswith("elu") for name in node.input}
    linear = [name for node in graph.node if node.op_type in {"Gemm", "Slice"} for name in node.output]
    return [f"{name} ({prod(sizes[name])} values)" for name in linear if sizes.get(name) and name not in activated]
