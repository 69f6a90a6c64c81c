"""An ONNX file as a function of named, flat, batched arrays."""

from collections.abc import Collection
from math import prod
from pathlib import Path
from typing import Protocol

import numpy as np
import onnx
import onnxruntime

from recorder.errors import InputError

Tensors = dict[str, np.ndarray]
"""Each is [count, values], whatever shape the network gives it."""
Shapes = dict[str, list[int]]
_PROBE_COUNT = 7
_MOST_VALUES = 1 << 22


class Network(Protocol):
    path: Path
    inputs: dict[str, int]
    """How many values one robot gives each input."""
    outputs: dict[str, int]
    """Those of the wanted outputs that the network has."""
    offered: list[str]

    def run(self, tensors: Tensors) -> Tensors: ...


def read_onnx(path: Path, external_data: bool = True) -> onnx.ModelProto:
    try:
        model = onnx.load(path, "protobuf", external_data)
    except Exception as error:  # protobuf and onnx share no base class
        raise InputError(f"Cannot read {path} as an ONNX file: {error}") from error
    if not model.graph.node:
        raise InputError(f"{path} is empty: it holds no ONNX graph.")
    return model


def graph_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def dimensions(value: onnx.ValueInfoProto) -> list[int]:
    """0 where a size is free."""
    return [max(dim.dim_value, 0) for dim in value.type.tensor_type.shape.dim]


def input_sizes(path: Path, shapes: Shapes) -> dict[str, int]:
    sizes = {name: prod(shape) for name, shape in shapes.items()}
    if not 0 < sum(sizes.values()) <= _MOST_VALUES:
        raise InputError(f"{path} would take {sum(sizes.values())} values a step. A policy takes 1 to {_MOST_VALUES}.")
    return sizes


class OnnxNetwork:
    """`wanted` may name inner tensors. A graph fixed at batch 1 is batched if a trial shows that this is exact."""

    def __init__(
        self, path: Path, wanted: Collection[str], shapes: Shapes, threads: int, part: onnx.ModelProto | None = None
    ) -> None:
        self.path, self.threads, model = path, threads, part or read_onnx(path)
        self.offered = [value.name for value in model.graph.output]
        made = {name for node in model.graph.node for name in node.output}
        self._names = [name for name in wanted if name in made] or self.offered
        inputs = graph_inputs(model)
        self.shapes = {value.name: self._shape(value, shapes) for value in inputs}
        self._axes = {value.name: batch_axis(dimensions(value)) for value in inputs}
        self._types = {value.name: _number_type(path, value) for value in inputs}
        self.inputs = input_sizes(path, self.shapes)

        del model.graph.output[:], model.graph.value_info[:]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in self._names)
        for value in inputs:
            if (axis := self._axes[value.name]) is not None:
                value.type.tensor_type.shape.dim[axis].dim_param = "robots"
        probe = self.probe()
        try:
            self._session = _session(model, threads)
            singles = [self._run_one(probe, row) for row in range(_PROBE_COUNT)]
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(f"Cannot run {path}: {error}") from error
        self.outputs = {name: value.size for name, value in zip(self._names, singles[0], strict=True)}
        self._output_axes = self._find_output_axes(probe, singles)
        self.output_sizes: dict[str, list] = {
            n: list(value.shape) for n, value in zip(self._names, singles[0], strict=True)
        }
        for sizes, axis in zip(self.output_sizes.values(), self._output_axes or [], strict=False):
            sizes[axis] = "robots" if sizes[axis] == 1 else sizes[axis]

    def probe(self) -> Tensors:
        rng = np.random.default_rng(0)
        return {name: rng.uniform(-0.5, 0.5, (_PROBE_COUNT, size)) for name, size in self.inputs.items()}

    @property
    def batched(self) -> bool:
        return self._output_axes is not None

    def run(self, tensors: Tensors) -> Tensors:
        count = len(tensors[next(iter(self.inputs))])
        if count == 1:
            results = self._run_one(tensors, 0)
        elif self._output_axes is None:
            results = list(map(np.stack, zip(*(self._run_one(tensors, row) for row in range(count)), strict=True)))
        else:
            pairs = zip(self._run_all(tensors), self._output_axes, strict=True)
            results = [np.moveaxis(values, axis, 0) if axis else values for values, axis in pairs]
        return {name: value.reshape(count, -1) for name, value in zip(self._names, results, strict=True)}

    def _shape(self, value: onnx.ValueInfoProto, shapes: Shapes) -> list[int]:
        sizes = dimensions(value)
        if sizes.count(0) <= 1:
            return [size or 1 for size in sizes]
        if value.name not in shapes:
            raise InputError(f"The input {value.name!r} of {self.path} has free sizes: give its shape in the manifest.")
        return shapes[value.name]

    def _run_one(self, tensors: Tensors, row: int) -> list[np.ndarray]:
        feed = {n: np.asarray(tensors[n][row], self._types[n]).reshape(shape) for n, shape in self.shapes.items()}
        return self._session.run(self._names, feed)

    def _run_all(self, tensors: Tensors) -> list[np.ndarray]:
        feed = {}
        for name, shape in self.shapes.items():
            axis = self._axes[name] or 0
            values = tensors[name].reshape(-1, *shape[:axis], *shape[axis + 1 :])
            feed[name] = np.ascontiguousarray(np.moveaxis(values, 0, axis) if axis else values, self._types[name])
        return self._session.run(self._names, feed)

    def _find_output_axes(self, probe: Tensors, singles: list[list[np.ndarray]]) -> list[int] | None:
        """Where each output holds the batch, or None if a batch does not give what its robots give one by one."""
        try:
            axes = []
            for together, *apart in zip(self._run_all(probe), *singles, strict=True):
                axes.append(int(np.argmax(np.not_equal(together.shape, apart[0].shape))))
                np.testing.assert_allclose(together, np.concatenate(apart, axes[-1]), 1e-3, 1e-4)
        except Exception:  # whatever goes wrong, one robot at a time still works
            return None
        return axes


def _number_type(path: Path, value: onnx.ValueInfoProto) -> np.dtype:
    try:
        return onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
    except KeyError as error:
        raise InputError(f"The input {value.name!r} of {path} is not a tensor.") from error


def batch_axis(sizes: list[int]) -> int | None:
    """A free size if there is one. PyTorch's recurrent layers keep their state as [layers, batch, width]."""
    if 0 in sizes:
        return sizes.index(0)
    if len(sizes) == 3 and sizes[1] == 1:
        return 1
    return 0 if sizes[:1] == [1] else None


def _session(model: onnx.ModelProto, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads, options.log_severity_level = threads, 1, 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
