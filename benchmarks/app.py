"""How quickly the app answers in Chromium: `python -m benchmarks.app RESULTS`."""

import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from playwright.sync_api import Page

from analysis.results import load_results
from app.report import report_html
from app.scene.recording import save_recording
from benchmarks.browser import LAPTOP, chromium, serving, settle, visit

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


def _seconds(action: Callable[[], object]) -> float:
    began = perf_counter()
    action()
    return perf_counter() - began


def _redrawn(page: Page, control: str, value: float | None, *keys: str) -> float:
    """From the user's move until these parts of the page are painted anew."""
    seconds = page.evaluate(_REDRAWN, [control, value, keys])
    page.wait_for_timeout(300)
    settle(page)
    return seconds


def _in_browser(page: Page, address: str, moments: np.ndarray) -> dict[str, list[float]]:
    times = {"First view: the verdict": [_seconds(lambda: (page.goto(address), page.wait_for_selector(".pt-verdict")))]}
    times["The same, with its plot"] = [
        times["First view: the verdict"][0] + _seconds(lambda: page.wait_for_selector(".legend"))
    ]
    for view in ("Feet", "Joints", "Ranges", "Terrain"):
        times[f"Opening {view}"] = [_seconds(lambda view=view: visit(page, view))]
    times["Moving the cursor: maps and depth"] = [
        _redrawn(page, ".pt-scrub", time, "maps_plot", "profile_plot", "depth") for time in moments
    ]
    visit(page, "Velocity")
    times["Moving the cursor: plots"] = [_redrawn(page, ".pt-scrub", time) for time in moments]
    times["Zooming, with new data"] = [_redrawn(page, ".pt-closer", None, "velocity_plot") for _ in range(3)]
    return times


def main(folder: Path) -> None:
    results = load_results(folder)
    summary, began = results.summary, perf_counter()
    attempt = max(summary.attempts, key=lambda span: span.end - span.start)
    moments = np.random.default_rng(0).uniform(attempt.start, attempt.end, 10) - summary.start
    with serving(folder) as address:
        times = {"Starting the server": [perf_counter() - began]}
        with chromium() as browser:
            times |= _in_browser(browser.new_page(viewport=LAPTOP), address, moments)
    with TemporaryDirectory() as scratch:
        times["Building the Rerun recording"] = [_seconds(lambda: save_recording(results, Path(scratch, "scene.rrd")))]
        megabytes = Path(scratch, "scene.rrd").stat().st_size / 1e6
    times["Building the report"] = [_seconds(lambda: report_html(results))]
    print(f"{summary.end - summary.start:.0f} s session, {megabytes:.0f} MB in Rerun\n{'':36}  median   worst")
    for name, seconds in times.items():
        print(f"{name:36}{median(seconds):6.2f} s{max(seconds):6.2f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
