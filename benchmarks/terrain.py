"""Our terrain beside Open3D's TSDF, on the same simulated sessions and the same measured motion.

python -m benchmarks.terrain [--seeds 3] [--minutes 40]
"""

import argparse
import resource
import time as clock
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import open3d as o3d
import pandas as pd

from analysis.courses import course
from analysis.demo import POLICY
from analysis.simulated import along_x, ordinary_robot, simulate_session
from policies.runtime import load_policy
from twin import scan
from twin.clock import align
from twin.depth import camera_pose
from twin.motion.measure import measure_motion
from twin.parameters import nominal
from twin.robot import load_robot
from twin.terrain.grid import CELL_M
from twin.terrain.surfels import MAX_RANGE_M
from twin.terrain.survey import survey

OBSTACLES = [("step", 0.25), ("gap", 0.35), ("stairs", 0.1)]
MOUNT = ("camera_position_m", "camera_rpy_deg", "camera_stamp_offset_s")
OPTICAL_FROM_CAMERA = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])
EDGE_M, PIT_M = 0.03, -0.3


def simulated(robot, seed, laps=1):
    """A run with a camera that sits up to 15 mm and 3° off its description, and stamps up to 25 ms late."""
    rng, ground, described = np.random.default_rng(seed), course(OBSTACLES * laps), nominal(robot)
    parameters = ordinary_robot(
        robot,
        camera_position_m=described["camera_position_m"] + rng.uniform(-0.015, 0.015, 3),
        camera_rpy_deg=described["camera_rpy_deg"] + rng.uniform(-1, 1, 3) * [1.5, 3, 1],
        camera_stamp_offset_s=rng.uniform(0, 0.025),
    )
    controller, stick = load_policy(POLICY).controller(robot, 1), along_x(stop_x=ground.length_m + 1)
    session, truth = simulate_session(
        robot, controller, ground.scene, parameters, ground.length_m + 3, stick, seed=seed
    )
    return align(session), truth


class TimedFrames:
    """A simulated session draws its frames as they are read, which is no part of either method's cost."""

    def __init__(self, read):
        self.read, self.seconds = read, 0.0

    def __call__(self, indices):
        for index in indices:
            began = clock.process_time()
            (frame,) = self.read([index])
            self.seconds += clock.process_time() - began
            yield frame


def ours(session, robot, motion):
    found = survey(session, robot, motion)
    return found.motion, lambda xy, time: found.terrain.height(xy, time)[0]


def tsdf(mount, range_m, session, robot, motion):
    """Every third frame, as ours takes, into voxels of our cell size; heights are cast down onto its mesh."""
    depth, tensor = session.depth, o3d.core.Tensor
    lens, frames = depth.intrinsics, np.arange(0, len(depth), 3)
    # Open3D has the pixels' corners on whole numbers.
    matrix = tensor(np.array([[lens.fx, 0, lens.cx + 0.5], [0, lens.fy, lens.cy + 0.5], [0, 0, 1]]))
    eyes, axes = camera_pose(motion.at(depth.time[frames] - mount["camera_stamp_offset_s"]), mount)
    volume = o3d.t.geometry.VoxelBlockGrid(("tsdf", "weight"), (o3d.core.float32,) * 2, (1, 1), CELL_M, 16, 2000)
    for image, eye, turn in zip(depth.read(frames), eyes, OPTICAL_FROM_CAMERA @ axes.swapaxes(1, 2), strict=True):
        pose = tensor(np.block([[turn, -turn @ eye[:, None]], [np.eye(4)[3:]]]))
        view = o3d.t.geometry.Image(tensor(image)), matrix, pose, 1 / depth.metres_per_count, range_m
        with suppress(RuntimeError):  # it refuses a frame with nothing in range
            volume.integrate(volume.compute_unique_block_coordinates(*view, 4.0), *view, 4.0)
    mesh = o3d.t.geometry.RaycastingScene()
    mesh.add_triangles(volume.extract_triangle_mesh(weight_threshold=1.0))

    def height(xy, _):
        rays = np.concatenate([xy, np.broadcast_to([2, 0, 0, -1], (*xy.shape[:-1], 4))], -1)
        return 2 - np.nan_to_num(mesh.cast_rays(rays.astype(np.float32))["t_hit"].numpy(), posinf=np.nan)

    return motion, height


def scored(method, session, robot, motion, truth):
    """The height scan around the robot, ten times a second and away from edges."""
    frames, began = TimedFrames(session.depth.read), clock.process_time()
    refined, height = method(replace(session, depth=replace(session.depth, read=frames)), robot, motion)
    seconds, time = clock.process_time() - began - frames.seconds, truth.time[200:-40:20]
    true, measured = truth.reading[200:-40:20], refined.at(time)
    cells, our_cells = (scan.scan_points(s.position, s.world_from_base, scan.DEFAULT_GRID) for s in (true, measured))
    found = height(our_cells, time) - measured.position[:, 2:] + true.position[:, 2:]
    shifts = EDGE_M * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
    around = [np.insert(part + shifts[:, None, None], 2, 2, -1) for part in np.array_split(cells, len(cells) // 50)]
    ground = np.concatenate([truth.scene.near(points, 0).ground_below(points) for points in around], 1)
    clear, pit = np.ptp(ground, axis=0) < 0.02, ground[0] < PIT_M
    error = np.abs(found - ground[0])[clear & ~pit]
    return {
        "map error, mm": 1000 * np.nanmean(error),
        "known, %": 100 * np.isfinite(error).mean(),
        "pit called floor, %": 100 * np.mean(found[clear & pit] > -0.1),
        "CPU s per s": seconds / np.ptp(motion.time),
    }


def side_by_side(robot, seeds):
    rows = []
    for seed in range(seeds):
        session, truth = simulated(robot, seed)
        motion, true_mount = measure_motion(session, robot), {name: truth.parameters[name] for name in MOUNT}
        if not seed:
            survey(session, robot, motion)  # compiles
        methods = {"PIE Twin": ours} | {
            f"Open3D TSDF to {range_m} m, {name} mount": partial(tsdf, mount, range_m)
            for range_m in (MAX_RANGE_M, 1.0)
            for name, mount in (("described", nominal(robot)), ("true", true_mount))
        }
        rows += [{"method": name} | scored(method, session, robot, motion, truth) for name, method in methods.items()]
    print(pd.DataFrame(rows).groupby("method", sort=False).median().round(3).to_string())


def long_session(robot, minutes):
    session, truth = simulated(robot, 0, round(60 * minutes / course(OBSTACLES).length_m))
    motion = measure_motion(session, robot)
    figures = {"minutes": np.ptp(motion.time) / 60, "metres": truth.reading.position[-1, 0]}
    figures |= scored(ours, session, robot, motion, truth)
    print(
        pd.Series(figures | {"peak GB, with the simulation": resource.getrusage(0).ru_maxrss / 1e6})
        .round(3)
        .to_string()
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--minutes", type=float, help="time one session of this length instead")
    options, lite3 = parser.parse_args(), load_robot("lite3")
    long_session(lite3, options.minutes) if options.minutes else side_by_side(lite3, options.seeds)
