import re

import pytest

from analysis.verdict import verdict
from app.commands import review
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


def test_bad_input_names_its_cause_and_overwrites_nothing(edited, tmp_path, monkeypatch):
    folder = edited().folder
    monkeypatch.setattr("os.environ", {})
    for command, arguments, cause in [
        (review.report, [tmp_path], "holds no results"),
        (review.report, [folder, folder / "summary.json"], r"must end in \.html"),
        (review.report, [folder, folder / "summary.json" / "report.html"], "Cannot write"),
        (review.view, [folder], "no display"),
        (review.compare, [folder], "Give either"),
        (review.app, [tmp_path / "nowhere"], "not a folder"),
    ]:
        with pytest.raises(InputError, match=cause):
            command(*arguments)
    assert (folder / "summary.json").read_text().startswith("{")
