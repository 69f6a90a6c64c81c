import re

import pytest
import yaml
from typer.testing import CliRunner

from analysis.results import Interval, Summary, plain_parameters
from app.cli import commands
from recorder.errors import InputError
from twin.parameters import Estimate, nominal
from twin.robot import load_robot


def analysed(folder, delay, robot="lite3", trained=(0, 0.015), **more):
    robot = load_robot(robot)
    summary = Summary(
        name=folder.name,
        robot=robot.description.to_dict(),
        session="session.mcap",
        start=0,
        end=15,
        parameters={"action_delay_s": Interval.of(Estimate.normal(delay, 0.001 / 1.645))},
        nominal=plain_parameters(nominal(robot)),
        trained_ranges=trained and {"action_delay_s": list(trained)},
        **more,
    )
    folder.mkdir(parents=True)
    (folder / "summary.json").write_text(summary.model_dump_json())
    return folder


def tune(*arguments):
    return CliRunner().invoke(commands, ["tune", *map(str, arguments)], catch_exceptions=False)


def test_standard_output_is_the_ranges_file_and_the_table_goes_beside_it(tmp_path):
    holes = {"camera_hole_share": Interval.of(Estimate.normal(0.2, 0))}
    analysed(tmp_path / "a", 0.02), analysed(tmp_path / "b", 0.024, reproducing=holes)
    done = tune(tmp_path)
    assert yaml.safe_load(done.stdout) == {
        "format_version": 1,
        "action_delay_s": [0, 0.028],
        "camera_hole_share": [0, 0.27],
    }
    assert re.search(r"Action delay \(ms\) +19 to 25 +0 to 15 +0 to 28", done.stderr)


def test_one_session_named_three_times_narrows_nothing(tmp_path):
    folder = analysed(tmp_path / "a", 0.02)
    assert yaml.safe_load(tune(folder, folder, tmp_path).stdout)["action_delay_s"][0] == 0


def test_unknown_trained_ranges_are_said_to_be(tmp_path):
    assert "trained ranges are unknown" in tune(analysed(tmp_path / "a", 0.02, trained=None)).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "holds no results"),
        (["a", "go2"], "of a go2"),
        (["a", "other"], "different trained ranges"),
        (["a", "--format", "gazebo"], "The formats are"),
        (["a", "--fork", "mine"], "The forks are"),
        (["a", "--physics-dt", "5"], "physics step"),
        (["a", "--ranges", "cfg.py", "-o", "cfg.py"], "another file"),
        (["a", "--ranges", "cfg.py"], "Cannot read"),
        (["a", "-o", "a"], "Cannot write"),
    ],
)
def test_bad_input_is_named(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (
        analysed(tmp_path / "a", 0.02),
        analysed(tmp_path / "go2", 0.02, "go2"),
        analysed(tmp_path / "other", 0.02, trained=(0, 0.03)),
    )
    with pytest.raises(InputError, match=message):
        tune(*arguments)


def test_each_obstacle_is_tried_under_both_ranges(demo_results):
    shown = tune(demo_results.folder, "--sim", "mujoco").stderr
    assert len(re.findall(r" cm .* \d+% +\d+%", shown)) == len(demo_results.summary.obstacles) > 0
