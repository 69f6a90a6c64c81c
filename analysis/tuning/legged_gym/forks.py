"""One table of the forks' settings, for writing and for reading."""

from typing import NamedTuple


class Field(NamedTuple):
    parameters: tuple[str, ...]
    switch: str | None
    attribute: str
    form: str = "pair"
    """`pair` for all components; `pairs` for each; `x`, `y` or `z` for one; `half`, plus or minus around the nominal;
    `half position` and `half pitch`, the same around a setting of the camera's; `foot`, the foot's friction;
    `position`, in place of the model's. For delays: `most`, from zero; `steps`, one fixed count of physics steps;
    `policy steps`, such counts in turn; `within a step`, no longer than one of the policy's."""
    section: str = "domain_rand"


_COM, _GAINS = ("torso_com_shift_m",), ("kp_factor", "kd_factor")
_DELAY, _ANGLES = ("action_delay_s",), ("camera_rpy_deg",)
UPSTREAM = (
    Field(("friction",), "randomize_friction", "friction_range", "foot"),
    Field(("payload_kg",), "randomize_base_mass", "added_mass_range"),
)
_MOTORS = (
    Field(("motor_strength",), "randomize_motor_strength", "motor_strength_range"),
    Field(("kp_factor",), "randomize_Kp_factor", "Kp_factor_range"),
    Field(("kd_factor",), "randomize_Kd_factor", "Kd_factor_range"),
)
FORKS = {
    "upstream": (),
    "lite3": (Field(_COM, "randomize_com_offset", "com_offset_range", "pairs"), *_MOTORS),
    "walk-these-ways": (
        Field(_COM, "randomize_com_displacement", "com_displacement_range", "position"),
        *_MOTORS,
        Field(_DELAY, "randomize_lag_timesteps", "lag_timesteps", "steps"),
    ),
    "extreme-parkour": (
        Field(_COM, "randomize_base_com", "added_com_range"),
        Field(_GAINS, "randomize_motor", "motor_strength_range"),
        Field(_DELAY, "action_delay", "action_curr_step", "policy steps"),
        Field(_ANGLES, None, "angle", "y", "depth"),
    ),
    "wmp": (
        *(Field(_COM, "randomize_com_pos", f"com_{axis}_pos_range", axis) for axis in "xyz"),
        Field(("kp_factor",), "randomize_gains", "stiffness_multiplier_range"),
        Field(("kd_factor",), "randomize_gains", "damping_multiplier_range"),
        Field(_DELAY, "randomize_action_latency", "latency_range", "within a step"),
        *(Field(_ANGLES, None, f"{axis}_angle", axis, "depth") for axis in "xyz"),
    ),
    "pie": (
        Field(_COM, "randomize_pie", "com_shift", "half"),
        Field(_GAINS, "randomize_pie", "gain_factor"),
        Field(("motor_strength",), "randomize_pie", "motor_factor"),
        Field(_DELAY, "randomize_pie", "max_delay_seconds", "most"),
        Field(("camera_position_m",), "randomize_camera", "camera_position", "half position"),
        Field(_ANGLES, "randomize_camera", "camera_pitch_degrees", "half pitch"),
        Field(("camera_horizontal_fov_deg",), "randomize_camera", "camera_hfov_degrees"),
    ),
}
RESET_POSE = [0.5, 1.5]
"""Fixed in legged_gym's code."""
DECIMATION = 4
"""Physics steps to one of the policy's, in all these forks."""
