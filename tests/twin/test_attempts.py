import numpy as np
import pytest

from recorder.description import load_description
from recorder.session import Channel, Session
from twin.attempts import find_attempts

TIME = np.arange(500) / 50
ACTION = np.random.default_rng(0).normal(size=(500, 12))


def attempts(**channels):
    joints = Channel(TIME, {"position": ACTION})
    found = find_attempts(Session(load_description("lite3"), {"joints": joints, **channels}))
    assert [attempt.index for attempt in found] == list(range(len(found)))
    return [(attempt.start, attempt.end, attempt.memory_known) for attempt in found]


def log(fresh_at):
    last_action = np.roll(ACTION, 1, 0) * ~np.isin(np.arange(500), fresh_at)[:, None]
    observation = np.column_stack([np.sin(TIME), np.zeros(500), 0.25 * last_action[:, ::-1]])
    return Channel(TIME, {"observation": observation, "action": ACTION})


@pytest.mark.parametrize(
    ("fresh_at", "rows", "expected"),
    [
        ([0], np.r_[:500], [(0, 9.98, True)]),
        ([0], np.r_[100:500], [(2, 9.98, False)]),
        ([0], np.r_[:100, 110:500], [(0, 9.98, True)]),
        ([0, 300], np.r_[:200, 300:500], [(0, 3.98, True), (6, 9.98, True)]),
        ([0], np.r_[:200, 300:500], [(0, 3.98, True), (6, 9.98, False)]),
        ([0, 250], np.r_[:500], [(0, 4.98, True), (5, 9.98, True)]),
    ],
    ids=["whole", "joined mid-run", "a stall", "a restart", "a hole in the log", "a reset without a pause"],
)
def test_from_a_log_without_resets(fresh_at, rows, expected):
    assert attempts(policy=log(fresh_at).rows(rows)) == expected


def test_from_the_taps_resets():
    assert attempts(policy=Channel(TIME, {"reset": TIME == 4})) == [(0, 3.98, False), (4, 9.98, True)]


def test_from_targets_standing_up_and_damping_are_no_attempts():
    kp = np.select([TIME < 2, TIME < 8], [100, 30], 0)[:, None] * np.ones(12)
    assert attempts(targets=Channel(TIME, {"position": ACTION, "kp": kp})) == [(2, 7.98, True)]


def test_state_alone_is_one_attempt():
    assert attempts() == [(0, 9.98, False)]
