"""Which signals each analysis needs. It is quick to load, for `pietwin info`, and a test holds it to the stages."""

from collections.abc import Collection

_MOTION = ["joints.position", "imu.quat_xyzw or imu.accel"]
_TARGETS = ["joints.position", "targets.position"]
_OBSERVED = (
    "policy.command or operator.command",
    "policy.action or targets.position",
    *("imu.gyro", "imu.quat_xyzw", "joints.position", "joints.velocity"),
)
_POLICY = [f"{signals} or policy.observation" for signals in _OBSERVED]
_ON_THE_GROUND = {
    "measured motion": _MOTION,
    "terrain from footholds": _MOTION,
    "terrain and camera from depth": [*_MOTION, "depth"],
    "policy on the logs": _POLICY,
    "identification": ["joints.position", "targets.position or joints.torque with imu.gyro with imu.accel"],
    "action replay": [*_MOTION, "targets.position"],
    "closed-loop twins": [*_MOTION, *_POLICY],
}
_HANGING = {"policy on the logs": _POLICY, "identification": _TARGETS, "action replay": _TARGETS}


def lacking(signals: Collection[str], hanging: bool) -> dict[str, list[str]]:
    """For each analysis, what the session lacks. `signals` holds `depth`, and names such as `joints.position`."""

    def met(need: str) -> bool:
        return any(all(name in signals for name in choice.split(" with ")) for choice in need.split(" or "))

    needs = _HANGING if hanging else _ON_THE_GROUND
    return {analysis: [need for need in own if not met(need)] for analysis, own in needs.items()}
