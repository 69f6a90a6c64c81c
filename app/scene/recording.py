"""Results as a Rerun recording."""

from pathlib import Path

import numpy as np
import pandas as pd
import rerun as rr

from analysis.results import CLEARANCE, POSE, Results, per_joint
from analysis.what_if import stored_session
from app.draw.lines import Line, Signals
from app.draw.palette import ESTIMATED, PENS, rgb
from app.draw.plots import VELOCITIES
from app.scene import bodies, layout
from recorder.errors import InputError
from twin import frames
from twin.robot import robot_of
from twin.scan import scan_points

_POSE_PERIOD_S, _DEPTH_PERIOD_S = 0.02, 0.1
_MOST_DEPTH_FRAMES, _DEPTH_WIDTH_PX = 1200, 160
_PLOT_BUCKETS = 20_000
_GROUND, _SHADE_PERIOD_M = (240, 237, 230), 1.6
_COLOURS = {table: rgb(pen.colour) for table, pen in PENS.items()} | {"twin_as_trained": (104, 150, 142)}


def save_recording(results: Results, path: Path) -> None:
    """The timeline counts seconds from the session's start."""
    recorder = _Recorder(results, path)
    robots = {name: poses for name in _COLOURS if (poses := _poses(results, name)) is not None}
    if "measured" in robots:
        recorder.terrain()
        recorder.height_map(robots["measured"])
    camera = "measured" in robots and recorder.camera(robots["measured"])
    real = "Simulated robot" if results.summary.simulated else "Real robot"
    worlds = [
        layout.world_view(real, name, "height_map", "camera")
        if name == "measured"
        else layout.world_view(PENS[name].name, name)
        for name in robots
    ]
    recorder.stream.send_blueprint(layout.blueprint(worlds, camera, recorder.plots()))
    for name, poses in robots.items():
        recorder.robot(name, poses)
    # The meshes come last: the viewer takes in a little between frames, and they make frames slow.
    for name in robots:
        recorder.shapes(name)
    recorder.stream.disconnect()


def _poses(results: Results, name: str) -> pd.DataFrame | None:
    columns = ["time", *POSE, *per_joint("q")]
    table = None if name == "estimated" else results.table(name)
    if table is None or not set(columns) <= set(table):
        return None
    table = table[columns].dropna()
    step = ((table["time"] - results.summary.start) / _POSE_PERIOD_S).round()
    return table[~step.duplicated()].sort_values("time") if len(table) else None


def _pose_at(poses: pd.DataFrame, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = poses["time"].to_numpy()
    quaternions = frames.interpolate_quaternions(time, known, poses[POSE[3:]].to_numpy())
    return frames.interpolate(time, known, poses[POSE[:3]].to_numpy()), frames.matrix(quaternions)


def depth_times(results: Results) -> np.ndarray:
    """Evenly spaced; where a long session cannot have them all, ten times as dense around obstacles and moments."""
    summary = results.summary
    times = np.arange(summary.start, summary.end, _DEPTH_PERIOD_S)
    weight = np.ones(len(times))
    for start, end in [(one.start, one.end) for one in summary.obstacles] + [(m.time,) * 2 for m in summary.moments]:
        weight[slice(*np.searchsorted(times, [start - 1, end + 1]))] = 10
    if len(times) <= _MOST_DEPTH_FRAMES:
        return times
    return np.unique(times[np.searchsorted(weight.cumsum(), np.linspace(0, weight.sum(), _MOST_DEPTH_FRAMES))])


class _Recorder:
    def __init__(self, results: Results, path: Path) -> None:
        self.results, self.robot_model = results, robot_of(results.robot)
        self.stream = rr.RecordingStream("PIE Twin")
        self.stream.save(path)
        self.stream.set_log_time_enabled(False)
        self.stream.send_recording_name(results.summary.name)
        self.stream.log("/world", rr.ViewCoordinates.RIGHT_HAND_Z_UP, static=True)

    def send(self, entity: str, time: np.ndarray, columns: rr.ComponentColumnList) -> None:
        index = rr.TimeColumn(layout.TIMELINE, duration=np.asarray(time) - self.results.summary.start)
        self.stream.send_columns(entity, indexes=[index], columns=columns)

    def robot(self, name: str, poses: pd.DataFrame) -> None:
        # Before a twin starts, it waits where it will start.
        time = np.r_[min(self.results.summary.start, poses["time"].iloc[0]), poses["time"].iloc[1:]]
        for n, moves in enumerate(bodies.shape_poses(self.robot_model, poses)):
            self.send(f"/world/{name}/shapes/{n}", time, moves)
        base = poses[POSE[:3]].to_numpy()
        self.send(f"/world/{name}/focus", time, rr.Transform3D.columns(translation=base))
        strips = np.split(base, np.flatnonzero(np.linalg.norm(np.diff(base, axis=0), axis=1) > 0.15) + 1)
        self.stream.log(f"/world/{name}/path", rr.LineStrips3D(strips, colors=_COLOURS[name], radii=0.003), static=True)

    def shapes(self, name: str) -> None:
        for n, shape in enumerate(bodies.shapes(self.robot_model, _COLOURS[name])):
            self.stream.log(f"/world/{name}/shapes/{n}", shape, static=True)

    def terrain(self) -> None:
        if scene := self.results.scene:
            vertices, triangles = scene.mesh()
            # Level ground is lit alike at any height, so the shade tells the levels apart.
            shade = 0.84 + 0.16 * np.sin(2 * np.pi * np.repeat(scene.corners()[..., 2].max(1), 8) / _SHADE_PERIOD_M)
            ground = bodies.faceted(vertices, triangles, np.outer(shade, _GROUND).astype(np.uint8))
            self.stream.log("/world/terrain", ground, static=True)

    def height_map(self, poses: pd.DataFrame) -> None:
        """Where the policy believes the ground to be."""
        maps = self.results.height_maps
        if not maps or "estimated" not in maps:
            return
        position, world_from_base = _pose_at(poses, maps["time"])
        points = np.dstack([scan_points(position, world_from_base, maps["grid"]), position[:, 2:] + maps["estimated"]])
        known = np.isfinite(maps["estimated"])
        self.stream.log("/world/height_map", rr.Points3D.from_fields(colors=rgb(ESTIMATED), radii=0.014), static=True)
        self.send(
            "/world/height_map", maps["time"], rr.Points3D.columns(positions=points[known]).partition(known.sum(1))
        )

    def camera(self, poses: pd.DataFrame) -> bool:
        try:
            depth = stored_session(self.results).need_depth()
        except InputError:
            return False
        chosen = np.unique(np.searchsorted(depth.time, depth_times(self.results)).clip(max=len(depth) - 1))
        lens, fitted = depth.intrinsics, self.results.fitted
        step = -(-lens.width // _DEPTH_WIDTH_PX)
        images = np.stack([image[::step, ::step].copy() for image in depth.read(chosen.tolist())])
        size = images.shape[:0:-1]
        pinhole = rr.Pinhole(
            resolution=size,
            focal_length=[lens.fx / step, lens.fy / step],
            principal_point=[lens.cx / step + 0.5, lens.cy / step + 0.5],
            camera_xyz=rr.ViewCoordinates.FLU,
            image_plane_distance=0.1,
        )
        look = rr.DepthImage.from_fields(
            format=rr.components.ImageFormat(*size, channel_datatype="U16"),
            meter=1 / depth.metres_per_count,
            colormap="plasma",
            depth_range=[0, 3 / depth.metres_per_count],
        )
        self.stream.log("/world/camera/image", pinhole, static=True)
        self.stream.log("/world/camera/image/depth", look, static=True)
        time = depth.time[chosen]
        buffers = images.view(np.uint8).reshape(len(images), -1)
        self.send("/world/camera/image/depth", time, rr.DepthImage.columns(buffer=buffers))
        position, world_from_base = _pose_at(poses, time)
        mount, rpy = fitted["camera_position_m"], fitted["camera_rpy_deg"]
        eye, axes = position + frames.rotate(world_from_base, mount), world_from_base @ frames.matrix_from_rpy_deg(rpy)
        self.send("/world/camera", time, rr.Transform3D.columns(translation=eye, mat3x3=axes))
        return True

    def plots(self) -> dict[str, str]:
        """The plots' names by their paths."""
        signals, names = Signals(self.results), {}
        wanted = {"vx": f"{VELOCITIES['vx'][0]} (m/s)", CLEARANCE[0]: "Front left foot clearance (m)"}
        if signals.hangs or not signals.line("measured", "vx"):
            wanted = {f"q_{joint}": f"{self.robot_model.joints[joint]} (rad)" for joint in range(3)}
        for column, name in wanted.items():
            for table in ("twin_as_fitted", "measured", "estimated"):
                if line := signals.measured(column) if table == "measured" else signals.line(table, column):
                    names[f"/plots/{column}"] = name
                    self._series(
                        f"/plots/{column}/{table}", line.thinned(_PLOT_BUCKETS), PENS[table].name, _COLOURS[table]
                    )
        return names

    def _series(self, entity: str, line: Line, name: str, colour: tuple[int, ...]) -> None:
        self.stream.log(entity, rr.SeriesLines(colors=colour, names=name, widths=1.2), static=True)
        self.send(entity, line.time + self.results.summary.start, rr.Scalars.columns(scalars=line.values))
