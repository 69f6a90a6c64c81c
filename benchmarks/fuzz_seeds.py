"""One small valid file of every kind that PIE Twin parses, for the fuzzer and the tests of limits."""

import json
import shutil
import struct
from pathlib import Path

import dpkt
import numpy as np
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from benchmarks.recorder_rig import command_packet, ground_frame, state_packet
from policies import runtime
from recorder import description
from recorder.importers import import_files
from recorder.pietwin_tap import Tap
from recorder.reader import read_session
from recorder.session import Event
from recorder.writer import write_session
from twin.robot import MODELS
from twin.scene import Scene
from twin.scene_export import Course

START = 1_790_000_000
MAP = """format_version: 1
robot: lite3
metadata: {mass_kg: 12}
depth: {fx: 4, fy: 4, cx: 3, cy: 2, metres_per_count: 0.001}
topics: {/imu: imu}
tables:
- time: {column: t, unit: ms}
  joint_order: "{FR,FL,HR,HL}_{HipX,HipY,Knee}_joint"
  joints: {position: {columns: "q[{0..11}]", unit: deg, scale: [1, -1, 1]}, tick: {columns: t}}
  imu: {orientation: {columns: "R[{0..8}]", order: matrix}, shift_s: 0.01}
  targets: {position: {columns: q, unit: rad, offset: 0.1}, kp: {value: 20}}
"""
GYM = {"randomize_base_mass": True, "added_mass_range": [-1, 3], "friction_range": [0.2, 1.2], "lag_timesteps": 2}
GYM |= {"randomize_Kp_factor": True, "Kp_factor_range": [0.9, 1.1], "randomize_lag_timesteps": True}
CONFIG = {"domain_rand": GYM, "sim": {"dt": 0.005}, "control": {"decimation": 4}, "terrain": {"static_friction": 1}}
LAB = """sim: {dt: 0.005}
scene: {robot: {actuators: {legs: {joint_names_expr: ['.*'], stiffness: {'.*Hip.*': 20, '.*Knee.*': 40}, min_delay: 0,
  max_delay: 2}}}}
observations: {policy: {enable_corruption: true, joint_vel: {noise: {n_min: -1.5, n_max: 1.5}}}}
events:
  mass:
    func: isaaclab.envs.mdp.events:randomize_rigid_body_mass
    params: {asset_cfg: {name: robot, body_names: TORSO}, mass_distribution_params: [0.8, 1.25], operation: scale}
  gains: {func: 'x:randomize_actuator_gains', params: {stiffness_distribution_params: [20, 30]}}
"""
CAMERA = {"width": 8, "height": 6, "intrinsic_matrix": [4, 0, 0, 0, 4, 0, 3.5, 2.5, 1]}


def write_seeds(folder: Path) -> None:
    _write_recordings(folder)
    inputs = [folder / name for name in ("robot.pcap", "controller.csv", "depth")]
    session = read_session(import_files(inputs, folder / "out.mcap").session)
    session.events.append(Event(START, "marker", "fell"))
    session.metadata["mass_kg"] = "12.5"
    write_session(folder / "run.mcap", session)
    _write_bags(folder)
    _write_tap(folder / "tap")
    (folder / "seed").write_text("of the changes to a session's samples")
    (folder / "rvl").write_bytes(struct.pack("<iff4I", 0, 10100, -1009, 4, 2, 0x17242322, 0x20000000))

    shutil.copytree(runtime.BUNDLED / "lite3_pie", folder / "policy")
    robot = (description.BUNDLED / "lite3.yaml").read_text()
    (folder / "robot.yaml").write_text(robot.replace("model: ", f"model: {MODELS}/"))
    (folder / "ranges.yaml").write_text("format_version: 1\nfriction: [0.2, 1]\nkp_factor: [[1, 2], [1, 2], [1, 3]]\n")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    lines = [f"  class {name}:\n" + "".join(f"    {k} = {v}\n" for k, v in own.items()) for name, own in CONFIG.items()]
    (folder / "config.py").write_text("LOW = -1 / 2\nclass Base:\n" + "".join(lines) + "class Mine(Base):\n  x = LOW\n")
    (folder / "env.yaml").write_text(LAB)
    Course(Scene.floor(2) + Scene.slab((1, 2), (-1, 1), (0, 0.2)), "step", 0.2, 2).save(folder / "course.npz")


def _write_recordings(folder: Path) -> None:
    others = [struct.pack("<3I", code, size, 1) + bytes(size) for code, size in ((0x901, 200), (0x902, 96), (0x904, 4))]
    for name, writer in (("robot.pcap", dpkt.pcap.Writer), ("robot.pcapng", dpkt.pcapng.Writer)):
        with (folder / name).open("wb") as file:
            capture = writer(file)
            for tick in range(0, 300, 10):
                for payload in [state_packet(tick), *[command_packet(tick), *others] * (tick % 100 == 0)]:
                    packet = dpkt.ip.IP(p=17, data=dpkt.udp.UDP(dport=43897, ulen=8 + len(payload), data=payload))
                    capture.writepkt(bytes(12) + b"\x08\x00" + bytes(packet), START + tick / 1000)

    def save(name: str, columns: list[str], *values: np.ndarray) -> None:
        np.savetxt(folder / name, np.column_stack(values), "%.14g", ",", header=",".join(columns), comments="")

    ticks, angles = 10 * np.arange(30), np.random.default_rng(0).normal(size=(30, 12)).round(3)
    names = ["time", "tick", "obs_0", *(f"action_{index}" for index in range(12))]
    save("controller.csv", names, START + ticks / 1000, ticks, ticks, angles)
    level = np.tile(np.eye(3).ravel(), (30, 1))
    save("log.csv", ["t", *(f"q[{n}]" for n in range(12)), *(f"R[{n}]" for n in range(9))], ticks, angles, level)
    np.savez_compressed(folder / "log.npz", t=ticks, q=angles, R=level.reshape(-1, 3, 3))
    (folder / "map.yaml").write_text(MAP)
    (folder / "depth").mkdir()
    (folder / "depth/camera.json").write_text(json.dumps(CAMERA))
    for number in range(3):
        Image.fromarray(ground_frame(number, 8, 6)).save(folder / f"depth/{START}.{number}.png")


def _write_bags(folder: Path) -> None:
    """The session's own messages, written again by another library."""
    old, new = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_HUMBLE)
    with AnyReader([folder / "run.mcap"]) as bag:
        wanted = [link for link in bag.connections if link.msgtype.startswith("sensor_msgs")]
        messages = [(link.topic, link.msgtype, time, data) for link, time, data in bag.messages(wanted)][:30]
    for store, writer in (
        (old, rosbag1.Writer(folder / "run.bag")),
        (new, rosbag2.Writer(folder / "db3", version=9)),
        (new, rosbag2.Writer(folder / "mcap", version=9, storage_plugin=rosbag2.StoragePlugin.MCAP)),
    ):
        with writer:
            links = {}
            for topic, kind, time, data in messages:
                links[topic] = links.get(topic) or writer.add_connection(topic, kind, typestore=store)
                writer.write(links[topic], time, data if store is new else new.cdr_to_ros1(data, kind))


def _write_tap(path: Path) -> None:
    tap = Tap(name=f"nobody-{path.parent.name}")
    tap.close()
    for step in range(3):
        tap.step({"velocity": [0, 0, 0]}, tick=step, action=np.ones(12), command=[1, 0, 0], prepared_depth=[[step, 1]])
    tap.depth(ground_frame(0, 8, 6), 0, (4, 4, 3, 2), START)
    path.write_bytes(b"".join(part for queue in tap._queues.values() for message in queue for part in message))
