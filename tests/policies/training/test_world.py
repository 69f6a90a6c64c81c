import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.training.curriculum import MOST_BOXES, Curriculum
from policies.training.lanes import FULL_SIZE, Lane, obstacle_lane
from policies.training.randomization import default_ranges, draw_robots, favour_unfamiliar
from policies.training.world import World
from twin.parameters import batch, nominal, with_values
from twin.robot import load_robot
from twin.scene import Scene

ROBOT = load_robot("lite3")
FLOOR = Lane(Scene.floor(), ())
seeds = st.integers(0, 10**6)


def world_on(lanes, kp=80.0, **values):
    gains, boxes = (np.full(12, kp), np.full(12, 1.0)), max(len(lane.scene) for lane in lanes)
    world = World(ROBOT, len(lanes), gains, ROBOT.stand_pose, (0.005, 0.02), boxes, np.random.default_rng(0))
    parameters = with_values(nominal(ROBOT), {"armature_kgm2": 0.01, **values})
    world.reset(np.arange(len(lanes)), lanes, batch(parameters, len(lanes)))
    return world


def hold(world, steps, pose=ROBOT.stand_pose):
    for _ in range(steps):
        world.step(np.tile(pose, (world.count, 1)))


def centre_line(lane):
    x = np.arange(0, lane.goals[-1], 0.001)
    return lane.scene.ground_below(np.stack([x, 0 * x, 0 * x + 50], 1))


@given(seeds, st.floats(0.1, 1))
def test_obstacles_have_their_stated_size(seed, difficulty):
    rng = np.random.default_rng(seed)
    ground = {kind: centre_line(obstacle_lane([(kind, difficulty)], rng, 2, (2, 2))) for kind in FULL_SIZE}
    assert 0.001 * (ground["gap"] < -0.4).sum() == pytest.approx(difficulty, abs=0.002)
    assert [ground["step"].max(), ground["hurdle"].max()] == pytest.approx([0.75 * difficulty] * 2)
    for kind, sign in (("stairs", 1), ("descent", -1)):
        rises = np.diff(np.unique(ground[kind].round(6)))
        assert len(rises) >= 5 and np.sign(ground[kind][-1]) == sign
        assert rises == pytest.approx(0.25 * difficulty, abs=1e-5)
    assert np.diff(ground["ramp"]).max() == pytest.approx(0.001 * 0.8 * difficulty / 1.5, rel=0.01)


@given(seeds)
def test_training_lanes_fit_and_start_on_level_ground(seed):
    curriculum = Curriculum([1.0] * 4, 1, [], np.random.default_rng(seed))
    for lane in (curriculum.lane(0) for _ in range(20)):
        assert len(lane.scene) <= MOST_BOXES
        assert lane.scene.ground_below(np.array([[0.4, 0.5, 9], [0.4, -0.5, 9]])) == pytest.approx(0, abs=1e-6)


def gaps_met(curriculum, fails_at, lanes):
    """The widest gap of each lane that has any, met by a robot that clears everything else."""
    widths = []
    for lane in (curriculum.lane(0) for _ in range(lanes)):
        pits = lane.scene[lane.scene.corners()[..., 2].max(1) < lane.floor - 0.45]
        widths += [2 * pits.half[:, 0].max()] if len(pits) else []
        failed = bool(len(pits)) and fails_at(widths[-1])
        curriculum.record(np.array([0]), np.array([2 * (not failed)]), np.array([failed]))
    return np.array(widths)


def test_the_frontier_finds_what_the_robots_can_do():
    curriculum = Curriculum([0.1] * 4, 64, [], np.random.default_rng(0))
    gaps_met(curriculum, lambda width: width > 0.6, 2000)
    assert 0.55 < curriculum.frontier[0] < 0.7 and curriculum.frontier[1] == 1


def test_a_size_that_fails_is_reviewed_most():
    curriculum = Curriculum([1.0] * 4, 64, [], np.random.default_rng(0))
    widths = gaps_met(curriculum, lambda width: 0.25 < width < 0.35, 2500)
    counts = np.bincount(np.rint(10 * widths[-400:]).astype(int))
    assert counts[3] > 2.5 * counts[4:9].mean()


@given(seeds)
def test_drawn_robots_keep_to_the_ranges_and_some_are_weak_all_over(seed):
    ranges = default_ranges(ROBOT, nominal(ROBOT))
    robots = draw_robots(ranges, nominal(ROBOT), 300, np.random.default_rng(seed))
    for name, pairs in ranges.items():
        assert ((pairs[:, 0] <= robots[name]) & (robots[name] <= pairs[:, 1])).all()
    assert robots["motor_strength"].mean(1).min() < 0.85


@given(seeds)
def test_fine_tuning_dwells_on_what_the_ranges_gained(seed):
    familiar, rng = default_ranges(ROBOT, nominal(ROBOT)), np.random.default_rng(seed)
    ranges = familiar | {"action_delay_s": np.array([[0, 0.05]]), "payload_kg": np.array([[-2.0, 6]])}
    robots = draw_robots(ranges, nominal(ROBOT), 600, rng)
    friction = robots["friction"].copy()
    favour_unfamiliar(robots, ranges, familiar, rng)
    late, payload = robots["action_delay_s"] > 0.025, robots["payload_kg"]
    assert (late & (payload > 3)).mean() == pytest.approx(0.6 * 3 / 4.5 + 0.4 * 0.5 * 3 / 8, abs=0.1)
    assert -2 <= payload.min() < -1.5 and payload.max() <= 6 and (~late & (abs(payload - 1) < 1.5)).mean() > 0.03
    assert (robots["friction"] == friction).all()


def test_each_robot_stands_on_its_own_lane():
    clutter = sum((Scene.slab((n, n + 0.5), (1, 2), (0, 1)) for n in range(-9, 9)), Scene.empty())
    tops = 0.0, -0.1, -0.2
    world = world_on([Lane(clutter + Scene.slab((-0.6, 0.6), (-0.6, 0.6), (-1, top)), (), floor=top) for top in tops])
    hold(world, 60)
    assert world.state.feet(ROBOT)[..., 2].mean(1) == pytest.approx(np.add(tops, ROBOT.foot_radius), abs=0.003)
    assert world.heights(np.zeros((1, 2)))[:, 0] == pytest.approx(tops - world.state.position[:, 2])
    assert not world.lost().any() and not world.touched.any()


def test_a_touch_of_the_torso_and_a_pit_are_noticed():
    post, pit = Scene.slab((-0.05, 0.05), (-0.3, 0.3), (0, 0.27)), Scene.slab((-5, 5), (-5, 5), (-2, -1))
    world = world_on([FLOOR, Lane(FLOOR.scene + post, ()), Lane(pit, ())], kp=30.0)
    hold(world, 18, np.tile([0, -0.9, 1.8], 4))
    assert world.touched.tolist() == [False, True, False] and world.lost().tolist() == [False, False, True]


def test_motors_stop_driving_at_the_speed_limit():
    """A heavy rotor in free fall. Unlimited, the knee would reach 2 * 36 / 0.1 * 1.4 = 32² rad²/s²."""
    world, fastest = world_on([Lane(Scene.slab((9, 10), (0, 1), (0, 1)), ())], kp=1000.0, armature_kgm2=0.1), 0
    for _ in range(6):
        hold(world, 1, np.tile([0, -0.65, 20], 4))
        fastest = max(fastest, world.state.joint_velocity[0, 2])
    assert 17.3 < fastest < 17.3 + 36 / 0.1 * 0.005


def test_frames_are_as_old_as_asked():
    world = world_on([Lane(Scene.slab((9, 10), (0, 1), (0, 1)), ())] * 30, depth_age_s=0.1)
    start = world.shots().eye[:, 2]
    hold(world, 20)
    ages = 0.4 - np.sqrt(2 * (start - world.shots().eye[:, 2]) / 9.81)
    assert ages.mean() == pytest.approx(0.1, abs=0.008) and 0.02 < np.ptp(ages) < 0.035
