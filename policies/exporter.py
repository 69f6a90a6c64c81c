"""Exports a PyTorch policy from a legged_gym fork for PIE Twin. Copy this one file next to your play script.

It needs Python 3.8 or later, torch 1.13 or later, and onnx. It writes the network with its estimates as outputs, a
draft manifest, and a trace of your own simulator against which `pietwin check-policy` proves the manifest.

    def act(observation, history, depth, memory):
        action, memory = model.act_inference(observation, history, depth, memory)
        return {"action": action, "next_memory": memory}

    export = Exporter(env, model, act, estimates={"velocity": {"module": "estimator.velocity"}}, raw_depth=...)
    while not export.done:
        outputs = export.act(observation=..., history=..., depth=..., memory=memory)
        memory = outputs["next_memory"]
        env.step(outputs["action"])
    export.save("my_policy")
"""

from __future__ import annotations

import inspect
import json
import pickle
import types
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
import torch

FORMAT_VERSION = 1
UNKNOWN = "FILL_IN"
PIE_TERMS = ("angular_velocity", "gravity", "command", "joint_position", "joint_velocity", "last_action")
_TRACE_STEPS, _FEWEST_STEPS = 100, 40
_SENSORS = {
    "angular_velocity": "base_ang_vel",
    "gravity": "projected_gravity",
    "joint_position": "dof_pos",
    "joint_velocity": "dof_vel",
    "velocity": "base_lin_vel",
    "command": "commands",
    "step": "episode_length_buf",
}
_RANGES = (
    ("randomize_base_mass", "added_mass_range", "payload_kg"),
    ("randomize_payload_mass", "payload_mass_range", "payload_kg"),
    ("randomize_base_com", "added_com_range", "torso_com_shift_m"),
    ("randomize_com_offset", "com_offset_range", "torso_com_shift_m"),
    ("randomize_motor_strength", "motor_strength_range", "motor_strength"),
    ("randomize_motor", "motor_strength_range", "kp_factor kd_factor"),
    ("randomize_Kp_factor", "Kp_factor_range", "kp_factor"),
    ("randomize_Kd_factor", "Kd_factor_range", "kd_factor"),
    ("randomize_kp", "kp_range", "kp_factor"),
    ("randomize_kd", "kd_range", "kd_factor"),
    ("randomize_gains", "stiffness_multiplier_range", "kp_factor"),
    ("randomize_gains", "damping_multiplier_range", "kd_factor"),
    ("randomize_action_latency", "latency_range", "action_delay_s"),
    ("randomize_friction", "friction_range", "friction"),
)
if TYPE_CHECKING:
    Tensors = dict[str, torch.Tensor]


def load_weights(model: torch.nn.Module, path: str, key: str | None = None) -> torch.nn.Module:
    """Load a state dict, or the one under `key` in a checkpoint, without letting the file run code."""
    # Older versions of torch run the code in a legacy file or in TorchScript, whatever weights_only says.
    with Path(path).open("rb") as file:
        if file.read(4) != b"PK\x03\x04":
            raise ValueError(f"{path} is not a checkpoint of torch 1.6 or later.")
    with zipfile.ZipFile(path) as archive:
        if any(name.lower().endswith("constants.pkl") for name in archive.namelist()):
            raise ValueError(f"{path} is TorchScript, not a state dict.")
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        if "Unsupported operand" not in str(error):
            raise
        # The weights_only of old versions cannot read a float, such as an optimizer's learning rate.
        strict = types.SimpleNamespace(__name__="strict", Unpickler=_TensorsOnly)
        saved = torch.load(path, map_location="cpu", pickle_module=strict)
    model.load_state_dict(saved if key is None else saved[key])
    return model.eval()


class _TensorsOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in {"collections.OrderedDict", "torch._utils._rebuild_tensor_v2"}:
            raise pickle.UnpicklingError(f"The checkpoint holds {module}.{name}, which is not a tensor.")
        return super().find_class(module, name)


class _Network(torch.nn.Module):
    """One of the user's functions, with the outputs of the submodules that it calls added to its own."""

    def __init__(self, model: torch.nn.Module, function: Callable[..., Tensors], tapped: dict[str, str]) -> None:
        super().__init__()
        self.model, self.function, self.tapped = model, function, tapped
        self.input_names = list(inspect.signature(function).parameters)
        self.example: Tensors = {}

    def named(self, inputs: Tensors) -> Tensors:
        inside: Tensors = {}

        def tap(name: str) -> Callable:
            return lambda module, arguments, output: inside.update(
                {name: output[0] if isinstance(output, tuple) else output}
            )

        hooks = [self.model.get_submodule(path).register_forward_hook(tap(name)) for name, path in self.tapped.items()]
        try:
            outputs = self.function(**inputs)
        finally:
            for hook in hooks:
                hook.remove()
        return {**outputs, **inside}

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.named(dict(zip(self.input_names, inputs))).values())  # noqa: B905 (Python 3.8)

    def write(self, path: Path) -> list[str]:
        """Gives the names of the inputs that the network really uses."""
        # With gradients on, attention layers keep off their fused path, which ONNX lacks.
        with torch.inference_mode(False), torch.enable_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the trace shows whether the export is right
            inputs = {name: self.example[name].clone() for name in self.input_names}
            outputs = list(self.named(inputs))
            torch.onnx.export(
                self.eval(),
                tuple(inputs.values()),
                str(path),
                input_names=self.input_names,
                output_names=outputs,
                dynamic_axes={name: {_batch_axis(name, value): "batch"} for name, value in inputs.items()},
                opset_version=17,
                **({"dynamo": False} if "dynamo" in inspect.signature(torch.onnx.export).parameters else {}),  # type: ignore[arg-type]
            )
        return [value.name for value in onnx.load(str(path)).graph.input]


def _batch_axis(name: str, value: torch.Tensor) -> int:
    """The state of a GRU or an LSTM is [layers, batch, width]."""
    return int("memory" in name and value.dim() == 3)


def _first_robot(name: str, value: torch.Tensor) -> torch.Tensor:
    return value.detach().narrow(_batch_axis(name, value), 0, 1).clone()


def _array(value: Any) -> np.ndarray:
    return torch.as_tensor(value).detach().cpu().numpy().astype(np.float32)


class Exporter:
    """Stands in for the policy in a play loop, and follows the first robot.

    `act` takes any of `observation` (the newest), `history`, `depth`, arguments with `memory` in their name, and what
    `see` returns. It returns a dict with `action`, `next_NAME` for each memory, and any estimates by their names.
    `see` is the same for a vision network that runs only when a frame arrives.
    `estimates` holds manifest entries for `velocity`, `foot_clearance`, `height_map` and `next_observation`. With
    `module`, the path of a submodule, an estimate is that submodule's output.
    `raw_depth` gives the first robot's newest image as rendered, in metres of either sign, along the optical axis
    unless `along_ray`. `trained_config` is the config as it was in training, before the play script changed it.
    """

    def __init__(
        self,
        env: Any,
        model: torch.nn.Module,
        act: Callable[..., Tensors],
        see: Callable[..., Tensors] | None = None,
        estimates: dict[str, dict] | None = None,
        raw_depth: Callable[[], Any] | None = None,
        along_ray: bool = False,
        trained_config: Any = None,
    ) -> None:
        if _setting(env.cfg, "noise.add_noise"):
            raise ValueError("Set noise.add_noise to False before making the environment: the trace must be exact.")
        self.env, self.config, self.estimates = env, trained_config or env.cfg, estimates or {}
        self.raw_depth, self.along_ray = raw_depth, along_ray
        tapped = {name: entry["module"] for name, entry in self.estimates.items() if "module" in entry}
        self.actor = _Network(model.eval(), act, tapped)
        self.vision = _Network(model, see, tapped) if see else None
        self.rows: list[dict[str, np.ndarray]] = []
        self._seen: dict[str, np.ndarray] = {}
        self.done = self._looked = False
        # TF32 keeps three digits, which would hide a small mistake.
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        if hasattr(env, "_compute_torques"):
            self._compute_torques, env._compute_torques = env._compute_torques, self._watch_drives

    def see(self, **inputs: torch.Tensor) -> Tensors:
        assert self.vision, "give the Exporter a `see` function"
        outputs, self._seen = self._run(self.vision, inputs)
        self._looked = True
        return outputs

    def act(self, **inputs: torch.Tensor) -> Tensors:
        outputs, row = self._run(self.actor, inputs)
        row = {**self._seen, **row, "looked": _array(self._looked)}
        row.update({name: _array(getattr(self.env, attribute)[0]) for name, attribute in _SENSORS.items()})
        if "input/depth" in row:
            if self.raw_depth is None:
                raise ValueError("The network takes depth, so the Exporter needs raw_depth.")
            row["raw_depth"] = abs(_array(self.raw_depth()))
        if self.rows and row["step"] <= self.rows[-1]["step"]:
            self.done = len(self.rows) >= _FEWEST_STEPS
            self.rows = self.rows if self.done else []
        if not self.done and (self.rows or self._looked or not self.vision):
            self.rows.append(row)
        self.done, self._looked = self.done or len(self.rows) > _TRACE_STEPS, False
        return outputs

    def _run(self, network: _Network, inputs: Tensors) -> tuple[Tensors, dict[str, np.ndarray]]:
        network.example = {name: _first_robot(name, value) for name, value in inputs.items()}
        with torch.no_grad():
            outputs = network.named(inputs)
        row = {f"input/{name}": _array(value).ravel() for name, value in network.example.items()}
        return outputs, {**row, **{f"output/{n}": _array(_first_robot(n, v)).ravel() for n, v in outputs.items()}}

    def _watch_drives(self, *arguments: Any, **options: Any) -> torch.Tensor:
        """The last physics step of each policy step shows what the action really did."""
        torques = self._compute_torques(*arguments, **options)
        if self.rows and not self.done:
            self.rows[-1]["drive"] = np.stack([_array(v[0]) for v in (self.env.dof_pos, self.env.dof_vel, torques)])
        return torques

    def save(self, folder: str, terms: Any = PIE_TERMS, **fields: Any) -> None:
        """`terms` lists the observation's parts in order, by name or as manifest entries. `fields` are merged into the
        manifest, as in `observation={"history": {"order": "newest_first"}}`."""
        if len(self.rows) < _FEWEST_STEPS:
            raise ValueError(f"The trace has {len(self.rows)} steps. Call `act` until `done` is true.")
        out, rows = Path(folder), self.rows[:-1]
        if (out / "policy.yaml").exists():
            raise FileExistsError(f"{out} already holds a manifest, perhaps with your edits. Choose another folder.")
        trace = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
        if absent := [name for name in ["action", *self.estimates] if f"output/{name}" not in trace]:
            raise ValueError(f"No {absent[0]}: return it from `act`, or name a submodule that `act` calls.")
        out.mkdir(parents=True, exist_ok=True)
        inputs = self.actor.write(out / "policy.onnx")
        seen = self.vision.write(out / "vision.onnx") if self.vision else []
        facts = {"joints": list(self.env.dof_names), "period_s": self.env.dt, "along_ray": self.along_ray}
        np.savez_compressed(out / "trace.npz", format_version=FORMAT_VERSION, **facts, **trace)  # type: ignore[arg-type]

        joints = fields.get("joints", facts["joints"])
        draft = {"format_version": FORMAT_VERSION, "name": out.resolve().name, "network": "policy.onnx"}
        draft.update(_drives(self.config, joints), rate_hz=round(1 / float(self.env.dt), 3))
        draft["observation"] = _observation(self.config, terms, inputs + seen, trace)
        if "depth" in inputs + seen:
            draft["depth"] = self._depth(trace)
        if self.vision:
            feeds = [{"output": name, "input": name} for name in inputs if f"output/{name}" in self._seen]
            draft["vision"] = {"network": "vision.onnx", "feeds": feeds}
        draft["memory"] = [{"input": name, "output": f"next_{name}"} for name in inputs + seen if "memory" in name]
        draft["estimates"] = {name: _estimate(self.config, name, entry) for name, entry in self.estimates.items()}
        training, notes = _training(self.config)
        manifest = _merged({**draft, **training, "trace": "trace.npz"}, fields)
        notes.insert(0, f"Replace each {UNKNOWN}, then run: pietwin check-policy {folder}")
        (out / "policy.yaml").write_text("".join(f"# {note}\n" for note in notes) + _yaml(manifest), "utf-8")

    def _depth(self, trace: dict[str, np.ndarray]) -> dict:
        network = self.vision if self.vision and "depth" in self.vision.example else self.actor
        *frames, height, width = network.example["depth"].shape[1:]
        rows, columns = trace["raw_depth"].shape[1:]
        taken = trace["looked"] if self.vision else np.diff(trace["input/depth"], axis=0).any(1)
        gaps, config = np.diff(np.flatnonzero(taken)), getattr(self.config, "depth", None)
        angle = _setting(config, "angle")
        return {
            "input": "depth",
            "rendered": {"height": rows, "width": columns},
            "distance": "ray" if self.along_ray else "axis",
            "invalid": "far",
            "crop": {"top": 0, "bottom": 0, "left": 0, "right": 0},
            "range_m": [_setting(config, "near_clip", UNKNOWN), _setting(config, "far_clip", UNKNOWN)],
            "size": {"height": height, "width": width},
            "resize": "nearest" if (rows, columns) == (height, width) else UNKNOWN,
            "output_range": UNKNOWN,
            "frames": int(np.prod(frames)),
            "every_steps": int(gaps.min()) if len(gaps) else UNKNOWN,
            "camera": {
                "position_m": _setting(config, "position", UNKNOWN),
                "rpy_deg": UNKNOWN if angle is None else [0, float(np.mean(angle)), 0],
                "horizontal_fov_deg": _setting(config, "horizontal_fov", UNKNOWN),
                "aspect": round(columns / rows, 4),
            },
        }


def _setting(config: Any, path: str, default: Any = None) -> Any:
    for name in path.split("."):
        config = getattr(config, name, None)
    return default if config is None else config


def _drives(config: Any, joints: list[str]) -> dict:
    def by_joint(gains: dict[str, float]) -> Any:
        """As legged_gym does it: the last key that is part of the joint's name."""
        values = [[UNKNOWN, *(gain for part, gain in gains.items() if part in name)][-1] for name in joints]
        return values[0] if len(set(values)) == 1 else values

    action = {"output": "action", "scale": _setting(config, "control.action_scale", UNKNOWN)}
    return {
        "robot": _setting(config, "asset.name", UNKNOWN),
        "joints": joints,
        "default_pose": [config.init_state.default_joint_angles[name] for name in joints],
        "kp": by_joint(config.control.stiffness),
        "kd": by_joint(config.control.damping),
        "action": {**action, "clip": _setting(config, "normalization.clip_actions")},
    }


def _observation(config: Any, terms: Any, inputs: list[str], trace: dict[str, np.ndarray]) -> dict:
    def scale(name: str) -> Any:
        return _setting(config, f"normalization.obs_scales.{name}", 1)

    names = {"angular_velocity": "ang_vel", "joint_position": "dof_pos", "joint_velocity": "dof_vel"}
    scales = {term: scale(name) for term, name in names.items()}
    scales["command"] = [scale("lin_vel"), scale("lin_vel"), scale("ang_vel")]
    entries = [{"name": term, "scale": scales.get(term, 1)} if isinstance(term, str) else term for term in terms]
    section = {"input": "observation", "terms": entries, "clip": _setting(config, "normalization.clip_observations")}
    if "history" in inputs:
        size = trace["input/observation"].shape[1] if "observation" in inputs else sum(map(_term_size, entries))
        layout = {"length": trace["input/history"].shape[1] // size, "order": "oldest_first", "group_by": "step"}
        section.update(
            input="history", current_input="observation" if "observation" in inputs else None, history=layout
        )
    return section


def _term_size(term: dict) -> int:
    listed = term.get("components") or term.get("value") or term.get("phases")
    sizes = {"angular_velocity": 3, "gravity": 3, "command": 3, "roll_pitch": 2, "clock": 2}
    return len(listed) if listed else sizes.get(term["name"], 12)


def _estimate(config: Any, name: str, given: dict) -> dict:
    entry: dict = {"output": name}
    if name in {"foot_clearance", "height_map"}:
        entry.update(scale=UNKNOWN, offset_m=UNKNOWN)
    for axis in "xy" if name == "height_map" else "":
        points = _setting(config, f"terrain.measured_points_{axis}")
        even = points is not None and np.allclose(points, np.linspace(points[0], points[-1], len(points)))
        entry[axis] = {"start": points[0], "stop": points[-1], "count": len(points)} if even else UNKNOWN
    return {**entry, **{key: value for key, value in given.items() if key != "module"}}


def _training(config: Any) -> tuple[dict, list[str]]:
    """The manifest's account of training, and notes on what it leaves out."""
    commands = [_setting(config, f"commands.ranges.{name}") for name in ("lin_vel_x", "lin_vel_y", "ang_vel_yaw")]
    if commands[2] is not None and _setting(config, "commands.heading_command"):
        # The yaw rate then follows the error in heading, and legged_gym clips it to 1 rad/s whatever its range.
        commands[2] = [min(commands[2][0], -1), max(commands[2][1], 1)]
    armature = _setting(config, "asset.armature")
    trainer = {
        "physics_dt": _setting(config, "sim.dt"),
        "commands": None if None in commands or _setting(config, "commands.curriculum") else commands,
        "nominal": {"armature_kgm2": armature} if armature else None,
    }
    settings, ranges, read = getattr(config, "domain_rand", None), {}, set()
    for switch, attribute, parameters in _RANGES:
        if _setting(settings, switch) and _setting(settings, attribute) is not None:
            ranges.update(dict.fromkeys(parameters.split(), np.array(getattr(settings, attribute), float)))
            read.add(switch)
    if "friction" in ranges:
        # Isaac Gym gives a contact the mean of the foot's friction and the ground's.
        ranges["friction"] = (ranges["friction"] + _setting(config, "terrain.static_friction", 1)) / 2
    switches = [name for name in dir(settings) if name.startswith("randomize") or name in {"delay", "action_delay"}]
    notes = [
        f"trained_ranges lacks domain_rand.{name}: add it."
        for name in switches
        if getattr(settings, name) and name not in read
    ]
    if not ranges:
        notes.append("No randomization is on in the config: give the Exporter a trained_config, or add trained_ranges.")
    return {"trainer": trainer, "trained_ranges": {name: pair.round(9) for name, pair in ranges.items()} or None}, notes


def _merged(base: Any, change: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(change, dict)):
        return change
    return {**base, **{key: _merged(base.get(key), value) for key, value in change.items()}}


def _yaml(entries: dict, indent: str = "") -> str:
    """Block style down to the values, which are JSON, and so YAML too."""

    def flow(value: Any) -> str:
        return json.dumps(value, default=lambda array: array.tolist())

    text = ""
    for key, value in entries.items():
        if isinstance(value, dict) and any(item is not None for item in value.values()):
            text += f"{indent}{key}:\n{_yaml(value, indent + '  ')}"
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            text += f"{indent}{key}:\n" + "".join(f"{indent}  - {flow(item)}\n" for item in value)
        elif value is not None and not isinstance(value, dict):
            text += f"{indent}{key}: {flow(value)}\n"
    return text
