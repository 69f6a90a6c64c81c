import itertools

import numpy as np
import pytest

from benchmarks.fuzz_seeds import write_seeds
from recorder.description import load_description
from recorder.importers import import_files
from recorder.reader import read_session
from recorder.session import Channel, Depth, Event, Intrinsics, Session


@pytest.fixture(scope="session")
def session():
    """A little of every kind of channel."""
    rng, time = np.random.default_rng(0), 1.79e9 + np.arange(300) / 1000

    def channel(**widths):
        return Channel(time, {name: rng.normal(size=(len(time), width)) for name, width in widths.items()})

    channels = {
        "joints": channel(position=12, velocity=12, torque=12, temperature=12),
        "imu": channel(gyro=3, accel=3),
        "targets": channel(position=12, kp=12, kd=12),
        "operator": channel(command=3),
        "odometry": channel(position=3, quat_xyzw=4, velocity=3),
        "mocap": channel(position=3, quat_xyzw=4),
        "policy": channel(observation=45, action=12),
    }
    channels["policy"].signals.update(tick=np.arange(300), reset=np.arange(300) == 0)
    frames = rng.integers(0, 4000, (9, 6, 8)).astype(np.uint16)
    lens = Intrinsics(8, 6, 4.0, 4.1, 3.5, 2.5)
    depth = Depth(time[::34], np.arange(9) + 7, lens, 0.001, lambda indices: (frames[index] for index in indices))
    return Session(
        load_description("lite3"), channels, depth, [Event(time[5], "marker", "fell hère")], {"place": "yard"}
    )


@pytest.fixture
def imported(tmp_path):
    """Imports, and returns the session and the report's text."""
    names = itertools.count()

    def run(*inputs, map_text=None, **options):
        if map_text:
            options["map_file"] = tmp_path / "map.yaml"
            options["map_file"].write_text("format_version: 1\n" + map_text)
        report = import_files(inputs, tmp_path / f"imported{next(names)}.mcap", **options)
        return read_session(report.session), "\n".join(report.lines())

    return run


@pytest.fixture(scope="session")
def seeds(tmp_path_factory):
    """A folder with a small valid file of every kind. Tests leave them as they found them."""
    write_seeds(folder := tmp_path_factory.mktemp("seeds"))
    return folder
