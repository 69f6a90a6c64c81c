"""The main job: from a recording to a results folder."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from analysis import tables
from analysis.comparison import UNITS, Comparison, worst_moments
from analysis.ensembles import rank_causes, with_success
from analysis.findings import Finding
from analysis.folders import replacing
from analysis.options import Options, Progress, quietly
from analysis.outline import outline
from analysis.perception import Rerun, perception_gap
from analysis.results import Interval, Results, Skipped, Summary, load_results, plain_parameters
from analysis.study import Setup, Study, one_blas_thread
from analysis.tuning.proposal import gap_findings, propose
from analysis.tuning.trial import try_ranges
from analysis.twins import Twins
from recorder.errors import MissingChannel
from recorder.reader import read_session
from twin import scan
from twin.parameters import Estimate, Parameters
from twin.ranges import plain_ranges, ranges_yaml

_EXPLAINED_FAILURES = 3


def analyze(
    inputs: Sequence[Path | str],
    out: Path | str,
    options: Options | None = None,
    progress: Progress = quietly,
    keep_session: bool = False,
) -> Results:
    """Analyse one session, or the files of one run. Earlier results in `out` stay whole until the new ones are.

    Results hold the session that they import. One that is given is referred to, or with `keep_session` copied.
    """
    setup, paths, out = Setup.load(options or Options()), [Path(path) for path in inputs], Path(out)
    with replacing(out) as folder, one_blas_thread():
        progress("Importing", 0)
        fingerprint = setup.fingerprint(paths)
        session, left_out = setup.session_file(paths, folder)
        if session.parent != folder and (keep_session or session == out.resolve() / "session.mcap"):
            session = Path(shutil.copyfile(session, folder / "session.mcap"))
        study = Study(read_session(session), setup)
        summary = outline(study, paths[0], session.name if session.parent == folder else str(session))
        summary.fingerprint = fingerprint
        summary.findings += [Finding(code="import_note", severity="info", message=text) for text in left_out]
        pool = ThreadPoolExecutor(os.cpu_count())
        try:
            _Review(study, summary, folder, pool, progress).run()
        finally:
            pool.shutdown(cancel_futures=True)
        (folder / "summary.json").write_text(summary.model_dump_json(indent=1), encoding="utf-8")
    progress("Done", 1)
    return load_results(out)


@dataclass(frozen=True)
class _Followed:
    """What is kept of a twin's way along the run, once its table is written."""

    comparison: Comparison
    height_maps: list[tuple[np.ndarray, np.ndarray]]


class _Review:
    """Takes a study through its stages, and writes down what each gives."""

    def __init__(self, study: Study, summary: Summary, folder: Path, pool: Executor, progress: Progress) -> None:
        self.study, self.summary, self.folder, self.pool, self.progress = study, summary, folder, pool, progress
        self.followed: dict[str, _Followed] = {}
        self.reproducing: dict[str, Estimate] = {}

    def run(self) -> None:
        checks = self.pool.submit(lambda: self.study.checks)
        with self._stage("joint signals", "Reading the session", 0.1):
            self._write("joints", tables.joints_tables(self.study.session, self.study.attempts))
        with self._stage("measured motion and terrain", "Measuring motion and terrain", 0.12):
            self._measure()
        self.summary.findings += checks.result()
        with self._stage("policy on the logs", "Running the policy on the logs", 0.35):
            self._estimate()
        with self._stage("identification", "Identifying the robot", 0.4):
            self._identify()
        with self._stage("closed-loop twins", "Running the twins", 0.6):
            self._run_twins()
        with self._stage("comparison of estimates", "Comparing", 0.85):
            self._compare()
        with self._stage("height maps", "Writing the results", 0.95):
            self._map_heights()
        self._propose()

    @contextmanager
    def _stage(self, analysis: str, doing: str, done: float) -> Iterator[None]:
        self.progress(doing, done)
        try:
            yield
        except MissingChannel as lack:
            self.summary.skipped.append(Skipped(analysis=analysis, reason=str(lack)))

    def _write(self, name: str, pieces: Iterable[pd.DataFrame]) -> None:
        tables.write_table(self.folder / f"{name}.parquet", pieces)

    def _measure(self) -> None:
        study, measured = self.study, self.study.measured
        self._write("measured", tables.measured_tables(measured, study.attempts))
        self.summary.findings += [
            Finding(code="motion_note", severity="info", message=n) for n in measured.motion.notes
        ]
        if study.hanging:
            return
        measured.terrain.save(self.folder / "terrain.npz")
        scene = measured.terrain.scene()
        np.savez(self.folder / "scene.npz", centre=scene.centre, half=scene.half, quat_xyzw=scene.quat_xyzw)
        self.summary.obstacles = study.obstacles
        self.summary.moments += measured.falls(study.obstacles)
        if not study.session.depth:
            lack = Skipped(analysis="terrain beyond the footholds, and the camera", reason="the session has no depth")
            self.summary.skipped.append(lack)

    def _estimate(self) -> None:
        policy = self.study.policy
        policy.copy_to(self.folder / "policy")
        self.summary.policy, self.summary.policy_name = "policy", policy.name
        self._write("estimated", [tables.estimated_table(self.study.runs)])

    def _identify(self) -> None:
        found = self.study.identification
        self.summary.findings += found.findings
        self.summary.metrics |= found.metrics
        if len(found.replay):
            self._write("actions_replay", [found.replay])

    def _run_twins(self) -> None:
        study, twins, robots = self.study, self.study.twins, self.study.robots
        both = {"twin_as_trained": (twins.as_trained(), robots.nominal), "twin_as_fitted": (twins, robots.fitted)}
        following = {name: self.pool.submit(self._follow, name, *twin) for name, twin in both.items()}
        tried = self.summary.obstacles = []
        for obstacle in self.pool.map(partial(with_success, twins, robots), study.obstacles):
            tried.append(obstacle)
            self.progress("Running the twins", 0.6 + 0.2 * len(tried) / len(study.obstacles))
        # Only a failure that the fitted twin shares can be explained by changing that twin.
        shared = [o for o in tried if o.outcome != "cleared" and o.success_as_fitted not in (None, 1)]
        for obstacle in shared[:_EXPLAINED_FAILURES]:
            self.progress("Looking for the cause of a failure", 0.8)
            obstacle.causes = rank_causes(twins, robots, obstacle, study.session.depth, self.pool)
        self.followed = {name: future.result() for name, future in following.items()}

    def _follow(self, name: str, twins: Twins, parameters: Parameters) -> _Followed:
        kept = _Followed(self._comparison(), [])

        def pieces() -> Iterator[pd.DataFrame]:
            for stretch, trace in enumerate(twins.follow(parameters, self.study.obstacles)):
                kept.comparison.add(trace.beliefs)
                if name == "twin_as_fitted":
                    kept.height_maps.append((trace.time, trace.beliefs.reference["height_map"]))
                yield tables.trace_table(trace, stretch)

        self._write(name, pieces())
        return kept

    def _comparison(self) -> Comparison:
        return Comparison(self.study.obstacles, self.study.policy.grid, self.study.policy.period_s)

    def _compare(self) -> None:
        study, policy = self.study, self.study.policy
        field = {attempt: study.measured.beliefs(policy, run) for attempt, run in study.runs.items()}
        if not any(one.estimated for one in field.values()):
            raise MissingChannel(f"{policy.name} gives no estimates")
        places = {"field": self._comparison()}
        for beliefs in field.values():
            places["field"].add(beliefs)
        places |= {name.removesuffix("_as_trained"): one.comparison for name, one in self.followed.items()}
        table = pd.concat([part for where, one in places.items() if len(part := one.table(where))])
        self._write("comparison", [table])
        whole = table[(table["by"] == "all") & table["signal"].isin(UNITS)][["signal", "where", "rmse"]].to_numpy()
        self.summary.metrics |= {f"{signal}_rmse_{where}{UNITS[signal]}": error for signal, where, error in whole}
        self.summary.moments += worst_moments(list(field.values()))
        longest = max(field, key=lambda attempt: len(field[attempt].time))
        self._perceive(Rerun.hardest(study.measured, policy, study.runs[longest], field[longest], study.seed))

    def _perceive(self, rerun: Rerun) -> None:
        # Some noise or other would reproduce a bug's errors too, and pass for a range that mends it.
        sound = all(finding.severity != "fault" for finding in self.study.checks)
        perception = perception_gap(rerun, self.study.robots, search=sound)
        self.summary.metrics |= perception.metrics
        self.summary.findings += perception.findings
        self.reproducing = {name: Estimate.normal(value, 0) for name, value in perception.reproduces.items()}

    def _map_heights(self) -> None:
        study, policy = self.study, self.study.setup.policy
        if study.hanging:
            raise MissingChannel("the robot hangs")
        runs = {}
        with suppress(MissingChannel):
            runs = study.runs
        cells, fitted = policy.grid if policy else scan.DEFAULT_GRID, self.followed.get("twin_as_fitted")
        maps = tables.height_maps(study.measured, cells, runs, fitted.height_maps if fitted else [])
        np.savez(self.folder / "height_maps.npz", allow_pickle=False, **maps)

    def _propose(self) -> None:
        summary, robots, trained = self.summary, self.study.robots, self.study.trained_ranges
        summary.parameters = {name: Interval.of(estimate) for name, estimate in robots.estimates.items()}
        summary.reproducing = {name: Interval.of(estimate) for name, estimate in self.reproducing.items()}
        summary.nominal, summary.fitted = plain_parameters(robots.nominal), plain_parameters(robots.fitted)
        summary.trained_ranges = None if trained is None else plain_ranges(trained)
        summary.findings += gap_findings(robots.estimates, trained, robots.nominal)
        summary.findings.sort(key=lambda finding: ("fault", "warning", "info").index(finding.severity))
        summary.moments.sort(key=lambda moment: moment.time)
        proposed = propose([robots.estimates, self.reproducing], trained, robots.nominal)
        (self.folder / "ranges.yaml").write_text(ranges_yaml(proposed), encoding="utf-8")
        with suppress(MissingChannel):
            held_out, backend = self.study.identification.held_out, self.study.setup.backend
            summary.metrics |= try_ranges(held_out, trained, proposed, robots.nominal, backend, self.study.seed)
