"""A manifest's networks, joined as it says and checked against it."""

import zipfile
from math import prod
from pathlib import Path

import numpy as np

from policies.manifest import FootClearance, HeightMap, Length, Link, Manifest, Output
from policies.network import Network, OnnxNetwork, Shapes, Tensors
from policies.split import split_at_depth
from recorder.description import LEGS
from recorder.errors import InputError


class Wiring:
    """What lasts from one step to the next, `carried`, is recurrent state and the vision network's last outputs."""

    def __init__(self, manifest: Manifest, folder: Path, allow_torchscript: bool, threads: int) -> None:
        self.manifest, self.carry_memory = manifest, True
        self.estimated: dict[str, Output] = {name: output for name, output in manifest.estimates if output}
        self._feeds = manifest.vision.feeds if manifest.vision else []
        sources: list[Output | Link] = [manifest.action, *self.estimated.values(), *manifest.memory, *self._feeds]
        wanted = dict.fromkeys(source.output for source in sources)
        self.vision: Network | None = None
        shapes = _shapes(manifest)
        if manifest.vision:
            self.vision = _open(folder / manifest.vision.network, list(wanted), shapes, allow_torchscript, threads)
            sizes = self.vision.outputs
            shapes = {link.input: [1, sizes.get(link.output, 1)] for link in self._feeds} | shapes
        self.actor = _open(folder / manifest.network, list(wanted), shapes, allow_torchscript, threads)
        self.networks = [self.actor, *filter(None, [self.vision])]
        self._check_inputs()
        self._check_outputs()
        self._check_numbers()
        depth = manifest.depth
        if depth and not self.vision and isinstance(self.actor, OnnxNetwork):
            self.vision, self.actor = split_at_depth(self.actor, depth.input) or (None, self.actor)

    def start(self, count: int) -> Tensors:
        sizes = {f"actor/{link.input}": self.actor.inputs[link.input] for link in self._memory(self.actor)}
        if self.vision:
            sizes |= {f"vision/{link.input}": self.vision.inputs[link.input] for link in self._memory(self.vision)}
            sizes |= {f"held/{name}": size for name, size in self.vision.outputs.items()}
        return {name: np.zeros((count, size), np.float32) for name, size in sizes.items()}

    def run(self, inputs: Tensors, carried: Tensors, new_frame: bool) -> tuple[Tensors, Tensors]:
        """One step: the outputs, and what it carries to the next."""
        carried, held = dict(carried), {}
        if self.vision:
            if new_frame:
                seen = self._advance(self.vision, "vision", inputs, carried)
                carried |= {f"held/{name}": value for name, value in seen.items()}
            held = {name: carried[f"held/{name}"] for name in self.vision.outputs}
            inputs = held | inputs | {link.input: held[link.output] for link in self._feeds}
        return held | self._advance(self.actor, "actor", inputs, carried), carried

    def action(self, outputs: Tensors) -> np.ndarray:
        return _part(outputs, self.manifest.action)

    def estimates(self, outputs: Tensors) -> Tensors:
        """In SI units, with legs and cells in the product's order."""
        return {name: _in_si(_part(outputs, output), output) for name, output in self.estimated.items()}

    def _memory(self, network: Network) -> list[Link]:
        return [link for link in self.manifest.memory if link.input in network.inputs]

    def _advance(self, network: Network, role: str, inputs: Tensors, carried: Tensors) -> Tensors:
        links = self._memory(network)
        outputs = network.run(inputs | {link.input: carried[f"{role}/{link.input}"] for link in links})
        for link in links:
            carried[f"{role}/{link.input}"] = outputs[link.output] if self.carry_memory else 0 * outputs[link.output]
        return outputs

    def _misfit(self, problem: str) -> InputError:
        return InputError(f"The manifest of {self.manifest.name} does not fit its network: {problem}.")

    def _check_inputs(self) -> None:
        observation, depth, length = self.manifest.observation, self.manifest.depth, self.manifest.observation.history
        terms = f"observation.terms ({observation.size} values)"
        given = {observation.input: (observation.size * length.length, f"{terms} × history.length ({length.length})")}
        if observation.current_input:
            given[observation.current_input] = observation.size, terms
        if depth:
            given[depth.input] = depth.frames * prod(depth.size.shape), "depth.frames × depth.size"
        for link in self._feeds:
            assert self.vision
            given[link.input] = self._size(link.output, [self.vision], "vision.feeds"), f"the output {link.output!r}"
        taken = [name for network in self.networks for name in network.inputs]
        for name in [*given, *(link.input for link in self.manifest.memory)]:
            if name not in taken:
                raise self._misfit(f"there is no input {name!r}; the inputs are {', '.join(taken)}")
        for network in self.networks:
            memory = {
                link.input: (self._size(link.output, [network], "memory"), f"the memory output {link.output!r}")
                for link in self._memory(network)
            }
            for name, size in network.inputs.items():
                if name not in given | memory:
                    raise self._misfit(f"nothing feeds the input {name!r} ({size} values); is it memory or depth?")
                count, origin = (given | memory)[name]
                if count != size:
                    raise self._misfit(f"the input {name!r} takes {size} values, but {origin} makes {count}")

    def _check_outputs(self) -> None:
        sizes = {"action": 12, "velocity": 3, "foot_clearance": 4, "next_observation": self.manifest.observation.size}
        for name, output in {"action": self.manifest.action, **self.estimated}.items():
            size = self._size(output.output, [self.actor] if name == "action" else self.networks, name)
            size = len(range(size)[slice(*output.slice or [None])])
            needed = output.x.count * output.y.count if isinstance(output, HeightMap) else sizes[name]
            if size != needed:
                raise self._misfit(f"{name} needs {needed} values, but the output {output.output!r} gives {size}")
            if np.shape(output.scale) not in {(), (size,)}:
                raise self._misfit(f"the scale of {name} must be one number or a list of {size}")

    def _check_numbers(self) -> None:
        for network in self.networks:
            outputs = network.run({name: np.full((1, size), 0.5) for name, size in network.inputs.items()})
            if broken := [name for name, values in outputs.items() if not np.isfinite(values).all()]:
                raise InputError(f"{network.path} gives NaN or infinity as {broken[0]!r}. Did its training diverge?")

    def _size(self, output: str, networks: list[Network], field: str) -> int:
        for network in networks:
            if output in network.outputs:
                return network.outputs[output]
        offered = ", ".join(name for network in networks for name in network.offered)
        raise self._misfit(f"{field} names {output!r}, which is no output or inner tensor; the outputs are {offered}")


def _shapes(manifest: Manifest) -> Shapes:
    """For inputs whose shape the file does not state: the manifest's, or else the usual one."""
    observation, depth = manifest.observation, manifest.depth
    shapes = {observation.input: observation.shape or [1, observation.size * observation.history.length]}
    if observation.current_input:
        shapes[observation.current_input] = [1, observation.size]
    if depth:
        shapes[depth.input] = depth.shape or [1, depth.frames, *depth.size.shape]
    links = [*manifest.memory, *(manifest.vision.feeds if manifest.vision else [])]
    return shapes | {link.input: link.shape for link in links if link.shape}


def _open(path: Path, wanted: list[str], shapes: Shapes, allow_torchscript: bool, threads: int) -> Network:
    if not path.is_file():
        raise InputError(f"The network {path} does not exist.")
    if not zipfile.is_zipfile(path):
        return OnnxNetwork(path, wanted, shapes, threads)
    if not allow_torchscript:
        raise InputError(
            f"{path} is a PyTorch file. TorchScript is a program, which can do whatever you can: "
            "pass --allow-torchscript if you trust its author, or export the policy to ONNX."
        )
    from policies.torchscript import ScriptNetwork

    return ScriptNetwork(path, wanted, shapes)


def _part(outputs: Tensors, output: Output) -> np.ndarray:
    return outputs[output.output][:, slice(*output.slice or [None])]


def _in_si(values: np.ndarray, output: Output) -> np.ndarray:
    values = values * np.asarray(output.scale, np.float32) + (output.offset_m if isinstance(output, Length) else 0)
    if isinstance(output, FootClearance):
        return values[:, [output.legs.index(leg) for leg in LEGS]]
    if isinstance(output, HeightMap) and output.fastest == "x":
        return values.reshape(-1, output.y.count, output.x.count).swapaxes(1, 2).reshape(len(values), -1)
    return values
