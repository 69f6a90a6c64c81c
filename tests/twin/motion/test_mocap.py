from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from recorder.session import Channel
from twin.motion.measure import measure_motion
from twin.motion.mocap import align_mocap, with_mocap

MARKER = np.array([0.04, 0.0, 0.1])


def captured(truth, clock_offset=0.0, up="z", scale=1.0):
    """At 100 Hz in a frame of its own, with noise, a second without the marker, and a burst of wrong markers."""
    room = Rotation.from_euler("zx", [70, -90 if up == "y" else 0], degrees=True)
    base = Rotation.from_quat(truth.reading.quat_xyzw)
    position = room.apply(truth.reading.position + base.apply(MARKER)) + np.array([3, 1, 2])
    position += np.random.default_rng(0).normal(0, 3e-4, position.shape)
    position[500:510] += 0.3
    signals = {"position": scale * position, "quat_xyzw": (room * base * Rotation.from_rotvec([0.3, 1, 2])).as_quat()}
    return Channel(truth.time + clock_offset, signals, "mocap").rows(np.r_[20:800:2, 1000 : len(position) : 2])


@pytest.fixture(scope="module")
def motion(trot, robot):
    return measure_motion(trot[0], robot)


@pytest.mark.parametrize(("clock_offset", "up"), [(0.03, "z"), (-1.7e9 - 0.123, "y")])
def test_clock_and_marker_are_found(trot, motion, clock_offset, up):
    alignment = align_mocap(motion, captured(trot[1], clock_offset, up))
    assert alignment.clock_offset_s == pytest.approx(clock_offset, abs=0.003)
    assert alignment.marker_position == pytest.approx(MARKER, abs=0.03)


@pytest.mark.parametrize("with_attitude", [True, False])
def test_it_removes_drift(trot, robot, thinned, with_attitude):
    session, truth = trot
    joints, mocap = session.channels["joints"], captured(truth)
    # Thigh encoders that overstate every swing make the legs overstate the distance.
    stretched = joints["position"] + 0.05 * (joints["position"] - robot.stand_pose) * np.tile([0, 1, 0], 4)
    session = replace(session, channels=session.channels | {"joints": Channel(joints.time, {"position": stretched})})
    mocap = mocap if with_attitude else Channel(mocap.time, {"position": mocap["position"]})

    def distance_error(motion):
        ours, true = motion.at(truth.time[[100, -1]]).position, truth.reading.position[[100, -1]]
        return abs(np.linalg.norm(np.diff(ours, axis=0)) - np.linalg.norm(np.diff(true, axis=0)))

    helped = measure_motion(replace(session, channels=session.channels | {"mocap": mocap}), robot)
    assert distance_error(measure_motion(session, robot)) > 0.05
    assert distance_error(helped) < 0.01
    assert "was used" in helped.notes[0]


def test_a_capture_that_does_not_fit_is_left_out_and_says_so(trot, motion):
    whole = captured(trot[1])
    frozen = Channel(whole.time, {"position": np.ones((len(whole), 3))})
    for mocap in (captured(trot[1], scale=1000), frozen, whole.rows(slice(5))):
        kept = with_mocap(motion, mocap)
        assert kept.state is motion.state
        assert "not used" in kept.notes[0]
