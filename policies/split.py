"""Cuts off the part of an ONNX graph that depends on depth alone, so that it runs only when a frame arrives."""

from collections.abc import Collection

import numpy as np
import onnx

from policies.network import OnnxNetwork, graph_inputs, read_onnx
from recorder.errors import InputError


def split_at_depth(whole: OnnxNetwork, depth_input: str) -> tuple[OnnxNetwork, OnnxNetwork] | None:
    """The depth part and the rest, if together they do exactly what the whole does."""
    model = read_onnx(whole.path)
    seen = _made_from(model, depth_input)
    border = sorted(_needed(model, whole.outputs, seen)[1] & seen)
    if not border or whole.outputs.keys() & seen:
        return None
    try:
        front = OnnxNetwork(whole.path, border, whole.shapes, whole.threads, _part(model, border, set(), []))
        inputs = [
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, front.output_sizes[name])
            for name in border
        ]
        back_model = _part(model, whole.outputs, seen, inputs)
        back = OnnxNetwork(whole.path, list(whole.outputs), whole.shapes, whole.threads, back_model)
    except InputError:
        return None
    probe = whole.probe()
    joined = back.run(probe | front.run(probe))
    same = all(np.allclose(joined[name], values, 1e-3, 1e-4) for name, values in whole.run(probe).items())
    return (front, back) if same and (front.batched and back.batched) >= whole.batched else None


def _made_from(model: onnx.ModelProto, source: str) -> set[str]:
    """The tensors whose values depend on `source` and on no other input. A tensor's shape is not among its values."""
    origins = {value.name: {value.name} for value in graph_inputs(model)}
    valued = set(origins)
    for node in model.graph.node:
        origins |= dict.fromkeys(node.output, set().union(*(origins.get(name, ()) for name in node.input)))
        if node.op_type not in {"Shape", "Size"} and valued.intersection(node.input):
            valued.update(node.output)
    return {name for name in valued if origins[name] == {source}} - {source, ""}


def _needed(model: onnx.ModelProto, outputs: Collection[str], given: set[str]) -> tuple[list[onnx.NodeProto], set[str]]:
    nodes, names = [], set(outputs)
    for node in reversed(model.graph.node):
        if names.intersection(node.output) - given:
            nodes.append(node)
            names.update(filter(None, node.input))
    return nodes[::-1], names


def _part(
    model: onnx.ModelProto, outputs: Collection[str], given: set[str], inputs: list[onnx.ValueInfoProto]
) -> onnx.ModelProto:
    nodes, names = _needed(model, outputs, given)
    inputs = [value for value in [*graph_inputs(model), *inputs] if value.name in names]
    weights = [tensor for tensor in model.graph.initializer if tensor.name in names]
    graph = onnx.helper.make_graph(nodes, "part", inputs, [], weights)
    versions = {"ir_version": model.ir_version, "opset_imports": model.opset_import}
    return onnx.helper.make_model(graph, functions=model.functions, **versions)
