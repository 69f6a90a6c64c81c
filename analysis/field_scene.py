"""Exporting what an analysis rebuilt: the whole scene, and one obstacle to train on."""

import json
import tempfile
from pathlib import Path

import numpy as np

from analysis.results import POSE, ObstacleResult, Results
from recorder.errors import InputError
from twin import frames, scene_files
from twin.scene import Scene
from twin.scene_export import FORMAT_VERSION, Course, cut_course
from twin.terrain.maps import Terrain

INDEX = "export.json"
_LEAD_M = 0.6
"""The course takes over the field's ground this far before the place where the base met the obstacle."""
_BEYOND_M = 1.5
"""After a failure it keeps this much beyond that place, and the obstacle's size."""
_SURROUNDINGS_M = 5.0


def export_scene(results: Results, folder: Path, number: int | None = None) -> tuple[int | None, list[Path]]:
    """Gives the obstacle's number, counted from 1, and the files. The default is the first failure, or the largest."""
    scene, obstacles = results.scene, results.summary.obstacles
    if scene is None:
        raise InputError(f"{results.folder} has no scene: its session did not allow the terrain to be rebuilt.")
    if number is not None and not 1 <= number <= len(obstacles):
        listed = [f"{n}: {one.kind} of {one.size_m:.2f} m, {one.outcome}" for n, one in enumerate(obstacles, 1)]
        raise InputError(f"There is no obstacle {number}. The run met {'; '.join(listed) or 'none'}.")
    if number is None and obstacles:
        failed = [one for one in obstacles if one.outcome != "cleared"]
        number = obstacles.index(failed[0] if failed else max(obstacles, key=lambda one: abs(one.size_m))) + 1
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=folder) as name:
            _write(results, scene, obstacles[number - 1] if number else None, Path(name))
            return number, _move_in(Path(name), folder)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror or error}.") from error


def course_at(results: Results, scene: Scene, obstacle: ObstacleResult) -> Course:
    measured = results.table("measured", ["time", *POSE])
    if measured is None:
        raise InputError(f"{results.folder} has no measured.parquet to say where the obstacle was met.")
    rows = np.searchsorted(measured["time"], [obstacle.start, obstacle.time, obstacle.end]).clip(max=len(measured) - 1)
    poses = measured[POSE].to_numpy()[rows]
    (before, met, after), came = poses[:, :3], poses[1, :2] - poses[0, :2]
    walked = np.linalg.norm(came) > _LEAD_M / 2
    heading = float(np.arctan2(came[1], came[0]) if walked else frames.heading(frames.matrix(poses[1, 3:])))
    ahead = np.array([np.cos(heading), np.sin(heading), 0])
    start, scene = met - _LEAD_M * ahead, scene.near(poses, _SURROUNDINGS_M)
    grounds = scene.ground_below(np.array([start, before, met]))
    if np.isnan(grounds).all():
        raise InputError("The scene has no ground where the robot met this obstacle.")
    start[2] = grounds[~np.isnan(grounds)][0]
    unreached = 0 if obstacle.outcome == "cleared" else _BEYOND_M + abs(obstacle.size_m)
    reach = _LEAD_M + max((after - met) @ ahead + _LEAD_M, unreached)
    return cut_course(scene, start, heading, reach, obstacle.kind, obstacle.size_m)


def _write(results: Results, scene: Scene, obstacle: ObstacleResult | None, folder: Path) -> None:
    scene_files.write_mesh(scene, folder / "scene.ply")
    scene_files.write_mjcf(scene, folder / "scene.xml")
    if (results.folder / "terrain.npz").exists():
        points = Terrain.load(results.folder / "terrain.npz").points()
        if len(points):
            scene_files.write_points(points, folder / "points.ply")
    if obstacle:
        scene_files.write_course(course_at(results, scene, obstacle), folder)
    files = sorted(path.name for path in folder.iterdir())
    about = {"format_version": FORMAT_VERSION, "files": files, "obstacle": obstacle and obstacle.model_dump()}
    (folder / INDEX).write_text(json.dumps(about, indent=2))


def _move_in(scratch: Path, folder: Path) -> list[Path]:
    """Replace an earlier export's files, and nobody else's."""
    try:
        earlier = {INDEX, *json.loads((folder / INDEX).read_bytes())["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        earlier = set()
    new, present = {path.name for path in scratch.iterdir()}, {path.name for path in folder.iterdir()}
    if clashes := new & present - earlier:
        raise InputError(f"{folder} has a {min(clashes)} that is not from an earlier export: choose another output.")
    for name in earlier & present - new:
        (folder / name).unlink()
    return [(scratch / name).replace(folder / name) for name in sorted(new)]
