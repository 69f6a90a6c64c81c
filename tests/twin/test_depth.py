import numpy as np
import open3d as o3d
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from twin.depth import BASELINE_M, STOCK_ASPECT, as_d435i, render
from twin.parameters import batch, nominal, with_values
from twin.robot import load_robot
from twin.scene import Scene
from twin.state import standing

SEEDS = st.integers(0, 2**32 - 1)
FOCAL_PX = 212 / np.tan(np.radians(87 / 2))


def clutter(rng):
    """Turned boxes on all sides of the origin, none of which holds it."""
    centre, half = rng.uniform(-3, 3, (25, 3)), rng.uniform(0.05, 0.9, (25, 3))
    scene = Scene(centre, half, Rotation.random(25, rng=rng).as_quat())
    return scene[np.linalg.norm(centre, axis=1) > np.linalg.norm(half, axis=1) + 0.05]


def open3d_scene(scene):
    vertices, triangles = scene.mesh()
    rays = o3d.t.geometry.RaycastingScene(nthreads=1)
    rays.add_triangles(vertices.astype(np.float32), triangles.astype(np.uint32))
    return rays


def camera(**values):
    return batch(with_values(nominal(load_robot("lite3")), values), 1)


@given(SEEDS, st.floats(40, 120))
def test_depth_agrees_with_open3d(seed, fov):
    robot, rng, (height, width), aspect = load_robot("lite3"), np.random.default_rng(seed), (30, 40), 16 / 9
    scene, base, rpy, mount = clutter(rng), Rotation.random(rng=rng), rng.uniform(-10, 10, 3), [0.6, 0.02, 0.1]
    state = standing(robot, robot.stand_pose[None])
    state.position[:], state.quat_xyzw[:] = -base.apply(mount), base.as_quat()
    parameters = camera(camera_position_m=mount, camera_rpy_deg=rpy, camera_horizontal_fov_deg=fov)
    image = render(robot, scene, state, parameters, (height, width), aspect)[0]

    optical_from_world = np.eye(4)
    world_from_camera = (base * Rotation.from_euler("ZYX", rpy[::-1], degrees=True)).as_matrix()
    optical_from_world[:3, :3] = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]]) @ world_from_camera.T
    fx, fy = np.array([width, height * aspect]) / 2 / np.tan(np.radians(fov) / 2)
    lens, rays = np.array([[fx, 0, width / 2], [0, fy, height / 2], [0, 0, 1]]), open3d_scene(scene)
    expected = rays.cast_rays(rays.create_rays_pinhole(lens, optical_from_world, width, height), 1)["t_hit"].numpy()
    assert (~np.isclose(image, expected, rtol=1e-3)).sum() <= 2


@given(SEEDS)
def test_the_ground_below_agrees_with_open3d(seed):
    rng = np.random.default_rng(seed)
    scene, points = clutter(rng), np.column_stack([rng.uniform(-3, 3, (200, 2)), np.full(200, 6)])
    down = np.hstack([points, np.tile([0, 0, -1], (200, 1))]).astype(np.float32)
    drop = open3d_scene(scene).cast_rays(down, 1)["t_hit"].numpy()
    np.testing.assert_allclose(scene.ground_below(points), np.where(np.isinf(drop), np.nan, 6 - drop), atol=2e-3)


def test_an_overhang_is_not_the_ground_but_a_box_around_the_point_is():
    scene = Scene.floor() + Scene.slab((0, 1), (-1, 1), (0.5, 0.6))
    heights = scene.ground_below(np.array([[0.5, 0, 0.3], [0.5, 0, 0.55], [0.5, 0, 2], [2, 0, -0.01], [200, 0, 1]]))
    np.testing.assert_allclose(heights, [0, 0.6, 0.6, 0, np.nan], atol=1e-9)


@given(SEEDS)
def test_triangles_face_outwards_and_enclose_the_boxes(seed):
    scene = clutter(np.random.default_rng(seed))
    vertices, triangles = scene.mesh()
    assert np.linalg.det(vertices[triangles]).sum() / 6 == pytest.approx(8 * scene.half.prod(1).sum())


def test_a_raised_front_leg_is_seen_on_its_own_side():
    robot = load_robot("lite3")
    pose = robot.stand_pose.copy()
    pose[1:3] = 0.3, 1.3
    image = render(robot, Scene.empty(), standing(robot, pose[None]), camera(camera_rpy_deg=[0, 60, 0]), (30, 52), 1.7)
    columns = np.nonzero(np.isfinite(image[0]))[1]
    assert len(columns) and columns.max() < 26


@pytest.mark.parametrize("distance", [0.5, 2.0])
def test_stereo_noise_grows_with_the_square_of_range(distance):
    wall = np.full((1, 120, 212), distance, np.float32)
    seen = as_d435i(wall, camera(camera_subpixel_noise_px=0.1), np.random.default_rng(0))
    assert seen.std() == pytest.approx(0.1 * distance**2 / (FOCAL_PX * BASELINE_M), rel=0.03)


def test_blind_zones_are_as_wide_as_the_disparity():
    row = np.full((1, 1, 424), 2.0, np.float32)
    row[..., 200:260], row[..., 400:] = 0.5, np.inf
    blind = np.flatnonzero(as_d435i(row, camera(camera_min_range_m=0.2), np.random.default_rng(0)) == 0)
    far, near = FOCAL_PX * BASELINE_M / 2.0, FOCAL_PX * BASELINE_M / 0.5
    assert blind.tolist() == [*range(round(far)), *range(200 - int(near - far), 200), *range(400, 424)]


def test_holes_take_their_share_and_the_near_range_gives_nothing():
    wall, rng = np.ones((1, 240, round(240 * STOCK_ASPECT)), np.float32), np.random.default_rng(0)
    assert (as_d435i(wall, camera(camera_hole_share=0.3), rng) == 0).mean() == pytest.approx(0.3, abs=0.05)
    assert not as_d435i(0.15 * wall, camera(camera_min_range_m=0.2), rng).any()
