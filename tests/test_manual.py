"""The manual's commands, links and Python example agree with the product."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from app.cli import commands
from twin.parameters import TABLE

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("policies/bundled/*/README.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def shell_lines():
    lines = (
        line.strip()
        for page in PAGES
        for block in blocks(page, "sh")
        for line in block.replace("\\\n", " ").splitlines()
    )
    return [line for line in lines if line.startswith("pietwin ")]


@pytest.mark.parametrize("line", shell_lines())
def test_every_command_takes_the_options_that_it_is_shown_with(line):
    _, name, *arguments = shlex.split(line, comments=True)
    context = typer.main.get_command(commands).commands[name].make_context(name, arguments)
    assert context.args == [] or name == "record"  # The recorder parses its own, since it also runs alone.


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_every_parameter_is_explained():
    page = (ROOT / "docs/results.md").read_text(encoding="utf-8")
    assert [name for name in TABLE if f"| `{name}` |" not in page] == []


def test_the_python_example_runs(demo_results, tmp_path, monkeypatch, capsys):
    (tmp_path / "demo").symlink_to(demo_results.folder)
    monkeypatch.chdir(tmp_path)
    exec(blocks(ROOT / "docs/results.md", "python")[0], {})
    assert capsys.readouterr().out.startswith("A gap.")
