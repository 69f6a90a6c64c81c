"""From a session and its motion to the camera's calibration and the terrain, one stretch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from recorder.session import Depth, Session
from twin.motion.trajectory import Motion
from twin.parameters import Estimate
from twin.robot import Robot
from twin.terrain import calibration
from twin.terrain.boxes import REACH_M
from twin.terrain.camera import STAMP, WARP, Camera, warp_terms
from twin.terrain.drift import Drift, corrected
from twin.terrain.footholds import find_footholds
from twin.terrain.grid import Grid
from twin.terrain.ground import Ground, free_space
from twin.terrain.image_quality import ImageQuality
from twin.terrain.maps import LocalMap, Terrain
from twin.terrain.matching import Views
from twin.terrain.registration import Registration, tilt_std
from twin.terrain.stretches import MOST_TRAVEL_M, Stretch, cut, key_times, trusted
from twin.terrain.surfels import Surfels, reduce_frames, without_legs
from twin.terrain.votes import count_votes

_QUALITY_FRAMES = 20
_STAMP_SLACK_S = 0.05
_LEAST_FRAMES = 3


@dataclass(frozen=True)
class Survey:
    motion: Motion
    """Refined with depth."""
    terrain: Terrain
    camera: dict[str, Estimate]
    """Empty without depth."""


def survey(session: Session, robot: Robot, motion: Motion) -> Survey:
    """`session` is on one clock. Where it has no depth, the terrain is what the feet stood on."""
    stamps = np.empty(0) if session.depth is None else session.depth.time
    sound, restarts = trusted(motion)
    time, frame = key_times(motion, stamps, restarts)
    has_depth = session.depth is not None and np.count_nonzero(frame >= 0) >= _LEAST_FRAMES
    eyes = _Eyes(session.need_depth(), robot, frame) if has_depth else None
    drift, position = Drift(time, np.zeros((len(time), 6))), motion.at(time).position
    maps, span = [], np.concatenate([[-np.inf], time[1:], [np.inf]])
    for stretch in cut(position, np.searchsorted(time, restarts, "right")):
        context = span[stretch.context.start], span[stretch.context.stop]
        if stretch.own.start:
            drift.carry_on(stretch.own.start, position[stretch.own.start - 1 : stretch.context.stop])
        seen = eyes.register(stretch, _between(motion, *context), drift) if eyes else None
        nearby = _corrected(_between(sound, *context), drift)
        if seen:
            # A tumble's frames help to follow the robot, but would smear the map.
            unsound = np.isnan(np.interp(time[stretch.context], nearby.time, nearby.velocity_std[:, 0]))
            seen[0].disparity[unsound] = np.nan
        own = _between(nearby, span[stretch.own.start], span[stretch.own.stop])
        ground, path = _ground(robot, nearby, own, seen), np.column_stack([own.time, own.state.position[:, :2]])
        maps.append(LocalMap.of(ground, path, joined=stretch.context.start < stretch.own.start))
    return Survey(_corrected(motion, drift), Terrain(maps), eyes.estimates(session, motion) if eyes else {})


Seen = tuple[Surfels, np.ndarray, np.ndarray]
"""Frames with the warp and the legs taken out, and each one's optical centre and axes in the world."""


class _Eyes:
    """The camera, as it becomes known from one stretch to the next."""

    def __init__(self, depth: Depth, robot: Robot, frame: np.ndarray) -> None:
        self.depth, self.robot, self.frame = depth, robot, frame
        self.camera = Camera.described(robot.description)
        self.quality, self.nearest_m = ImageQuality(depth.intrinsics, depth.metres_per_count), np.inf
        recorded = frame[frame >= 0]
        self.inspect = set(recorded[:: max(1, len(recorded) // _QUALITY_FRAMES)])

    def register(self, stretch: Stretch, motion: Motion, drift: Drift) -> Seen:
        """Updates the camera, and `drift` from the stretch's start on."""
        stamps, twist = drift.time[stretch.context], drift.twist[stretch.context]
        surfels = reduce_frames(self._images(self.frame[stretch.context]), self.depth.intrinsics)
        self.nearest_m = min(self.nearest_m, surfels.nearest_m())
        held = stretch.own.start - stretch.context.start
        masked, _, axes = self._seen(surfels, stamps, motion, twist)
        problem = Registration(Views(masked, axes), stamps, motion, find_footholds(motion, self.robot), held)
        self.camera, twist[:] = problem.solve(self.camera, twist)
        warp = (warp_terms(surfels.left, surfels.up) @ self.camera.vector[WARP]).astype(np.float32)
        return self._seen(replace(surfels, disparity=surfels.disparity - warp), stamps, motion, twist)

    def estimates(self, session: Session, motion: Motion) -> dict[str, Estimate]:
        found = calibration.mount_estimates(self.camera, tilt_std(motion)) | self.quality.estimates(self.nearest_m)
        found["camera_horizontal_fov_deg"] = calibration.field_of_view(self.depth)
        return found | {"depth_age_s": calibration.depth_age(session, self.depth, found["camera_stamp_offset_s"])}

    def _seen(self, surfels: Surfels, stamps: np.ndarray, motion: Motion, twist: np.ndarray) -> Seen:
        state = corrected(motion.at(stamps - self.camera.vector[STAMP]), twist)
        eye, axes = self.camera.pose(state)
        return without_legs(surfels, self.robot, state, eye, axes), eye, axes

    def _images(self, frames: np.ndarray) -> Iterator[np.ndarray]:
        recorded, intrinsics = self.depth.metres(frames[frames >= 0].tolist()), self.depth.intrinsics
        for frame in frames:
            image = next(recorded) if frame >= 0 else np.zeros((intrinsics.height, intrinsics.width), np.float32)
            if frame in self.inspect:
                self.inspect.remove(frame)
                self.quality.see(image)
            yield image


def _ground(robot: Robot, nearby: Motion, own: Motion, seen: Seen | None) -> Ground:
    # A jump of the measured position must not make a map of acres.
    position = own.state.position
    grid = Grid.around(position[np.linalg.norm(position - position[0], axis=1) < 1.5 * MOST_TRAVEL_M], REACH_M)
    known = nearby.state[np.isfinite(nearby.velocity_std).all(1)]
    free = free_space(grid, np.concatenate([known.feet(robot).reshape(-1, 3), known.position]))
    ground = Ground.seen(grid, count_votes(grid, *seen, free)) if seen else Ground.unseen(grid, free)
    return ground.trodden(find_footholds(nearby, robot))


def _between(motion: Motion, start: float, end: float) -> Motion:
    """With a little to spare at each end, since frames are exposed before they are stamped."""
    first, stop = np.searchsorted(motion.time, [start - _STAMP_SLACK_S, end + _STAMP_SLACK_S])
    rows = slice(max(first - 1, 0), stop + 1)
    per_row = {name: getattr(motion, name)[rows] for name in ("time", "state", "velocity_std", "contact", "slipping")}
    return replace(motion, **per_row)


def _corrected(motion: Motion, drift: Drift) -> Motion:
    return replace(motion, state=corrected(motion.state, drift.at(motion.time)))
