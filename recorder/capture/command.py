"""The command line of the recorder. It uses argparse, so that the robot needs no more packages."""

from __future__ import annotations

import argparse
import hashlib
import re
import signal
import threading
from contextlib import suppress
from pathlib import Path
from typing import Sequence

from recorder.capture.console import CHECK_AFTER_S, Terminal, check_lines, totals
from recorder.capture.live_view import connect, follow
from recorder.capture.recording import Recording, Settings
from recorder.description import load_description
from recorder.errors import InputError
from recorder.pietwin_tap import NAME
from recorder.yaml_file import read_yaml


def main(arguments: Sequence[str], name: str) -> None:
    usage = parser(name)
    options = usage.parse_args(arguments)
    if not options.out and not options.check:
        usage.error("name the session file to write, or give --check")
    viewer = connect(options.view) if options.view else None
    recording = Recording(None if options.check else options.out, _settings(options))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(recording, "stopping", True))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a robot walks out of Wi-Fi range, and the run goes on
    if options.check:
        recording.run(CHECK_AFTER_S + 1)
        print(*check_lines(recording), sep="\n")
        return
    if viewer is not None:
        threading.Thread(target=follow, args=(recording, viewer), daemon=True).start()
    terminal = Terminal(recording)
    try:
        recording.run(options.seconds, terminal.start)
    finally:
        recording.stopping = True
        terminal.close()
    with suppress(OSError):
        print(f"Wrote {options.out}: {totals(recording) or 'no samples'}.", flush=True)


def parser(name: str) -> argparse.ArgumentParser:
    usage = argparse.ArgumentParser(name, description="Record a run beside its controller. Never sends to the robot.")
    add = usage.add_argument
    add("out", nargs="?", type=Path, metavar="OUT.mcap", help="a new file: a recording is never overwritten")
    add("--check", action="store_true", help="write nothing; name each silent source and its likely cause")
    add("--seconds", type=_positive, help="stop after this long (default: on Ctrl-C)")
    add("--mass", type=_positive, metavar="KG", help="the robot as weighed, payload included")
    add("--policy", type=Path, metavar="PATH", help="the network or its manifest, whose hash is kept")
    add("--place", help="where the run is")
    add("--robot", default="lite3", metavar="NAME_OR_FILE", help="a description with your own sensor mounts")
    add("--interface", metavar="NAME", help="capture on this network interface alone (default: all)")
    add(
        "--listen", nargs="?", const="0.0.0.0", metavar="ADDRESS", help="take the state port, if no controller needs it"
    )
    add("--ports", type=_ports, default=(), metavar="A,B", help="the robot's UDP ports, if not the stock ones")
    add("--no-robot", action="store_true", help="depth only, on a computer that the robot's traffic does not reach")
    add(
        "--camera",
        default="auto",
        metavar="auto|off|FILE",
        help="auto opens it if free; a RealSense FILE plays instead",
    )
    add("--camera-mode", type=_mode, default=(424, 240, 30), metavar="WxH@HZ", help="default: 424x240@30")
    add("--tap", default=NAME, metavar="NAME", help="the name that the tap connects to")
    viewer = "rerun+http://127.0.0.1:9876/proxy"
    add("--view", nargs="?", const=viewer, metavar="URL", help="show the run in a Rerun viewer that is already open")
    return usage


def _settings(options: argparse.Namespace) -> Settings:
    camera_file = None if options.camera in ("auto", "off") else Path(options.camera)
    if camera_file and not camera_file.is_file():
        raise InputError(f"--camera {camera_file} is not auto, off or a RealSense recording.")
    given = {"mass_kg": options.mass, "place": options.place, "policy_sha256": options.policy and _hash(options.policy)}
    return Settings(
        robot=load_description(options.robot),
        metadata={key: str(value) for key, value in given.items() if value},
        listen=options.listen,
        interface=options.interface,
        ports=options.ports,
        use_robot=not options.no_robot,
        use_camera=options.camera != "off",
        camera_file=camera_file,
        camera_mode=options.camera_mode,
        tap=options.tap,
    )


def _hash(path: Path) -> str:
    """Of the network's file."""
    path = path / "policy.yaml" if path.is_dir() else path
    if path.suffix in (".yaml", ".yml") and isinstance(manifest := read_yaml(path), dict):
        path = path.parent / str(manifest.get("network"))
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read the policy {path}: {error.strerror}.") from error


def _positive(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+", text) or not float(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return float(text)


def _ports(text: str) -> tuple[int, ...]:
    ports = text.split(",")
    if len(ports) > 16 or not all(port.isdigit() and 0 < int(port) < 2**16 for port in ports):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of ports such as 43897,43893")
    return tuple(map(int, ports))


def _mode(text: str) -> tuple[int, ...]:
    if not (match := re.fullmatch(r"(\d+)x(\d+)@(\d+)", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a mode such as 848x480@30")
    return tuple(map(int, match.groups()))
