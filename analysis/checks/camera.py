"""Did the camera deliver, and did the policy take its frames in on time?"""

from collections.abc import Iterator
from math import prod

import numpy as np

from analysis.checks.sensors import moves
from analysis.checks.wording import longest, spread_out, when
from analysis.findings import Finding, Severity
from policies.depth import prepare_depth
from policies.manifest import DepthInput
from policies.runtime import Policy
from policies.steps import Steps, logged_intake
from policies.variants import closest_depth
from recorder.session import Session
from twin.robot import Robot

_LOOK_EVERY_S = 0.25
_FROZEN_S = 0.4
_USUAL_OLDEST_S, _STALE_MARGIN_S = 0.15, 0.06


def check_frames(session: Session, robot: Robot) -> Iterator[Finding]:
    depth = session.need_depth()
    looked = np.unique(depth.time // _LOOK_EVERY_S, return_index=True)[1]
    time, same, blank, before = depth.time[looked], [], [], None
    for frame in depth.read(looked.tolist()):
        blank.append(np.count_nonzero(frame) < 0.02 * frame.size)
        same.append(not blank[-1] and before is not None and np.array_equal(frame, before))
        before = frame
    frozen, empty = longest(np.array(same, bool)), longest(np.array(blank, bool))
    if frozen.stop:
        start, end = time[frozen.start - 1], time[frozen.stop - 1]
        if (
            end - start > _FROZEN_S
            and session.has("joints", "position")
            and moves(session.channels["joints"], start, end)
        ):
            message = f"The camera repeats one image, pixel for pixel, {when(session, start, end)} while the legs move."
            fix = "Check the camera's USB link and driver, and stop the policy when frames stop changing."
            yield Finding(code="depth_frozen", severity="fault", message=message, fix=fix, time=start)
    if empty.stop - empty.start > 8:
        start, end = time[empty.start], time[empty.stop - 1]
        message = f"The depth images hold next to no data {when(session, start, end)}."
        fix = "Check that nothing covers the camera, and that it is not blinded by the sun."
        yield Finding(code="depth_blank", severity="warning", message=message, fix=fix, time=start)


def check_intake(session: Session, policy: Policy, steps: Steps) -> Iterator[Finding]:
    spec = policy.manifest.depth
    if not spec or steps.depth_frame is None:
        return
    held = longest(np.diff(steps.depth_frame) == 0)
    start, end = steps.time[held.start], steps.time[held.stop]
    if end - start > _FROZEN_S and held.stop - held.start > 3 * spec.every_steps:
        message = f"The policy keeps frame {steps.depth_frame[held.start]:.0f} {when(session, start, end)}."
        fix = "Find why the camera's thread stalls, and stop the policy when no new frame comes."
        yield Finding(code="depth_frozen", severity="fault", message=message, fix=fix, time=start)
        return
    gaps = np.diff(np.flatnonzero(np.diff(steps.depth_frame)))
    # A policy that looks at every step sees a camera's frame more than once, which is as good as it can get.
    camera_steps = np.median(np.diff(session.depth.time)) / steps.period_s if session.depth else np.inf
    if len(gaps) > 4 and not 0.75 * spec.every_steps < gaps.mean() < 1.3 * max(spec.every_steps, min(camera_steps, 2)):
        yield Finding(
            code="depth_rate",
            severity="fault",
            message=f"The policy takes in a new frame every {gaps.mean():.1f} steps "
            f"{when(session, *steps.time[[0, -1]])}. It was trained with one every {spec.every_steps}.",
            fix="Advance the depth history by counting policy steps, with the newest frame each time.",
            time=steps.time[0],
        )
    yield from _check_age(session, policy, steps, spec.every_steps)


def _check_age(session: Session, policy: Policy, steps: Steps, every: int) -> Iterator[Finding]:
    depth = session.need_depth()
    intake = logged_intake(depth, steps, every)
    taken = np.flatnonzero(intake.new & intake.recorded)[1:]
    time, age = steps.time[taken], steps.state_time[taken] - depth.time[intake.index[taken]]
    trained = (policy.trained_ranges or {}).get("depth_age_s")
    oldest = _USUAL_OLDEST_S if trained is None else trained.max()
    stale = longest(age > oldest + _STALE_MARGIN_S)
    if len(age) and (age.min() > 5 or np.median(age) < -0.1):
        message = f"The frames that the controller's log names lie {np.median(age):.1f} s from its steps."
        fix = "Log the camera's own frame number, and record the camera on the controller's clock."
        yield Finding(code="depth_unmatched", severity="warning", message=message, fix=fix, time=time[0])
    elif stale.stop - stale.start >= 5:
        yield Finding(
            code="depth_stale",
            severity="fault",
            message=f"Frames are {1000 * np.median(age[stale]):.0f} ms old when the policy takes them in, "
            f"{when(session, *time[stale][[0, -1]])}. "
            f"{'Up to 150 ms is usual' if trained is None else f'Training went up to {1000 * oldest:.0f} ms'}.",
            fix="Take the newest frame and drop the rest: set the camera's queue to one frame.",
            time=time[stale.start],
        )


def check_prepared(session: Session, policy: Policy) -> Iterator[Finding]:
    """The images that the tap saw go into the network, against the raw frames prepared as in training."""
    spec, log, depth = (
        policy.manifest.depth,
        session.need("policy_depth", "prepared", "depth_frame"),
        session.need_depth(),
    )
    if not spec or spec.delay_frames or log["prepared"][0].size % prod(spec.size.shape):
        return
    log = log.rows(spread_out(len(log), 8))
    apart = np.where(depth.number == log["depth_frame"][:, None], abs(depth.time - log.time[:, None]), np.inf)
    if not len(log := log.rows(held := apart.min(1) < 5)):
        return
    raw = np.stack(list(depth.metres(apart.argmin(1)[held].tolist())))
    logged = log["prepared"].reshape(len(log), -1, *spec.size.shape)

    def misfit(spec: DepthInput) -> float:
        """Of the stack's image that is most alike, as a share of the trained range of values."""
        return abs(logged - prepare_depth(spec, raw)[:, None]).mean((0, 2, 3)).min() / span

    span = np.ptp(spec.output_range)
    if (error := misfit(spec)) > 0.005:
        text, best = closest_depth(policy.manifest, misfit)
        message = (
            f"The network's depth input differs from the raw frames, prepared as in training, by {error:.1%} of its "
            f"range {when(session, *log.time[[0, -1]])}."
        )
        message += f" With {text}, {misfit(best):.1%} is left." if misfit(best) < 0.5 * error else ""
        severity: Severity = "fault" if error > 0.02 else "warning"
        fix = "Prepare depth as the manifest's depth section says, step for step."
        yield Finding(code="depth_preparation", severity=severity, message=message, fix=fix, time=log.time[0])


def check_field_of_view(session: Session, policy: Policy) -> Iterator[Finding]:
    if not (spec := policy.manifest.depth):
        return
    lens = session.need_depth().intrinsics
    aspect = (lens.width / lens.fx) / (lens.height / lens.fy)
    if abs(aspect / spec.camera.aspect - 1) > 0.1:
        yield Finding(
            code="camera_aspect",
            severity="warning",
            message=f"The camera's view is {aspect:.2f} times as wide as high ({lens.width} × {lens.height}). "
            f"The policy was trained on {spec.camera.aspect:.2f}, so its images are stretched.",
            fix="Run the camera in a mode of the trained shape.",
        )
