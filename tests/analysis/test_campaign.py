import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from analysis.campaign import run_campaign, separate_runs, success_table
from analysis.options import Options
from analysis.results import ObstacleResult, Results, Summary, load_results
from analysis.simulated import along_x, ordinary_robot, simulate_session
from policies.runtime import load_policy
from recorder.writer import write_session
from twin.robot import load_robot
from twin.scene import Scene

DELAYS = {"a": 0.005, "b": 0.012, "c": 0.02}


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    folder, robot = tmp_path_factory.mktemp("day"), load_robot("lite3")
    for name, delay in DELAYS.items():
        controller, body = (
            load_policy("lite3_vendor_ppo").controller(robot, 1),
            ordinary_robot(robot, action_delay_s=delay),
        )
        session, _ = simulate_session(robot, controller, Scene.floor(), body, 4, along_x(0.6), depth_hz=None)
        write_session(folder / f"{name}.mcap", session)
    return folder


def delays(out, names):
    return {name: load_results(out / name).summary.parameters["action_delay_s"].value for name in names}


def test_a_bad_session_stops_no_other_and_finished_work_is_skipped(day, pietwin, tmp_path):
    (tmp_path / "bad.mcap").write_bytes((day / "c.mcap").read_bytes()[:70])
    runs, out = [day / "a.mcap", tmp_path / "bad.mcap", day / "b.mcap"], tmp_path / "out"

    assert "bad.mcap" in pietwin("analyze", *runs, "-o", out, status=2).stderr
    assert delays(out, "ab") == pytest.approx({"a": 0.005, "b": 0.012}, abs=0.001)

    assert separate_runs([day]) == [day / f"{name}.mcap" for name in DELAYS]
    states = {one.folder.name: one.state for one in run_campaign(separate_runs([day]), out, Options())}
    assert states == {"a": "skipped", "b": "skipped", "c": "analysed"}


def test_a_cluster_finishes_the_campaign_although_a_worker_is_killed(day, tmp_path):
    distributed = pytest.importorskip("distributed")
    shape = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**shape) as cluster, cluster.get_client() as client, ThreadPoolExecutor() as thread:
        pids = client.run(os.getpid)
        ended = thread.submit(list, run_campaign(separate_runs([day]), tmp_path, Options(), cluster.scheduler_address))
        while not (busy := [worker for worker, tasks in client.processing().items() if tasks]):
            assert not ended.done()
            time.sleep(0.01)
        os.kill(pids[busy[0]], signal.SIGKILL)
        assert [one.state for one in ended.result(300)] == ["analysed"] * 3
    assert delays(tmp_path, DELAYS) == pytest.approx(DELAYS, abs=0.001)


def test_sessions_are_reported_as_failed_when_the_scheduler_goes_away(day, tmp_path):
    distributed = pytest.importorskip("distributed")
    with ThreadPoolExecutor() as thread:
        with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
            runs = separate_runs([day])
            ended = thread.submit(list, run_campaign(runs, tmp_path, Options(), cluster.scheduler_address))
            while len(cluster.scheduler.tasks) < len(runs):
                assert not ended.done()
                time.sleep(0.01)
        assert [one.state for one in ended.result(120)] == ["failed"] * 3


def test_success_is_tallied_by_kind_and_size(tmp_path):
    def results(*tries):
        when = {"time": 0, "start": 0, "end": 1, "attempt": 0, "kind": "step"}
        met = [ObstacleResult(**when, size_m=size, outcome=end, success_as_fitted=share) for size, end, share in tries]
        return Results(tmp_path, Summary(name="run", robot={}, session="", start=0, end=1, obstacles=met))

    table = success_table([results((0.29, "cleared", 1), (0.6, "fell", None)), results((0.31, "stuck", 0.5))])

    assert table[["size_m", "trials", "field"]].to_numpy().tolist() == [[0.3, 2, 0.5], [0.6, 1, 0]]
    assert table["twin_as_fitted"][0] == 0.75
