"""A robot, a camera and a controller on loopback, for the recorder's tests and benchmark.

The packets are built here with `struct`, from the vendor's headers, and not with the recorder's own layouts.
"""

import json
import socket
import sqlite3
import struct
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from recorder.pietwin_tap import Tap

LOOP_FRAMES = 60


def state_packet(tick: int, extra: bytes = bytes(32)) -> bytes:
    """Every number follows from the tick."""
    wave = np.sin(tick / 70 + np.arange(57)).tolist()
    body = struct.pack("<Ii57f4x12d", tick % 2**32, tick % 2**31, *wave, *[0.0] * 12) + extra
    return struct.pack("<3I", 0x0906, len(body), 1) + body


def command_packet(step: int) -> bytes:
    return struct.pack("<3I60f", 0x0111, 240, 1, *[step, 0, 0, 30, 1] * 12)


def ground_frame(number: int, width: int, height: int) -> np.ndarray:
    """A floor with stereo noise and holes, so that it packs about as badly as a real frame."""
    rng = np.random.default_rng(number)
    metres = np.minimum(0.35 / np.maximum(np.linspace(-0.1, 0.9, height), 0.05), 6)[:, None]
    noisy = metres + (0.001 + 0.004 * metres**2) * rng.standard_normal((height, width))
    return (1000 * noisy * (rng.random((height, width)) > 0.03)).astype(np.uint16)


def write_realsense(path: Path, width: int, height: int, count: int = LOOP_FRAMES, with_gyro: bool = False) -> None:
    """A recording by the SDK itself, from a software device. Frame n is stamped 1.7e9 + n / 30 s."""
    for _ in range(5):  # on a busy machine the SDK drops frames as it writes
        path.unlink(missing_ok=True)
        _write_realsense(path, width, height, count, with_gyro)
        with closing(sqlite3.connect(path)) as file:
            query = "select count(*) from messages join topics on topics.id = topic_id where name like '%/data%'"
            if file.execute(query).fetchone()[0] == count * (1 + with_gyro):
                return
    raise RuntimeError("The RealSense SDK keeps dropping frames while it writes.")


def _write_realsense(path: Path, width: int, height: int, count: int, with_gyro: bool) -> None:
    import pyrealsense2 as rs

    def filled(value, **fields):
        for name, field in fields.items():
            setattr(value, name, field)
        return value

    lens = filled(
        rs.intrinsics(), width=width, height=height, fx=width / 2, fy=width / 2, ppx=width / 2, ppy=height / 2
    )
    device = rs.software_device()
    sensors = [device.add_sensor("Stereo Module")]
    video = filled(rs.video_stream(), type=rs.stream.depth, fmt=rs.format.z16, bpp=2, fps=30, intrinsics=lens)
    profiles = [sensors[0].add_video_stream(filled(video, width=width, height=height, index=0, uid=0), True)]
    sensors[0].add_read_only_option(rs.option.depth_units, 0.001)
    if with_gyro:
        sensors.append(device.add_sensor("Motion Module"))
        motion = filled(rs.motion_stream(), type=rs.stream.gyro, fmt=rs.format.motion_xyz32f, fps=200, index=0, uid=1)
        profiles.append(sensors[1].add_motion_stream(motion, True))
    images = [ground_frame(number, width, height) for number in range(count)]
    recorder = rs.recorder(str(path), device)
    for sensor, profile in zip(sensors, profiles, strict=True):
        sensor.open(profile)
        sensor.start(lambda _: None)
    begun = time.monotonic()
    for number, pixels in enumerate(images):
        stamp = {"timestamp": 1.7e12 + number / 0.03, "domain": rs.timestamp_domain.global_time, "frame_number": number}
        frame = filled(rs.software_video_frame(), pixels=pixels, bpp=2, stride=2 * width, depth_units=0.001, **stamp)
        sensors[0].on_video_frame(filled(frame, profile=profiles[0].as_video_stream_profile()))
        if with_gyro:
            turn = filled(rs.software_motion_frame(), data=filled(rs.vector(), x=number, y=2, z=3), **stamp)
            sensors[1].on_motion_frame(filled(turn, profile=profiles[1].as_motion_stream_profile()))
        time.sleep(max(begun + (number + 1) / 30 - time.monotonic(), 0))  # playback keeps this pace
    time.sleep(0.5)
    for sensor in sensors:
        sensor.stop()
        sensor.close()
    del recorder


def free_port() -> int:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:
        link.bind(("127.0.0.1", 0))
        return link.getsockname()[1]


def robot(port: int, rate_hz: float, seconds: float) -> dict:
    packets = [state_packet(tick) for tick in range(997)]
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:
        begun, count = time.monotonic(), round(rate_hz * seconds)
        for tick in range(count):
            if (early := begun + tick / rate_hz - time.monotonic()) > 0:
                time.sleep(early)
            packet = packets[tick % len(packets)]
            link.sendto(packet[:12] + struct.pack("<I", tick) + packet[16:], ("127.0.0.1", port))
    return {"sent": count}


def controller(port: int, command_port: int, seconds: float, tap_name: str, camera_file: str | None) -> dict:
    """Holds the state port as the vendor's SDK does, and steps at 50 Hz. With a file, it holds the camera too."""
    received, frames, step_costs, frame_costs = 0, [], [], []
    with closing(Tap(bool(camera_file), tap_name)) as tap, socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 << 20)
        with suppress(PermissionError):
            link.setsockopt(socket.SOL_SOCKET, 33, 8 << 20)
        link.bind(("127.0.0.1", port))
        link.setblocking(False)
        if camera_file:
            import pyrealsense2 as rs

            pipeline, config, queue = rs.pipeline(), rs.config(), rs.frame_queue(100, keep_frames=True)
            config.enable_device_from_file(camera_file, repeat_playback=True)
            pipeline.start(config, queue)
        print("ready", flush=True)
        begun, rng = time.monotonic(), np.random.default_rng(0)
        estimates = {"velocity": np.zeros(3, np.float32), "height_map": np.zeros(147, np.float32)}
        for step in range(round(50 * seconds)):
            time.sleep(max(begun + step / 50 - time.monotonic(), 0))
            with suppress(BlockingIOError):
                while link.recv(2048):
                    received += 1
            while camera_file and (arrived := queue.poll_for_frame()):
                frame = arrived.as_frameset().get_depth_frame() if arrived.is_frameset() else arrived
                before = time.perf_counter()
                tap.realsense(frame)
                frame_costs.append(time.perf_counter() - before)
                frames.append(frame.frame_number)
            link.sendto(command_packet(step), ("127.0.0.1", command_port))
            numbers = rng.random(465, np.float32)
            signals = {"command": numbers[:3], "action": numbers[3:15], "observation": numbers[15:]}
            prepared = rng.random((2, 48, 64), np.float32) if step % 5 == 0 else None
            before = time.perf_counter()
            tap.step(estimates, tick=received, depth_frame=len(frames), prepared_depth=prepared, **signals)
            step_costs.append(time.perf_counter() - before)
        if camera_file:
            pipeline.stop()
    costs = {
        name: np.quantile(own or [0], [0.5, 0.99]).tolist()
        for name, own in (("step", step_costs), ("frame", frame_costs))
    }
    return {"received": received, "steps": len(step_costs), "frames": frames, "cost_s": costs}


if __name__ == "__main__":
    print(json.dumps({"robot": robot, "controller": controller}[sys.argv[1]](*json.loads(sys.argv[2]))))
