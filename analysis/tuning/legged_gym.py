"""legged_gym and its forks: one table of their settings, for writing and for reading."""

from typing import Any, NamedTuple

import numpy as np

from analysis.tuning.setup import NOISE_TERMS, UNIFORM_PER_STD, Setup, each, gains_with_strength, hull, literal
from twin.ranges import Ranges


class Field(NamedTuple):
    parameters: tuple[str, ...]
    switch: str
    attribute: str
    form: str = "pair"
    """`pair` for all components; `pairs` for each; `x`, `y` or `z`; `half`, plus or minus around the nominal; `pitch`,
    the same for the camera's pitch; `most`, from zero; `steps`, one fixed count; `position`, in place of the model's;
    `foot`, the foot's friction."""


_COM, _GAINS = ("torso_com_shift_m",), ("kp_factor", "kd_factor")
_UPSTREAM = (
    Field(("friction",), "randomize_friction", "friction_range", "foot"),
    Field(("payload_kg",), "randomize_base_mass", "added_mass_range"),
)
_STRENGTH = Field(("motor_strength",), "randomize_motor_strength", "motor_strength_range")
_MOTORS = (
    _STRENGTH,
    Field(("kp_factor",), "randomize_Kp_factor", "Kp_factor_range"),
    Field(("kd_factor",), "randomize_Kd_factor", "Kd_factor_range"),
)
FORKS = {
    "upstream": (),
    "lite3": (Field(_COM, "randomize_com_offset", "com_offset_range", "pairs"), *_MOTORS),
    "walk-these-ways": (
        Field(_COM, "randomize_com_displacement", "com_displacement_range", "position"),
        *_MOTORS,
        Field(("action_delay_s",), "randomize_lag_timesteps", "lag_timesteps", "steps"),
    ),
    "extreme-parkour": (
        Field(_COM, "randomize_base_com", "added_com_range"),
        Field(_GAINS, "randomize_motor", "motor_strength_range"),
    ),
    "wmp": (
        *(Field(_COM, "randomize_com_pos", f"com_{axis}_pos_range", axis) for axis in "xyz"),
        _STRENGTH,
        Field(("kp_factor",), "randomize_gains", "stiffness_multiplier_range"),
        Field(("kd_factor",), "randomize_gains", "damping_multiplier_range"),
        Field(("action_delay_s",), "randomize_action_latency", "latency_range"),
    ),
    "pie": (
        Field(_COM, "randomize_pie", "com_shift", "half"),
        Field(_GAINS, "randomize_pie", "gain_factor"),
        Field(("motor_strength",), "randomize_pie", "motor_factor"),
        Field(("action_delay_s",), "randomize_pie", "max_delay_seconds", "most"),
        Field(("camera_position_m",), "randomize_camera", "camera_position", "half"),
        Field(("camera_rpy_deg",), "randomize_camera", "camera_pitch_degrees", "pitch"),
        Field(("camera_horizontal_fov_deg",), "randomize_camera", "camera_hfov_degrees"),
    ),
}
_UPSTREAM_DEFAULTS = {"randomize_friction": True, "friction_range": [0.5, 1.25], "added_mass_range": [-1, 1]}
_UPSTREAM_NOISE = {"ang_vel": 0.2, "gravity": 0.05, "dof_pos": 0.01, "dof_vel": 1.5}
_RESET_POSE = [0.5, 1.5]
"""Fixed in legged_gym's code."""


def write(ranges: Ranges, setup: Setup) -> tuple[list[str], set[str]]:
    """The config's lines, and the parameters that they set."""
    fork, ranges, done = FORKS[setup.fork], dict(ranges), set()
    lines = ["# Inside your robot's config class.", "class domain_rand(LeggedRobotCfg.domain_rand):"]
    ground = setup.ground_friction
    if "friction" in ranges:
        # The foot's value cannot be negative, so the ground's must come down for a slippery contact.
        ground = min(ground, 2 * ranges["friction"].min())
        lines += [f"    # Isaac Gym averages foot and ground: the contact gets {literal(hull(ranges['friction']))}."]
    if setup.fork == "extreme-parkour" and "motor_strength" in ranges:
        ranges["kp_factor"], ranges["kd_factor"] = (pair[None] for pair in gains_with_strength(ranges, setup))
        done.add("motor_strength")
    # A switch that one range needs turns on all of its fields, so each of them is written.
    switches = {field.switch for field in (*_UPSTREAM, *fork) if ranges.keys() & field.parameters}
    body = []
    for field in (field for field in (*_UPSTREAM, *fork) if field.switch in switches):
        if field in fork:
            body.append(f"    # Upstream legged_gym ignores the rest: these are the {setup.fork} fork's names.")
        body += [f"    {field.switch} = True", f"    {field.attribute} = {_written(field, ranges, setup, ground)}"]
        done.update(field.parameters)
    lines += list(dict.fromkeys(body)) or ["    pass"]
    if "friction" in ranges:
        lines += ["", "# Merge into your own terrain class.", "class terrain(LeggedRobotCfg.terrain):"]
        lines += [f"    {kind}_friction = {literal(ground)}" for kind in ("static", "dynamic")]
    if "initial_joint_factor" in ranges:
        lines += ["", f"# The pose at a reset is fixed in code, at {_RESET_POSE} times the default."]
    return lines, done


def _written(field: Field, ranges: Ranges, setup: Setup, ground: float) -> str:
    name = field.parameters[0]
    pairs, whole = each(ranges, name, setup), hull(*(each(ranges, one, setup) for one in field.parameters))
    away = np.abs(pairs - setup.nominal[name][:, None])
    match field.form:
        case "foot":
            return literal(2 * whole - ground)
        case "pairs":
            return literal(pairs)
        case "x" | "y" | "z":
            return literal(pairs["xyz".index(field.form)])
        case "position":
            return literal(hull(pairs + setup.robot.model.body_ipos[setup.robot.base_id][:, None]))
        case "half":
            return f"{literal(away.max())}  # either side of {literal(setup.nominal[name])}"
        case "pitch":
            return f"{literal(away[1].max())}  # either side of {literal(setup.nominal[name][1])}; roll and yaw stay"
        case "most":
            return literal(whole[1])
        case "steps":
            steps = round(whole.mean() / setup.physics_dt)
            return f"{steps}  # one fixed count of {1000 * setup.physics_dt:g} ms steps, for {literal(whole)} s"
    return literal(whole)


def read(config: dict[str, Any], setup: Setup) -> tuple[dict[str, Any], list[str]]:
    """Ranges by parameter, and the switches that are on but unknown to us."""
    settings = _UPSTREAM_DEFAULTS | config["domain_rand"]
    fields = dict.fromkeys([*_UPSTREAM, *(field for fork in FORKS.values() for field in fork)])
    ground = config.get("terrain", {}).get("static_friction", 1.0)
    # Left alone, a foot has the same friction as upstream's ground.
    entries: dict[str, Any] = {"friction": np.full(2, (1 + ground) / 2), "initial_joint_factor": _RESET_POSE}
    camera, depth = config.get("camera", {}), config.get("depth", {})
    centres = {"camera_position_m": camera.get("position"), "camera_rpy_deg": [0, camera.get("pitch_degrees"), 0]}
    for field in fields:
        if not _on(settings, field.switch):
            continue
        value = np.array(settings[field.attribute], float)
        for name in field.parameters:
            match field.form:
                case "foot":
                    entries[name] = ((value + ground) / 2).clip(0)
                case "x" | "y" | "z":
                    entries.setdefault(name, np.zeros((3, 2)))["xyz".index(field.form)] = value
                case "position":
                    entries[name] = value - setup.robot.model.body_ipos[setup.robot.base_id][:, None]
                case "half" | "pitch":
                    centre = np.array(centres.get(name), float)
                    centre = centre if np.isfinite(centre).all() else setup.nominal[name]
                    entries[name] = centre[:, None] + np.outer(
                        [1, 1, 1] if field.form == "half" else [0, 1, 0], [-value, value]
                    )
                case "most":
                    entries[name] = [0, value]
                case "steps":
                    entries[name] = np.full(2, value * config.get("sim", {}).get("dt", setup.physics_dt))
                case _:
                    entries[name] = value
    if "angle" in depth:
        entries["camera_rpy_deg"] = [[0, 0], depth["angle"], [0, 0]]
    noise = config.get("noise", {})
    if noise.get("add_noise", True):
        scales = _UPSTREAM_NOISE | noise.get("noise_scales", {})
        for name, (term, _) in NOISE_TERMS.items():
            entries[name] = [0, scales[term] * noise.get("noise_level", 1.0) / UNIFORM_PER_STD]
    known = {field.switch for field in fields}
    switches = [name for name in settings if name.startswith("randomize_") or name == "action_delay"]
    return entries, [name for name in switches if settings[name] is True and name not in known]


def _on(settings: dict[str, Any], switch: str) -> bool:
    state = settings.get(switch, False)
    if not isinstance(state, int):
        raise ValueError(f"{switch} is {state!r}, not True or False")
    return bool(state)
