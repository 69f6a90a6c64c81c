"""Makes the README's pictures from a results folder: `python -m docs.images.make demo`.

It needs Chromium, and Vulkan for Rerun (without a GPU, Debian's mesa-vulkan-drivers).
"""

import io
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rerun as rr
from PIL import Image

from analysis.results import Results, load_results
from app.scene import layout
from app.scene.recording import save_recording
from benchmarks.browser import chromium, serving, settle, visit

HERE = Path(__file__).parent
_FRAME_S, _LONGEST_S = 0.08, 6.4
_WINDOW, _WORLDS = "1080x480", (0, 37, 1080, 328)
"""Rerun's size, and the part of it that holds the robots."""


def screenshots(results: Results) -> None:
    with serving(results.folder) as address, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 1040}, device_scale_factor=1.25)
        page.goto(address)
        page.wait_for_selector(".legend")
        for view in ("Verdict", "Terrain"):
            visit(page, view)
            page.mouse.move(0, 0)
            settle(page)
            picture = Image.open(io.BytesIO(page.screenshot()))
            picture.convert("RGB").save(HERE / f"{view.lower()}.png", optimize=True)


def animation(results: Results) -> None:
    summary = results.summary
    start = summary.obstacles[0].start - summary.start
    os.environ |= {"CI": "true", "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    frames = []
    with (
        TemporaryDirectory() as scratch,
        rr.Viewer.spawn(headless=True, hide_welcome_screen=True, extra_args=["--window-size", _WINDOW]) as viewer,
    ):
        save_recording(results, Path(scratch, "scene.rrd"))
        viewer.open(f"{scratch}/scene.rrd")
        while (state := viewer.get_state()).loading or not state.views:
            time.sleep(0.5)
        time.sleep(5)  # For the meshes, which arrive last.
        for seconds in start + np.arange(0, _LONGEST_S, _FRAME_S):
            viewer.set_time(layout.TIMELINE, duration=seconds, play_state="paused")
            frames.append(Image.open(io.BytesIO(viewer.take_screenshot())).convert("RGB").crop(_WORLDS))
    frames[0].save(
        HERE / "twin.webp", save_all=True, append_images=frames[1:], duration=round(1000 * _FRAME_S), quality=45
    )


if __name__ == "__main__":
    demo = load_results(Path(sys.argv[1]).resolve())
    screenshots(demo)
    animation(demo)
