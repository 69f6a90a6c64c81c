"""The table of physical parameters, shared by training, replay and identification."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from recorder.errors import InputError
from twin.actuator import MAX_DELAY_S
from twin.robot import Robot

Parameters = dict[str, np.ndarray]
"""Values by name, each [size] for one robot or [count, size] for a batch."""


@dataclass(frozen=True)
class Parameter:
    name: str
    size: int
    unit: str
    meaning: str
    nominal: float | Callable[[Robot], ArrayLike]
    least: float = -np.inf
    """The lowest value that makes physical sense."""
    most: float = np.inf
    """The highest that can be simulated."""
    of_the_day: bool = False
    """It belongs to the place or the day, so no recording is a reason to narrow its range."""

    def check_most(self, values: np.ndarray, source: str = "") -> None:
        if values.max() > self.most:
            highest, most = (f"{value:g} {self.unit}".strip() for value in (values.max(), self.most))
            raise InputError(f"{source}{self.name} reaches {highest}, but at most {most} can be simulated.")


def _in_model(field: str) -> Callable[[Robot], ArrayLike]:
    return lambda robot: getattr(robot.model, field)[robot.dof_ids]


def _described(field: str) -> Callable[[Robot], ArrayLike]:
    return lambda robot: getattr(robot.description, field)


_ROWS = (
    Parameter("payload_kg", 1, "kg", "Mass added to the model's torso", 0, of_the_day=True),
    Parameter("torso_com_shift_m", 3, "m", "Centre of mass of torso and payload, minus the model's", 0),
    Parameter("friction", 1, "", "The coefficient at the contact, after any combine rule", 1, 0, of_the_day=True),
    Parameter("kp_factor", 12, "", "The drive's real stiffness over the commanded one", 1, 0),
    Parameter("kd_factor", 12, "", "The drive's real damping over the commanded one", 1, 0),
    Parameter("motor_strength", 12, "", "Delivered torque over reported torque", 1, 0),
    Parameter("armature_kgm2", 12, "kg·m²", "Rotor inertia, at the joint", _in_model("dof_armature"), 0),
    Parameter("joint_friction_nm", 12, "N·m", "Dry friction at zero load", _in_model("dof_frictionloss"), 0),
    Parameter("joint_damping_nms", 12, "N·m·s/rad", "Viscous friction", _in_model("dof_damping"), 0),
    Parameter("joint_torque_bias_nm", 12, "N·m", "A steady torque that the model lacks, as from cables", 0),
    Parameter("no_load_speed_rads", 12, "rad/s", "The speed at which a motor has no driving torque left", np.inf, 1),
    Parameter("stall_torque_factor", 12, "", "Torque-speed line at zero speed, over the torque limit", 1.5, 1),
    Parameter(
        "action_delay_s", 1, "s", "From the state that the policy read until its target takes effect", 0, 0, MAX_DELAY_S
    ),
    Parameter("initial_joint_factor", 1, "", "The pose at the start over the default pose", 1, 0, of_the_day=True),
    Parameter("encoder_offset_rad", 12, "rad", "Reported minus true joint angle", 0),
    Parameter("gyro_bias_rads", 3, "rad/s", "Reported minus true angular velocity", 0),
    Parameter("accel_bias_ms2", 3, "m/s²", "Reported minus true specific force", 0),
    Parameter("gyro_noise_rads", 1, "rad/s", "Standard deviation of the gyro", 0, 0),
    Parameter("attitude_noise_rad", 1, "rad", "Standard deviation of the reported tilt", 0, 0),
    Parameter("joint_position_noise_rad", 1, "rad", "Standard deviation of the encoders", 0, 0),
    Parameter("joint_velocity_noise_rads", 1, "rad/s", "Standard deviation of the joint rates", 0, 0),
    Parameter("camera_position_m", 3, "m", "The optical centre in the base frame", _described("camera_position_m")),
    Parameter("camera_rpy_deg", 3, "°", "Roll, pitch (down is positive) and yaw", _described("camera_rpy_deg")),
    Parameter("camera_horizontal_fov_deg", 1, "°", "The depth image's horizontal field of view", 87, 1, 179),
    Parameter("camera_subpixel_noise_px", 1, "px", "Standard deviation of disparity", 0, 0),
    Parameter("camera_hole_share", 1, "", "Share of pixels lost to random holes", 0, 0, 1, of_the_day=True),
    Parameter("camera_min_range_m", 1, "m", "Nearer surfaces give no data; 0 is a camera with no blind zones", 0, 0),
    Parameter("camera_stamp_offset_s", 1, "s", "A frame's timestamp minus the true time of its exposure", 0),
    Parameter("depth_age_s", 1, "s", "From exposure until the policy takes the frame in, on average", 0, 0),
)
TABLE = {row.name: row for row in _ROWS}


def parameter(name: str) -> Parameter:
    if name not in TABLE:
        raise InputError(f"There is no parameter {name!r}. The parameters are {', '.join(TABLE)}.")
    return TABLE[name]


def nominal(robot: Robot) -> Parameters:
    """The robot as its model has it, with ideal motors and sensors."""
    values = {row.name: row.nominal(robot) if callable(row.nominal) else row.nominal for row in _ROWS}
    return {name: np.full(TABLE[name].size, value, float) for name, value in values.items()}


def with_values(parameters: Parameters, values: dict[str, ArrayLike]) -> Parameters:
    """One robot's parameters with some replaced. One number serves every component, and three serve every leg."""
    changed = dict(parameters)
    for name, value in values.items():
        row, numbers = parameter(name), np.atleast_1d(np.asarray(value, float))
        if numbers.ndim != 1 or len(numbers) not in {1, min(3, row.size), row.size}:
            raise InputError(
                f"{name} takes {row.size} value{'s, or one for all' * (row.size > 1)}, not {numbers.size}."
            )
        if not (numbers >= row.least).all() or (np.isinf(numbers) & (numbers != row.nominal)).any():
            raise InputError(f"{name} must be finite and at least {row.least:g}, not {numbers.tolist()}.")
        row.check_most(numbers)
        changed[name] = np.resize(numbers, row.size)
    return changed


def batch(parameters: Parameters, count: int) -> Parameters:
    return {name: np.broadcast_to(value, (count, value.shape[-1])).copy() for name, value in parameters.items()}


def stack(robots: list[Parameters]) -> Parameters:
    """Single robots or batches, joined into one batch."""
    return {name: np.vstack([one[name] for one in robots]) for name in robots[0]}


def torso(robot: Robot, robots: Parameters) -> tuple[np.ndarray, np.ndarray]:
    """The mass [count] and centre of mass [count, 3] of each torso of a batch, with its payload."""
    bare, payload = robot.model.body_mass[robot.base_id], robots["payload_kg"][:, 0]
    if (payload <= -bare).any():
        raise InputError(f"A payload_kg of {payload.min():g} leaves the model's torso of {bare:g} kg no mass.")
    return bare + payload, robot.model.body_ipos[robot.base_id] + robots["torso_com_shift_m"]


@dataclass(frozen=True)
class Estimate:
    """A value with its 90% interval, each [size]. NaN is an unknown value or an open bound."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    note: str = ""
    """Why it is not pinned down, and what to record next."""

    @classmethod
    def normal(cls, value: ArrayLike, std: ArrayLike, note: str = "") -> "Estimate":
        centre, half = np.atleast_1d(np.asarray(value, float)), Z90 * np.asarray(std, float)
        return cls(centre, centre - half, centre + half, note)

    @classmethod
    def unknown(cls, size: int, note: str) -> "Estimate":
        return cls.normal(np.full(size, np.nan), np.nan, note)


Z90 = 1.645
