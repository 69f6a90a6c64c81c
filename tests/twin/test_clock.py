from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from recorder.description import load_description
from recorder.errors import InputError
from recorder.session import Channel, Depth, Intrinsics, Session
from twin.clock import align

ROBOT, START = load_description("lite3"), 1.79e9


def pitch(time):
    """A swaying that never repeats."""
    return sum(0.02 * np.sin(rate * (time - START) + rate**2) for rate in np.sqrt([2, 7, 29, 67, 139, 293]))


def run(seconds=12.0, first_tick=1000, rate=1000):
    """True times, and channels whose state is stamped late by a varying amount."""
    rng, count = np.random.default_rng(0), np.arange(round(seconds * rate))
    true, tick = START + count / rate * (1 + 5e-5), (first_tick + count * (1000 // rate)) % 2**32
    stamped = np.maximum.accumulate(true + rng.exponential(5e-4, len(true)))
    gyro = np.outer((pitch(true + 0.005) - pitch(true - 0.005)) / 0.01, [0, 1, 0])
    step = slice(None, None, rate // 50)
    action = rng.normal(size=(len(true[step]), 12))
    return true, {
        "joints": Channel(stamped, {"position": np.outer(count, np.ones(12)), "tick": tick}),
        "imu": Channel(stamped, {"gyro": gyro, "tick": tick}),
        "targets": Channel(true[step] + 0.003, {"position": 0.25 * action[:, ::-1]}),
        "policy": Channel(true[step] + 0.003, {"tick": tick[step], "action": action}),
    }


def ground(time, stamps=None, **options):
    """A floor seen by a camera that pitches."""
    down = (np.arange(48)[:, None] - 23.5) / 40 * np.ones(64)

    def read(indices):
        for angle in 0.7 + pitch(time[list(indices)]):
            yield np.rint(400 / np.maximum(np.sin(angle) + down * np.cos(angle), 0.05)).astype(np.uint16)

    lens = Intrinsics(64, 48, 40, 40, 31.5, 23.5)
    return Depth(time if stamps is None else stamps, np.arange(len(time)), lens, 0.001, read, **options)


def kinds(session):
    return [event.kind for event in session.events]


@given(first_tick=st.sampled_from([0, 2**32 - 5000]), step=st.sampled_from([0, 0.05, -0.05, -3, 3600, -3600]))
def test_ticks_remove_jitter_stalls_and_steps_of_the_wall_clock(first_tick, step):
    true, channels = run(first_tick=first_tick)
    for name, channel in channels.items():
        time = channel.time.copy()
        if name in ("joints", "imu"):
            time[2000:2160] = time[2160]
        channels[name] = replace(channel, time=time + step * (channel.time > START + 7))
    aligned = align(Session(ROBOT, channels))
    np.testing.assert_allclose(aligned.channels["joints"].time - START, true - START, atol=4e-4)
    np.testing.assert_allclose(aligned.channels["targets"].time - START, true[::20] + 0.003 - START, atol=4e-4)
    np.testing.assert_array_equal(aligned.channels["policy"]["state_time"], aligned.channels["joints"].time[::20])
    assert kinds(aligned) == ["clock_step"] * bool(step)


def test_a_dropout_and_a_restart_of_the_robot_are_no_steps():
    true, channels = run()
    kept = np.r_[:3000, 5000:8000, 9000:12000]
    joints = channels["joints"].rows(kept)
    joints["tick"][-3000:] = np.arange(3000)
    aligned = align(Session(ROBOT, {"joints": joints}))
    np.testing.assert_allclose(aligned.channels["joints"].time - START, true[kept] - START, atol=2e-3)
    assert not aligned.events


@given(st.data())
def test_repeats_disorder_and_nans_are_removed(data):
    rows = np.array(data.draw(st.permutations([*range(40), 3, 3, 17])))
    position = np.outer(rows, np.ones(12))
    position[rows == 9, 4] = np.nan
    signals = {"position": position, "torque": np.full_like(position, np.nan)}
    joints = align(Session(ROBOT, {"joints": Channel(rows / 100, signals)})).channels["joints"]
    assert joints["position"][:, 0].tolist() == [row for row in range(40) if row != 9] and "torque" not in joints
    np.testing.assert_allclose(joints.time * 100, joints["position"][:, 0])


def test_without_ticks_a_clock_that_goes_back_is_continued_and_a_stray_time_is_dropped():
    time = np.arange(1000) / 100 + 50
    time[600:] -= 2
    time[100] = 0
    joints = align(Session(ROBOT, {"joints": Channel(time, {"position": np.arange(1000.0)[:, None]})})).channels[
        "joints"
    ]
    assert len(joints) == 999
    np.testing.assert_allclose(joints.time, 50 + joints["position"][:, 0] / 100)


@pytest.mark.parametrize("by", ["tick", "action"])
def test_a_controllers_own_clock(by):
    true, channels = run()
    log = channels["policy"]
    channels["policy"] = Channel(log.time - true[0] + 77, {by: log[by]}, "log.csv")
    np.testing.assert_allclose(
        align(Session(ROBOT, channels)).channels["policy"].time - START, log.time - START, atol=5e-4
    )


def test_motion_capture_on_a_drifting_clock_and_in_another_frame():
    _, channels = run(seconds=150, rate=250)
    time = START + np.arange(2, 148, 1 / 120)
    attitude = Rotation.from_rotvec([1, 0, 0]) * Rotation.from_rotvec(np.outer(pitch(time), [0, 1, 0]))
    quat_xyzw = (attitude * Rotation.from_rotvec([0, 0, 2])).as_quat()
    channels["mocap"] = Channel((time - START) * (1 + 2e-4) + 5, {"quat_xyzw": quat_xyzw}, "mocap")
    np.testing.assert_allclose(align(Session(ROBOT, channels)).channels["mocap"].time - START, time - START, atol=1e-3)


@pytest.mark.parametrize(("shift", "clock"), [(0.0, "host"), (2.7, "host"), (500.0, "host"), (-START, "camera")])
def test_depth_from_another_computer_is_placed_by_the_grounds_motion(shift, clock):
    time = START + np.arange(1, 11, 1 / 30)
    aligned = align(Session(ROBOT, run()[1], ground(time, time + shift, clock=clock)))
    np.testing.assert_allclose(aligned.depth.time - START, time - START, atol=3e-3 * bool(shift))
    assert kinds(aligned) == ["clock_matched"] * bool(shift)


def test_depth_that_the_controller_took_in_is_on_its_clock_whatever_the_ground_seems_to_do():
    _, channels = run()
    time = START + np.arange(1, 9, 1 / 30)
    channels["policy"].signals["depth_frame"] = np.searchsorted(time, channels["policy"].time - 0.05) - 1
    np.testing.assert_array_equal(align(Session(ROBOT, channels, ground(time + 2, time))).depth.time, time)


def test_a_camera_that_changes_domain_and_wraps():
    time = START + np.arange(1, 11, 1 / 30)
    arrival = time + 0.03 + np.random.default_rng(0).exponential(0.002, len(time))
    own = (np.arange(len(time)) < 100).astype(float)
    stamps = np.where(own, (time - START + 4293) % (2**32 / 1e6), time)
    depth = replace(ground(time, stamps), stamps={"arrival": arrival, "domain": 2 - 2 * own})
    aligned = align(Session(ROBOT, run()[1], depth)).depth
    np.testing.assert_allclose(aligned.time - START, time - START, atol=1e-3)
    np.testing.assert_array_equal(aligned.time[100:], time[100:])


@pytest.mark.parametrize(
    ("angle", "reason"),
    [
        (np.zeros_like, "nothing moves"),
        (lambda time: np.sin(time**2), "does not agree"),
        (lambda time: np.sin(9 * time), "repeats"),
    ],
)
def test_a_clock_that_the_motion_cannot_tell_is_refused_with_the_reason(angle, reason):
    time = np.arange(0, 20, 0.01)
    imu = Channel(START + time, {"gyro": np.outer(np.cos(9 * time), [0, 1, 0])})
    mocap = Channel(time, {"quat_xyzw": Rotation.from_rotvec(np.outer(angle(time), [0, 0.1, 0])).as_quat()}, "mocap")
    with pytest.raises(InputError, match=f"times of mocap .*{reason}"):
        align(Session(ROBOT, {"imu": imu, "mocap": mocap}))
    assert kinds(align(Session(ROBOT, {"imu": imu, "odometry": mocap}))) == ["import_note"]  # nothing reads it


def counting(rows, **signals):
    return Channel(START + rows / 100, {"position": np.outer(rows, np.ones(12)), **signals})


def test_a_block_that_was_written_twice_is_no_step_of_the_clock():
    aligned = align(Session(ROBOT, {"joints": counting(np.r_[:600, 400:1000])}))
    assert aligned.channels["joints"]["position"][:, 0].tolist() == list(range(1000))
    assert not aligned.events


@pytest.mark.parametrize("rows", [[0], [0, 1], [500, 501], [999]])
@pytest.mark.parametrize("time", [0, 2e9, np.nan])
def test_samples_with_a_time_that_is_years_off_go_and_are_named(rows, time):
    joints = counting(np.arange(1000))
    joints.time[rows] = time
    aligned = align(Session(ROBOT, {"joints": joints}))
    np.testing.assert_array_equal(aligned.channels["joints"].time, np.delete(joints.time, rows))
    assert kinds(aligned) == ["left_out"] and START <= aligned.events[0].time < START + 10


def test_times_with_too_few_digits_are_refused():
    joints = counting(np.arange(1000))
    with pytest.raises(InputError, match="1000 samples, but only 10 different times"):
        align(Session(ROBOT, {"joints": replace(joints, time=np.floor(joints.time))}))


def test_a_channel_whose_time_alone_goes_back_is_not_shuffled_into_itself():
    targets = counting(np.arange(1000))
    targets.time[600:] -= 2.005
    with pytest.raises(InputError, match="time of targets goes back by 2"):
        align(Session(ROBOT, {"joints": counting(np.arange(1000)), "targets": targets}))


def test_a_missing_tick_does_not_move_its_sample():
    joints = counting(rows := np.arange(1000), tick=np.where(rows == 20, -1, 10 * rows))
    aligned = align(Session(ROBOT, {"joints": joints})).channels["joints"]
    np.testing.assert_allclose(aligned.time - START, aligned["position"][:, 0] / 100, atol=1e-5)
    assert len(aligned) == 1000


def test_a_second_source_is_not_interpolated_across_its_gap():
    rows = np.r_[:400, 550:1000]
    speeds = Channel(START + rows / 100, {"velocity": np.ones((len(rows), 12))})
    aligned = align(Session(ROBOT, {"joints": counting(np.arange(1000)), "joints/speeds": speeds}))
    assert not len(aligned.channels["joints"].between(START + 4.3, START + 5.45)) and kinds(aligned) == ["left_out"]


def test_a_second_source_takes_the_place_of_a_first_that_holds_no_numbers():
    joints = counting(np.arange(100))
    broken = replace(joints, signals={"position": joints["position"] * np.nan})
    assert len(align(Session(ROBOT, {"joints": broken, "joints/angles": joints})).channels["joints"]) == 100


def test_a_second_source_fills_in_what_the_first_lacks():
    time = np.arange(0, 1, 0.01)
    speeds = Channel(time + 0.003, {"velocity": (time + 0.003)[:, None]})
    channels = align(
        Session(ROBOT, {"joints": Channel(time, {"position": time[:, None]}), "joints/speeds": speeds})
    ).channels
    assert list(channels) == ["joints"]
    np.testing.assert_allclose(channels["joints"]["velocity"][1:, 0], time[1:])


@pytest.mark.parametrize(("width", "rows", "said"), [(45, 150, []), (48, 100, ["left_out"])])
def test_the_log_of_a_restarted_controller_joins_the_first_if_it_fits(width, rows, said):
    first = Channel(np.arange(100) / 50, {"observation": np.zeros((100, 45)), "estimate_velocity": np.zeros((100, 3))})
    second = Channel(5 + np.arange(50) / 50, {"observation": np.ones((50, width))})
    aligned = align(Session(ROBOT, {"policy": first, "policy/2": second}))
    assert len(aligned.channels["policy"]) == rows and kinds(aligned) == said
