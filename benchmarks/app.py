"""Each feature through the app, in Chromium: python -m benchmarks.app RESULTS

A time runs from the user's action until the page is painted. Memory is that of the server and its analyses, without
the browser, at its highest so far.
"""

import os
import re
import shutil
import sys
from collections.abc import Callable
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from playwright.sync_api import Error, Page

from analysis.results import Results, load_results
from benchmarks.browser import LAPTOP, choose, chromium, download, server_in, settle, visit
from benchmarks.memory import PeakMemory

_LONG_S, _PATIENCE_MS = 130, 180_000
_REDRAWN = """async ([control, value, keys]) => {
  const parts = keys.map((key) => document.querySelector(`.st-key-${key} .pt`));
  const began = performance.now();
  const input = document.querySelector(control);
  value === null ? input.click() : Object.assign(input, { value }).dispatchEvent(new Event("input"));
  do await new Promise(requestAnimationFrame);
  while (parts.some((part) => part.dataset.drawn < began) && performance.now() < began + 20000);
  await new Promise(requestAnimationFrame);
  return (performance.now() - began) / 1000;
}"""


def _seconds(*actions: Callable[[], object]) -> list[float]:
    began = perf_counter()
    for action in actions:
        action()
    return [perf_counter() - began]


class User:
    """Each method is one thing that a user does, and gives the seconds that each try of it took."""

    def __init__(self, page: Page, address: str, results: Results) -> None:
        self.page, self.address, self.results = page, address, results
        attempt = max(results.summary.attempts, key=lambda span: span.end - span.start)
        self.moments = np.random.default_rng(0).uniform(attempt.start, attempt.end, 10) - results.summary.start

    def steps(self) -> dict[str, Callable[[], list[float]]]:
        summary, views = self.results.summary, ("Velocity", "Feet", "Joints", "Ranges", "Terrain")
        steps = {
            "first view: the verdict and its plot": self.first_view,
            **{f"opening {view}": partial(_seconds, partial(visit, self.page, view)) for view in views},
            "moving the cursor: maps and depth": partial(self.scrub, "Terrain", "maps_plot", "profile_plot", "depth"),
            "moving the cursor: plots": partial(self.scrub, "Velocity"),
            "zooming, with new data": lambda: [self._redrawn(".pt-closer", None, "velocity_plot") for _ in range(3)],
            "tune: a trainer's config": self.config,
            "what-if at one obstacle": self.what_if,
            "compare two policies": self.compare,
            "report": partial(_seconds, partial(download, self.page, "Report")),
            "analyze": self.analyze,
            # Last, since without a GPU the viewer then takes all the CPU that there is.
            "3D, until the viewer starts to load": partial(_seconds, partial(visit, self.page, "3D")),
        }
        if summary.end - summary.start > _LONG_S:  # These would repeat minutes of what the commands' benchmark times.
            del steps["analyze"], steps["compare two policies"]
        return steps

    def first_view(self) -> list[float]:
        return _seconds(partial(self.page.goto, self.address), self._shown(".legend"))

    def scrub(self, view: str, *keys: str) -> list[float]:
        visit(self.page, view)
        return [self._redrawn(".pt-scrub", time, *keys) for time in self.moments]

    def config(self) -> list[float]:
        visit(self.page, "Ranges")
        self._press("Config for a trainer")()
        chosen = partial(choose, self.page, "Trainer", "legged_gym")
        shown = self.page.get_by_text("class domain_rand").wait_for
        return _seconds(chosen, shown, partial(download, self.page, re.compile("^Download$")))

    def what_if(self) -> list[float]:
        self._press("What if")()
        settle(self.page)
        return _seconds(self._press("Run the twin"), self._shown(".pt-tries"), partial(settle, self.page))

    def compare(self) -> list[float]:
        visit(self.page, "Compare")
        chosen = partial(choose, self.page, "Other policy", "lite3_vendor_ppo")
        return _seconds(chosen, self._shown(".pt-side-by-side"), partial(settle, self.page))

    def analyze(self) -> list[float]:
        page = self.page
        visit(page, "Sessions")
        page.get_by_text("Analyse a recording").click()
        page.wait_for_function("!document.getAnimations().length")  # A list closes if its field moves.
        page.get_by_label("Folder or file on this machine").fill(str(self.results.session_path))
        choose(page, "Policy", str(self.results.summary.policy_name))
        return _seconds(page.get_by_role("button", name="Analyse", exact=True).click, self._shown(".pt-verdict"))

    def _press(self, button: str) -> Callable[[], object]:
        return self.page.get_by_role("button", name=button).click

    def _shown(self, selector: str) -> Callable[[], object]:
        return partial(self.page.wait_for_selector, selector)

    def _redrawn(self, control: str, value: float | None, *keys: str) -> float:
        seconds = self.page.evaluate(_REDRAWN, [control, value, keys])
        self.page.wait_for_timeout(300)
        settle(self.page)
        return seconds


@contextmanager
def _alone(results: Results):
    """A folder with only these results, which takes what the app writes too."""
    with TemporaryDirectory(dir=results.folder.parent, prefix=".") as folder:
        shutil.copytree(results.folder, Path(folder, results.folder.name), copy_function=os.link)
        yield Path(folder)


def main(results: Results) -> int:
    """The number of steps that failed. The others go on."""
    failures, length = 0, results.summary.end - results.summary.start
    print(f"{f'{length:.0f} s: the app':40}{'median':>11}{'worst':>11}{'peak':>9}")
    with _alone(results) as folder, chromium() as browser:
        page, began = browser.new_page(viewport=LAPTOP), perf_counter()
        page.set_default_timeout(_PATIENCE_MS)
        with server_in(folder) as (address, pid), PeakMemory(pid) as peak:
            print(f"{'starting the server':40}{perf_counter() - began:9.2f} s")
            for name, step in User(page, address, results).steps().items():
                try:
                    seconds = step()
                    print(f"{name:40}{median(seconds):9.2f} s{max(seconds):9.2f} s{peak.gigabytes:6.2f} GB", flush=True)
                except Error as error:
                    failures += 1
                    print(f"{name:40}failed: {error.message.splitlines()[0]}", flush=True)
                page.keyboard.press("Escape")
    return failures


if __name__ == "__main__":
    sys.exit(bool(main(load_results(Path(sys.argv[1]).resolve()))))
