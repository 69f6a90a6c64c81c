"""Times importing and reading sessions of several lengths, beside the usual libraries doing the same job.

python -m benchmarks.recorder [SECONDS...]
"""

import os
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import recorder_rig as rig

WIDTH, HEIGHT = 424, 240
STEPS = {
    "import": "from recorder.importers import import_files; import_files([F / 'run'], F / 'run.mcap')",
    "info": "from app.cli import commands; commands(['info', str(F / 'run.mcap')], standalone_mode=False)",
    "read": "from recorder.reader import read_session; read_session(F / 'run.mcap')",
    "read and align": "from recorder.reader import read_session; from twin.clock import align\n"
    "align(read_session(F / 'run.mcap'))",
    "read with every frame": "from recorder.reader import read_session\n"
    "depth = read_session(F / 'run.mcap').depth; sum(1 for _ in depth.read(range(len(depth))))",
}
PEERS = {
    "peer: rosbags reads joints and imu": """from rosbags.highlevel import AnyReader
with AnyReader([F / 'run.mcap']) as bag:
    links = [link for link in bag.connections if link.topic in ('/joints', '/imu')]
    [bag.deserialize(data, link.msgtype) for link, _, data in bag.messages(links)]""",
    "peer: dpkt parses the capture alone": """import dpkt
[dpkt.ip.IP(packet).data.data for _, packet in dpkt.pcap.Reader((F / 'run/robot.pcap').open('rb'))]""",
}


def write_run(folder: Path, seconds: int) -> None:
    """A capture at 1 kHz, a controller's log at 50 Hz and depth images at 30 Hz."""
    (folder / "depth").mkdir(parents=True)
    states = [rig.state_packet(tick) for tick in range(1000)]
    with (folder / "robot.pcap").open("wb") as file:
        file.write(struct.pack("<IHH4I", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 101))
        for tick in range(1000 * seconds):
            state = states[tick % 1000]
            payloads = [(43897, state[:12] + struct.pack("<I", tick) + state[16:])]
            for port, payload in payloads + [(43893, rig.command_packet(tick))] * (tick % 20 == 0):
                packet = struct.pack(">B8xB10x4H", 0x45, 17, 1, port, 8 + len(payload), 0) + payload
                file.write(
                    struct.pack("<4I", 1_790_000_000 + tick // 1000, tick % 1000 * 1000, *[len(packet)] * 2) + packet
                )
    steps = np.arange(50 * seconds)
    names = ["time", "tick", *(f"obs_{index}" for index in range(45)), *(f"action_{index}" for index in range(12))]
    log = np.column_stack([1.79e9 + steps / 50, 20 * steps, np.random.default_rng(0).normal(size=(len(steps), 57))])
    np.savetxt(folder / "controller.csv", log, "%.6f", ",", header=",".join(names), comments="")
    (folder / "camera.json").write_text(
        f'{{"width": {WIDTH}, "height": {HEIGHT}, "intrinsic_matrix": [212, 0, 0, 0, 212, 0, 212, 120, 1]}}'
    )
    names = [folder / f"depth/{1.79e9 + number / 30:.4f}.png" for number in range(30 * seconds)]
    for number, name in enumerate(names):
        if number < rig.LOOP_FRAMES:
            Image.fromarray(rig.ground_frame(number, WIDTH, HEIGHT)).save(name, compress_level=1)
        else:
            name.hardlink_to(names[number % rig.LOOP_FRAMES])


def measure(code: str, folder: Path) -> str:
    """In a new process, start-up included."""
    begun = time.perf_counter()
    script = f"from pathlib import Path; F = Path({str(folder)!r})\n{code}"
    process = subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(code)
    cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - begun
    return f"{cpu:8.2f} CPU-s {wall:8.2f} s {usage.ru_maxrss / 1e3:7.0f} MB"


def main() -> None:
    for seconds in map(int, sys.argv[1:] or (15, 120, 2400)):
        with tempfile.TemporaryDirectory() as folder:
            write_run(Path(folder, "run"), seconds)
            for name, code in {**STEPS, **(PEERS if seconds <= 120 else {})}.items():
                print(f"{seconds:5} s  {name:38}{measure(code, Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
