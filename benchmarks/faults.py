"""Faulty deployments. Each really drives the simulated robot, and logs what such a deployment would log."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import onnx
from scipy.spatial.transform import Rotation

from benchmarks.deployment import Deployment
from policies.network import read_onnx
from policies.runtime import load_policy
from twin.robot import Robot

_BY_KIND = np.arange(12).reshape(4, 3).T.ravel()
_RIGHT_FIRST = np.arange(12).reshape(4, 3)[[1, 0, 3, 2]].ravel()


@dataclass(frozen=True)
class Fault:
    plant: Callable[[Deployment], object]
    code: str
    needs_depth: bool = False
    """And history and memory, as a PIE policy has."""


FAULTS: dict[str, Fault] = {}


def fault(code: str, needs_depth: bool = False):
    def register(plant):
        FAULTS[plant.__name__] = Fault(plant, code, needs_depth)

    return register


def _term(entries: dict, name: str) -> dict:
    return next(term for term in entries["observation"]["terms"] if term["name"] == name)


@fault("joint_order")
def joint_order(d):
    order = d.choose(_RIGHT_FIRST, _BY_KIND, np.roll(np.arange(12), 6))
    d.edit(lambda m: m.update(joints=[m["joints"][index] for index in order]))


@fault("joint_order")
def joint_order_of_targets_only(d):
    d.send = lambda target: target[:, _RIGHT_FIRST]


@fault("joint_sign")
def joint_sign(d):
    sign = np.where(d.choose(np.arange(12) % 3 == 0, np.arange(12) == 3, np.arange(12) == d.joint), -1, 1)
    d.sense = lambda s: replace(s, joint_position=sign * s.joint_position, joint_velocity=sign * s.joint_velocity)
    d.send = lambda target: sign * target


@fault("observation_scale")
def term_scale(d):
    name = d.choose("angular_velocity", "joint_velocity", "command", "last_action", "joint_position")
    factor = d.rng.choice([0.5, 1.5, 2, 4])
    d.edit(lambda m: _term(m, name).update(scale=np.multiply(_term(m, name)["scale"], factor).tolist()))


@fault("observation_scale")
def term_unit(d):
    name, factor = d.choose(("angular_velocity", 180 / np.pi), ("gravity", 9.81), ("angular_velocity", np.pi / 180))
    d.sense = lambda s: replace(s, **{name: factor * getattr(s, name)})


@fault("observation_frame")
def gyro_frame(d):
    mount = Rotation.from_euler("z", 90, degrees=True)
    turn = d.choose(lambda: d.attitude, lambda: d.attitude.inv(), lambda: mount)
    d.sense = lambda s: replace(s, angular_velocity=turn().apply(s.angular_velocity))


@fault("observation_frame")
def gravity_frame(d):
    wrong = d.choose(lambda: d.attitude.apply([[0, 0, -1.0]]), lambda: d.attitude.inv().apply([[0, 0, 1.0]]))
    d.sense = lambda s: replace(s, gravity=wrong())


@fault("quaternion_order")
def quaternion_order(d):
    def sense(s):
        misread = Rotation.from_quat(np.roll(d.attitude.as_quat(), d.choose(1, -1)))
        return replace(s, gravity=misread.inv().apply([[0, 0, -1.0]]))

    d.sense = sense


@fault("observation_order")
def term_order(d):
    def move_command(m):
        terms = m["observation"]["terms"]
        terms.insert(d.choose(0, 1), terms.pop(2))

    d.edit(move_command)


@fault("observation_frozen")
def frozen_term(d):
    name, held = d.choose("angular_velocity", "joint_velocity", "gravity"), {}
    d.sense = lambda s: replace(s, **{name: held.setdefault(name, getattr(s, name))}) if d.begun else s


@fault("observation_stale")
def stale_imu(d):
    seen = []

    def sense(s):
        seen.append(s)
        old = seen[max(len(seen) - d.choose(3, 4), 0)]
        return replace(s, angular_velocity=old.angular_velocity, gravity=old.gravity)

    d.sense = sense


@fault("history_layout", needs_depth=True)
def history_layout(d):
    change = d.choose({"order": "newest_first"}, {"group_by": "term"}, {"includes_current": False})
    d.edit(lambda m: m["observation"]["history"].update(change))


@fault("memory_not_carried", needs_depth=True)
def memory_not_carried(d):
    def sense(s):
        for link in d.policy.manifest.memory:
            d.inner.carried[f"actor/{link.input}"] *= 0
        return s

    d.sense = sense


@fault("memory_not_reset", needs_depth=True)
def memory_left_from_the_last_run(d):
    """The operator stops the policy and starts it again, which clears all but the network's memory."""
    d.speed = 0.0

    def is_due():
        paused = 0 < d.seconds - d.onset < 0.7
        if paused and d.inner.steps:
            d.inner = d.policy.controller(d.robot, 1, d.inner.memory().restarted())
        return not paused

    d.is_due = is_due


@fault("action_scale")
def action_scale(d):
    factor = d.choose(0.8, np.tile([2, 1, 1], 4), 1.25)
    d.edit(lambda m: m["action"].update(scale=np.multiply(m["action"]["scale"], factor).tolist()))


@fault("default_pose")
def default_pose(d):
    shift = np.tile(d.choose([0, -0.15, 0.3], [0.1, 0, 0], [0, 0.05, -0.1]), 4)
    d.edit(lambda m: m.update(default_pose=(m["default_pose"] + shift).tolist()))


@fault("wrong_gains")
def gains(d):
    gain, factor = d.choose(("kp", 2 / 3), ("kd", 2.0), ("kp", 4 / 3))
    d.edit(lambda m: m.update({gain: np.multiply(m[gain], factor).tolist()}))


@fault("wrong_checkpoint")
def checkpoint(d):
    """Weights a few percent away, as those of a neighbouring checkpoint are."""
    d.policy.copy_to(d.scratch)
    model = read_onnx(d.scratch / "policy.onnx")
    for tensor in model.graph.initializer:
        if len(tensor.dims) == 2:
            weights = onnx.numpy_helper.to_array(tensor)
            weights = weights + d.choose(0.05, 0.15, 0.3) * weights.std() * d.rng.standard_normal(weights.shape, "f")
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights, tensor.name))
    onnx.save(model, d.scratch / "policy.onnx")
    d.policy = load_policy(d.scratch)


@fault("loop_rate")
def loop_rate(d):
    d.period_s = d.choose(0.012, 0.025, 0.030)


@fault("loop_jitter")
def loop_jitter(d):
    d.period_s, waits = 0.005, []

    def is_due():
        if not waits:
            waits.extend([True] + [False] * d.rng.choice([3, 3, 3, 3, 3, 3, 6, 8]))
        return waits.pop()

    d.is_due = is_due


@fault("depth_stale", needs_depth=True)
def stale_depth(d):
    d.physics["depth_age_s"] = d.choose(0.2, 0.3, 0.5)


@fault("depth_stale", needs_depth=True)
def queued_depth(d):
    """The network gets frames from a queue, while the log names the newest."""
    queue = []

    def see(depth):
        queue.append(depth)
        return queue[max(len(queue) - d.choose(3, 4, 5), 0)]

    d.see = see


@fault("depth_frozen", needs_depth=True)
def frozen_depth(d):
    """The camera's thread dies, or the driver hands out one image under new numbers."""
    held = {}
    d.see = lambda depth: held.setdefault("image", depth) if d.begun else depth

    def repeat_image(session):
        log, depth = session.channels["policy"], session.depth
        last = int(log["depth_frame"][first_frozen(log)])
        return replace(session, depth=replace(depth, read=lambda indices: depth.read(np.minimum(indices, last))))

    def repeat_number(session):
        log = session.channels["policy"]
        np.minimum(log["depth_frame"], log["depth_frame"][first_frozen(log)], out=log["depth_frame"])
        return session

    def first_frozen(log):
        every = d.depth_every_steps
        return min(-(-round(d.onset_s / d.period_s) // every) * every, len(log) - 1)

    d.mend_log = d.choose(repeat_number, repeat_image)


@fault("depth_preparation", needs_depth=True)
def depth_settings(d):
    change = d.choose({"invalid": "near"}, {"range_m": [0, 3]}, {"output_range": [0, 1]}, {"distance": "ray"})
    d.edit(lambda m: m["depth"].update(change))


@fault("depth_preparation", needs_depth=True)
def depth_image(d):
    """Slips that are in no list of usual ones, and one that is."""
    d.see = d.choose(lambda z: z[:, 45:, 70:-20], lambda z: z[:, ::-1], lambda z: 0.8 * z, lambda z: z[:, :-50, 40:-40])


@fault("depth_rate", needs_depth=True)
def depth_rate(d):
    d.edit(lambda m: m["depth"].update(every_steps=d.choose(2, 10, 1)))


@fault("torque_saturation")
def saturation(d):
    """The deployment caps the torque far below the rating."""
    limits = tuple(d.choose(0.18, 0.22) * d.robot.torque_limit)
    true, d.robot = d.robot.description, Robot(replace(d.robot.description, torque_limit_nm=limits))
    d.mend_log = lambda session: replace(session, robot=true)


@fault("motors_not_following")
def motors_off(d):
    """The drives of all joints, one leg or one knee drop to damping, which a target at the present angle amounts to."""
    off = d.choose(np.full(12, True), np.arange(12) // 3 == d.joint // 3, np.arange(12) == d.joint // 3 * 3 + 2)

    def send(target):
        ahead = d.sensors.joint_position + d.sensors.joint_velocity * d.period_s
        return np.where(off & d.begun, ahead, target)

    def log_what_was_asked(session):
        session.channels["targets"]["position"][-len(d.targets) :] = d.targets
        return session

    d.send, d.mend_log = send, log_what_was_asked


@fault("joint_zero_jump")
def zero_jump(d):
    jump = d.choose(0.05, -0.15, 0.3) * (np.arange(12) == d.joint)
    d.sense = lambda s: replace(s, joint_position=s.joint_position + jump * d.begun)
    d.send = lambda target: target - jump * d.begun

    def as_reported(session):
        d.start -= 0.0005
        for channel in ("joints", "targets"):
            session = d.changed_from_onset(session, channel, "position", lambda angles: angles + jump)
        return session

    d.mend_log = as_reported


@fault("second_controller")
def second_controller(d):
    """The vendor's controller keeps commanding its stand, between the policy's commands."""
    d.period_s, turns = 0.005, iter(np.tile([False, False, False, True], 10_000))
    d.is_due, act = turns.__next__, d.act

    def contested(*inputs):
        decision = act(*inputs)
        return replace(decision, target=d.robot.stand_pose[None] * 1.2) if len(d.stepped) % 4 == 3 else decision

    d.act, d.logs_every_target = contested, True


@fault("input_out_of_range", needs_depth=True)
def command_too_fast(d):
    d.speed = d.choose(3.0, 4.0)
