import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recorder.description import load_description
from recorder.session import Channel, Event, Session
from recorder.writer import write_session

MAP = Path(__file__).parents[2] / "examples/maps/go2_hanging_sweeps.yaml"


@pytest.fixture(scope="module")
def standing(tmp_path_factory):
    robot, time = load_description("lite3"), np.delete(np.arange(600) / 200, range(300, 310))

    rng = np.random.default_rng(0)

    def held(**signals):
        return Channel(
            time, {name: rng.normal(value, 1e-5, (len(time), len(value))) for name, value in signals.items()}
        )

    channels = {
        "joints": held(position=robot.stand_pose),
        "imu": held(gyro=[0, 0, 0], accel=[0, 0, 9.81], quat_xyzw=[0, 0, 0, 1]),
    }
    path = tmp_path_factory.mktemp("standing") / "run.mcap"
    write_session(path, Session(robot, channels, events=[Event(1.5, "marker", "fell here")]))
    return path


def test_info(pietwin, standing):
    lines = [" ".join(line.split()) for line in pietwin("info", standing).stdout.splitlines()]
    assert "joints 590 196.7 Hz 1 55 ms host position" in lines
    assert "1.5 s marker: fell here" in lines
    assert {"yes measured motion", "no terrain and camera from depth: needs depth"} <= set(lines)


@pytest.mark.parametrize(("form", "read"), [("parquet", pd.read_parquet), ("csv", pd.read_csv)])
def test_export_log(pietwin, standing, tmp_path, form, read):
    pietwin("export-log", standing, "-o", tmp_path, "--format", form)
    assert read(tmp_path / f"joints.{form}")["position_HR_Knee_joint"].tolist() == pytest.approx([1.3] * 590, abs=1e-4)
    assert json.loads((tmp_path / "session.json").read_text())["events"][0]["text"] == "fell here"
    path = np.loadtxt(tmp_path / "path.tum")
    assert np.abs(path[:, 1:] - [0, 0, 0.349, 0, 0, 0, 1]).max() < 0.005  # the stand pose's height, by the model
    assert "not an empty folder" in pietwin("export-log", standing, "-o", tmp_path, status=2).stderr


def test_import_reports_and_never_overwrites(pietwin, tmp_path):
    arrays = dict.fromkeys(("dof_pos", "dof_vel", "des_dof_pos", "des_dof_vel", "kp", "kd", "spare"), np.ones((30, 12)))
    np.savez(tmp_path / "sweep.npz", time=np.arange(30) / 200, **arrays)
    command = ("import", tmp_path / "sweep.npz", "--map", MAP, "-o", tmp_path / "sweep.mcap")
    said = pietwin(*command).stdout
    assert "joints (30), targets (30)" in said and "Left out: the columns spare[0]" in said
    assert "never overwritten" in pietwin(*command, status=2).stderr


@pytest.mark.parametrize(
    ("content", "message"), [(None, "does not exist"), (b"", "empty"), (b"\0\1\2", "not a capture")]
)
def test_a_missing_empty_or_wrong_file(pietwin, tmp_path, content, message):
    if content is not None:
        (tmp_path / "run.pcap").write_bytes(content)
    said = pietwin("import", tmp_path / "run.pcap", "-o", tmp_path / "out.mcap", status=2).stderr
    assert message in said and len(said.splitlines()) == 1 and not list(tmp_path.glob("*out*"))
    assert "run.pcap" in pietwin("info", tmp_path / "run.pcap", status=2).stderr
