from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from recorder.session import Channel
from tests.twin.terrain.walker import DT, ROBOT, slab, straight, walk
from twin.scene import Scene
from twin.terrain.boxes import fit_boxes
from twin.terrain.grid import Grid
from twin.terrain.ground import Ground
from twin.terrain.obstacles import find_obstacles
from twin.terrain.profile import SAMPLE_M, find_features
from twin.terrain.survey import survey

WALL = Scene.floor() + slab((2, 4), 0.3)
PIT = slab((-5, 2), 0, (-9, 9)) + slab((2.5, 9), 0, (-9, 9))


def halted(scene, ending=lambda state, since: state):
    """The robot walks up to x = 1.75 and stays for three seconds, during which `ending` may change its state."""
    one = walk(scene, np.vstack([straight(1.75), np.tile([1.75, 0], (round(3 / DT), 1))]))
    found = survey(one.session, ROBOT, one.motion)
    motion = replace(found.motion, state=ending(found.motion.state, np.clip(one.motion.time - 1.75, 0, 1)))

    def met(ordered_ms, from_s=1.75):
        command = (
            None
            if ordered_ms is None
            else Channel(np.array([0, from_s]), {"command": np.outer([1, ordered_ms], [1, 0, 0])})
        )
        obstacles = find_obstacles(found.terrain, motion, ROBOT, one.attempts, command)
        assert all(o.start < o.time < o.end and o.goal[0] > 2.3 for o in obstacles)
        return [(o.kind, round(o.size_m, 2), o.outcome) for o in obstacles]

    return met


def test_stuck_is_told_from_stopped():
    met = halted(WALL)
    assert met(1) == met(None) == [("step", 0.3, "stuck")]
    assert met(0) == []


def test_clawing_at_an_edge_is_stuck_though_it_gains_a_little():
    def claw(state, since):
        late = np.clip(DT * np.arange(len(since)) - 3.5, 0, 1)
        return replace(state, position=state.position + np.outer(late, [0.35, 0, 0.2]))

    met = halted(WALL, claw)
    assert met(1) == met(None) == [("step", 0.3, "stuck")]


def test_sliding_back_once_the_operator_gives_up_is_still_stuck():
    def slide(state, since):
        late = np.clip(DT * np.arange(len(since)) - 4.2, 0, 1)
        return replace(state, position=state.position - np.outer(late, [1.2, 0, 0]))

    assert halted(WALL, slide)(0, from_s=3.6) == [("step", 0.3, "stuck")]


def test_toppling_backwards_is_a_fall():
    def topple(state, since):
        back = Rotation.from_rotvec(np.outer(since, [0, -np.pi, 0])).as_quat()
        return replace(state, quat_xyzw=back, position=state.position + np.outer(since, [-0.8, 0, -0.2]))

    assert halted(WALL, topple)(1) == [("step", 0.3, "fell")]


def test_sinking_into_a_gap_is_a_fall():
    def sink(state, since):
        return replace(state, position=state.position + np.outer(since, [0.5, 0, -0.6]))

    assert halted(PIT, sink)(1) == [("gap", 0.5, "fell")]


def test_a_face_whose_top_was_never_seen_is_solid_behind():
    one = walk(Scene.floor() + slab((2, 4), 2), straight(1.7))
    terrain, behind = survey(one.session, ROBOT, one.motion).terrain, np.array([[[2.05, 0], [2.5, 0.3]]])
    assert np.isnan(terrain.height(behind, np.array([1.5]))[0]).all()
    assert (terrain.solid(behind, np.array([1.5])) > 0.5).all()


@given(st.floats(0.03, 0.25), st.floats(0.22, 0.45), st.integers(2, 8), st.sampled_from([1, -1]))
def test_any_flight_of_stairs_is_one_feature(rise, tread, count, sign):
    place = np.arange(0, 6, SAMPLE_M)
    height = sign * rise * np.clip((place - 1) // tread + 1, 0, count)
    (stairs,) = find_features(height, np.ones(len(place), bool))
    assert (stairs.kind, stairs.size_m) == ("stairs", pytest.approx(rise))
    assert (stairs.first_m, stairs.last_m) == pytest.approx((1, 1 + (count - 1) * tread), abs=SAMPLE_M)


def test_a_hollow_that_was_walked_through_is_no_gap():
    place = np.arange(0, 4, SAMPLE_M)
    height = np.where((place > 1) & (place < 2.2), -0.3, 0)
    assert [one.kind for one in find_features(height, place > 0)] == ["drop", "step"]
    assert [one.kind for one in find_features(height, height == 0)] == ["gap"]


@given(st.floats(-1.5, 1.5), st.floats(0.03, 0.6), st.floats(0.3, 1))
def test_a_turned_block_becomes_one_upright_box(yaw, top, length):
    true, path = Scene.floor() + slab((0, length), top, (-0.6, 0.6), yaw), np.linspace([-0.5, 0], [1.5, 0], 100)
    grid = Grid.around(path, 1.3)
    ground = Ground.unseen(grid, np.zeros(grid.shape))
    ground.height[:] = true.ground_below(np.insert(grid.world(np.moveaxis(np.indices(grid.shape), 0, -1)), 2, 1, -1))
    ground.std[:], ground.ceiling[:] = 0.001, ground.height
    scene = fit_boxes(ground, path)
    (block,) = [corners[1::2] for corners in scene.corners() if corners[:, 2].max() > 0.02]
    assert np.linalg.norm(block[:, None] - true.corners()[1, 1::2], axis=-1).min(1).max() < 0.02
