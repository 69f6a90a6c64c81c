"""What the network takes and gives, declared once as a manifest. Nothing here needs torch."""

from typing import Any, Literal

import numpy as np

from policies.manifest import FORMAT_VERSION, Manifest, parse_manifest
from twin.depth import STOCK_ASPECT
from twin.robot import load_robot
from twin.scan import DEFAULT_GRID

Ablation = Literal["no-next-observation", "no-clearance", "no-velocity", "no-height-map", "predicted-observation"]
ROBOT, PHYSICS_DT, PERIOD_S = "lite3", 0.005, 0.02
OBSERVATION, HISTORY, IMAGE, FRAME_STEPS = 45, 10, (48, 64), 5
FAR_M, MAX_SPEED, MAX_YAW_RATE = 2.0, 1.5, 1.2
HEIGHT_OFFSET_M, HEIGHT_CLIP_M, CLEARANCE_CLIP_M = -0.3, (-1.3, 0.7), (-0.1, 0.6)
PROFILE_X = np.linspace(-0.5, 1.5, 81)
"""Places on the centre line, finer than the height map, which tell the critic and the warm start where an edge is."""


def manifest_entries(name: str) -> dict[str, Any]:
    robot = load_robot(ROBOT).description
    x, y = (np.unique(column) for column in DEFAULT_GRID.T)
    return {
        "format_version": FORMAT_VERSION,
        "name": name,
        "robot": ROBOT,
        "network": "policy.onnx",
        "rate_hz": round(1 / PERIOD_S),
        "joints": list(robot.joints),
        "default_pose": [0, -0.7, 1.4] * 2 + [0, -0.82, 1.4] * 2,
        "kp": 30,
        "kd": 0.8,
        "action": {"output": "action", "scale": 0.3, "clip": 8},
        "observation": {
            "input": "history",
            "terms": [
                {"name": "angular_velocity", "scale": 0.25},
                {"name": "gravity"},
                {"name": "command", "scale": [2, 2, 0.25]},
                {"name": "joint_position"},
                {"name": "joint_velocity", "scale": 0.05},
                {"name": "last_action", "scale": 0.25},
            ],
            "history": {"length": HISTORY, "order": "oldest_first", "group_by": "step"},
        },
        "depth": {
            "input": "depth",
            "size": {"height": IMAGE[0], "width": IMAGE[1]},
            "resize": "nearest",
            "invalid": "far",
            "range_m": [0, FAR_M],
            "output_range": [-0.5, 0.5],
            "frames": 2,
            "every_steps": FRAME_STEPS,
            "camera": {
                "position_m": list(robot.camera_position_m),
                "rpy_deg": list(robot.camera_rpy_deg),
                "horizontal_fov_deg": 87,
                "aspect": STOCK_ASPECT,
            },
        },
        "memory": [{"input": "memory", "output": "next_memory"}],
        "estimates": {
            "velocity": {"output": "velocity"},
            "foot_clearance": {"output": "foot_clearance", "clip_m": list(CLEARANCE_CLIP_M)},
            "height_map": {
                "output": "height_map",
                "x": {"start": x[0].item(), "stop": x[-1].item(), "count": len(x)},
                "y": {"start": y[0].item(), "stop": y[-1].item(), "count": len(y)},
                "offset_m": HEIGHT_OFFSET_M,
                "clip_m": list(HEIGHT_CLIP_M),
            },
            "next_observation": {"output": "next_observation"},
        },
        "trainer": {"physics_dt": PHYSICS_DT, "commands": [[0, MAX_SPEED], [0, 0], [-MAX_YAW_RATE, MAX_YAW_RATE]]},
    }


def training_manifest() -> Manifest:
    return parse_manifest(manifest_entries("training"), "PIE's manifest")


# A mirror says where each value of the robot's left-right twin comes from: places counted from 1, negative for a
# change of sign.
def _joined(*mirrors: np.ndarray) -> np.ndarray:
    starts = np.cumsum([0, *map(len, mirrors)])
    return np.concatenate([mirror + start * np.sign(mirror) for mirror, start in zip(mirrors, starts, strict=False)])


def _unchanged(size: int) -> np.ndarray:
    return np.arange(1, size + 1)


_VECTOR, _SPIN, _COMMAND, _LEGS = map(np.array, ([1, -2, 3], [-1, 2, -3], [1, -2, -3], [2, 1, 4, 3]))
JOINT_MIRROR = np.array([-4, 5, 6, -1, 2, 3, -10, 11, 12, -7, 8, 9])
OBSERVATION_MIRROR = _joined(_SPIN, _VECTOR, _COMMAND, JOINT_MIRROR, JOINT_MIRROR, JOINT_MIRROR)
_TRUTH = {
    "observation": OBSERVATION_MIRROR,
    "velocity": _VECTOR,
    "height_map": np.lexsort((-DEFAULT_GRID[:, 1], DEFAULT_GRID[:, 0])) + 1,
    "profile": _unchanged(len(PROFILE_X)),
    "foot_clearance": _LEGS,
    "noisy_velocity": _VECTOR,
    "noisy_clearance": _LEGS,
    "contact": _LEGS,
    "air_time": _LEGS,
    "com_shift": _VECTOR,
    "body": _unchanged(8),
    "off_course": -_unchanged(2),
    "task": _unchanged(3),
}
TRUTH_MIRROR = _joined(*_TRUTH.values())
_ENDS = np.cumsum([len(mirror) for mirror in _TRUTH.values()]).tolist()
TRUTH = {name: slice(end - len(mirror), end) for (name, mirror), end in zip(_TRUTH.items(), _ENDS, strict=True)}
"""Where each thing lies among what only the simulator knows. The paper's critic sees the first three."""
TRUTH_SIZE = len(TRUTH_MIRROR)
