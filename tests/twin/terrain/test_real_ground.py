"""Recordings of real cameras, none of which was on a legged robot that logged its joints."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from recorder.session import Depth, Intrinsics, Session
from tests.twin.terrain.walker import ROBOT
from twin.motion.trajectory import Motion
from twin.parameters import batch, nominal
from twin.robot import Robot
from twin.simulators.mujoco_batch import MujocoSimulator
from twin.state import State, standing
from twin.terrain.boxes import fit_boxes
from twin.terrain.grid import Grid
from twin.terrain.ground import Ground
from twin.terrain.profile import SAMPLE_M, find_features
from twin.terrain.surfels import reduce_frames
from twin.terrain.survey import survey
from twin.terrain.votes import count_votes


def plane_through(xy, height):
    """Height at the origin and both slopes, and what is left."""
    terms = np.column_stack([np.ones(len(xy)), xy])
    plane = np.linalg.lstsq(terms, height)[0]
    return plane, height - terms @ plane


def test_frames_with_poor_poses_fuse_to_a_flat_floor(shared):
    folder = shared / "data/realsense_floor_sequence"
    images = [np.array(Image.open(path)) for path in sorted(folder.glob("depth/*.png"))]
    entries = np.array((folder / "trajectory.log").read_text().split(), float).reshape(7, 20)
    stamps, poses = entries[:, 3] / 1000, entries[:, 4:].reshape(7, 4, 4).repeat(3, 0)
    ours = np.array([[0, 0, -1], [-1, 0, 0], [0, 1, 0]])
    turn, zeros, never = (
        Rotation.from_matrix(ours @ poses[:, :3, :3] @ ours.T),
        np.zeros((21, 3)),
        np.zeros((21, 4), bool),
    )
    state = State(poses[:, :3, 3] @ ours.T, turn.as_quat(), zeros, zeros, np.zeros((21, 12)), np.zeros((21, 12)))
    # The tracker's tilt is off by a degree or two, which goes with this doubt about velocity.
    motion = Motion((stamps[:, None] + [-0.1, 0, 0.1]).ravel(), state, zeros + 0.2, never, never, {})
    robot = Robot(replace(ROBOT.description, camera_position_m=(0, 0, 0), camera_rpy_deg=(0, 0, 0)))
    intrinsics = Intrinsics(424, 240, 307.85, 307.86, 204.47, 121.66)
    depth = Depth(stamps, np.arange(7), intrinsics, 0.001, lambda indices: (images[index] for index in indices))
    points = survey(Session(robot.description, {}, depth), robot, motion).terrain.points()
    carpet = points[(points[:, 0] < 1.2) & (np.abs(points[:, 1]) < 0.7)]  # short of the nearest box
    plane, off = plane_through(carpet[:, :2], carpet[:, 2])
    assert len(carpet) > 1000 and -0.86 < carpet[:, 2].mean() < -0.75
    assert off.std() < 0.003 and np.degrees(np.hypot(*plane[1:])) < 3


def test_the_outliers_of_a_glossy_floor_are_no_obstacles(shared):
    image = np.array(Image.open(shared / "data/realsense_d415_ground/sample1_depth_u16.png")) * np.float32(0.001)
    # The image comes without intrinsics or pose: these are a D415's usual ones, and the pose of its nearest floor.
    surfels = reduce_frames([image], Intrinsics(1280, 720, 930, 930, 639.5, 359.5))
    near = np.s_[45:, 25:75]
    disparity, rays = surfels.disparity[0][near], np.stack(np.meshgrid(surfels.left, surfels.up), -1)[near]
    down = plane_through(rays[np.isfinite(disparity)], disparity[np.isfinite(disparity)])[0]
    eye, axes = [0, 0, surfels.gain / np.linalg.norm(down)], Rotation.align_vectors([0, 0, -1], down)[0].as_matrix()
    path = np.linspace([0, 0], [2.5, 0], 200)
    grid = Grid.around(path, 2.2)
    ground = Ground.seen(grid, count_votes(grid, surfels, np.array([eye]), axes[None], np.full(grid.shape, np.inf)))
    lane = np.insert(np.mgrid[0:3:0.02, -0.5:0.5:0.02].reshape(2, -1).T, 2, 3, 1)
    solid = fit_boxes(ground, path).ground_below(lane)
    assert np.isfinite(ground.height).sum() > 1500 and np.nanmax(np.abs(ground.height)) < 0.025
    assert np.abs(solid).max() < 0.005


def test_a_mapped_staircase_has_its_risers_and_carries_the_twin(shared):
    points = np.load(shared / "data/anymal_stair_heightmap/06_points.npz")["xyz"]
    grid = Grid(points[:, :2].min(0) - 1, 0.0, (300, 240))
    ground, cells = Ground.unseen(grid, np.full(grid.shape, np.inf)), grid.cells(points)[0]
    ground.height[cells], ground.ceiling[cells], ground.std[cells] = points[:, 2], points[:, 2], 0.004
    line = np.linspace([1.6, 0.8, 2], [4.8, 0.8, 2], round(3.2 / SAMPLE_M))
    scene = fit_boxes(ground, line[:, :2])
    height = scene.ground_below(line)
    (stairs,) = find_features(height, np.ones(len(line), bool))
    treads = height[np.searchsorted(line[:, 0], [2.3, 2.67, 2.96, 3.24, 3.55])]
    assert stairs.kind == "stairs" and 0.165 <= stairs.size_m <= 0.175
    assert treads == pytest.approx([0.604, 0.769, 0.939, 1.104, 1.274], abs=0.01)

    start = standing(ROBOT, ROBOT.stand_pose[None])
    with closing(MujocoSimulator(ROBOT, scene, 1, 0.002)) as simulator:
        simulator.configure(batch(nominal(ROBOT), 1), np.full(12, 80.0), np.full(12, 1.5))
        simulator.reset(replace(start, position=start.position + np.array([2, 0.8, 0.62])))
        rested = simulator.advance(np.tile(ROBOT.stand_pose, (1, 500, 1)))
    assert rested.feet(ROBOT)[0, :, 2] - ROBOT.foot_radius == pytest.approx([0.604] * 4, abs=0.015)
