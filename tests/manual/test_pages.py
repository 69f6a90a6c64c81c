"""The manual's commands, links and Python examples agree with the product."""

import re
from importlib.util import find_spec

import pytest
import typer

from analysis.verdict import verdict
from app.cli import commands
from tests.manual import inputs
from tests.manual.pages import PAGES, ROOT, blocks, shell_lines
from tests.manual.terminal import Terminal
from twin.parameters import TABLE

NOT_RUN = {
    r"make demo": "It installs packages. It then runs `pietwin demo`, as the fixture `demo_results` does.",
    r"make (test|lint)|\.ci/run": "They install packages and run these tests.",
    r".*\bpip install ": "It installs packages.",
    r"make bench|python -m benchmarks": "A benchmark takes minutes.",
    r"export PIETWIN_ISAAC_PYTHON=|pietwin demo --sim isaacgym": "It needs Isaac Gym.",
}
"""The start of every command that is not run, and why."""


def to_run(page):
    return [line for line in shell_lines(page) if not any(re.match(start, line) for start in NOT_RUN)]


def each(pages):
    return pytest.mark.parametrize("page", list(pages), ids=lambda page: str(page.relative_to(ROOT)))


@each(filter(to_run, PAGES))
def test_every_command_runs(page, demo_results, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    with Terminal(demo_results) as terminal:
        for line in to_run(page):
            print("$", line)
            terminal.run(line)


def test_an_unknown_command_fails_and_no_excuse_is_left_over():
    with pytest.raises(pytest.fail.Exception, match="Nothing runs"):
        Terminal(None).run("unheard-of")
    lines = [line for page in PAGES for line in shell_lines(page)]
    assert [start for start in NOT_RUN if not any(re.match(start, line) for line in lines)] == []


@each(PAGES)
def test_the_commands_that_the_text_names_exist_with_their_options(page):
    text, known = page.read_text(encoding="utf-8"), typer.main.get_command(commands).commands
    for name, rest in re.findall(r"`pietwin ([a-z][\w-]*)([^`]*)`", text):
        options = {flag for option in known[name].params for flag in option.opts + option.secondary_opts}
        assert set(re.findall(r" (--?[a-z][\w-]*)", rest)) <= options or name == "record"  # That one parses its own.
    assert [module for module in re.findall(r"python -m ([\w.]+\w)", text) if not find_spec(module)] == []


@each(PAGES)
def test_every_link_leads_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name}" not in readme] == []


def test_every_parameter_is_explained():
    page = (ROOT / "docs/results.md").read_text(encoding="utf-8")
    assert [name for name in TABLE if f"| `{name}` |" not in page] == []


@each([ROOT / "docs/results.md", ROOT / "docs/review.md"])
def test_the_python_example_gives_the_demos_verdict(page, demo_results, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    inputs.provide("demo", demo_results)
    exec(blocks(page, "python")[0], {})
    assert capsys.readouterr().out.startswith(verdict(demo_results).headline)
