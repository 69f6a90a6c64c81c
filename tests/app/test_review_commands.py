import re
from importlib.metadata import version

import pytest

from analysis.verdict import verdict
from app import console
from app.commands import review
from app.draw import html
from recorder.errors import InputError


def test_report_writes_one_file_with_the_verdict_and_nothing_to_fetch(edited):
    results = edited()
    review.report(results.folder)
    text = (results.folder / "report.html").read_text("utf-8")
    page = re.sub(r"<script.*?</script>", "", text, flags=re.DOTALL)
    assert verdict(results).headline in page
    assert (results.folder / "ranges.yaml").read_text() in page
    assert re.findall(r'(?:src|href)="([^"]*)', page) == ["data:,"]


def test_compare_prints_names_as_they_are(demo_results, edited, capsys):
    review.compare(demo_results.folder, edited(name="[bold]yard").folder)
    shown = capsys.readouterr().out
    assert "[bold]yard" in shown
    assert "Action delay" in shown


def test_one_failure_among_hundreds_of_obstacles_is_listed_first(demo_results, edited, capsys):
    first = demo_results.summary.obstacles[0].model_copy(update={"outcome": "cleared"})
    results = edited(obstacles=[*[first] * 300, first.model_copy(update={"outcome": "stuck"})])
    console.show_results(results)
    rows = re.findall(r"^ +[\d.]+ s .* (cleared|stuck) ", capsys.readouterr().out, re.MULTILINE)
    assert rows == ["stuck"] + ["cleared"] * 9
    listed = re.findall(r'pt-chip pt-(\w+)"', html.piece("obstacles", results.summary))
    assert listed == ["stuck"] + ["cleared"] * 300


def test_help_cuts_no_command_short_and_the_version_is_the_packages(pietwin):
    assert "..." not in pietwin("--help").stdout.split("Commands:")[1]
    assert pietwin("--version").stdout.split()[-1] == version("pie-twin")


def test_bad_input_names_its_cause_and_overwrites_nothing(edited, tmp_path, monkeypatch):
    folder = edited().folder
    (tmp_path / "newer").mkdir()
    (tmp_path / "newer/summary.json").write_text('{"format_version": 99}')
    monkeypatch.setattr("os.environ", {})
    for command, arguments, cause in [
        (review.report, [tmp_path], "holds no results"),
        (review.report, [folder, folder / "summary.json"], r"must end in \.html"),
        (review.report, [folder, folder / "summary.json" / "report.html"], "Cannot write"),
        (review.view, [folder], "no display"),
        (review.compare, [folder], "Give either"),
        (review.app, [tmp_path / "nowhere"], "not a folder"),
        (review.app, [tmp_path / "newer"], "newer PIE Twin"),
    ]:
        with pytest.raises(InputError, match=cause):
            command(*arguments)
    assert (folder / "summary.json").read_text().startswith("{")
