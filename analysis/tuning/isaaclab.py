"""Ranges as the event terms and actuator settings of Isaac Lab 3."""

import numpy as np

from analysis.tuning.event_source import (
    GAINS,
    STRENGTH_NOTE,
    TORQUE_SPEED_LINE,
    actuator_lines,
    by_axis,
    by_kind,
    delay_fields,
    entity,
    motor_fields,
    term_lines,
)
from analysis.tuning.setup import Setup, each, gains_with_strength, hull
from twin.ranges import Ranges


def write(ranges: Ranges, setup: Setup) -> tuple[list[str], set[str]]:
    lines = [
        "from isaaclab.envs import mdp",
        "from isaaclab.managers import EventTermCfg as EventTerm",
        "from isaaclab.managers import SceneEntityCfg",
        "from isaaclab.utils import configclass",
        "",
        "",
        "# Each term takes the place of yours with the same func.",
        "@configclass",
        "class ProposedEventsCfg:",
    ]
    torso = entity("body", [setup.torso])
    terms: list[str] = []

    def term(name: str, func: str, mode: str = "startup", /, **params: object) -> None:
        terms.extend(f"    {line}" for line in term_lines(f"{name} = EventTerm(", f"mdp.{func}", mode, params, ")"))

    if "friction" in ranges:
        foot = hull(ranges["friction"]) / setup.ground_friction
        terms.append(f'    # For a ground of {setup.ground_friction:g} with friction_combine_mode="multiply".')
        friction = {"static_friction_range": foot, "dynamic_friction_range": foot, "restitution_range": np.zeros(2)}
        everywhere = 'SceneEntityCfg("robot", body_names=".*")'
        term(
            "physics_material",
            "randomize_rigid_body_material",
            asset_cfg=everywhere,
            **friction,
            num_buckets=64,
            make_consistent=True,
        )
    if "payload_kg" in ranges:
        added = hull(ranges["payload_kg"])
        term(
            "add_base_mass",
            "randomize_rigid_body_mass",
            asset_cfg=torso,
            mass_distribution_params=added,
            operation='"add"',
        )
    if "torso_com_shift_m" in ranges:
        term(
            "base_com",
            "randomize_rigid_body_com",
            asset_cfg=torso,
            com_range=by_axis(each(ranges, "torso_com_shift_m", setup), ['"x"', '"y"', '"z"']),
        )
    if ranges.keys() & GAINS:
        terms += [f"    {STRENGTH_NOTE}"] * ("motor_strength" in ranges)
        gains = dict(
            zip(
                ("stiffness_distribution_params", "damping_distribution_params"),
                gains_with_strength(ranges, setup),
                strict=True,
            )
        )
        term(
            "actuator_gains",
            "randomize_actuator_gains",
            asset_cfg='SceneEntityCfg("robot")',
            **gains,
            operation='"scale"',
        )
    for kind, joints, pair in by_kind(ranges, "armature_kgm2", setup):
        term(
            f"armature_{kind}",
            "randomize_joint_parameters",
            asset_cfg=joints,
            armature_distribution_params=pair,
            operation='"abs"',
        )
    for kind, joints, pair in by_kind(ranges, "joint_friction_nm", setup):
        terms.append(
            "    # A factor on the friction of ACTUATORS. It scales viscous friction too, so `abs` would be wrong."
        )
        factor = pair / pair.mean() if pair.any() else np.ones(2)
        term(
            f"joint_friction_{kind}",
            "randomize_joint_parameters",
            asset_cfg=joints,
            friction_distribution_params=factor,
            operation='"scale"',
        )
    if "initial_joint_factor" in ranges:
        pose = hull(ranges["initial_joint_factor"])
        term("reset_robot_joints", "reset_joints_by_scale", "reset", position_range=pose, velocity_range=np.zeros(2))

    fields = {
        "friction": "joint_friction_nm",
        "dynamic_friction": "joint_friction_nm",
        "viscous_friction": "joint_damping_nms",
    }
    settings = [
        {field: each(ranges, name, setup)[kind::3].mean() for field, name in fields.items() if name in ranges}
        | delay_fields(ranges, setup, "min_delay", "max_delay")
        | motor_fields(ranges, setup, kind, "actuator_velocity_limit")
        for kind in range(3)
    ]
    notes = [
        "Delays need DelayedPDActuatorCfg and a torque-speed line needs DCMotorCfg: for both, combine the two classes.",
        "The other values are the middles of their ranges.",
    ]
    done = {"friction", "payload_kg", "torso_com_shift_m", "armature_kgm2", "initial_joint_factor", "action_delay_s"}
    return [
        *lines,
        *(terms or ["    pass"]),
        *actuator_lines(settings, notes, setup),
    ], done | GAINS | TORQUE_SPEED_LINE | {*fields.values()}
