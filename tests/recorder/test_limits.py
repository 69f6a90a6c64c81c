"""Every limit through the command line, with 1.5 GB of address space and 20 s of processor time."""

import bz2
import io
import os
import resource
import shutil
import struct
import zipfile
import zlib
from functools import cache

import lz4.frame
import numpy as np
import pytest
import zstandard
from mcap import records
from mcap.data_stream import RecordBuilder

from recorder import limits
from recorder.description import load_description
from recorder.errors import InputError
from recorder.session import Channel
from recorder.storage import container
from recorder.storage.layout import Stream
from recorder.writer import new_session

CASES = {}
IMU_MAP = "format_version: 1\ntables: [{time: {column: t, unit: s}, imu: {gyro: {columns: w, unit: rad/s}}}]"


def refused(message, *variants):
    """The function gets the seeds and a new path, and returns the command's arguments or what to import."""

    def add(make):
        for variant in variants or [None]:
            CASES[make.__name__ + f"-{variant}" * bool(variant)] = make, [variant] * bool(variant), message

    return add


def saved(path, data):
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def record(value):
    value.write(builder := RecordBuilder())
    return builder.end()


@cache
def two_gigabytes(compression):
    compress = {"zstd": zstandard.compress, "lz4": lz4.frame.compress, "bz2": bz2.compress}[compression]
    return compress(bytes(4 << 20)) * 512


@refused("The limit for such a file", "robot.pcap", "log.csv", "run.bag", "run.mcap")
def huge_file(seeds, path, name):
    os.truncate(shutil.copy(seeds / name, path), limits.FILE_BYTES + 1)
    return ["info", path] if name == "run.mcap" else path


@refused("cut short or damaged", "robot.pcap", "robot.pcapng", "run.bag", "mcap/mcap.mcap")
def record_that_claims_four_gigabytes(seeds, path, name):
    data, at = (seeds / name).read_bytes(), {"robot.pcap": 32, "robot.pcapng": 4, "run.bag": 13}.get(name, 9)
    return saved(path, data[:at] + b"\xf0\xff\xff\xff" + data[at + 4 :])


@refused("unpacks to more than the limit", "zstd", "lz4")
def mcap_chunk(seeds, path, compression):
    return saved(path, container.MAGIC + record(records.Chunk(compression, two_gigabytes(compression), 0, 0, 0, 99)))


@refused("unpacks to more than the limit", "bz2")
def ros1_chunk(seeds, path, compression):
    def sized(data):
        return struct.pack("<I", len(data)) + data

    header = sized(b"op=\x05") + sized(f"compression={compression}".encode())
    return saved(path, b"#ROSBAG V2.0\n" + sized(header) + sized(two_gigabytes(compression)))


@refused("unpacks to more than the limit")
def compressed_bag(seeds, path):
    path.mkdir()
    return saved(path / f"{path.name}_0.db3.zstd", two_gigabytes("zstd")).parent


@refused("definition cannot be read", "Imu self", "string[999999999] names", "Imu[999999999] all")
def message_definition(seeds, path, text):
    parts = [
        records.Schema(1, text.encode(), "ros2msg", "sensor_msgs/msg/Imu"),
        records.Channel(1, "/imu", "cdr", {}, 1),
        records.Message(1, 0, b"\0\1\0\0", 0, 0),
    ]
    return saved(path, container.MAGIC + b"".join(map(record, parts)))


@refused("4096 pixels a side")
def image(seeds, path):
    data = next((seeds / "depth").glob("*.png")).read_bytes()
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + data[24:29]
    path.mkdir()
    return saved(path / "1790000000.png", data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]).parent


@refused("the limit is 20000 Hz")
def rate(seeds, path):
    np.savez(path, t=np.arange(5000) / 1e6, w=np.ones((5000, 3)))
    return ["import", path.with_suffix(".npz"), "--map", saved(path, IMU_MAP)]


@refused("the limit is 1000 Hz")
def depth_rate(seeds, path):
    shutil.copytree(seeds / "depth", path)
    for number in range(100):
        shutil.copy(path / "1790000000.0.png", path / f"1790000000.{number:05}.png")
    return path


@refused("The limit is 20000")
def columns(seeds, path):
    return saved(path, ("1," * 30_000 + "1\n") * 2)


@refused("a line of more than")
def line(seeds, path):
    os.truncate(shutil.copy(seeds / "log.csv", path), 8 << 30)
    return path


@refused("unpacks to more than 8 GB|shorter than its header says", "zip", "header")
def arrays_that_claim_terabytes(seeds, path, where):
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("t.npy", header.getvalue())
        archive.filelist[0].file_size += 8 * 10**12 * (where == "zip")
    return path


@refused("The limit is 16 GB|do not fit in this computer's memory|more than 4 MB", "20000", "10000", "wide")
def session_that_claims_gigabytes(seeds, path, rows):
    signals = [(f"s{index}", "float64", (limits.SIGNAL_WIDTH,)) for index in range(5000 if rows == "wide" else 1)]
    with new_session(path, load_description("lite3")) as writer:
        topic = writer._container.add_topic("/x", ("x", b""), {"stream": Stream("x", "host", signals).to_json()})
        count = 1 if rows == "wide" else int(rows)
        writer._container.add_chunk(bytes(count), np.zeros(count, int), [topic], [0])
    return path


YAML = {
    "size": "#" * (limits.YAML_BYTES + 1),
    "values": "[" + "1," * 500_000 + "]",
    "aliases": "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30)),
    "depth": "[" * 100_000,
}


@refused("the limit|not valid YAML", *YAML)
def map_file(seeds, path, kind):
    return ["import", seeds / "log.csv", "--map", saved(path, YAML[kind])]


@refused("the limit")
def robot(seeds, path):
    return ["import", seeds / "robot.pcap", "--robot", saved(path, YAML["aliases"])]


@refused("the limit")
def manifest(seeds, path):
    os.truncate(shutil.copy(seeds / "policy/policy.yaml", path), 8 << 30)
    return ["check-policy", path]


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (1500 << 20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.mark.parametrize("case", CASES)
def test_it_is_refused_at_once(pietwin, seeds, tmp_path, case):
    make, variant, message = CASES[case]
    made = make(seeds, tmp_path / "input", *variant)
    command = made if isinstance(made, list) else ["import", made]
    command += ["-o", tmp_path / "out.mcap"] * (command[0] == "import")
    said = pietwin(*command, status=2, preexec_fn=cap, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}).stderr
    assert any(words in said for words in message.split("|")), said
    assert not list(tmp_path.glob("*out.mcap*"))


def test_a_long_session_is_summed_up_without_reading_it(pietwin, seeds, tmp_path):
    data = (seeds / "run.mcap").read_bytes()
    with (tmp_path / "long.mcap").open("wb") as file:
        file.write(data[:4000])
        file.seek(100 << 30)
        file.write(data[4000:-100])
    assert "joints" in pietwin("info", tmp_path / "long.mcap", preexec_fn=cap).stdout


def test_an_import_stops_at_what_a_session_can_hold(imported, seeds, monkeypatch):
    monkeypatch.setattr(limits, "SIGNAL_BYTES", 10_000)
    with pytest.raises(InputError, match="GB of signals, the limit"):
        imported(seeds / "robot.pcap")


@pytest.mark.parametrize(("streams", "width"), [(limits.STREAMS + 1, 1), (1, limits.SIGNAL_WIDTH + 1)])
def test_too_many_streams_or_too_wide_a_signal(tmp_path, streams, width):
    with pytest.raises(InputError, match=r"256|131072"), new_session(tmp_path / "x", load_description("lite3")) as out:
        for index in range(streams):
            out.add(f"s{index}", Channel(np.zeros(1), {"value": np.zeros((1, width))}))
