"""What a survey learned of the camera, as the parameter table's estimates."""

import numpy as np

from recorder.session import Depth, Session
from twin.parameters import Estimate
from twin.terrain.camera import ANGLES, POSITION, STAMP, Camera

_INFLATION = 1.2
"""The motion's errors follow the gait, so they average out less than independent ones would."""
_SYSTEMATIC = np.array([1.4, 4, 1, 0.4, 0.6, 0.6, 0.2])
"""What every frame shares, from the legs' geometry and the IMU's timing, per radian of the motion's tilt error."""
_KNOWN_STD = np.array([0.0023] * 3 + np.radians([0.2, 0.2, 0.5]).tolist() + [0.002])
"""Beyond these, a value is reported as unknown."""
_FOV_STD_DEG = 0.1
_STILL = "record a walk of a few metres on firm, matt ground"


def mount_estimates(camera: Camera, tilt_std: float) -> dict[str, Estimate]:
    std = np.hypot(_INFLATION * camera.std[:7], _SYSTEMATIC * tilt_std)
    value = np.where(std < _KNOWN_STD, camera.vector[:7], np.nan)

    def estimate(part: slice, unit: float, names: tuple[str, ...], remedy: str) -> Estimate:
        hidden = [name for name, one in zip(names, value[part], strict=True) if np.isnan(one)]
        note = f"this run does not show {' or '.join(hidden)}: {remedy}" if hidden else ""
        return Estimate.normal(unit * value[part], unit * std[part], note)

    return {
        "camera_position_m": estimate(POSITION, 1, ("x", "y", "z"), "record climbs, and turns in front of a box"),
        "camera_rpy_deg": estimate(ANGLES, 180 / np.pi, ("roll", "pitch", "yaw"), "record a walk up a step"),
        "camera_stamp_offset_s": estimate(slice(STAMP, STAMP + 1), 1, ("the offset",), _STILL),
    }


def field_of_view(depth: Depth) -> Estimate:
    return Estimate.normal(depth.intrinsics.horizontal_fov_deg, _FOV_STD_DEG)


def depth_age(session: Session, depth: Depth, stamp_offset: Estimate) -> Estimate:
    """From each frame's exposure to the state of the first policy step that names it."""
    if not session.has("policy", "depth_frame"):
        return Estimate.unknown(1, "the controller's log does not say which depth frame each step used")
    policy = session.channels["policy"]
    number = np.ravel(policy["depth_frame"])
    time = np.ravel(policy["state_time"]) if "state_time" in policy else policy.time
    # The log's first frame may have been taken in before the log began.
    fresh = np.flatnonzero(np.diff(number) != 0) + 1
    # Numbers start again when the camera does, so look only among the frames of the last seconds.
    recent = np.clip(np.searchsorted(depth.time, time[fresh])[:, None] + np.arange(-120, 10), 0, len(depth) - 1)
    step, place = np.nonzero(depth.number[recent] == number[fresh, None])
    step, first = np.unique(step, return_index=True)
    ages = time[fresh[step]] - depth.time[recent[step, place[first]]]
    if len(ages) < 3:
        return Estimate.unknown(1, "the policy took in none of the recorded depth frames")
    if np.isnan(stamp_offset.value).any():
        return Estimate.unknown(1, f"the camera's stamp offset is unknown: {_STILL}")
    age = ages.mean()
    return Estimate(stamp_offset.value + age, stamp_offset.low + age, stamp_offset.high + age)
