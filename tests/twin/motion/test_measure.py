"""Against MuJoCo's truth, with planted sensor errors."""

from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from recorder.errors import MissingChannel
from recorder.session import Channel
from twin import frames
from twin.motion import timeline
from twin.motion.measure import measure_motion
from twin.parameters import Z90
from twin.robot import Robot
from twin.scene import Scene


@pytest.fixture(scope="module")
def motion(trot, robot):
    return measure_motion(trot[0], robot)


def test_velocity_and_its_band(trot, motion, velocity_error):
    truth = trot[1]
    error = np.abs(motion.at(truth.time).velocity - truth.reading.velocity)
    band = Z90 * frames.interpolate(truth.time, motion.time, motion.velocity_std)
    assert velocity_error(motion, truth) < 0.006
    assert np.mean(error < band) > 0.85
    assert np.median(band) < 0.008


def test_pose_and_feet(trot, motion, robot):
    state, true = motion.at(trot[1].time), trot[1].reading
    assert np.abs(state.position[:, 2] - true.position[:, 2]).max() < 0.004
    assert np.abs(state.feet(robot) - true.feet(robot))[..., 2].mean() < 0.0015
    assert np.linalg.norm(state.position[-1] - (true.position[-1] - true.position[0] * [1, 1, 0])) < 0.04
    assert np.abs(state.angular_velocity - true.angular_velocity).mean() < 0.01


def test_contacts(trot, motion):
    force = np.linalg.norm(trot[1].reading.foot_force, axis=-1)
    contact = frames.interpolate(trot[1].time, motion.time, 1.0 * motion.contact) > 0.5
    assert contact[force > 25].mean() > 0.97
    assert contact[force == 0].mean() < 0.1
    assert motion.slipping.mean() < 0.005


def test_slipping_feet_are_found_and_do_not_drag_the_velocity(walk, robot, velocity_error):
    session, truth = walk(Scene.floor(), 5.0, speed=0.9, friction=0.15)
    motion = measure_motion(session, robot)
    speed = np.linalg.norm(np.gradient(truth.reading.feet(robot), truth.time, axis=0), axis=-1)
    slipping = frames.interpolate(truth.time, motion.time, 1.0 * motion.slipping) > 0.5
    assert slipping.mean() > 0.02
    assert np.mean(speed[slipping] > 0.05) > 0.9
    assert velocity_error(motion, truth) < 0.02


def test_planted_sensor_errors_are_found(trot, motion):
    covered = []
    for name, estimate in motion.calibration.items():
        true = trot[1].parameters[name]
        covered += list((estimate.low <= true) & (true <= estimate.high))
    assert len(covered) == 22
    assert np.mean(covered) > 0.8
    for name, most in {"gyro_bias_rads": 0.001, "accel_bias_ms2": 0.02, "encoder_offset_rad": 0.006}.items():
        assert np.abs(motion.calibration[name].value - trot[1].parameters[name]).mean() < most


@pytest.mark.parametrize("slope", [0.02, 0.12])
def test_a_slope_is_not_flattened(walk, robot, slope):
    tilt = Rotation.from_rotvec([[0, -slope, 0]])
    ramp = Scene(tilt.apply([5, 0, -0.1]) + np.array([1.6, 0, 0]), np.array([[5, 3, 0.1]]), tilt.as_quat())
    session, truth = walk(Scene.floor() + ramp, 10.0)
    climbed = measure_motion(session, robot).at(truth.time[[0, -1]]).position[:, 2]
    true = truth.reading.position[[0, -1], 2]
    assert np.diff(true) > 2 * slope
    assert np.diff(climbed) == pytest.approx(np.diff(true), abs=0.015)


@pytest.mark.parametrize(
    ("without", "every", "most"),
    [
        (("torque", "velocity", "quat_xyzw"), 1, 0.006),
        (("gyro",), 5, 0.03),
        (("accel",), 5, 0.03),
        ((), 20, 0.03),
        (("gyro", "accel", "torque"), 20, 0.04),
    ],
)
def test_thin_logs(trot, robot, thinned, velocity_error, without, every, most):
    motion = measure_motion(thinned(trot[0], without, lambda _: slice(None, None, every)), robot)
    assert np.isfinite(motion.velocity_std).all()
    assert np.diff(motion.time).mean() == pytest.approx(max(0.005, every / 1000), rel=1e-3)
    assert velocity_error(motion, trot[1]) < most
    assert np.isnan(motion.calibration["gyro_bias_rads"].value).all() == ("gyro" in without)


@pytest.mark.parametrize("dead", [False, True])
def test_foot_sensors_in_any_unit(trot, robot, thinned, velocity_error, dead):
    session, truth = thinned(trot[0], ("torque",)), trot[1]
    counts = np.linalg.norm(truth.reading.foot_force, axis=-1) * [3, 5, 8, 0 if dead else 2] + [10, -4, 30, 0]
    session.channels["foot_force"] = Channel(truth.time, {"force": counts})
    motion = measure_motion(session, robot)
    assert velocity_error(motion, truth) < 0.006
    assert motion.contact.mean(0).min() > 0.4


def test_foot_sensors_that_fall_silent_give_way_to_the_torques(trot, motion, robot):
    session, truth = trot
    sensors = Channel(truth.time, {"force": np.linalg.norm(truth.reading.foot_force, axis=-1)}).rows(slice(600))
    found = measure_motion(replace(session, channels=session.channels | {"foot_force": sensors}), robot)
    assert np.mean(found.contact == motion.contact) > 0.95


def test_an_imu_that_is_mounted_turned(trot, robot, velocity_error):
    session, truth = trot
    mount, imu = Rotation.from_euler("xyz", [180, 10, 90], degrees=True), session.channels["imu"]
    turned = {name: mount.apply(imu[name], inverse=True) for name in ("gyro", "accel")}
    turned["quat_xyzw"] = (Rotation.from_quat(imu["quat_xyzw"]) * mount).as_quat()
    session = replace(session, channels=session.channels | {"imu": Channel(imu.time, turned)})
    motion = measure_motion(session, Robot(replace(robot.description, imu_rpy_deg=(180, 10, 90))))
    assert velocity_error(motion, truth) < 0.006
    assert motion.calibration["attitude_noise_rad"].value < 0.005


def test_an_imu_that_lags(trot, robot, velocity_error):
    session, imu = trot[0], trot[0].channels["imu"]
    late = replace(session, channels=session.channels | {"imu": replace(imu, time=imu.time + 0.006)})
    assert velocity_error(measure_motion(late, robot), trot[1]) < 0.006


def test_a_clipped_accelerometer(trot, robot, velocity_error):
    session, imu = trot[0], trot[0].channels["imu"]
    clipped = Channel(imu.time, imu.signals | {"accel": np.clip(imu["accel"], -19.6, 19.6)})
    assert (imu["accel"] > 25).any()
    motion = measure_motion(replace(session, channels=session.channels | {"imu": clipped}), robot)
    assert velocity_error(motion, trot[1]) < 0.008


@settings(max_examples=12)
@given(st.floats(0, 6.5), st.floats(0.05, 3), st.sampled_from([("joints", "imu"), ("joints",), ("imu",)]))
def test_a_gap_is_unknown_and_spoils_nothing_else(trot, robot, thinned, velocity_error, start, length, channels):
    session, truth = trot
    broken = thinned(session, keep=lambda seconds: (seconds < start) | (seconds > start + length), channels=channels)
    motion = measure_motion(broken, robot)
    seconds = motion.time - session.channels["imu"].time[0]
    assert np.isnan(motion.velocity_std[(seconds > start + 0.005) & (seconds < start + length - 0.005)]).all()
    assert np.isfinite(motion.velocity_std[(seconds < start - 0.2) | (seconds > start + length + 0.2)]).all()
    assert all(np.isfinite(getattr(motion.state, field.name)).all() for field in fields(motion.state))
    assert velocity_error(motion, truth) < 0.015
    assert np.abs(motion.state.position[-1, 2] - truth.reading.position[-1, 2]) < 0.03


def test_a_pause_of_a_day_costs_no_memory(trot, robot):
    session = trot[0]
    paused = {
        name: replace(one, time=one.time + 86400 * (one.time > one.time[0] + 3))
        for name, one in session.channels.items()
    }
    motion = measure_motion(replace(session, channels=paused), robot)
    assert len(motion.time) < 20 * timeline.RATE_HZ
    assert np.isfinite(motion.velocity_std[:, 0]).sum() == pytest.approx(7 * timeline.RATE_HZ, abs=5)


def test_windows_join_without_a_seam(trot, robot, motion, velocity_error, monkeypatch):
    monkeypatch.setattr(timeline, "WINDOW_S", 2.5)
    monkeypatch.setattr(timeline, "OVERLAP_S", 0.6)
    joined = measure_motion(trot[0], robot)
    assert velocity_error(joined, trot[1]) < 0.008
    assert np.abs(np.diff(joined.state.position - motion.state.position, axis=0)).max() < 0.0002
    assert np.abs(joined.state.position - motion.state.position).max() < 0.04


def test_the_same_input_gives_the_same_motion(trot, robot, motion):
    assert np.array_equal(measure_motion(trot[0], robot).state.velocity, motion.state.velocity)


def test_a_hanging_robot_is_still(trot, robot):
    joints = trot[0].channels["joints"]
    motion = measure_motion(replace(trot[0], channels={"joints": joints}, metadata={"base": "fixed"}), robot)
    assert not (motion.state.velocity.any() or motion.contact.any() or np.ptp(motion.state.position, axis=0).any())
    assert motion.state.feet(robot)[..., 2].min() > 0.2
    assert motion.at(joints.time[::5]).joint_position == pytest.approx(joints["position"][::5], abs=1e-4)


@pytest.mark.parametrize(
    ("without", "rows", "message"),
    [(("position",), None, "joints.position"), (("quat_xyzw", "accel"), None, "imu.accel"), ((), 20, "under 0.1 s")],
)
def test_too_little_is_refused(trot, robot, thinned, without, rows, message):
    with pytest.raises(MissingChannel, match=message):
        measure_motion(thinned(trot[0], without, lambda _: slice(rows)), robot)


def with_imu(session, **changes):
    imu = session.channels["imu"]
    changed = {name: change(imu[name]) for name, change in changes.items()}
    return replace(session, channels=session.channels | {"imu": Channel(imu.time, imu.signals | changed)})


@pytest.mark.parametrize(
    ("signal", "fault"),
    [
        ("gyro", np.degrees),
        ("gyro", np.zeros_like),
        ("gyro", lambda rows: rows * [1, -1, -1]),
        ("accel", lambda rows: rows / 9.81),
        ("accel", np.negative),
        ("quat_xyzw", lambda rows: np.roll(rows, 1, axis=1)),
    ],
)
def test_a_faulty_signal_is_left_out_and_named(trot, robot, velocity_error, signal, fault):
    motion = measure_motion(with_imu(trot[0], **{signal: fault}), robot)
    assert [note.split()[0] for note in motion.notes] == [f"imu.{signal}"]
    assert velocity_error(motion, trot[1]) < 0.03


def test_one_garbled_sample_does_no_harm(trot, robot, velocity_error):
    session = with_imu(trot[0], accel=lambda rows: np.where(np.arange(len(rows))[:, None] == 3000, 1e6, rows))
    assert velocity_error(measure_motion(session, robot), trot[1]) < 0.006


def test_gravity_of_the_wrong_sign_with_no_attitude_to_tell_is_refused(trot, robot, thinned):
    with pytest.raises(MissingChannel, match="upside down"):
        measure_motion(thinned(with_imu(trot[0], accel=np.negative), ("quat_xyzw",)), robot)


def test_legs_that_contradict_the_imu_give_no_velocity(trot, robot):
    joints = trot[0].channels["joints"]
    in_degrees = Channel(joints.time, joints.signals | {"position": np.degrees(joints["position"])})
    motion = measure_motion(replace(trot[0], channels=trot[0].channels | {"joints": in_degrees}), robot)
    assert np.isnan(motion.velocity_std).mean() > 0.9


def test_a_turn_that_the_gyro_gets_wrong_is_taken_from_the_attitude(trot, robot, velocity_error):
    jolt = np.outer(np.abs(np.arange(len(trot[0].channels["imu"])) - 3000) < 10, [0, 6, 0])
    motion = measure_motion(with_imu(trot[0], gyro=lambda rows: rows + jolt), robot)
    tilt = motion.at(trot[1].time).world_from_base[:, 2] - trot[1].reading.world_from_base[:, 2]
    assert np.quantile(np.abs(tilt), 0.99) < 0.01
    assert velocity_error(motion, trot[1]) < 0.015
