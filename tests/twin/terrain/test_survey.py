from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from analysis.simulated import ordinary_robot, simulate_session
from policies.runtime import load_policy
from recorder.errors import InputError
from recorder.session import Channel
from recorder.writer import write_session
from tests.twin.terrain.walker import DT, ROBOT, blind, slab, straight, walk
from twin import scan
from twin.depth import STOCK_ASPECT, render
from twin.parameters import batch, nominal
from twin.scene import Scene
from twin.terrain.clearance import measure_clearance
from twin.terrain.maps import Terrain
from twin.terrain.obstacles import find_obstacles
from twin.terrain.survey import survey

FLOOR, WIDE = Scene.floor(), (-9, 9)
COURSE = (
    slab((-5, 4.2), 0, WIDE)
    + slab((4.5, 30), 0, WIDE)
    + slab((1.8, 3), 0.15, yaw=0.4)
    + slab((5.8, 5.86), 0.15)
    + slab((7, 7.3), 0.1)
    + slab((7.3, 7.6), 0.2)
    + slab((7.6, 12), 0.3)
)
MOUNT = {"camera_position_m": [0.268, 0.01, 0.06], "camera_rpy_deg": [1.2, 24, -0.8], "camera_stamp_offset_s": 0.021}


def surveyed(one):
    return survey(one.session, ROBOT, one.motion)


def scan_heights(one, found, lookup=None):
    """Ours and the true ground around the robot, less the base's height, away from edges."""
    true, ours, time = one.motion.state[::10], found.motion.state[::10], one.motion.time[::10]
    cells, our_cells = (scan.scan_points(s.position, s.world_from_base, scan.DEFAULT_GRID) for s in (true, ours))
    shifts = 0.03 * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
    ground = np.nan_to_num([one.scene.ground_below(np.insert(cells + s, 2, 0.5, -1)) for s in shifts], nan=-9)
    height = lookup(our_cells, time) if lookup else found.terrain.height(our_cells, time)[0]
    clear = np.ptp(ground, axis=0) < 0.02
    return (height - ours.position[:, 2:])[clear], (ground[0] - true.position[:, 2:])[clear]


@pytest.fixture(scope="module")
def course():
    one = walk(COURSE, straight(9), **MOUNT)
    taken = np.arange(5, 80)
    policy = Channel(0.02 + taken / 10 + 0.06, {"depth_frame": taken})
    one = replace(one, session=replace(one.session, channels={"policy": policy}))
    return one, surveyed(one)


def test_the_planted_camera_is_found(course):
    camera = course[1].camera
    planted = MOUNT | {"camera_subpixel_noise_px": 0.08, "camera_hole_share": 0.01, "depth_age_s": 0.06}
    for name, value in (planted | {"camera_horizontal_fov_deg": 87, "camera_min_range_m": 0.11}).items():
        assert not ((camera[name].low > value) | (camera[name].high < value)).any(), name
    assert camera["camera_rpy_deg"].value == pytest.approx(MOUNT["camera_rpy_deg"], abs=0.1)
    assert camera["camera_position_m"].value[::2] == pytest.approx(MOUNT["camera_position_m"][::2], abs=0.002)
    assert camera["depth_age_s"].value == pytest.approx(0.06, abs=0.001)


def test_a_flat_floor_leaves_the_side_unknown_and_a_standstill_the_mount():
    walking = surveyed(walk(FLOOR, straight(4), **MOUNT)).camera["camera_position_m"]
    assert np.isnan(walking.value[1]) and "y" in walking.note and walking.value[2] == pytest.approx(0.06, abs=0.002)
    standing = surveyed(walk(FLOOR, np.zeros((200, 2)), **MOUNT)).camera
    assert np.isnan(standing["camera_rpy_deg"].value[1]) and np.isnan(standing["camera_position_m"].value).all()


def test_a_mount_far_from_the_description_is_found():
    found = surveyed(walk(COURSE, straight(4), camera_rpy_deg=[0, 38, 0], camera_stamp_offset_s=0.08))
    assert found.camera["camera_rpy_deg"].value[1] == pytest.approx(38, abs=0.1)
    assert found.camera["camera_stamp_offset_s"].value == pytest.approx(0.08, abs=0.001)


def test_the_map_is_the_ground_and_a_pit_is_not_floor(course):
    ours, true = scan_heights(*course)
    pit = true < -5
    assert pit.sum() > 100 and not (ours[pit] > -0.5).any()
    assert np.isfinite(ours[~pit]).mean() > 0.88
    assert np.nanmean(np.abs(ours - true)[~pit]) < 0.001


def test_few_boxes_leave_no_hole_or_lip(course):
    one, found = course
    ours, true = scan_heights(one, found, found.terrain.solid)
    pit = true < -5
    assert len(found.terrain.scene()) < 30
    # Off to the side, where rays only grazed it, the hurdle may come out thicker than it is.
    assert (ours - true)[~pit].min() > -0.004 and np.mean((ours - true)[~pit] > 0.004) < 0.002
    assert (ours[pit] < -0.45).all()


def test_the_boxes_show_a_camera_what_it_saw():
    scene = FLOOR + slab((2, 3), 0.15, yaw=0.3) + slab((-2, 9), 1.5, (1.2, 1.4))
    one = walk(scene, straight(5))
    states, parameters = one.motion.state[100:400:50], batch(nominal(ROBOT), 6)
    true, ours = (
        np.minimum(render(ROBOT, boxes, states, parameters, (48, 64), STOCK_ASPECT), 2)
        for boxes in (scene, surveyed(one).terrain.scene())
    )
    assert np.mean(np.abs(true - ours) < 0.03) > 0.97


def test_obstacles_have_their_kinds_and_sizes(course):
    one, found = course
    obstacles = find_obstacles(found.terrain, found.motion, ROBOT, one.attempts)
    assert [o.kind for o in obstacles] == ["step", "drop", "gap", "hurdle", "stairs"]
    assert [o.size_m for o in obstacles] == pytest.approx([0.15, 0.15, 0.3, 0.15, 0.1], abs=0.005)
    assert all(o.outcome == "cleared" and o.start < o.time < o.end for o in obstacles)
    assert obstacles[2].goal == pytest.approx([4.9, 0], abs=0.1)


def test_a_ramp_is_one_obstacle_with_a_smooth_crest():
    tilt = Rotation.from_euler("y", -np.arctan(0.15))
    ramp = Scene(
        np.array([[2.5, 0, 0.15]]) - tilt.apply([0, 0, 0.2]), np.array([[1.011, 1.5, 0.2]]), tilt.as_quat()[None]
    )
    one = walk(FLOOR + ramp + slab((3.5, 9), 0.3), straight(5))
    found = surveyed(one)
    (obstacle,) = find_obstacles(found.terrain, found.motion, ROBOT, one.attempts)
    assert (obstacle.kind, obstacle.size_m) == ("ramp", pytest.approx(0.3, abs=0.005))
    line = found.terrain.scene().ground_below(np.linspace([0, 0.15, 1], [5, 0.15, 1], 1000))
    assert np.abs(np.diff(line)).max() < 0.003


@pytest.mark.parametrize("depth", [True, False])
def test_clearance_and_its_band(depth):
    one = walk(FLOOR + slab((2, 9), 0.08), straight(4))
    found, feet = surveyed(one if depth else blind(one)), one.motion.state.feet(ROBOT)
    clearance, std = measure_clearance(found.terrain, found.motion, ROBOT)
    error = np.abs(clearance - scan.foot_clearance(feet, one.scene.ground_below(feet), ROBOT.foot_radius))
    away = np.abs(feet[..., 0] - 2) > 0.03
    assert np.isfinite(error[away]).mean() > 0.9 and np.nanmax(error[away]) < 0.002
    assert np.mean(error[away] <= 1.645 * std[away]) > 0.8
    assert bool(found.camera) == depth


def test_without_depth_only_trodden_ground_is_known_but_a_twin_can_stand():
    terrain = surveyed(blind(walk(FLOOR, straight(3)))).terrain
    beside = np.array([[[1.5, 0.6]]])
    assert np.isnan(terrain.height(beside, np.array([1.5]))[0]).all()
    assert terrain.scene().ground_below(np.array([1.5, 0.6, 1])) == pytest.approx(0, abs=0.001)


def person(x, y):
    return Scene.slab((x, x + 0.3), (y, y + 0.4), (0, 1.7)) + Scene.slab((x - 0.15, x), (y, y + 0.4), (0, 0.08))


MIRROR = slab((-5, 2), 0, WIDE) + slab((3.2, 30), 0, WIDE) + slab((0, 5), -0.5)
NOT_GROUND = {
    "passer-by": lambda time: FLOOR + person(3, 1.2 * time - 2),
    "bystander who leaves": lambda time: FLOOR + person(3, -0.2) if time < 1.8 else FLOOR,
    "table": lambda time: FLOOR + Scene.slab((2, 3), (-0.7, 0.7), (0.45, 0.5)),
    "mirror image in the floor": lambda time: MIRROR,
}


@pytest.mark.parametrize("name", NOT_GROUND)
def test_what_is_not_ground_stays_out(name):
    one = walk(FLOOR, straight(4.5), NOT_GROUND[name])
    found = surveyed(one)
    assert np.nanmax(np.abs(np.subtract(*scan_heights(one, found)))) < 0.01
    assert np.abs(np.subtract(*scan_heights(one, found, found.terrain.solid))).max() < 0.005
    assert not find_obstacles(found.terrain, found.motion, ROBOT, one.attempts)


def test_legs_in_view_stay_out():
    one = walk(FLOOR, straight(3), camera_rpy_deg=[0, 60, 0], camera_position_m=[0.25, 0, 0.07])
    robot = type(ROBOT)(replace(ROBOT.description, camera_rpy_deg=(0, 60, 0)))
    assert next(one.session.depth.metres([3]))[-30:].max() > 0
    assert np.abs(survey(one.session, robot, one.motion).terrain.points()[:, 2]).max() < 0.01


def test_depth_takes_drift_out_of_the_motion():
    one = walk(FLOOR, straight(6))
    state, doubtful = one.motion.state, (one.motion.time > 3) & (one.motion.time < 3.4)
    risen = state.position + np.outer(np.cumsum(doubtful) * DT * 0.1, [0, 0, 1])
    std = np.where(doubtful[:, None], 0.1, one.motion.velocity_std)
    drifting = replace(one.motion, state=replace(state, position=risen), velocity_std=std)
    assert abs(survey(one.session, ROBOT, drifting).motion.state.position[-1, 2] - state.position[-1, 2]) < 0.005


def test_a_long_walk_is_several_maps_that_line_up(tmp_path):
    scene = sum(
        (slab((x - 3.7, x + 4), 0, WIDE) + slab((x + 1.5, x + 3), 0.12) for x in range(0, 32, 8)), Scene.empty()
    )
    one = walk(scene, straight(26, speed=1.5))
    surveyed(one).terrain.save(tmp_path / "terrain.npz")
    found = replace(surveyed(one), terrain=Terrain.load(tmp_path / "terrain.npz"))
    whole = found.terrain.scene()
    assert len(found.terrain.maps) > 1 and len(found.terrain.scene(0, 2)) < len(whole)
    ours, true = scan_heights(one, found, lambda xy, _: whole.ground_below(np.insert(xy, 2, 1, -1)))
    assert np.abs(ours - true)[true > -5].max() < 0.004 and (ours[true < -5] < -0.45).all()


def test_after_a_gap_in_the_log_the_ground_is_mapped_afresh():
    turn = 0.7 * np.arange(0, 14, DT)
    one = walk(FLOOR, 1.1 * np.column_stack([np.sin(turn), 1 - np.cos(turn)]))
    state, time = one.motion.state, one.motion.time
    std = np.where(np.abs(time - 7)[:, None] < 2, np.nan, one.motion.velocity_std)
    slipped = replace(state, position=state.position + np.outer(time > 7, [0, 0, 3]))
    found = survey(one.session, ROBOT, replace(one.motion, state=slipped, velocity_std=std))
    clearance = measure_clearance(found.terrain, found.motion, ROBOT)[0]
    assert np.isnan(clearance[np.abs(time - 7) < 2]).all()
    for rows in (time < 4.5, time > 10):
        assert np.abs(clearance[rows][one.motion.contact[rows]]).max() < 0.002
    assert found.terrain.scene(0, 14).corners()[..., 2].max() < 0.01


def test_a_robot_that_was_moved_during_a_pause_stands_on_a_new_map_at_once():
    xy = np.vstack([straight(2), np.tile([2, 0], (round(8 / DT), 1)), straight(1.5) + np.array([2, 0])])
    before, after = (walk(scene, xy) for scene in (FLOOR + slab((2.4, 9), 0.15), FLOOR))
    time, depth = after.motion.time, after.session.depth

    def read(indices):
        return (next((before if depth.time[n] < 7 else after).session.depth.read([n])) for n in indices)

    std = np.where(np.abs(time - 7)[:, None] < 2, np.nan, after.motion.velocity_std)
    session = replace(after.session, depth=replace(depth, read=read))
    terrain = survey(session, ROBOT, replace(after.motion, velocity_std=std)).terrain
    assert terrain.solid(np.tile([2.8, 0], (2, 1, 1)), np.array([5, 8.8]))[:, 0] == pytest.approx([0.15, 0], abs=0.005)


@pytest.mark.parametrize("pixel", [0, 65535, "noise"])
def test_useless_depth_gives_an_unknown_camera_and_trodden_ground(pixel):
    one, rng = walk(FLOOR, straight(2)), np.random.default_rng(0)

    def read(indices):
        return (rng.integers(0, 3000, (120, 212)) if pixel == "noise" else np.full((120, 212), pixel) for _ in indices)

    found = survey(replace(one.session, depth=replace(one.session.depth, read=read)), ROBOT, one.motion)
    assert np.isnan(found.camera["camera_rpy_deg"].value).all()
    assert np.abs(found.terrain.points()[:, 2]).max() < 0.002


def test_a_robot_that_never_touches_the_ground_has_no_terrain():
    one = blind(walk(FLOOR, np.zeros((30, 2))))
    found = survey(one.session, ROBOT, replace(one.motion, contact=np.zeros_like(one.motion.contact)))
    assert len(found.terrain.scene()) == len(found.terrain.points()) == 0
    assert np.isnan(measure_clearance(found.terrain, found.motion, ROBOT)[0]).all()
    assert not find_obstacles(found.terrain, found.motion, ROBOT, one.attempts)


def test_a_wrong_or_newer_file_is_refused(tmp_path):
    np.savez(tmp_path / "newer.npz", format_version=2)
    (tmp_path / "text.npz").write_text("not an archive")
    for name, message in (
        ("newer", "newer PIE Twin"),
        ("text", "not a terrain file"),
        ("absent", "not a terrain file"),
    ):
        with pytest.raises(InputError, match=message):
            Terrain.load(tmp_path / f"{name}.npz")


def test_the_manual_example_runs_on_a_simulated_session(tmp_path):
    policy, scene = load_policy("lite3_vendor_ppo"), FLOOR + slab((1, 9), 0.035)
    session = simulate_session(ROBOT, policy.controller(ROBOT, 1), scene, ordinary_robot(ROBOT), 5, depth_hz=10)[0]
    write_session(tmp_path / "run.mcap", session)
    names = {"path": tmp_path / "run.mcap"}
    exec((Path(__file__).parents[3] / "docs/terrain.md").read_text().split("```")[1].removeprefix("python"), names)
    assert [(o.kind, o.size_m) for o in names["obstacles"]] == [("step", pytest.approx(0.035, abs=0.003))]
