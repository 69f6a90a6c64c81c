"""The pieces of Python source that configs for Isaac Lab and mjlab share."""

import re
from collections.abc import Iterator

import numpy as np

from analysis.labels import JOINT_KINDS
from analysis.tuning.proposal import NO_LIMIT_RADS
from analysis.tuning.setup import Setup, each, hull, literal
from twin.ranges import Ranges

GAINS = {"kp_factor", "kd_factor", "motor_strength"}
TORQUE_SPEED_LINE = {"no_load_speed_rads", "stall_torque_factor"}
STRENGTH_NOTE = "# Motor strength is folded into both gains: no setting here scales the torque itself."
_KINDS = [kind.replace(" ", "_") for kind in JOINT_KINDS]


def term_lines(opening: str, func: str, mode: str, params: dict[str, object], closing: str) -> list[str]:
    """Text among the `params` is source already."""
    entries = [f'        "{name}": {_source(value)},' for name, value in params.items()]
    return [opening, f"    func={func},", f'    mode="{mode}",', "    params={", *entries, "    },", closing]


def _source(value: object) -> str:
    return literal(value, "()") if isinstance(value, np.ndarray | float) else str(value)


def _patterns(names: list[str] | tuple[str, ...]) -> str:
    return repr(tuple(map(re.escape, names)))


def entity(kind: str, names: list[str] | tuple[str, ...]) -> str:
    return f'SceneEntityCfg("robot", {kind}_names={_patterns(names)})'


def by_axis(pairs: np.ndarray, keys: list[str]) -> str:
    return "{" + ", ".join(f"{key}: {_source(pair)}" for key, pair in zip(keys, pairs, strict=True)) + "}"


def by_kind(ranges: Ranges, name: str, setup: Setup) -> Iterator[tuple[str, str, np.ndarray]]:
    for index, kind in enumerate(_KINDS if name in ranges else []):
        yield kind, entity("joint", setup.robot.joints[index::3]), hull(each(ranges, name, setup)[index::3])


def delay_fields(ranges: Ranges, setup: Setup, least: str, most: str) -> dict[str, object]:
    steps = setup.steps(ranges["action_delay_s"]) if "action_delay_s" in ranges else ()
    return dict(zip((least, most), steps, strict=False))


def motor_fields(ranges: Ranges, setup: Setup, kind: int, speed_field: str) -> dict[str, object]:
    speed = each(ranges, "no_load_speed_rads", setup)[kind::3].mean()
    stall = (each(ranges, "stall_torque_factor", setup).mean(1) * setup.robot.torque_limit)[kind::3].mean()
    return {"saturation_effort": stall, speed_field: speed} if speed < NO_LIMIT_RADS else {}


def actuator_lines(settings: list[dict[str, object]], notes: list[str], setup: Setup) -> list[str]:
    if not any(settings):
        return []
    lines = [
        "",
        "",
        f"# For the actuator config of these joints. Delays count physics steps of {1000 * setup.physics_dt:g} ms.",
    ]
    lines += [*(f"# {note}" for note in notes), "ACTUATORS = {"]
    for kind, fields in enumerate(settings):
        entries = [f'        "{field}": {_source(value)},' for field, value in fields.items()]
        lines += [f"    {_patterns(setup.robot.joints[kind::3])}: {{", *entries, "    },"]
    return [*lines, "}"]
