"""Ranges as the event terms and actuator settings of mjlab 1.6."""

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
from analysis.tuning.setup import Setup, each, gains_with_strength, hull, literal
from twin.depth import STOCK_ASPECT
from twin.ranges import Ranges


def write(ranges: Ranges, setup: Setup) -> tuple[list[str], set[str]]:
    lines = [
        "from mjlab.envs.mdp import dr",
        "from mjlab.managers.event_manager import EventTermCfg",
        "from mjlab.managers.scene_entity_config import SceneEntityCfg",
        "",
        "# cfg.events.update(EVENTS), in place of your own terms that set the same things.",
        "EVENTS = {",
    ]
    torso, robot = entity("body", [setup.torso]), 'SceneEntityCfg("robot")'
    camera = 'SceneEntityCfg("robot", camera_names=(".*",))'

    def term(name: str, func: str, **params: object) -> None:
        lines.extend(
            f"    {line}" for line in term_lines(f'"{name}": EventTermCfg(', f"dr.{func}", "startup", params, "),")
        )

    if "friction" in ranges:
        lines.append(
            "    # The feet need a higher priority than the ground, or MuJoCo takes the larger friction of the two."
        )
        geoms = 'SceneEntityCfg("robot", geom_names=(".*",))'
        term(
            "foot_friction",
            "geom_friction",
            asset_cfg=geoms,
            ranges=hull(ranges["friction"]),
            operation='"abs"',
            shared_random=True,
        )
    if "payload_kg" in ranges:
        term("payload", "body_mass", asset_cfg=torso, ranges=hull(ranges["payload_kg"]), operation='"add"')
    if "torso_com_shift_m" in ranges:
        shift = by_axis(each(ranges, "torso_com_shift_m", setup), list("012"))
        term("base_com", "body_com_offset", asset_cfg=torso, ranges=shift, operation='"add"')
    if ranges.keys() & GAINS:
        lines += [f"    {STRENGTH_NOTE}"] * ("motor_strength" in ranges)
        kp, kd = gains_with_strength(ranges, setup)
        term("pd_gains", "pd_gains", asset_cfg=robot, kp_range=kp, kd_range=kd, operation='"scale"')
    by_joint = {
        "armature_kgm2": "joint_armature",
        "joint_friction_nm": "joint_friction",
        "joint_damping_nms": "joint_damping",
    }
    for name, func in by_joint.items():
        for kind, joints, pair in by_kind(ranges, name, setup):
            term(f"{func}_{kind}", func, asset_cfg=joints, ranges=pair, operation='"abs"')
    if "encoder_offset_rad" in ranges:
        lines.append('    # The policy sees it only if its joint_pos term has params={"biased": True}.')
        term("encoder_bias", "encoder_bias", asset_cfg=robot, bias_range=hull(ranges["encoder_offset_rad"]))
    position, angles, view = "camera_position_m", "camera_rpy_deg", "camera_horizontal_fov_deg"
    if position in ranges:
        lines.append(f"    # Around a camera at {literal(setup.nominal[position])} m in the base frame.")
        shift = by_axis(each(ranges, position, setup) - setup.nominal[position][:, None], list("012"))
        term("camera_position", "cam_pos", asset_cfg=camera, ranges=shift, operation='"add"')
    if angles in ranges:
        lines.append(
            f"    # About the base's axes, around roll, pitch and yaw of {literal(setup.nominal[angles])} degrees."
        )
        roll, pitch, yaw = _about_base_axes(each(ranges, angles, setup), setup.nominal[angles])
        term("camera_angles", "cam_quat", asset_cfg=camera, roll_range=roll, pitch_range=pitch, yaw_range=yaw)
    if view in ranges:
        lines.append(f"    # The vertical angle, for an image {STOCK_ASPECT:.3f} times as wide as it is high.")
        vertical = 2 * np.degrees(np.arctan(np.tan(np.radians(hull(ranges[view])) / 2) / STOCK_ASPECT))
        term("camera_view", "cam_fovy", asset_cfg=camera, ranges=vertical, operation='"abs"')

    delay = delay_fields(ranges, setup, "delay_min_lag", "delay_max_lag")
    held = {"delay_update_period": 10**9, "delay_per_env_phase": False} if delay else {}
    settings = [delay | held | motor_fields(ranges, setup, kind, "velocity_limit") for kind in range(3)]
    notes = [
        "The update period holds one delay for each episode; mjlab would draw a new one at every step.",
        "A torque-speed line needs DcMotorActuatorCfg, and is the middle of its range.",
    ]
    done = {
        "friction",
        "payload_kg",
        "torso_com_shift_m",
        "encoder_offset_rad",
        "action_delay_s",
        position,
        angles,
        view,
    }
    return [*lines, "}", *actuator_lines(settings, notes, setup)], done | GAINS | TORQUE_SPEED_LINE | set(by_joint)


def _about_base_axes(rpy_deg: np.ndarray, nominal_deg: np.ndarray) -> np.ndarray:
    """A pitched camera rolls about its own axis, which is partly the base's yaw."""
    (roll, pitch, yaw), tilt = np.radians(rpy_deg - nominal_deg[:, None]), np.radians(nominal_deg[1])
    return np.array([roll * np.cos(tilt), pitch, yaw + np.sort(-roll * np.sin(tilt))])
