import shutil

import pandas as pd
import pytest

from analysis.demo import POLICY
from analysis.results import load_results
from analysis.simulated import along_x, ordinary_robot, simulate_session
from policies.runtime import BUNDLED, load_policy
from recorder.writer import write_session
from twin.robot import load_robot
from twin.scene import Scene

VENDOR = "lite3_vendor_ppo"


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    robot, path = load_robot("lite3"), tmp_path_factory.mktemp("walk") / "walk.mcap"
    controller, body = load_policy(VENDOR).controller(robot, 1), ordinary_robot(robot, action_delay_s=0.012)
    write_session(path, simulate_session(robot, controller, Scene.floor(), body, 5, along_x(0.6), depth_hz=None)[0])
    return path


@pytest.fixture(scope="module")
def analysed(walk, pietwin):
    done = pietwin("analyze", walk, "--policy", VENDOR, "-o", walk.parent / "results")
    return load_results(walk.parent / "results"), done.stdout


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_blind_walk_gets_what_its_channels_allow_and_a_list_of_the_rest(analysed):
    results, printed = analysed
    assert results.summary.parameters["action_delay_s"].value == pytest.approx(0.012, abs=0.001)
    assert results.table("twin_as_fitted")["x"].max() > 1.5
    assert "the session has no depth" in printed
    assert "gives no estimates" in printed
    assert "Simulated" in printed


def test_the_same_input_and_seed_give_the_same_results(walk, analysed, pietwin, tmp_path):
    pietwin("analyze", walk, "--policy", VENDOR, "-o", tmp_path / "again")
    first, second = contents(analysed[0].folder), contents(tmp_path / "again")
    assert [name for name in first if name.suffix != ".npz" and first[name] != second[name]] == []


def misfit_policy(folder):
    shutil.copytree(BUNDLED / VENDOR, folder)
    manifest = folder / "policy.yaml"
    manifest.write_text(manifest.read_text().replace("    - {name: gravity}\n", ""))
    return folder


@pytest.mark.parametrize("case", ["missing", "empty", "wrong", "misfit"])
def test_bad_input_gives_one_message_and_leaves_earlier_results_whole(case, walk, analysed, pietwin, tmp_path):
    source, policy, before = tmp_path / "run.pcap", VENDOR, contents(analysed[0].folder)
    if case == "misfit":
        source, policy = walk, misfit_policy(tmp_path / "policy")
    elif case != "missing":
        source.write_bytes(b"" if case == "empty" else bytes(range(256)))

    done = pietwin("analyze", source, "--policy", policy, "-o", analysed[0].folder, status=2)

    messages = [line for line in done.stderr.splitlines() if "%" not in line[:5]]
    assert len(messages) == 1
    assert ("does not fit" if case == "misfit" else "run.pcap") in messages[0]
    assert contents(analysed[0].folder) == before


def test_a_recording_that_was_cut_short_is_read_up_to_the_cut_and_says_so(walk, pietwin, tmp_path):
    (tmp_path / "cut.mcap").write_bytes(walk.read_bytes()[: walk.stat().st_size * 3 // 4])
    done = pietwin("analyze", tmp_path / "cut.mcap", "-o", tmp_path / "results")
    assert "cut short" in done.stdout
    assert len(load_results(tmp_path / "results").table("joints")) > 2000


def test_logged_replay_shows_how_policies_differ_on_one_log(demo_results, pietwin, tmp_path):
    done = pietwin("replay", demo_results.session_path, "--policy", POLICY, VENDOR, "-o", tmp_path)
    own, other = (pd.read_parquet(tmp_path / f"{name}.parquet") for name in (POLICY, VENDOR))
    assert VENDOR in done.stdout
    assert own["target_2"].tolist() == pytest.approx(demo_results.table("estimated")["target_2"].tolist())
    assert (own["target_2"] - other["target_2"]).abs().mean() > 0.05


def test_actions_replay_is_worse_with_a_wrong_delay(walk, pietwin, tmp_path):
    pietwin("replay", walk, "--mode", "actions", "--set", "action_delay_s=0.05", "-o", tmp_path)
    table = pd.read_parquet(tmp_path / "actions_replay.parquet")
    fitted, changed = ((table[f"{name}_2"] - table["q_2"]).std() for name in ("fitted", "changed"))
    assert fitted < 0.01 < changed


def test_twin_replay_takes_a_what_if(walk, pietwin, tmp_path):
    pietwin("replay", walk, "--policy", VENDOR, "--mode", "twin", "--set", "motor_strength=0.1", "-o", tmp_path)
    fitted, changed = (pd.read_parquet(tmp_path / f"twin_{name}.parquet") for name in ("as_fitted", "changed"))
    assert changed["x"].max() < 1 < fitted["x"].max()


def test_an_unknown_parameter_lists_the_known_ones(walk, pietwin):
    assert "action_delay_s" in pietwin("replay", walk, "--mode", "actions", "--set", "delay=1", status=2).stderr
