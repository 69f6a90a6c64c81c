"""Loading a policy, and what the rest of the product asks of it."""

import hashlib
import math
import shutil
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import yaml

from policies.controller import Memory, PolicyController
from policies.manifest import Manifest, load_manifest
from policies.network import OnnxNetwork, read_onnx
from policies.proof import prove
from policies.trace import load_trace
from policies.wiring import Wiring
from recorder.errors import InputError
from twin import scan
from twin.parameters import Parameters, nominal, with_values
from twin.ranges import parse_ranges
from twin.robot import Robot, robot_of

BUNDLED = Path(__file__).parent / "bundled"
MANIFEST_NAME = "policy.yaml"
_USUAL_PHYSICS_DT = 0.005


class Policy:
    def __init__(self, manifest: Manifest, folder: Path, allow_torchscript: bool = False, threads: int = 1) -> None:
        self.manifest, self.folder, self.name = manifest, folder, manifest.name
        ranges = manifest.trained_ranges
        self.trained_ranges = None if ranges is None else parse_ranges(ranges, f"{self.name}'s trained_ranges")
        heights = manifest.estimates.height_map
        self.grid = scan.grid(heights.x.values, heights.y.values) if heights else scan.DEFAULT_GRID
        self.period_s = 1 / manifest.rate_hz
        steps = math.ceil(self.period_s / _USUAL_PHYSICS_DT - 1e-6)
        self.physics_dt = manifest.trainer.physics_dt or self.period_s / steps
        self.wiring = Wiring(manifest, folder, allow_torchscript, threads)

    @property
    def sha256(self) -> str:
        """Of the network's file, as the recorder notes it."""
        return hashlib.sha256(self.wiring.actor.path.read_bytes()).hexdigest()

    @property
    def fingerprint(self) -> str:
        """Changes with the manifest and with any weight, also of a second network or in a file beside the graph."""
        digest = hashlib.sha256(self.manifest.model_dump_json().encode())
        for network in self.wiring.networks:
            onnx_file = isinstance(network, OnnxNetwork)
            digest.update(read_onnx(network.path).SerializeToString() if onnx_file else network.path.read_bytes())
        return digest.hexdigest()

    def robot_as_trained(self, robot: Robot) -> Robot:
        """`robot` with the trainer's own model, if the manifest names one. The trained ranges are relative to it."""
        model = self.manifest.trainer.model
        return robot_of(replace(robot.description, model=str((self.folder / model).resolve()))) if model else robot

    def nominal(self, robot: Robot) -> Parameters:
        """The robot as trained. A nominal value that training never drew gives way to the middle of its range."""
        values: dict = {}
        if depth := self.manifest.depth:
            values = {f"camera_{name}": value for name, value in depth.camera if name != "aspect"}
        parameters = with_values(nominal(robot), values | self.manifest.trainer.nominal)
        for name, pairs in (self.trained_ranges or {}).items():
            (low, high), value = pairs.T, parameters[name]
            parameters[name] = np.where((low <= value) & (value <= high), value, (low + high) / 2)
        return parameters

    def controller(self, robot: Robot, count: int, memory: Memory | None = None) -> PolicyController:
        return PolicyController(self.wiring, robot.joints, count, memory)

    def altered(self, manifest: Manifest, carry_memory: bool = True) -> "Policy":
        """The same networks, fed another way. The sizes of their inputs must stay as they are."""
        other = copy(self)
        other.manifest, other.wiring = manifest, copy(self.wiring)
        other.wiring.manifest, other.wiring.carry_memory = manifest, carry_memory
        return other

    def copy_to(self, folder: Path) -> None:
        """Make `folder` a policy of its own, with the networks and any licence. The trainer's model stays in place."""
        folder.mkdir(parents=True, exist_ok=True)
        entries = self.manifest.model_dump(mode="json", exclude_unset=True, exclude={"trace"})
        sections = [("policy", entries), ("vision", entries.get("vision", {}))]
        for network, (stem, section) in zip(self.wiring.networks, sections, strict=False):
            section["network"] = stem + network.path.suffix
            shutil.copyfile(network.path, folder / section["network"])
            if isinstance(network, OnnxNetwork) and _has_weights_elsewhere(network.path):
                onnx.save(read_onnx(network.path), folder / section["network"], "protobuf")
        if model := self.manifest.trainer.model:
            entries["trainer"]["model"] = str((self.folder / model).resolve())
        for licence in filter(Path.is_file, self.folder.glob("LICENSE*")):
            shutil.copyfile(licence, folder / licence.name)
        (folder / MANIFEST_NAME).write_text(yaml.safe_dump(entries, sort_keys=False, default_flow_style=None))


def _has_weights_elsewhere(path: Path) -> bool:
    return any(tensor.external_data for tensor in read_onnx(path, external_data=False).graph.initializer)


def bundled_policies() -> list[str]:
    return sorted(path.parent.name for path in BUNDLED.glob(f"*/{MANIFEST_NAME}"))


def find_manifest(name_or_path: str | Path) -> Path:
    """A manifest, a folder that holds one, or the name of a bundled policy."""
    path = Path(name_or_path)
    if str(name_or_path) in bundled_policies() and not (path / MANIFEST_NAME).exists():
        path = BUNDLED / path
    if path.is_dir():
        if (path / MANIFEST_NAME).exists():
            return path / MANIFEST_NAME
        raise InputError(f"{path} holds no {MANIFEST_NAME}: give the path of the policy's manifest.")
    if not path.exists():
        names = ", ".join(bundled_policies())
        raise InputError(f"No policy {str(name_or_path)!r}: give a manifest, its folder, or one of {names}.")
    if path.suffix.lower() in {".onnx", ".pt", ".pth", ".jit"}:
        raise InputError(f"{path} is a network, not a manifest. `pietwin draft-manifest` starts one for an ONNX file.")
    return path


def load_policy(name_or_path: str | Path, allow_torchscript: bool = False, threads: int = 1) -> Policy:
    """A manifest that names a trace must agree with it."""
    path = find_manifest(name_or_path)
    policy = Policy(load_manifest(path), path.parent, allow_torchscript, threads)
    if policy.manifest.trace:
        try:
            list(prove(policy.wiring, load_trace(path.parent / policy.manifest.trace)))
        except InputError as error:
            raise InputError(f"{path}: {error} Correct it, or delete the line `trace` to go without proof.") from error
    return policy
