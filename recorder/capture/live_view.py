"""Shows the newest samples in a Rerun viewer while recording."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

from recorder.capture.recording import FLUSH_S, Recording
from recorder.errors import InputError

_PLOTS = {"joints": ("position", "torque"), "targets": ("position",), "imu": ("gyro", "accel"), "policy": ("command",)}


def connect(url: str) -> Any:
    try:
        import rerun

        stream = rerun.RecordingStream("pietwin record")
        stream.connect_grpc(url)
    except (ImportError, AttributeError) as error:
        raise InputError("--view needs rerun-sdk 0.23 or newer, which needs a newer Python than 3.8.") from error
    except RuntimeError as error:
        raise InputError(f"--view {url}: {error}") from error
    return stream


def follow(recording: Recording, stream: Any) -> None:
    shown: dict[str, Any] = {}
    while not recording.stopping:
        time.sleep(FLUSH_S)
        news = {name: batch for name, batch in recording.latest.copy().items() if batch is not shown.get(name)}
        shown.update(news)
        with suppress(RuntimeError):
            show(stream, news, recording.inbox.clock.started)


def show(stream: Any, batches: dict[str, Any], started: float) -> None:
    import rerun

    if frame := batches.get("depth"):
        stream.set_time("time", duration=frame.stamps["arrival"] - started)
        stream.log("depth", rerun.DepthImage(frame.pixels[::2, ::2].copy(), meter=1 / frame.camera.metres_per_count))
    for name in batches.keys() & _PLOTS.keys():
        channel = batches[name].rows(slice(None, None, max(len(batches[name]) // 15, 1)))
        for signal in set(_PLOTS[name]) & set(channel.signals):
            times = [rerun.TimeColumn("time", duration=channel.time - started)]
            stream.send_columns(f"{name}/{signal}", times, rerun.Scalars.columns(scalars=channel[signal].astype(float)))
