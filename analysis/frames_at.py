"""Depth at one moment, three ways: as recorded, as the policy took it in, and as the twin renders it."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from analysis import tables
from analysis.results import Results
from analysis.what_if import stored_policy, stored_session
from policies.depth import prepare_depth
from recorder.errors import InputError
from twin.depth import render
from twin.parameters import batch
from twin.robot import robot_of

_SIGHT_M = 10.0


@dataclass(frozen=True)
class DepthFrames:
    """Each is None where the results do not allow it."""

    raw: np.ndarray | None = None
    """Metres, NaN where the camera gave no data."""
    policy: np.ndarray | None = None
    """In the network's own units."""
    twin: np.ndarray | None = None
    """Metres, NaN where the rebuilt scene has nothing: from the measured pose, through the calibrated camera."""


class DepthViews:
    def __init__(self, results: Results) -> None:
        self.results, self.depth, self.spec = results, stored_session(results).depth, None
        with suppress(InputError):
            self.spec = stored_policy(results)[0].manifest.depth
        measured = results.table("measured")
        self.motion = None if measured is None else tables.stored_motion(measured)
        self.robot, self.camera = robot_of(results.robot), batch(results.fitted, 1)

    def at(self, time: float) -> DepthFrames:
        """The frame that the policy had by then, going by the depth's mean age."""
        if not self.depth:
            return DepthFrames()
        exposed = self.depth.time - self.camera["camera_stamp_offset_s"].item()
        index = int(np.abs(exposed - time + self.camera["depth_age_s"].item()).argmin())
        raw, twin, scene = next(self.depth.metres([index])), None, self.results.scene
        if self.motion and scene:
            state, optics = self.motion.at(exposed[[index]]), self.depth.intrinsics
            aspect = optics.width / optics.fx / (optics.height / optics.fy)
            twin = render(self.robot, scene.near(state.position, _SIGHT_M), state, self.camera, raw.shape, aspect)[0]
            twin[np.isinf(twin)] = np.nan
        return DepthFrames(np.where(raw > 0, raw, np.nan), prepare_depth(self.spec, raw) if self.spec else None, twin)
