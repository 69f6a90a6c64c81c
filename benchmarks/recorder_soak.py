"""Records on loopback beside a listening controller, and counts what is lost. Needs the right to capture.

python -m benchmarks.recorder_soak --seconds 600 --size 848x480 --depth camera
"""

import argparse
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks import recorder_rig as rig
from recorder.pietwin_tap import Tap
from recorder.reader import read_session


def start_recorder(path: Path, *options: object, python: str = sys.executable, **settings) -> subprocess.Popen:
    """On loopback alone. Returns once it records."""
    listening = "--listen" in options
    command = [python, "-m", "recorder", path, *([] if listening else ["--interface", "lo"]), *options]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    recorder = subprocess.Popen(list(map(str, command)), text=True, cwd=Path(__file__).parents[1], **pipes, **settings)
    if not (line := recorder.stdout.readline()).startswith("Recording to"):
        raise RuntimeError(line + recorder.stdout.read())
    return recorder


def start_rig(part: str, *arguments: object) -> subprocess.Popen:
    command = [sys.executable, "-m", "benchmarks.recorder_rig", part, json.dumps(arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[1])


def _usage(process: subprocess.Popen) -> tuple[float, float, float]:
    """The time, and the process's CPU seconds and resident megabytes."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    cpu = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return time.monotonic(), cpu, int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def soak(folder: Path, seconds: float, rate_hz: float, depth: str, size: tuple[int, int], python: str) -> dict:
    """`depth` is `camera` where the recorder holds the camera, `tap` where the controller does, or `none`."""
    ports, out, clip = (rig.free_port(), rig.free_port()), folder / "soak.mcap", folder / "clip.db3"
    if depth != "none":
        rig.write_realsense(clip, *size)
    tap, camera = f"pietwin-soak-{ports[0]}", clip if depth == "camera" else "off"
    recorder = start_recorder(out, "--ports", f"{ports[0]},{ports[1]}", "--tap", tap, "--camera", camera, python=python)
    controller = start_rig("controller", *ports, seconds + 3, tap, str(clip) if depth == "tap" else None)
    controller.stdout.readline()
    robot, usage = start_rig("robot", ports[0], rate_hz, seconds), []
    while robot.poll() is None:
        usage.append(_usage(recorder))
        time.sleep(min(seconds / 20, 1))
    sent, seen = (json.loads(process.stdout.read()) for process in (robot, controller))
    recorder.send_signal(signal.SIGTERM)
    recorder.communicate(timeout=120)

    session, (times, cpu, memory) = read_session(out), np.array(usage).T
    figures = {
        "state packets sent": sent["sent"],
        "lost by the controller": sent["sent"] - seen["received"],
        "lost by the recorder": len(np.setdiff1d(np.arange(sent["sent"]), session.channels["joints"]["tick"])),
        "recorded twice": len(session.channels["joints"]) - len(np.unique(session.channels["joints"]["tick"])),
        "commands lost": seen["steps"] - len(session.channels["targets"]),
        "tap steps lost": seen["steps"] - len(session.channels["policy"]),
        "recorder's share of a core": round(float((cpu[-1] - cpu[0]) / (times[-1] - times[0])), 3),
        "memory by quarter, MB": [round(float(np.median(part))) for part in np.array_split(memory, 4)],
        "tap.step, median and 99%, ms": np.round(1e3 * np.array(seen["cost_s"]["step"]), 3).tolist(),
        "events": sorted({event.kind for event in session.events}),
    }
    if session.depth:
        numbers = session.depth.number
        figures["frames recorded"] = len(numbers)
        figures["frames missing from the sequence"] = int(((np.diff(numbers) - 1) % rig.LOOP_FRAMES).sum())
        figures["the frames before those gaps"] = numbers[:-1][np.diff(numbers) % rig.LOOP_FRAMES != 1][:20].tolist()
        probes = np.linspace(0, len(numbers) - 1, 20).astype(int)
        expected = (rig.ground_frame(numbers[index], *size) for index in probes)
        figures["frames with wrong pixels"] = sum(
            not np.array_equal(*pair) for pair in zip(session.depth.read(probes), expected, strict=True)
        )
    if depth == "tap":
        figures["frames lost after the controller"] = len(seen["frames"]) - len(session.need_depth())
        figures["tap.realsense, median and 99%, ms"] = np.round(1e3 * np.array(seen["cost_s"]["frame"]), 3).tolist()
    return figures


def fill_disk(path: Path, size: int) -> float:
    """Records until the file may grow no further, and returns the seconds lost before the recorder gave up."""
    port = rig.free_port()
    options = ("--listen", "127.0.0.1", "--ports", port, "--tap", f"pietwin-full-{port}", "--camera", "off")
    recorder = start_recorder(
        path, *options, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    )
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:
        begun, tick = time.monotonic(), 0
        while path.stat().st_size < size and recorder.poll() is None:
            time.sleep(max(begun + tick / 1000 - time.monotonic(), 0))
            link.sendto(rig.state_packet(tick), ("127.0.0.1", port))
            tick += 1
    if "Cannot write" not in recorder.communicate(timeout=60)[0] or recorder.returncode != 2:
        raise RuntimeError("The recorder did not report the full disk.")
    return (tick - len(read_session(path).channels["joints"])) / 1000


def kill_once(path: Path, after_s: float) -> float:
    """Kills a recorder of state and depth with SIGKILL, and returns how many seconds its file lacks."""
    port, pixels = rig.free_port(), rig.ground_frame(0, 424, 240)
    name = f"pietwin-kill-{port}"
    recorder = start_recorder(path, "--listen", "127.0.0.1", "--ports", port, "--tap", name, "--camera", "off")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link, closing(Tap(name=name)) as tap:
        begun = time.monotonic()
        for tick in range(round(1000 * after_s)):
            time.sleep(max(begun + tick / 1000 - time.monotonic(), 0))
            link.sendto(rig.state_packet(tick), ("127.0.0.1", port))
            if tick % 33 == 0:
                tap.depth(pixels, tick, (212, 212, 212, 120))
        recorder.kill()
        recorder.communicate()
    session = read_session(path)
    states = len(session.channels.get("joints", ()))
    frames = (
        sum(np.array_equal(frame, pixels) for frame in session.depth.read(range(len(session.depth))))
        if session.depth
        else 0
    )
    return after_s - min(states / 1000, frames * 0.033)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--rate", type=float, default=1000)
    parser.add_argument("--depth", choices=("camera", "tap", "none"), default="camera")
    parser.add_argument("--size", default="848x480")
    parser.add_argument("--python", default=sys.executable, help="the interpreter that runs the recorder")
    parser.add_argument("--kills", type=int, help="instead, kill this many recorders, and fill the disk of five")
    options = parser.parse_args()
    width, height = map(int, options.size.split("x"))
    with tempfile.TemporaryDirectory() as folder:
        if options.kills:
            moments = np.random.default_rng(0).uniform(0.6, 2, options.kills)
            missing = [kill_once(Path(folder, f"{index}.mcap"), moment) for index, moment in enumerate(moments)]
            figures = {"seconds missing, median and most": np.round(np.quantile(missing, [0.5, 1]), 3).tolist()}
            sizes = np.random.default_rng(0).integers(300_000, 600_000, 5).tolist()
            figures["after a full disk"] = [fill_disk(Path(folder, f"full{size}.mcap"), size) for size in sizes]
        else:
            figures = soak(Path(folder), options.seconds, options.rate, options.depth, (width, height), options.python)
    for name, value in figures.items():
        print(f"{name:40}{value}")


if __name__ == "__main__":
    main()
