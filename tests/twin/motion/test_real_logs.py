import numpy as np
import pandas as pd
import pytest

from benchmarks.motion import go1_errors, imported
from recorder.session import Channel
from twin.motion.measure import measure_motion
from twin.motion.mocap import align_mocap
from twin.robot import robot_of


def test_go1_against_motion_capture(shared, tmp_path):
    folder = shared / "data/go1_trot_mocap"
    session = imported(folder / "go1.csv", "go1_trot_mocap", tmp_path)
    motion = measure_motion(session, robot_of(session.robot))
    velocity_rmse, end_height = go1_errors(motion.time, motion.state.position, motion.state.velocity, folder)
    assert velocity_rmse <= 0.042
    assert end_height <= 0.030
    # The capture's first and last poses are 0.24 m apart, after 12 m.
    assert np.linalg.norm(motion.state.position[-1, :2]) == pytest.approx(0.24, abs=0.2)


def test_go2_with_attitude_alone_follows_its_one_backward_command(shared, tmp_path):
    session = imported(shared / "data/go2_policy_logs/trot_in_place.csv", "go2_policy_logs", tmp_path)
    motion, policy = measure_motion(session, robot_of(session.robot)), session.channels["policy"]
    commanded, forward = policy.time[policy["command"][:, 0].argmin()], motion.state.velocity[:, 0]
    assert 0 < motion.time[forward.argmin()] - commanded < 0.4
    assert forward.min() < -0.3
    assert np.abs(forward[motion.time < commanded - 0.3]).max() < 0.25
    assert np.ptp(motion.state.position[:, 2]) < 0.04


def test_go1_capture_is_aligned_where_an_accelerometer_fit_puts_its_marker(shared, tmp_path):
    folder = shared / "data/go1_trot_mocap"
    session = imported(folder / "go1.csv", "go1_trot_mocap", tmp_path)
    times = pd.read_csv(folder / "go1_odom_estimated_times.csv")
    mocap = Channel(
        times.time_s.to_numpy() + 100, {"position": pd.read_csv(folder / "go1_odom.csv").to_numpy()[times.row, :3]}
    )
    alignment = align_mocap(measure_motion(session, robot_of(session.robot)), mocap)
    assert alignment.clock_offset_s == pytest.approx(100, abs=0.01)
    assert alignment.marker_position == pytest.approx([0.043, -0.001, 0.097], abs=0.02)
