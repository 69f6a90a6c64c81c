"""Feeds every parser changed copies of valid files: python -m benchmarks.fuzz [SECONDS [SEED [NAME...]]].

SECONDS is CPU time per parser. Any outcome but a sound result or an InputError, within 5 s and 2 GB, is a fault.
Where the format has checksums, a result must also be the original's, or a part of it that says what it lacks.
"""

import io
import json
import os
import re
import resource
import shutil
import signal
import struct
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from random import Random
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import yaml

from benchmarks.fuzz_seeds import write_seeds
from recorder.description import load_description
from recorder.errors import InputError
from recorder.reader import read_overview, read_session
from recorder.session import Session

WORDS = ["", "nan", "-inf", "0", "-1", "1e308", "1e-308", "9" * 400, "1,5", "1.234", '"', "#", "\0", "é", "2026-02-03"]
WORDS += ["\n", ";", "{0..9999}", "!!int ''", "!!bool x", "&a [*a]", "x" * 5000, "1" * 50_000 + "x", "[" * 999]
VALUES = [None, True, 0, -1, 2, 10**9, 10**400, 1e-300, 1e300, np.nan, np.inf, "", "x", "\0", "/", "x" * 300, "(", []]
VALUES += [{}, [[]], [0, 0], [1, 0], [[0, 1], [2]], [1e300, 1e301], {"a": 1}, {1: None}, ["x"] * 12, [0] * 12]
NUMBERS = [0, 1, 2**15, 2**16 - 1, 2**24, 2**31 - 1, 2**31, 2**32 - 1, 0x7FC00000, 0x7F800000, 0x7FF80000]


def change_bytes(data: bytes, rng: Random) -> bytes:
    """Half of the changes go to words that look like a length or a count."""
    words = np.ndarray(max(len(data) - 3, 0), "<u4", data, strides=(1,))
    lengths = np.flatnonzero((words > 0) & (words <= len(data)))
    if len(lengths) and rng.random() < 0.5:
        at = int(rng.choice(lengths))
        value = rng.choice([*NUMBERS, *[int(words[at]) + step for step in (-1, 1, 4, 8)]])
        return data[:at] + struct.pack("<I", value) + data[at + 4 :]
    at, size = rng.randrange(len(data) + 1), rng.choice([1, 4, 30, 500])
    flipped, number = bytes([(data[at:] or b"\0")[0] ^ 1 << rng.randrange(8)]), struct.pack("<I", rng.choice(NUMBERS))
    same_size = [flipped, flipped, flipped, number, bytes(size), rng.randbytes(size)]
    new, replaced = rng.choice([*((new, len(new)) for new in same_size), (b"", size), (b"", len(data))])
    return data[:at] + new + data[at + replaced :]


def change_text(data: bytes, rng: Random) -> bytes:
    """Replaces, drops or repeats a word or a line."""
    parts = re.split(rng.choice([rb"([\w.+-]+)", rb"(\n)"]), data)
    at = rng.randrange(len(parts))
    parts[at] = rng.choice([rng.choice(WORDS).encode(), rng.choice(WORDS).encode(), rng.choice(parts), parts[at] * 2])
    return b"".join(parts)


def change_tree(data: bytes, rng: Random) -> bytes:
    """Replaces or drops one entry of a YAML or JSON file, which stays well-formed."""

    def entries(node: Any) -> Iterator[tuple[Any, Any]]:
        for key in node if isinstance(node, dict) else range(len(node))[:2] if isinstance(node, list) else ():
            yield node, key
            yield from entries(node[key])

    tree = yaml.load(data, yaml.CSafeLoader)
    (node, key), (other, other_key) = rng.choices(list(entries(tree)), k=2)
    node[key] = json.loads(json.dumps(rng.choice([rng.choice(VALUES)] * 3 + [other[other_key]])))
    if rng.random() < 0.15:
        del node[key]
    return (json.dumps(tree) if data.startswith(b"{") else yaml.dump(tree, Dumper=yaml.CSafeDumper)).encode()


def changed_array(array: np.ndarray, rng: Random) -> np.ndarray:
    array = np.atleast_1d(array).copy()
    start = rng.choice([0, len(array) - 1, rng.randrange(len(array) + 1)])
    rows = slice(start, start + rng.choice([1, 2, 20, 10**6]))
    if array.dtype.kind in "if":
        odd = [0, -1, array[rows][::-1], array[:1], array[rows] * 1000, array[rows] + rng.choice([-3, 0.3, 1e5])]
        array[rows] = rng.choice(odd + [np.nan, np.inf, 1e300] * (array.dtype.kind == "f"))
    return array


def change_arrays(data: bytes, rng: Random) -> bytes:
    arrays, packed = dict(np.load(io.BytesIO(data))), io.BytesIO()
    old = np.atleast_1d(arrays.pop(name := rng.choice(list(arrays))))
    shaped = [old[:0], old[1:], old.T, old[..., :0], old[..., None], old.ravel(), old.astype(str), np.array(1j)]
    np.savez(packed, **arrays, **{name + "x" * (rng.random() < 0.05): rng.choice([*shaped, changed_array(old, rng)])})
    return packed.getvalue()


def use(session: Session) -> None:
    """What every analysis begins with, and may then rely on."""
    from twin.attempts import find_attempts
    from twin.clock import align

    aligned = align(session)
    find_attempts(aligned)
    for channel in aligned.channels.values():
        assert (np.diff(channel.time) > 0).all(), "time is not in order"
        assert all(np.isfinite(values).all() for values in (channel.time, *channel.signals.values())), "not finite"
    if depth := aligned.depth:
        assert min(depth.intrinsics.fx, depth.intrinsics.fy, depth.metres_per_count) > 0, "no camera is like that"


def facts(session: Session, said: list[str]) -> tuple[set, list[str]]:
    """Every sample and setting, and what the user is told."""
    found: set = {session.robot, *session.metadata.items()}
    for name, channel in session.channels.items():
        for key, values in channel.signals.items():
            found |= {
                (name.split("/")[0], key, at, row.tobytes()) for at, row in zip(channel.time, values, strict=True)
            }
    if depth := session.depth:
        frames = zip(depth.time, depth.read(range(len(depth))), strict=True)
        found |= {(depth.intrinsics, depth.metres_per_count, at, frame.tobytes()) for at, frame in frames}
    return found | {e for e in session.events if e.kind == "marker"}, said + [e.text for e in session.events]


class Parser(NamedTuple):
    file: str
    read: Callable[[Path], Any]
    changes: list[Callable[[bytes, Random], bytes]]
    checksummed: bool = False


def parsers(folder: Path) -> dict[str, Parser]:
    from analysis.tuning.saved import read_saved
    from analysis.tuning.setup import Setup
    from app.session_info import describe
    from policies.runtime import load_policy
    from recorder.capture.inbox import Inbox
    from recorder.capture.tap_server import receive
    from recorder.importers import import_files
    from recorder.importers.ros.images import depth_counts
    from recorder.importers.ros.samples import LeftOut
    from recorder.session import channels_of
    from recorder.writer import SessionWriter
    from twin.parameters import nominal
    from twin.ranges import load_ranges
    from twin.robot import Robot, load_robot
    from twin.scene_export import load_course

    robot, clean = load_robot("lite3"), read_session(folder / "run.mcap")
    setup = Setup(robot, nominal(robot))

    def session(path: Path, said: tuple[str, ...] = ()) -> tuple[set, list[str]]:
        list(describe(read_overview(path)))
        use(read := read_session(path))
        return facts(read, list(said))

    def imported(path: Path, **options: Any) -> tuple[set, list[str]]:
        (folder / "out.mcap").unlink(missing_ok=True)
        report = import_files([path], folder / "out.mcap", **options)
        return session(report.session, tuple(note for source in report.sources for note in source.notes))

    def mapped(path: Path) -> tuple[set, list[str]]:
        return imported(path, map_file=folder / "map.yaml")

    def tap(path: Path) -> None:
        inbox, writer = Inbox(), SessionWriter(io.BytesIO(), clean.robot)
        inbox.clock.started = 0
        receive(io.BytesIO(path.read_bytes()), inbox, lambda: None, lambda: False)
        list(map(writer.add_frame, inbox.frames))
        for name, channel in (channels := dict(channels_of(inbox.rows))).items():
            writer.add(name, channel)
        use(replace(clean, channels=channels, depth=None))

    def samples(path: Path) -> None:
        rng, channels = Random(path.read_bytes()), dict(clean.channels)
        for name in rng.choices(list(channels), k=rng.choice([1, 3])):
            own, key = channels[name], rng.choice(["time", "time", "rows", *channels[name].signals])
            channels[name] = (
                replace(own, time=changed_array(own.time, rng), clock=rng.choice(["host"] * 3 + ["other"]))
                if key == "time"
                else own.rows(changed_array(np.arange(len(own)), rng)[: rng.choice([1, 2, 11, 999])] % len(own))
                if key == "rows"
                else replace(own, signals=own.signals | {key: changed_array(own[key], rng)})
            )
        use(replace(clean, channels=channels))

    def rvl(path: Path) -> None:
        with suppress(LeftOut, ValueError, IndexError, struct.error):  # on these a bag's message is left out
            depth_counts(SimpleNamespace(format="32FC1; compressedDepth rvl", data=np.fromfile(path, np.uint8)))

    def policy(path: Path) -> None:
        loaded = load_policy(path)
        loaded.nominal(loaded.robot_as_trained(robot))
        loaded.controller(robot, 1)

    binary, text, tree = [change_bytes], [change_text] * 3 + [change_bytes], [change_tree] * 3 + [change_text]
    return {
        **{name: Parser(f"robot.{name}", imported, binary) for name in ("pcap", "pcapng")},
        "csv": Parser("log.csv", mapped, text),
        "csv-without-map": Parser("controller.csv", imported, text),
        "npz": Parser("log.npz", mapped, [change_arrays]),
        "npz-bytes": Parser("log.npz", mapped, binary, checksummed=True),
        "map": Parser("map.yaml", lambda _: mapped(folder / "log.csv"), tree),
        "session": Parser("run.mcap", session, binary, checksummed=True),
        "samples": Parser("seed", samples, [lambda _, rng: rng.randbytes(8)]),
        "tap": Parser("tap", tap, binary),
        "ros1": Parser("run.bag", imported, [change_bytes, change_bytes, change_text]),
        **{f"ros2-{name}": Parser(f"{name}/{name}.{name}", imported, binary) for name in ("db3", "mcap")},
        "rvl": Parser("rvl", rvl, binary),
        "png": Parser("depth/1790000000.1.png", lambda path: imported(path.parent), binary, checksummed=True),
        "camera-file": Parser("depth/camera.json", lambda path: imported(path.parent), tree),
        "robot": Parser("robot.yaml", lambda path: Robot(load_description(path)), tree),
        "manifest": Parser("policy/policy.yaml", policy, tree),
        "ranges": Parser("ranges.yaml", load_ranges, tree),
        **{
            name: Parser(name, lambda path: read_saved(path, setup), text if name.endswith(".py") else tree)
            for name in ("config.py", "config.json", "env.yaml")
        },
        "course": Parser("course.npz", load_course, [change_arrays, change_bytes]),
    }


class TooSlow(BaseException):
    """Not an Exception, which the parser might catch."""


def fuzz(parser: Parser, folder: Path, seed: int, more: Callable[[int], bool]) -> tuple[int, dict[str, bytes]]:
    """The number of runs, and the first input that showed each fault."""
    path, runs, faults = folder / parser.file, 0, {}
    valid, original, rng = path.read_bytes(), parser.read(path), Random(seed)
    while more(runs):
        data, change, runs = valid, rng.choice(parser.changes), runs + 1
        with suppress(Exception):  # a later change may find nothing left to parse
            for _ in range(rng.choice([1, 1, 2, 4])):
                data = change(data, rng)
        path.write_bytes(data)
        try:
            signal.setitimer(signal.ITIMER_PROF, 5 * callable(signal.getsignal(signal.SIGPROF)))
            result = parser.read(path)
            if parser.checksummed:
                assert result[0] <= original[0], "a changed value passed"
                assert result[0] == original[0] or result[1] != original[1], "something was lost without a word"
        except InputError:
            pass
        except (Exception, TooSlow) as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [at for at in frames if "/lib/python" not in at.filename and at.name != "too_slow"][-1]
            faults.setdefault(f"{type(error).__name__} at {ours.filename}:{ours.lineno}: {ours.line}", data)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    path.write_bytes(valid)
    return runs, faults


def main(seconds: str = "10", seed: str = "0", *names: str) -> None:
    def too_slow(*_: Any) -> None:
        raise TooSlow

    warnings.simplefilter("ignore")
    folder, count = Path(tempfile.mkdtemp(prefix="fuzz-")), Counter[str]()
    write_seeds(folder)
    every = parsers(folder)
    os.chdir(folder)  # MuJoCo writes its warnings to the working folder
    signal.signal(signal.SIGPROF, too_slow)
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + (2 << 30),) * 2)
    for name in names or every:
        end = time.process_time() + float(seconds)
        runs, faults = fuzz(every[name], folder, int(seed), lambda _, end=end: time.process_time() < end)
        print(f"{name:16}{runs:7} runs{len(faults):3} faults", flush=True)
        for fault, data in faults.items():
            count[name] += 1
            (kept := folder / f"fault-{name}-{count[name]}").write_bytes(data)
            print(f"    {fault}\n    as {every[name].file}: {kept}", flush=True)
    if not count:
        shutil.rmtree(folder)
    sys.exit(bool(count))


if __name__ == "__main__":
    main(*sys.argv[1:])
