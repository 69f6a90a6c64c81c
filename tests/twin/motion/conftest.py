from dataclasses import replace

import numpy as np
import pytest

from analysis.simulated import along_x, ordinary_robot, simulate_session
from policies.runtime import load_policy
from recorder.session import Channel
from twin.robot import load_robot
from twin.scene import Scene


@pytest.fixture(scope="package")
def robot():
    return load_robot("lite3")


@pytest.fixture(scope="package")
def walk(robot):
    """Simulates the vendor's trot, with planted sensor errors."""

    def run(scene, seconds, speed=0.6, **values):
        planted = {
            "encoder_offset_rad": np.tile([0.01, -0.02, 0.015, -0.01, 0.02, -0.01], 2),
            "gyro_bias_rads": [0.004, -0.006, 0.003],
            "accel_bias_ms2": [0.05, -0.04, 0.08],
        }
        controller = load_policy("lite3_vendor_ppo").controller(robot, 1)
        parameters = ordinary_robot(robot, **{**planted, **values})
        return simulate_session(robot, controller, scene, parameters, seconds, along_x(speed), depth_hz=None)

    return run


@pytest.fixture(scope="package")
def trot(walk):
    return walk(Scene.floor(), 7.0)


@pytest.fixture(scope="package")
def thinned():
    """A session without some signals, and with only the rows that `keep` picks by their seconds since the start."""

    def thin(session, without=(), keep=lambda seconds: slice(None), channels=("joints", "imu")):
        kept = dict(session.channels)
        for name in channels:
            channel = kept[name].rows(keep(kept[name].time - kept[name].time[0]))
            signals = {signal: rows for signal, rows in channel.signals.items() if signal not in without}
            kept[name] = Channel(channel.time, signals)
        return replace(session, channels=kept)

    return thin


@pytest.fixture(scope="package")
def velocity_error():
    def rmse(motion, truth):
        """Over the samples that are said to be known."""
        known = np.isfinite(np.interp(truth.time, motion.time, motion.velocity_std[:, 0], np.nan, np.nan))
        error = motion.at(truth.time).velocity - truth.reading.velocity
        return np.sqrt(np.mean(np.sum(error[known] ** 2, axis=1)))

    return rmse
