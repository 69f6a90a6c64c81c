"""Ranges as the event terms and actuator settings of Isaac Lab 3 and mjlab 1.6."""

import re
from collections.abc import Iterator

import numpy as np

from analysis.labels import JOINT_KINDS
from analysis.tuning.proposal import NO_LIMIT_RADS
from analysis.tuning.setup import Setup, each, gains_with_strength, hull, literal
from twin.depth import STOCK_ASPECT
from twin.ranges import Ranges

_GAINS = {"kp_factor", "kd_factor", "motor_strength"}
_LINE = {"no_load_speed_rads", "stall_torque_factor"}
_STRENGTH_NOTE = "# Motor strength is folded into both gains: no setting here scales the torque itself."
_KINDS = [kind.replace(" ", "_") for kind in JOINT_KINDS]


def write_isaaclab(ranges: Ranges, setup: Setup) -> tuple[list[str], set[str]]:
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
    torso = _entity("body", [setup.torso])
    terms: list[str] = []

    def term(name: str, func: str, mode: str = "startup", /, **params: object) -> None:
        terms.extend(f"    {line}" for line in _term(f"{name} = EventTerm(", f"mdp.{func}", mode, params, ")"))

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
            com_range=_by_axis(each(ranges, "torso_com_shift_m", setup), ['"x"', '"y"', '"z"']),
        )
    if ranges.keys() & _GAINS:
        terms += [f"    {_STRENGTH_NOTE}"] * ("motor_strength" in ranges)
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
    for kind, joints, pair in _by_kind(ranges, "armature_kgm2", setup):
        term(
            f"armature_{kind}",
            "randomize_joint_parameters",
            asset_cfg=joints,
            armature_distribution_params=pair,
            operation='"abs"',
        )
    for kind, joints, pair in _by_kind(ranges, "joint_friction_nm", setup):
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
        | _delay(ranges, setup, "min_delay", "max_delay")
        | _motor(ranges, setup, kind, "actuator_velocity_limit")
        for kind in range(3)
    ]
    notes = [
        "Delays need DelayedPDActuatorCfg and a torque-speed line needs DCMotorCfg: for both, combine the two classes.",
        "The other values are the middles of their ranges.",
    ]
    done = {"friction", "payload_kg", "torso_com_shift_m", "armature_kgm2", "initial_joint_factor", "action_delay_s"}
    return [*lines, *(terms or ["    pass"]), *_actuators(settings, notes, setup)], done | _GAINS | _LINE | {
        *fields.values()
    }


def write_mjlab(ranges: Ranges, setup: Setup) -> tuple[list[str], set[str]]:
    lines = [
        "from mjlab.envs.mdp import dr",
        "from mjlab.managers.event_manager import EventTermCfg",
        "from mjlab.managers.scene_entity_config import SceneEntityCfg",
        "",
        "# cfg.events.update(EVENTS), in place of your own terms that set the same things.",
        "EVENTS = {",
    ]
    torso, robot = _entity("body", [setup.torso]), 'SceneEntityCfg("robot")'
    camera = 'SceneEntityCfg("robot", camera_names=(".*",))'

    def term(name: str, func: str, **params: object) -> None:
        lines.extend(f"    {line}" for line in _term(f'"{name}": EventTermCfg(', f"dr.{func}", "startup", params, "),"))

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
        shift = _by_axis(each(ranges, "torso_com_shift_m", setup), list("012"))
        term("base_com", "body_com_offset", asset_cfg=torso, ranges=shift, operation='"add"')
    if ranges.keys() & _GAINS:
        lines += [f"    {_STRENGTH_NOTE}"] * ("motor_strength" in ranges)
        kp, kd = gains_with_strength(ranges, setup)
        term("pd_gains", "pd_gains", asset_cfg=robot, kp_range=kp, kd_range=kd, operation='"scale"')
    by_joint = {
        "armature_kgm2": "joint_armature",
        "joint_friction_nm": "joint_friction",
        "joint_damping_nms": "joint_damping",
    }
    for name, func in by_joint.items():
        for kind, joints, pair in _by_kind(ranges, name, setup):
            term(f"{func}_{kind}", func, asset_cfg=joints, ranges=pair, operation='"abs"')
    if "encoder_offset_rad" in ranges:
        term("encoder_bias", "encoder_bias", asset_cfg=robot, bias_range=hull(ranges["encoder_offset_rad"]))
    position, angles, view = "camera_position_m", "camera_rpy_deg", "camera_horizontal_fov_deg"
    if position in ranges:
        lines.append(f"    # Around a camera at {literal(setup.nominal[position])} m in the base frame.")
        shift = _by_axis(each(ranges, position, setup) - setup.nominal[position][:, None], list("012"))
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

    delay = _delay(ranges, setup, "delay_min_lag", "delay_max_lag")
    held = {"delay_update_period": 10**9, "delay_per_env_phase": False} if delay else {}
    settings = [delay | held | _motor(ranges, setup, kind, "velocity_limit") for kind in range(3)]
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
    return [*lines, "}", *_actuators(settings, notes, setup)], done | _GAINS | _LINE | set(by_joint)


def _term(opening: str, func: str, mode: str, params: dict[str, object], closing: str) -> list[str]:
    """Text among the `params` is source already."""
    entries = [f'        "{name}": {_source(value)},' for name, value in params.items()]
    return [opening, f"    func={func},", f'    mode="{mode}",', "    params={", *entries, "    },", closing]


def _source(value: object) -> str:
    return literal(value, "()") if isinstance(value, np.ndarray | float) else str(value)


def _patterns(names: list[str] | tuple[str, ...]) -> str:
    return repr(tuple(map(re.escape, names)))


def _entity(kind: str, names: list[str] | tuple[str, ...]) -> str:
    return f'SceneEntityCfg("robot", {kind}_names={_patterns(names)})'


def _by_axis(pairs: np.ndarray, keys: list[str]) -> str:
    return "{" + ", ".join(f"{key}: {_source(pair)}" for key, pair in zip(keys, pairs, strict=True)) + "}"


def _by_kind(ranges: Ranges, name: str, setup: Setup) -> Iterator[tuple[str, str, np.ndarray]]:
    for index, kind in enumerate(_KINDS if name in ranges else []):
        yield kind, _entity("joint", setup.robot.joints[index::3]), hull(each(ranges, name, setup)[index::3])


def _about_base_axes(rpy_deg: np.ndarray, nominal_deg: np.ndarray) -> np.ndarray:
    """A pitched camera rolls about its own axis, which is partly the base's yaw."""
    (roll, pitch, yaw), tilt = np.radians(rpy_deg - nominal_deg[:, None]), np.radians(nominal_deg[1])
    return np.array([roll * np.cos(tilt), pitch, yaw + np.sort(-roll * np.sin(tilt))])


def _delay(ranges: Ranges, setup: Setup, least: str, most: str) -> dict[str, object]:
    steps = setup.steps(ranges["action_delay_s"]) if "action_delay_s" in ranges else ()
    return dict(zip((least, most), steps, strict=False))


def _motor(ranges: Ranges, setup: Setup, kind: int, speed_field: str) -> dict[str, object]:
    speed = each(ranges, "no_load_speed_rads", setup)[kind::3].mean()
    stall = (each(ranges, "stall_torque_factor", setup).mean(1) * setup.robot.torque_limit)[kind::3].mean()
    return {"saturation_effort": stall, speed_field: speed} if speed < NO_LIMIT_RADS else {}


def _actuators(settings: list[dict[str, object]], notes: list[str], setup: Setup) -> list[str]:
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
