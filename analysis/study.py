"""One session and what follows from it. Each stage runs when it is first needed, and once."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

from analysis.checks import policy_checks, raw_checks
from analysis.ensembles import Robots
from analysis.findings import Finding
from analysis.identify import Identification, identify
from analysis.identify.stages import with_estimates
from analysis.measured import Measured
from analysis.options import Options
from analysis.results import ObstacleResult
from analysis.tuning.saved import read_ranges
from analysis.twins import Twins
from policies.logged import LoggedRun, replay_logged
from policies.runtime import Policy, load_policy
from recorder.errors import InputError, MissingChannel
from recorder.importers import import_files
from recorder.reader import is_session, read_session
from recorder.session import Session
from twin.attempts import Attempt, find_attempts
from twin.clock import align
from twin.controller import Controller
from twin.motion.measure import measure_motion
from twin.parameters import Estimate, Parameters, nominal
from twin.replay.commands import hangs
from twin.robot import Robot, robot_of
from twin.simulators.choice import backend
from twin.simulators.interface import Backend
from twin.terrain.obstacles import find_obstacles
from twin.terrain.survey import Survey, survey


@dataclass(frozen=True)
class Setup:
    """The user's options with their files loaded, so that a bad one is refused before any work."""

    options: Options
    policy: Policy | None
    backend: Backend

    @classmethod
    def load(cls, options: Options) -> "Setup":
        if options.mass_kg is not None and not 0 < options.mass_kg < np.inf:
            raise InputError(f"The weighed mass must be a positive number of kilograms, not {options.mass_kg}.")
        policy = load_policy(options.policy, options.allow_torchscript) if options.policy else None
        return cls(options, policy, backend(options.sim, options.isaac_python))

    def fingerprint(self, inputs: list[Path]) -> str:
        """Changes whenever an input file, the policy or an option does."""
        options = self.options
        named = [Path(path) for path in (options.robot, options.map_file, options.mocap, options.ranges) if path]
        # A run's folder holds its bags and depth images one level down.
        files = [file for path in [*inputs, *named] for file in (path, *path.glob("*"), *path.glob("*/*"))]
        stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(files) if file.is_file()]
        policy = self.policy and self.policy.fingerprint
        return hashlib.sha256(repr((version("pie-twin"), options.absolute(), policy, stamps)).encode()).hexdigest()

    def session_file(self, inputs: list[Path], scratch: Path) -> tuple[Path, list[str]]:
        """The input itself if it is a session, or else its import into `scratch`; and what the import left out."""
        options = self.options
        if (
            len(inputs) == 1
            and inputs[0].is_file()
            and is_session(inputs[0])
            and not (options.mocap or options.map_file or options.robot)
        ):
            return inputs[0].resolve(), []
        report = import_files(
            inputs, scratch / "session.mcap", options.robot, options.map_file, options.mocap, drafts=Path.cwd()
        )
        return scratch / "session.mcap", [
            f"{source.path.name}: {note}" for source in report.sources for note in source.notes
        ]


class Study:
    """A stage that the session's channels do not allow raises `MissingChannel`."""

    def __init__(self, session: Session, setup: Setup) -> None:
        self.session, self.setup, self.seed = align(session), setup, setup.options.seed
        robot = robot_of(session.robot)
        self.robot: Robot = setup.policy.robot_as_trained(robot) if setup.policy else robot
        self._policy = policy = copy(setup.policy)
        self.nominal: Parameters = policy.nominal(self.robot) if policy else nominal(self.robot)
        self.trained_ranges = policy.trained_ranges if policy else None
        if setup.options.ranges:
            self.trained_ranges = read_ranges(setup.options.ranges, self.robot, self.nominal)
            if policy:
                # The twin as trained, and the checks, go by these ranges too.
                policy.trained_ranges = self.trained_ranges
                self.nominal = policy.nominal(self.robot)

    @property
    def policy(self) -> Policy:
        if not self._policy:
            raise MissingChannel("no policy was given")
        return self._policy

    @property
    def hanging(self) -> bool:
        return hangs(self.session)

    @cached_property
    def attempts(self) -> list[Attempt]:
        return find_attempts(self.session)

    @cached_property
    def runs(self) -> dict[int, LoggedRun]:
        """The policy on the logged data, by attempt."""
        return {a.index: replay_logged(self.policy, self.robot, self.session, a) for a in self.attempts}

    @cached_property
    def checks(self) -> list[Finding]:
        findings = raw_checks(self.session, self.robot)
        with suppress(MissingChannel):
            findings += policy_checks(self.session, self.robot, self.policy, self.attempts, self.runs)
        return findings

    @cached_property
    def survey(self) -> Survey:
        return survey(self.session, self.robot, measure_motion(self.session, self.robot))

    @cached_property
    def measured(self) -> Measured:
        return Measured(self.robot, self.survey.motion, self.survey.terrain)

    @cached_property
    def obstacles(self) -> list[ObstacleResult]:
        commanded = [name for name in ("policy", "operator") if self.session.has(name, "command")]
        command = self.session.channels[commanded[0]] if commanded else None
        found = find_obstacles(self.measured.terrain, self.measured.motion, self.robot, self.attempts, command)
        return [ObstacleResult(**vars(obstacle) | {"goal": obstacle.goal.tolist()}) for obstacle in found]

    def _need_sound_signals(self) -> None:
        if blocking := sorted({finding.code for finding in self.checks if finding.blocks_fit}):
            raise MissingChannel(f"a fit would absorb the fault and mislead ({', '.join(blocking)})")

    @cached_property
    def identification(self) -> Identification:
        self._need_sound_signals()
        motion = terrain = None
        with suppress(MissingChannel):
            motion, terrain = self.measured.motion, self.measured.terrain
        known = self.session, self.robot, motion, terrain, self.attempts, self.nominal
        return identify(*known, self.setup.backend, self.mass_kg, self.seed, self.controller)

    @property
    def controller(self) -> Controller | None:
        """For its gains and default pose."""
        return self.policy.controller(self.robot, 1) if self.setup.policy else None

    @property
    def mass_kg(self) -> float | None:
        """The option, or else what was noted at the recording."""
        noted = self.session.metadata.get("mass_kg")
        try:
            return self.setup.options.mass_kg or (float(noted) if noted else None)
        except ValueError as error:
            raise InputError(f"The session's mass_kg, {noted!r}, is not a number: give --mass.") from error

    @cached_property
    def robots(self) -> Robots:
        estimates: dict[str, Estimate] = {}
        with suppress(MissingChannel):
            self._need_sound_signals()
            estimates |= self.survey.motion.calibration | self.survey.camera
        with suppress(MissingChannel):
            estimates |= self.identification.estimates
        fitted = with_estimates(self.nominal, estimates)
        return Robots(self.nominal, self.trained_ranges or {}, fitted, estimates)

    @cached_property
    def twins(self) -> Twins:
        policy, runs = self.policy, self.runs
        if self.hanging:
            raise MissingChannel("the robot hangs, so there is no ground to run on")
        if not all(np.isfinite(run.command).all() for run in runs.values()):
            raise MissingChannel("the session has no policy.command or operator.command")
        return Twins(
            self.robot, policy, self.measured.motion, self.measured.terrain, runs, self.setup.backend, self.seed
        )


def one_blas_thread() -> threadpool_limits:
    """Our systems are too small to gain from more, and on a busy machine BLAS threads spin for many times as long."""
    return threadpool_limits(1, "blas")


@contextmanager
def opened(inputs: list[Path], options: Options) -> Iterator[Study]:
    """A study of a session, or of files that are imported for as long as it lasts."""
    setup = Setup.load(options)
    with TemporaryDirectory() as scratch, one_blas_thread():
        yield Study(read_session(setup.session_file(inputs, Path(scratch))[0]), setup)
