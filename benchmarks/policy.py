"""Rerunning a policy on its own log: error and speed, and time and memory on a long session.

python -m benchmarks.policy SESSION... [--policy POLICY] [--minutes 40]
"""

import argparse
import resource
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from analysis.checks import policy_checks, raw_checks
from policies.logged import replay_logged
from policies.runtime import Policy, load_policy
from recorder.reader import read_session
from recorder.session import Channel, Session
from twin.attempts import Attempt, find_attempts
from twin.clock import align
from twin.robot import robot_of


def repeated(session: Session, attempt: Attempt, times: int) -> tuple[Session, Attempt]:
    """One attempt over and over, as one long one."""
    span = attempt.end - attempt.start + np.median(np.diff(session.channels["policy"].time))

    def later(values: np.ndarray, step: float) -> np.ndarray:
        return (values + step * np.arange(times)[:, None]).ravel()

    def tiled(channel: Channel) -> Channel:
        part = channel.between(attempt.start - 0.005, attempt.start + span - 0.006)
        steps = {"state_time": span, "depth_frame": 10_000}
        signals = {
            name: later(rows, steps[name]) if name in steps else np.concatenate([rows] * times)
            for name, rows in part.signals.items()
        }
        return Channel(later(part.time, span), signals)

    depth = session.depth
    if depth:
        inside = depth.rows((depth.time > attempt.start - 0.2) & (depth.time < attempt.start + span - 0.201))
        depth = inside.rows(np.tile(np.arange(len(inside)), times))
        depth = replace(depth, time=later(inside.time, span), number=later(inside.number, 10_000))
    long = replace(session, channels={name: tiled(channel) for name, channel in session.channels.items()}, depth=depth)
    return long, replace(attempt, end=long.channels["policy"].time[-1])


def measure(name: str, policy: Policy, session: Session, attempts: list[Attempt], compare: bool = True) -> None:
    robot, seconds = robot_of(session.robot), sum(attempt.end - attempt.start for attempt in attempts)
    began = time.process_time()
    runs = {attempt.index: replay_logged(policy, robot, session, attempt) for attempt in attempts}
    replayed = time.process_time()
    raw_checks(session, robot), policy_checks(session, robot, policy, attempts, runs)
    error = max(abs(run.action - run.steps.action).max() for run in runs.values()) if compare else np.nan
    times = f"{seconds / (replayed - began):8.0f} {time.process_time() - replayed:9.2f}"
    print(f"{name:20} {seconds:7.0f} {error:9.1e} {times} {peak_mb():8.0f}", flush=True)


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sessions", nargs="+", type=Path)
    parser.add_argument("--policy", default="lite3_pie")
    parser.add_argument("--minutes", type=float, default=0, help="also repeat the last session for this long")
    options = parser.parse_args()
    policy = load_policy(options.policy)
    print(f"{'session':20} seconds     error  × real  checks, s  peak MB")
    for path in options.sessions:
        session = align(read_session(path))
        attempts = find_attempts(session)
        measure(path.stem, policy, session, attempts)
    if options.minutes:
        times = round(60 * options.minutes / (attempts[0].end - attempts[0].start))
        long, attempt = repeated(session, attempts[0], times)
        print(f"The long session alone: {peak_mb():.0f} MB.")
        measure("repeated", policy, long, [attempt], compare=False)


if __name__ == "__main__":
    main()
