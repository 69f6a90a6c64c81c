"""The ranges in a config of legged_gym or one of its forks."""

from typing import Any

import numpy as np

from analysis.tuning.legged_gym.forks import DECIMATION, FORKS, RESET_POSE, UPSTREAM
from analysis.tuning.setup import NOISE_TERMS, UNIFORM_PER_STD, Setup, hull

_UPSTREAM_DEFAULTS = {"randomize_friction": True, "friction_range": [0.5, 1.25], "added_mass_range": [-1, 1]}
_UPSTREAM_NOISE = {"ang_vel": 0.2, "gravity": 0.05, "dof_pos": 0.01, "dof_vel": 1.5}
_WITH_ORIENTATION = (117, 304)
"""The lite3 fork's observations of these sizes hold Euler angles in place of gravity."""


def read(config: dict[str, Any], setup: Setup) -> tuple[dict[str, Any], list[str]]:
    """Ranges by parameter, and the switches that are on but that none of them stands for."""
    settings = _UPSTREAM_DEFAULTS | config["domain_rand"]
    fields = list(dict.fromkeys([*UPSTREAM, *(field for fork in FORKS.values() for field in fork)]))
    if settings.keys() >= {"latency_range", "com_x_pos_range"}:  # WMP, which redraws the strength at each step.
        fields = [field for field in fields if field.parameters != ("motor_strength",)]
    # Left alone, a foot has the same friction as upstream's ground.
    entries: dict[str, Any] = {"friction": np.full(2, (1 + _ground(config)) / 2)}
    if "action_curr_step" not in settings:  # extreme-parkour adds to the default pose.
        entries["initial_joint_factor"] = RESET_POSE
    for field in fields:
        section = settings if field.switch else config.get(field.section, {})
        if _on(settings, field.switch) if field.switch else field.attribute in section:
            value = np.array(section[field.attribute], float)
            for name in field.parameters:
                if field.form in ("x", "y", "z"):
                    entries.setdefault(name, np.zeros((3, 2)))["xyz".index(field.form)] = value
                else:
                    entries[name] = _read(field.form, name, value, config, setup)
    known = {field.switch for field in fields}
    unread = [name for name, on in settings.items() if name.startswith("randomize_") and on is True]
    return entries | _noise(config), [name for name in unread if name not in known]


def _read(form: str, name: str, value: np.ndarray, config: dict[str, Any], setup: Setup) -> Any:
    dt, camera = config.get("sim", {}).get("dt", setup.physics_dt), config.get("camera", {})
    period = float(dt) * float(config.get("control", {}).get("decimation", DECIMATION))
    match form:
        case "foot":
            return ((value + _ground(config)) / 2).clip(0)
        case "position":
            return value - setup.robot.model.body_ipos[setup.robot.base_id][:, None]
        case "half":
            return [-value, value]
        case "half position":
            return np.array(camera.get("position", setup.nominal[name]), float)[:, None] + [-value, value]
        case "half pitch":
            return [[0, 0], camera.get("pitch_degrees", setup.nominal[name][1]) + np.array([-value, value]), [0, 0]]
        case "most":
            return [0, np.floor(value / dt + 1e-9) * dt]
        case "steps":
            return np.full(2, value * dt)
        case "policy steps":
            return hull(value) * period
        case "within a step":
            return value.clip(max=period)
    return value


def _ground(config: dict[str, Any]) -> float:
    return config.get("terrain", {}).get("static_friction", 1.0)


def _noise(config: dict[str, Any]) -> dict[str, list[float]]:
    noise = config.get("noise", {})
    if not noise.get("add_noise", True):
        return {}
    # walk-these-ways keeps the scales beside `noise`.
    scales = _UPSTREAM_NOISE | config.get("noise_scales", {}) | noise.get("noise_scales", {})
    if config.get("env", {}).get("num_observations") in _WITH_ORIENTATION:
        scales["gravity"] = scales.get("orientation", scales["gravity"])
    level = noise.get("noise_level", 1.0) / UNIFORM_PER_STD
    return {name: [0, scales[term] * level] for name, (term, _) in NOISE_TERMS.items()}


def _on(settings: dict[str, Any], switch: str) -> bool:
    state = settings.get(switch, False)
    if not isinstance(state, int):
        raise ValueError(f"{switch} is {state!r}, not True or False")
    return bool(state)
