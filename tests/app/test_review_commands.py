import os
import re

import pytest

from analysis.verdict import verdict


def test_report_writes_one_file_with_the_verdict_and_nothing_to_fetch(pietwin, edited):
    results = edited()
    pietwin("report", results.folder)
    text = (results.folder / "report.html").read_text("utf-8")
    page = re.sub(r"<script.*?</script>", "", text, flags=re.DOTALL)
    assert verdict(results).headline in page
    assert (results.folder / "ranges.yaml").read_text() in page
    assert re.findall(r'(?:src|href)="([^"]*)', page) == ["data:,"]


def test_compare_prints_names_as_they_are(pietwin, demo_results, edited):
    shown = pietwin("compare", demo_results.folder, edited(name="[bold]yard").folder).stdout
    assert "[bold]yard" in shown
    assert "Action delay" in shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["report", "nowhere"], "holds no results"),
        (["report", "edited", "-o", "edited/session.mcap"], "must end in .html"),
        (["view", "edited"], "no display"),
        (["compare", "edited"], "Give either"),
        (["app", "nowhere"], "not a folder"),
    ],
)
def test_bad_input_gets_one_message(pietwin, edited, tmp_path, arguments, cause):
    edited()
    headless = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    (line,) = pietwin(*arguments, status=2, cwd=tmp_path, env=headless).stderr.splitlines()
    assert cause in line
