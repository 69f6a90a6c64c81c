"""A TorchScript file as a `Network`. Loading one runs its author's code."""

from collections.abc import Collection
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from policies.network import Shapes, Tensors, batch_axis, input_sizes
from recorder.errors import InputError

try:
    import torch
except ImportError as error:
    raise InputError("TorchScript needs PyTorch: in PIE Twin's folder, run pip install '.[train]'.") from error


class ScriptNetwork:
    """Inputs are the arguments of `forward`. Its results are `output`, or `output_0`, `output_1` and so on.

    A submodule that `forward` calls is an output too. A buffer that `forward` changes, as legged_gym's recurrent
    exports do, is both an input and an output, so that it serves as memory.
    """

    def __init__(self, path: Path, wanted: Collection[str], shapes: Shapes) -> None:
        self.path, self._lock = path, Lock()
        try:
            self._module = torch.jit.load(path, map_location="cpu").eval()
        except RuntimeError as error:
            raise InputError(
                f"{path} is not TorchScript. A state dict needs its architecture: use the exporter, `pietwin exporter`."
            ) from error
        self._arguments = [argument.name for argument in self._module.forward.schema.arguments[1:]]
        if absent := [name for name in self._arguments if name not in shapes]:
            raise InputError(
                f"{path} takes {absent[0]!r}: the manifest must name that input, with a shape if it is memory."
            )
        self._shapes = {name: shapes[name] for name in self._arguments}
        self._function, self._inner = _with_inner_outputs(self._module)
        self._buffers = dict(self._module.named_buffers())
        before = {name: value.clone() for name, value in self._buffers.items()}
        rng = np.random.default_rng(0)
        probe = {name: rng.uniform(-0.5, 0.5, (3, size)) for name, size in input_sizes(path, self._shapes).items()}
        try:
            singles = [self._call({name: values[row, None] for name, values in probe.items()}) for row in range(3)]
        except (RuntimeError, torch.jit.Error) as error:
            raise InputError(f"Cannot run {path} on inputs of {self._shapes}: {str(error).splitlines()[-1]}") from error
        state = {name: value for name, value in self._module.named_buffers() if not torch.equal(value, before[name])}
        self._shapes |= {name: list(value.shape) for name, value in state.items()}
        self.inputs = input_sizes(path, self._shapes)
        self.offered = [name for name in singles[0] if name in state or name not in before]
        self.outputs = {name: singles[0][name].size for name in wanted if name in self.offered}
        self._batched = not state and self._batches(probe, singles)

    def run(self, tensors: Tensors) -> Tensors:
        count = len(tensors[next(iter(self.inputs))])
        rows = [slice(None)] if self._batched else [slice(row, row + 1) for row in range(count)]
        with self._lock:
            results = [self._call({name: tensors[name][part] for name in self.inputs}) for part in rows]
        return {name: np.concatenate([result[name] for result in results]) for name in self.outputs}

    def _call(self, tensors: Tensors) -> Tensors:
        count = len(next(iter(tensors.values())))
        with torch.no_grad(), torch.jit.optimized_execution(False):
            buffers = dict(self._module.named_buffers())
            for name in tensors.keys() - self._arguments:
                buffers[name].copy_(torch.tensor(tensors[name]).reshape(self._shapes[name]))
            result, *inner = self._function(self._module, *(self._shaped(name, tensors) for name in self._arguments))
            values = _named(result) | dict(zip(self._inner, inner, strict=True))
            flat = {name: value.numpy().reshape(count, -1).copy() for name, value in values.items()}
            return flat | {name: value.numpy().reshape(1, -1).copy() for name, value in self._module.named_buffers()}

    def _shaped(self, name: str, tensors: Tensors) -> torch.Tensor:
        shape = self._shapes[name]
        axis = batch_axis(shape) or 0
        values = torch.tensor(np.ascontiguousarray(tensors[name]), dtype=torch.float32)
        return (
            values.reshape(shape)
            if len(values) == 1
            else values.reshape(-1, *shape[:axis], *shape[axis + 1 :]).movedim(0, axis)
        )

    def _batches(self, probe: Tensors, singles: list[Tensors]) -> bool:
        try:
            together = self._call(probe)
            apart = {name: np.concatenate([single[name] for single in singles]) for name in self.outputs}
            return all(np.allclose(together[name], values, 1e-3, 1e-4) for name, values in apart.items())
        except (RuntimeError, ValueError, torch.jit.Error):
            return False


def _with_inner_outputs(module: Any) -> tuple[Any, list[str]]:
    """`forward` as a function that also returns what each submodule that it calls returned."""
    graph, names = module.forward.graph.copy(), []
    for node in graph.nodes():
        if node.kind() == "prim::CallMethod" and node.output().type().kind() == "TensorType":
            owner = next(node.inputs()).node()
            path: list[str] = []
            while owner.kind() == "prim::GetAttr":
                owner, path = owner.input().node(), [owner.s("name"), *path]
            if path:
                graph.registerOutput(node.output())
                names.append(".".join(path))
    graph.makeMultiOutputIntoTuple()
    function = torch._C._create_function_from_graph("forward", graph)
    return (function if names else lambda *inputs: [function(*inputs)]), names


def _named(result: Any, name: str = "output") -> dict[str, torch.Tensor]:
    if isinstance(result, dict):
        return result
    if isinstance(result, torch.Tensor):
        return {name: result}
    return {key: value for index, part in enumerate(result) for key, value in _named(part, f"{name}_{index}").items()}
