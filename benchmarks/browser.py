"""The app in a real browser, for its tests, its benchmark and the README's pictures."""

import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

LAPTOP = {"width": 1366, "height": 768}
STREAMLIT_RUN = [
    "streamlit",
    "run",
    str(Path(__file__).parents[1] / "app" / "main.py"),
    "--server.headless=true",
    "--server.port",
]
PIETWIN_APP = ["app.cli", "app", "--no-browser", "--port"]
_OFFLINE = "gpu quic background-networking component-update sync"


@contextmanager
def serving(folder: Path, command: list[str] = STREAMLIT_RUN) -> Iterator[str]:
    """The address of the app, started in this folder."""
    with server_in(folder, command) as (address, _):
        yield address


@contextmanager
def server_in(folder: Path, command: list[str] = STREAMLIT_RUN) -> Iterator[tuple[str, int]]:
    """Its address and its process."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = subprocess.Popen([sys.executable, "-m", *command, str(port)], cwd=folder, stdout=subprocess.DEVNULL)
    try:
        while not _answers(port):
            if server.poll() is not None:
                raise RuntimeError(f"The app ended with status {server.returncode}.")
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}", server.pid
    finally:
        server.terminate()
        server.wait()


def _answers(port: int) -> bool:
    with suppress(OSError):
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/_stcore/health")
        return connection.getresponse().status == 200
    return False


@contextmanager
def chromium() -> Iterator[Browser]:
    flags = ["--no-first-run", *(f"--disable-{feature}" for feature in _OFFLINE.split())]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        try:
            yield browser
        finally:
            browser.close()


def settle(page: Page) -> None:
    """Waits until Python has finished and every plot is drawn."""
    page.wait_for_selector('[data-test-script-state="notRunning"]')
    page.wait_for_function(
        """() => !document.querySelector('[data-stale="true"]')
        && [...document.querySelectorAll(".pt")].every((part) => part.dataset.drawn)"""
    )


def visit(page: Page, view: str) -> None:
    page.get_by_role("link", name=view, exact=True).click()
    page.wait_for_selector(f".st-key-view-{view}", state="attached")
    settle(page)


def choose(page: Page, label: str, option: str) -> None:
    settle(page)
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option, exact=True).click()


def download(page: Page, button: str | re.Pattern) -> Path:
    with page.expect_download() as started:
        page.get_by_role("button", name=button).click()
    return started.value.path()


def set_cursor(page: Page, seconds: float) -> None:
    page.get_by_label("Time in seconds").fill(f"{seconds:.2f}")
    page.keyboard.press("Enter")
