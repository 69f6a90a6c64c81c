"""Which signals each analysis needs. It is quick to load, for `pietwin info`."""

from collections.abc import Collection

_MOTION = ["joints.position", "imu.quat_xyzw or imu.accel"]
_NEEDS = {
    "measured motion": _MOTION,
    "terrain from footholds": _MOTION,
    "terrain and camera from depth": [*_MOTION, "depth"],
    "policy on the logs": [
        "policy.command or operator.command or policy.observation",
        "policy.observation or imu.gyro",
        "policy.action or targets.position",
    ],
    "identification and action replay": [*_MOTION, "targets.position"],
    "closed-loop twins": [*_MOTION, "policy.command or operator.command"],
}
_HANGING = {"identification and action replay": ["joints.position", "targets.position"]}


def lacking(signals: Collection[str], hanging: bool) -> dict[str, list[str]]:
    """For each analysis, what the session lacks. `signals` holds `depth`, and names such as `joints.position`."""
    needs = {"policy on the logs": _NEEDS["policy on the logs"], **_HANGING} if hanging else _NEEDS
    return {
        analysis: [need for need in own if not any(choice in signals for choice in need.split(" or "))]
        for analysis, own in needs.items()
    }
