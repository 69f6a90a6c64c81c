import pytest

from analysis.folders import replacing
from analysis.results import Summary, find_results, load_results
from recorder.errors import InputError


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
    assert not (tmp_path / "results/measured.parquet").exists()
    assert (tmp_path / "results/notes/summary.json").read_text() == "mine"
    assert [path.name for path in tmp_path.iterdir()] == ["results"]


def test_a_failure_leaves_the_old_results_whole(tmp_path):
    write(tmp_path / "results", "first")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "results") as new:
        (new / "summary.json").write_text("half")
        raise KeyboardInterrupt
    assert load_results(tmp_path / "results").summary.name == "first"
    assert [path.name for path in tmp_path.iterdir()] == ["results"]


def test_a_folder_of_other_things_is_never_replaced(tmp_path):
    (tmp_path / "summary.json").write_text('{"of": "another program"}')
    with pytest.raises(InputError, match="not a results folder"):
        write(tmp_path, "first")
    assert "another program" in (tmp_path / "summary.json").read_text()


def test_results_of_a_newer_format_are_refused_by_name(tmp_path):
    (tmp_path / "summary.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="newer"):
        load_results(tmp_path)
