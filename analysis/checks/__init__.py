"""Bug or gap? The checks that come before any fit. Each skips quietly what the session's channels do not allow."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import numpy as np

from analysis.checks import camera, drives, loop, sensors
from analysis.checks.network import NetworkCheck
from analysis.checks.observations import ObservationCheck
from analysis.checks.targets import check_targets
from analysis.findings import Finding
from policies.logged import LoggedRun, as_logged, logged_action, previous_action
from policies.observation import ObservationBuilder, newest_observation
from policies.runtime import Policy
from policies.steps import Steps, logged_steps
from recorder.errors import MissingChannel
from recorder.session import Session
from twin.attempts import Attempt
from twin.robot import Robot

_RAW_CHECKS = (
    sensors.check_imu,
    sensors.check_imu_sizes,
    sensors.check_frozen,
    sensors.check_joint_range,
    sensors.check_joint_rates,
    sensors.check_joint_zeros,
    drives.check_drives,
    camera.check_frames,
)
_FEWEST_STEPS = 5


def raw_checks(session: Session, robot: Robot) -> list[Finding]:
    """What the sensors and the drives show by themselves. The session must be on one clock."""
    return _gathered(check(session, robot) for check in _RAW_CHECKS)


def policy_checks(
    session: Session, robot: Robot, policy: Policy, attempts: list[Attempt], runs: Mapping[int, LoggedRun]
) -> list[Finding]:
    """The deployment against the manifest. `runs` holds `replay_logged` by attempt index, where that was possible.

    A finding is told for the first attempt that shows it.
    """
    findings = _gathered([camera.check_field_of_view(session, policy), camera.check_prepared(session, policy)])
    for attempt in attempts:
        told = {(finding.code, finding.severity) for finding in findings}
        with suppress(MissingChannel):
            checks = _attempt_checks(session, robot, policy, attempt, runs, told)
            findings += [finding for finding in _gathered(checks) if (finding.code, finding.severity) not in told]
    return findings


def _attempt_checks(
    session: Session, robot: Robot, policy: Policy, attempt: Attempt, runs: Mapping[int, LoggedRun], told: set
) -> Iterator[Iterable[Finding]]:
    builder, steps = ObservationBuilder(policy.manifest, robot.joints), logged_steps(session, attempt)
    if len(steps) < _FEWEST_STEPS:
        return
    run, earlier = runs.get(attempt.index), runs.get(attempt.index - 1)
    action = logged_action(builder, steps)
    last_action = previous_action(builder, steps, action, attempt)
    logged = newest_observation(policy.manifest.observation, steps.observation)
    unbroken = _unbroken(builder, steps, logged, last_action)
    if session.has("policy") or (run and run.drove):
        yield loop.check_timing(session, policy.period_s, steps, unbroken)
    yield loop.check_gains(session, builder, steps)
    intake = _gathered([camera.check_intake(session, policy, steps)])
    yield intake
    if logged is not None:
        found = ObservationCheck(session, builder, steps, logged, last_action).findings()
        only_the_log = run and run.drove and not np.array_equal(run.observation, logged)
        yield map(_only_in_the_log, found) if only_the_log else found
    elif steps.observation is not None:
        yield [_other_width(policy, steps)]
    if np.isfinite(steps.action).all():
        yield check_targets(session, builder, steps)
    yield loop.check_inputs(session, builder, steps, action)

    run = run if run and run.drove else as_logged(policy, robot, session, attempt)
    diagnosed = any((code, "fault") in told for code in NetworkCheck.CODES)
    if np.isfinite(run.observation).all() and np.isfinite(action).all() and not diagnosed:
        known = run.intake.recorded if run.intake else np.ones(len(steps), bool)
        known = known & all(finding.code not in {"depth_rate", "depth_unmatched"} for finding in intake)
        memory = attempt.memory_known, earlier.last_memory() if earlier else None
        yield NetworkCheck(session, run, logged, action, np.append(True, unbroken), known, *memory).findings()


def _unbroken(builder: ObservationBuilder, steps: Steps, logged: np.ndarray | None, last: np.ndarray) -> np.ndarray:
    """Per interval: the log lost no step in it. After a lost one, the last action is not the previous row's."""
    long = np.diff(steps.time) > 1.5 * steps.period_s
    for term, place in builder.layout:
        if term.name == "last_action" and logged is not None and not term.components:
            differs = abs(logged[1:, place] - builder.offset[place] - last[1:] * builder.scale[place]).max(1) > 1e-3
            return ~(long & differs) if differs[~long].mean() < 0.1 else np.ones_like(long)
    return np.ones_like(long)


def _only_in_the_log(finding: Finding) -> Finding:
    return Finding(
        code="observation_logged_differently",
        severity="warning",
        message=f"{finding.message} Yet the right values give the logged actions, so only the log differs.",
        fix="Log the very array that goes into the network.",
        time=finding.time,
    )


def _other_width(policy: Policy, steps: Steps) -> Finding:
    assert steps.observation is not None
    return Finding(
        code="observation_width",
        severity="warning",
        message=f"The logged observations have {steps.observation[0].size} values, and one of {policy.name} has "
        f"{policy.manifest.observation.size}, so they could not be checked.",
        fix="Log the newest observation, or the whole history input. Check that --policy is the policy that ran.",
        time=steps.time[0],
    )


def _gathered(checks: Iterable[Iterable[Finding]]) -> list[Finding]:
    """One mistake may show in several places, as a joint order does. It makes one finding."""
    findings: list[Finding] = []
    with suppress(MissingChannel):
        for check in checks:
            with suppress(MissingChannel):
                findings.extend(check)
    merged: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        first = merged.setdefault((finding.code, finding.severity), finding)
        if first is not finding:
            merged[finding.code, finding.severity] = first.model_copy(
                update={"message": f"{first.message} {finding.message}"}
            )
    return list(merged.values())
