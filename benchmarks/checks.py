"""How often the checks name a planted fault, and how often they accuse a sound run.

python -m benchmarks.checks [--policy POLICY] [--seeds 0 1 2] [--only FAULT...] [--clean SESSION...]
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from analysis.checks import policy_checks, raw_checks
from analysis.findings import Finding
from benchmarks.deployment import Deployment
from benchmarks.faults import FAULTS
from policies.logged import replay_logged
from policies.runtime import Policy, load_policy
from recorder.reader import read_session
from recorder.session import Session
from twin.attempts import find_attempts
from twin.clock import align
from twin.robot import load_robot, robot_of


def check(session: Session, policy: Policy) -> list[Finding]:
    session, robot = align(session), robot_of(session.robot)
    attempts = find_attempts(session)
    runs = {attempt.index: replay_logged(policy, robot, session, attempt) for attempt in attempts}
    return raw_checks(session, robot) + policy_checks(session, robot, policy, attempts, runs)


def planted(name: str | None, policy: Policy, seed: int) -> Session:
    with tempfile.TemporaryDirectory() as scratch:
        deployment = Deployment(policy, load_robot("lite3"), seed, Path(scratch))
        if name:
            FAULTS[name].plant(deployment)
        return deployment.run()


def begun_late(session: Session, seconds: float) -> Session:
    """As if the recording had started this much later."""
    start, depth = session.channels["joints"].time[0] + seconds, session.depth
    channels = {name: channel.rows(channel.time >= start) for name, channel in session.channels.items()}
    return replace(session, channels=channels, depth=depth and depth.rows(depth.time >= start))


def without(session: Session, *signals: str) -> Session:
    """A controller's log that lacks these columns."""
    log = session.channels["policy"]
    kept = {name: rows for name, rows in log.signals.items() if name not in signals}
    return replace(session, channels=session.channels | {"policy": replace(log, signals=kept)})


def targets_only(session: Session) -> Session:
    channels = dict(session.channels)
    log = channels.pop("policy")
    return replace(session, channels=channels | {"operator": replace(log, signals={"command": log["command"]})})


def rows_lost(session: Session) -> Session:
    log = session.channels["policy"]
    return replace(session, channels=session.channels | {"policy": log.rows(np.arange(len(log)) % 170 != 120)})


POORER_LOGS = {
    "no tick": lambda session: without(session, "tick"),
    "no observations": lambda session: without(session, "observation"),
    "no frame numbers": lambda session: without(session, "depth_frame"),
    "commands and actions": lambda session: without(session, "tick", "observation", "depth_frame"),
    "targets only": targets_only,
    "rows lost": rows_lost,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", default="lite3_pie")
    parser.add_argument("--seeds", type=int, nargs="*", default=range(3))
    parser.add_argument("--only", nargs="+", choices=FAULTS, default=FAULTS)
    parser.add_argument(
        "--clean", nargs="+", type=Path, default=[], help="sound sessions; `vendor` in a name marks that policy"
    )
    parser.add_argument("--messages", action="store_true")
    options = parser.parse_args()
    seeing, blind = load_policy(options.policy), load_policy("lite3_vendor_ppo")
    named = alone = total = 0
    for name in options.only:
        fault = FAULTS[name]
        for seed in options.seeds:
            policy = seeing if fault.needs_depth or seed % 2 else blind
            findings = check(planted(name, policy, seed), policy)
            others = sorted({f.code for f in findings if f.severity == "fault"} - {fault.code})
            found = any(finding.code == fault.code for finding in findings)
            named, alone, total = named + found, alone + (found and not others), total + 1
            print(f"{name:28} {seed:3} {'named' if found else 'MISSED':7} {' '.join(others)}", flush=True)
            for finding in findings if options.messages else []:
                print(f"    {finding.severity} {finding.code}: {finding.message}")
    print(f"Named: {named} of {total}; with no other fault beside it: {alone}.")
    for index, path in enumerate(options.clean):
        session = read_session(path)
        parts = {"whole": session, "begun late": begun_late(session, 2.3 + 0.17 * index)}
        for label, part in (parts | {label: poorer(session) for label, poorer in POORER_LOGS.items()}).items():
            began = time.process_time()
            findings = check(part, blind if "vendor" in path.name else seeing)
            told = " ".join(f"{finding.severity}:{finding.code}" for finding in findings)
            print(f"{path.stem:20} {label:20} {time.process_time() - began:5.2f} CPU-s  {told}", flush=True)


if __name__ == "__main__":
    main()
