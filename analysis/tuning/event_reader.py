"""The ranges in the `params/env.yaml` that Isaac Lab and mjlab save with each training run."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from analysis.tuning.proposal import NO_LIMIT_RADS
from analysis.tuning.setup import NOISE_TERMS, UNIFORM_PER_STD, Setup, hull
from twin.depth import STOCK_ASPECT
from twin.parameters import TABLE, Z90

_COMBINE: dict[str, Callable] = {
    "average": lambda a, b: (a + b) / 2,
    "multiply": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
}
_TERMS = {
    "randomize_rigid_body_mass": ("abs", {"mass_distribution_params": "payload_kg"}),
    "randomize_rigid_body_com": ("add", {"com_range": "torso_com_shift_m"}),
    "randomize_actuator_gains": (
        "abs",
        {"stiffness_distribution_params": "kp_factor", "damping_distribution_params": "kd_factor"},
    ),
    "randomize_joint_parameters": (
        "abs",
        {"armature_distribution_params": "armature_kgm2", "friction_distribution_params": "joint_friction_nm"},
    ),
    "reset_joints_by_scale": ("abs", {"position_range": "initial_joint_factor"}),
    "geom_friction": ("abs", {"ranges": "friction"}),
    "body_mass": ("scale", {"ranges": "payload_kg"}),
    "body_com_offset": ("add", {"ranges": "torso_com_shift_m"}),
    "pd_gains": ("scale", {"kp_range": "kp_factor", "kd_range": "kd_factor"}),
    "joint_armature": ("abs", {"ranges": "armature_kgm2"}),
    "joint_friction": ("abs", {"ranges": "joint_friction_nm"}),
    "joint_damping": ("abs", {"ranges": "joint_damping_nms"}),
    "encoder_bias": ("abs", {"bias_range": "encoder_offset_rad"}),
    "cam_pos": ("abs", {"ranges": "camera_position_m"}),
}
"""By function: its default operation, and the parameter that each of its arguments sets."""
_ACTUATOR_FIELDS = {
    "armature": "armature_kgm2",
    "friction": "joint_friction_nm",
    "frictionloss": "joint_friction_nm",
    "viscous_friction": "joint_damping_nms",
    "viscous_damping": "joint_damping_nms",
    "stiffness": "kp",
    "damping": "kd",
}
_AXES: dict[Any, int] = {"x": 0, "y": 1, "z": 2}
_NOT_PHYSICS = re.compile("reset_|push_|apply_|randomize_terrain")


class EventReader:
    """`entries` are the ranges by parameter, and `unread` the terms that no parameter of ours stands for."""

    def __init__(self, config: dict[str, Any], setup: Setup) -> None:
        self.config, self.setup = config, setup
        self.entries: dict[str, np.ndarray] = {}
        self.unread: list[str] = []
        model, base = setup.robot.model, setup.robot.base_id
        self.defaults = {name: values.copy() for name, values in setup.nominal.items()}
        self.defaults |= {"kp": np.full(12, np.nan), "kd": np.full(12, np.nan)}
        self.torso = {"payload_kg": model.body_mass[base : base + 1], "torso_com_shift_m": model.body_ipos[base]}
        self._actuators()
        self._noise()
        for name, term in config["events"].items():
            if term and not self._term(re.split("[.:]", str(term["func"]))[-1], term.get("params") or {}):
                self.unread.append(name)

    def _set(self, name: str, where: Any, pairs: np.ndarray) -> None:
        held = np.where(np.isinf(self.defaults[name]), NO_LIMIT_RADS, self.defaults[name])
        self.entries.setdefault(name, np.column_stack([held, held]))[where] = pairs

    def _joints(self, patterns: Any) -> np.ndarray:
        return np.array([_matches(patterns, joint) for joint in self.setup.robot.joints])

    def _per_joint(self, value: Any) -> np.ndarray:
        """From a number, or numbers by pattern. NaN where it says nothing."""
        values = np.full(12, np.nan)
        for pattern, number in (value if isinstance(value, dict) else {".*": value}).items():
            values[self._joints(pattern)] = number
        return values

    def _actuators(self) -> None:
        scene, sim = self.config.get("scene") or {}, self.config.get("sim") or {}
        robot = (scene.get("entities") or scene).get("robot") or {}
        groups = (robot.get("articulation") or robot).get("actuators") or {}
        dt, delays = sim.get("dt") or sim.get("mujoco", {}).get("timestep") or self.setup.physics_dt, []
        for group in groups.values() if isinstance(groups, dict) else groups:
            joints = self._joints(group.get("joint_names_expr") or group.get("target_names_expr"))
            values = {
                name: self._per_joint(group[field])
                for field, name in _ACTUATOR_FIELDS.items()
                if group.get(field) is not None
            }
            if group.get("saturation_effort"):
                values["no_load_speed_rads"] = self._per_joint(
                    group.get("actuator_velocity_limit") or group["velocity_limit"]
                )
                values["stall_torque_factor"] = (
                    self._per_joint(group["saturation_effort"]) / self.setup.robot.torque_limit
                ).clip(1)
            for name, numbers in values.items():
                where = joints & np.isfinite(numbers)
                if name in TABLE:
                    self._set(name, where, numbers[where, None])
                self.defaults[name][where] = numbers[where]
            delays += [
                group[field] for field in ("min_delay", "max_delay", "delay_min_lag", "delay_max_lag") if field in group
            ]
        if any(delays):
            self.entries["action_delay_s"] = hull(np.array(delays)) * dt

    def _noise(self) -> None:
        groups = self.config.get("observations") or {}
        group = groups.get("policy") or groups.get("actor") or {}
        for name, (_, term) in NOISE_TERMS.items() if group.get("enable_corruption") else ():
            if noise := (group.get("terms", group).get(term) or {}).get("noise"):
                std = (
                    noise["std"]
                    if "std" in noise
                    else np.subtract(noise["n_max"], noise["n_min"]) / 2 / UNIFORM_PER_STD
                )
                self.entries[name] = np.array([0, np.max(std)])

    def _term(self, func: str, params: dict[str, Any]) -> bool:
        """Whether we know what the term does."""
        asset = params.get("asset_cfg") or {}
        if asset.get("name", "robot") != "robot":
            return False
        if func == "randomize_rigid_body_material":
            ground = ((self.config.get("scene") or {}).get("terrain") or {}).get("physics_material") or {}
            combine = _COMBINE[ground.get("friction_combine_mode") or "average"]
            kinds = ("static_friction", "dynamic_friction")
            ground_values = (ground.get(kind, self.setup.ground_friction) for kind in kinds)
            self.entries["friction"] = hull(
                *map(combine, (np.array(params[f"{kind}_range"]) for kind in kinds), ground_values)
            )
        elif func == "cam_quat":
            turns = np.degrees([params.get(f"{axis}_range", (0, 0)) for axis in ("roll", "pitch", "yaw")])
            self.entries["camera_rpy_deg"] = self.defaults["camera_rpy_deg"][:, None] + turns
        elif func == "cam_fovy" and params.get("operation", "abs") == "abs":
            half = np.arctan(np.tan(np.radians(params["ranges"]) / 2) * STOCK_ASPECT)
            self.entries["camera_horizontal_fov_deg"] = 2 * np.degrees(half)
        elif func in _TERMS:
            operation, arguments = _TERMS[func]
            given = {name: params[argument] for argument, name in arguments.items() if params.get(argument) is not None}
            operation = params.get("operation", operation)
            return False not in [self._draw(name, value, operation, params) for name, value in given.items()]
        else:
            return bool(_NOT_PHYSICS.match(func))
        return True

    def _draw(self, name: str, given: Any, operation: str, params: dict[str, Any]) -> bool:
        asset, size = params.get("asset_cfg") or {}, TABLE[name].size
        bodies = asset.get("body_names")
        if size != 12 and isinstance(given, dict) and all(isinstance(key, str) and key not in _AXES for key in given):
            # mjlab's ranges by pattern of names, in place of the asset's.
            bodies = [key for key in given if name not in self.torso or _matches(key, self.setup.torso)]
            if not bodies:
                return False
            given = hull(*(np.array(given[key], float) for key in bodies))
        if name in self.torso and not _matches(bodies, self.setup.torso):
            return False
        # What the trainer's operation acts on, and how our parameter follows from the result.
        gain = name in ("kp_factor", "kd_factor")
        default = self.torso.get(name, self.defaults[name[:2] if gain and operation != "scale" else name])
        for key, pair in (given if isinstance(given, dict) else {None: given}).items():
            pair = np.array(pair, float)
            if params.get("distribution") == "gaussian":
                pair = pair[0] + Z90 * pair[1] * np.array([-1, 1])
            if size == 12:
                where = self._joints(asset.get("joint_names")) & self._joints(key)
            else:
                axes = [_AXES.get(key, key)] if key is not None else params.get("axes") or range(size)
                where = np.isin(np.arange(size), list(axes))
            base = default[where, None]
            drawn = {"abs": 0 * base + pair, "add": base + pair, "scale": base * pair}[operation]
            drawn = drawn - base if name in self.torso else drawn / base if gain else drawn
            if not np.isfinite(drawn).all():
                return False
            self._set(name, where, np.sort(drawn, 1).clip(TABLE[name].least))
        return True


def _matches(patterns: Any, name: str) -> bool:
    """No pattern selects everything."""
    return not patterns or any(
        re.fullmatch(one, name) for one in ([patterns] if isinstance(patterns, str) else patterns)
    )
