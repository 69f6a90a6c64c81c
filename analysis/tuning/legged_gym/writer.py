"""Ranges as the config of legged_gym or one of its forks."""

from collections import defaultdict

import numpy as np

from analysis.tuning.legged_gym.forks import DECIMATION, FORKS, RESET_POSE, UPSTREAM, Field
from analysis.tuning.setup import Setup, each, gains_with_strength, hull, literal
from twin.ranges import Ranges

_STRENGTH_IN_GAINS = ("extreme-parkour", "wmp")
"""The first has no factor on the torque. The second draws it anew at each physics step, which is only noise."""
_Config = dict[str, dict[str, str]]
"""Source text by section and attribute."""


def write(ranges: Ranges, setup: Setup) -> tuple[list[str], set[str]]:
    """The config's lines, and the parameters that they set."""
    fields, ranges, done = (*UPSTREAM, *FORKS[setup.fork]), dict(ranges), set()
    lines = [f"# These are the names of the {setup.fork} fork: another ignores those that it does not know."]
    config: _Config = defaultdict(dict, domain_rand={})
    ground = setup.ground_friction
    if "friction" in ranges:
        # The foot's value cannot be negative, so the ground's must come down for a slippery contact.
        ground = min(ground, 2 * ranges["friction"].min())
        lines.append(f"# Isaac Gym averages foot and ground: the contact gets {literal(hull(ranges['friction']))}.")
        config["terrain"] = dict.fromkeys(("static_friction", "dynamic_friction"), literal(ground))
    if setup.fork in _STRENGTH_IN_GAINS and "motor_strength" in ranges:
        lines.append("# Motor strength is folded into both gains: no setting here makes a motor weaker for an episode.")
        ranges["kp_factor"], ranges["kd_factor"] = (pair[None] for pair in gains_with_strength(ranges, setup))
        done.add("motor_strength")
    # A switch that one range needs turns on all of its fields, so each of them is written.
    switches = {field.switch for field in fields if ranges.keys() & field.parameters}
    for field in (field for field in fields if field.switch in switches):
        if field.switch:
            config["domain_rand"][field.switch] = "True"
        config[field.section][field.attribute] = _written(field, ranges, setup, ground, config)
        if field.form != "within a step" or _within_a_step(each(ranges, "action_delay_s", setup), setup):
            done.update(field.parameters)
    lines += _source(config, setup.fork)
    if "initial_joint_factor" in ranges and setup.fork != "extreme-parkour":
        lines += ["", f"# The pose at a reset is fixed in code, at {RESET_POSE} times the default."]
    return lines, done


def _source(config: _Config, fork: str) -> list[str]:
    if fork == "walk-these-ways":
        settings = [f"Cfg.{part}.{name} = {text}" for part, own in config.items() for name, text in own.items()]
        return ["# In your training script, after your own settings.", *settings]
    lines = ["# Merge each class into the one of that name in your robot's config."]
    for section, own in config.items():
        base = f"(LeggedRobotCfg.{section})" if section in ("domain_rand", "terrain") else ""
        lines += [f"class {section}{base}:", *([f"    {name} = {text}" for name, text in own.items()] or ["    pass"])]
    return lines


def _within_a_step(delay_s: np.ndarray, setup: Setup) -> bool:
    return setup.steps(delay_s)[1] <= DECIMATION


def _written(field: Field, ranges: Ranges, setup: Setup, ground: float, config: _Config) -> str:
    """A range around a setting of the camera's also puts that setting into `config`."""
    name, dt = field.parameters[0], setup.physics_dt
    pairs, whole = each(ranges, name, setup), hull(*(each(ranges, one, setup) for one in field.parameters))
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
            return literal(np.abs(pairs).max())
        case "half position":
            config["camera"]["position"] = literal(pairs.mean(1))
            return literal(np.ptp(pairs, axis=1).max() / 2)
        case "half pitch":
            config["camera"]["pitch_degrees"] = literal(pairs[1].mean())
            return f"{literal(np.ptp(pairs[1]) / 2)}  # roll and yaw stay at 0"
        case "most":
            return f"{literal(setup.steps(whole)[1] * dt)}  # whole steps of {1000 * dt:g} ms"
        case "steps":
            return f"{round(whole.mean() / dt)}  # one fixed count of {1000 * dt:g} ms steps, for {literal(whole)} s"
        case "policy steps":
            return f"[{round(whole.mean() / dt / DECIMATION)}]  # a fixed count of policy steps, for {literal(whole)} s"
        case "within a step":
            return f"{literal(whole.clip(max=DECIMATION * dt))}  # it cannot delay by more than one policy step"
    return literal(whole)
