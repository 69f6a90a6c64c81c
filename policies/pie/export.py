"""A trained network as a policy: ONNX, its manifest, and the weights that fine-tuning starts from."""

import tempfile
import warnings
from pathlib import Path

import torch
import yaml
from torch import Tensor, nn

from policies.pie.checkpoint import WEIGHTS_NAME, Checkpoint, network_of, save_checkpoint
from policies.pie.layout import HISTORY, IMAGE, OBSERVATION, manifest_entries
from policies.pie.losses import ABLATED
from policies.pie.network import MEMORY, Pie
from policies.runtime import MANIFEST_NAME
from recorder.errors import InputError

_INPUTS = {"history": (HISTORY, OBSERVATION), "depth": (2, *IMAGE), "memory": (MEMORY,)}
_OUTPUTS = (
    "action",
    "next_memory",
    "velocity",
    "foot_clearance",
    "height_map",
    "next_observation",
    "map_latent",
    "latent",
)


class Deployed(nn.Module):
    """One step on the robot."""

    def __init__(self, network: Pie) -> None:
        super().__init__()
        self.network = network

    def forward(self, history: Tensor, depth: Tensor, memory: Tensor) -> tuple[Tensor, ...]:
        estimator = self.network.estimator
        memory = estimator.step(history, estimator.see(depth), memory)
        estimates = estimator.read(memory)
        decoded = estimator.map_decoder(estimates.map_latent), estimator.next_observation(estimates, estimates.latent)
        return self.network.act(history[:, -1], estimates), memory, *estimates[:2], *decoded, *estimates[2:4]


def export_policy(checkpoint: Checkpoint, folder: Path) -> None:
    recipe = checkpoint["recipe"]
    if checkpoint["step"] <= recipe["warm_until"] > 0:
        raise InputError("This run is still in its warm start, so its estimator is untrained. Resume it first.")
    if folder.is_file() or ((folder / MANIFEST_NAME).exists() and not (folder / WEIGHTS_NAME).exists()):
        raise InputError(f"{folder} holds something that `pietwin export` did not write. Choose another folder.")
    entries = manifest_entries(folder.resolve().name) | {"trained_ranges": recipe["ranges"]}
    entries["estimates"].pop(ABLATED.get(recipe["ablation"]), None)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        draft = Path(name)
        _write_onnx(network_of(checkpoint), draft / entries["network"])
        save_checkpoint(draft / WEIGHTS_NAME, {key: value for key, value in checkpoint.items() if key != "descents"})
        (draft / MANIFEST_NAME).write_text(yaml.safe_dump(entries, sort_keys=False, default_flow_style=None))
        for file in list(draft.iterdir()):
            file.replace(folder / file.name)


def _write_onnx(network: Pie, path: Path) -> None:
    example = tuple(torch.zeros(2, *shape) for shape in _INPUTS.values())
    # The tracing exporter needs no further package, and writes an opset that a robot's older runtime reads.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            Deployed(network).eval(),
            example,
            path,
            input_names=list(_INPUTS),
            output_names=list(_OUTPUTS),
            dynamic_axes={name: {0: "robots"} for name in (*_INPUTS, *_OUTPUTS)},
            opset_version=17,
            dynamo=False,
        )
