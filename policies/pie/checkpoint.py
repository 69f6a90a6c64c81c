"""Checkpoints, and the weights beside an exported policy. Both hold only tensors and plain data, and run no code."""

import os
from pathlib import Path
from typing import Any

import torch

from policies.pie.network import Pie
from recorder.errors import InputError

FORMAT_VERSION = 1
CHECKPOINT_NAME, WEIGHTS_NAME = "checkpoint.pt", "weights.pt"
Checkpoint = dict[str, Any]
"""`recipe`, `step`, `frontier` and `network`; a run's own also has `descents`, its optimizers."""


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    """A kill at any moment leaves either the old file or the new one."""
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        torch.save({"format_version": FORMAT_VERSION, **checkpoint}, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def load_checkpoint(path: Path) -> Checkpoint:
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # pickle, zip and torch share no base class
        raise InputError(f"{path} is not a checkpoint of `pietwin train`, or it is damaged.") from error
    if not isinstance(checkpoint, dict) or not {"format_version", "recipe", "network"} <= checkpoint.keys():
        raise InputError(f"{path} is not a checkpoint of `pietwin train`.")
    if checkpoint.pop("format_version") != FORMAT_VERSION:
        raise InputError(f"{path} has a format_version other than {FORMAT_VERSION}: it needs a newer PIE Twin.")
    return checkpoint


def network_of(checkpoint: Checkpoint) -> Pie:
    network = Pie(checkpoint["recipe"]["ablation"], checkpoint["recipe"]["preset"] == "paper")
    network.load_state_dict(checkpoint["network"])
    return network
