import subprocess
import sys
from pathlib import Path

import pytest

from analysis.folders import replacing
from analysis.results import Summary, find_results, load_results
from recorder.errors import InputError


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def write(folder, name, *files):
    with replacing(folder) as new:
        (new / "summary.json").write_text(Summary(name=name, robot={}, session="", start=0, end=1).model_dump_json())
        for file in files:
            (new / file).write_text(name)


def test_new_results_replace_the_old_ones_and_keep_the_users_own_files(tmp_path):
    write(tmp_path / "results", "first", "measured.parquet")
    (tmp_path / "results/notes").mkdir()
    (tmp_path / "results/notes/summary.json").write_text("mine")

    write(tmp_path / "results", "second")

    assert [results.summary.name for results in find_results(tmp_path)] == ["second"]
    assert (tmp_path / "results/notes/summary.json").read_text() == "mine"
    assert names(tmp_path / "results") == ["notes", "summary.json"]


def test_a_failure_leaves_the_old_results_whole(tmp_path):
    write(tmp_path / "results", "first")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "results") as new:
        (new / "summary.json").write_text("half")
        raise KeyboardInterrupt
    assert load_results(tmp_path / "results").summary.name == "first"
    assert names(tmp_path / "results") == ["summary.json"]


def test_a_first_failure_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "results"):
        raise KeyboardInterrupt
    assert not names(tmp_path)


def test_what_a_killed_analysis_left_goes_with_the_next(tmp_path):
    code = (
        "import os, pathlib; from analysis.folders import replacing\n"
        "with replacing(pathlib.Path('results')) as new: (new / 'joints.parquet').touch(); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 9
    assert not find_results(tmp_path)
    write(tmp_path / "results", "second")
    assert [path.name for path in tmp_path.rglob("*")] == ["results", "summary.json"]


def test_a_stop_while_moving_in_leaves_no_summary_for_mixed_files_and_keeps_the_session(tmp_path, monkeypatch):
    write(tmp_path, "first", "session.mcap", "measured.parquet")
    with monkeypatch.context() as patched, pytest.raises(TypeError):
        patched.setattr(Path, "replace", None)
        write(tmp_path, "second", "session.mcap", "measured.parquet")
    assert not find_results(tmp_path)
    assert (tmp_path / "session.mcap").read_text() == "first"
    write(tmp_path, "third")
    assert names(tmp_path) == ["summary.json"]


def test_a_second_analysis_to_the_same_folder_is_refused_and_harms_nothing(tmp_path):
    with replacing(tmp_path) as new:
        (new / "summary.json").write_text("first")
        with pytest.raises(InputError, match="Another analysis"):
            write(tmp_path, "second")
    assert (tmp_path / "summary.json").read_text() == "first"


def test_the_working_folder_can_be_the_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Path(), "first")
    assert load_results(Path()).summary.name == "first"


def test_a_folder_of_other_things_is_never_replaced(tmp_path):
    (tmp_path / "summary.json").write_text('{"of": "another program"}')
    with pytest.raises(InputError, match="not a results folder"):
        write(tmp_path, "first")
    assert "another program" in (tmp_path / "summary.json").read_text()


def test_results_of_a_newer_format_are_refused_by_name(tmp_path):
    (tmp_path / "summary.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="newer"):
        load_results(tmp_path)


def test_a_damaged_part_is_named(tmp_path):
    write(tmp_path, "first", "measured.parquet", "scene.npz")
    with pytest.raises(InputError, match=r"measured\.parquet is damaged"):
        load_results(tmp_path).table("measured")
    with pytest.raises(InputError, match=r"scene\.npz is damaged"):
        load_results(tmp_path).arrays("scene")
