"""ROS 1 and ROS 2 bags, with no ROS installed."""

from __future__ import annotations

import re
import struct
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any, Callable

import numpy as np
from rosbags.serde import SerdeError
from rosbags.typesys import TypesysError

from recorder.errors import InputError
from recorder.importers.intake import BATCH, Intake
from recorder.importers.ros import samples
from recorder.importers.ros.files import Topic, read_bag
from recorder.importers.ros.frames import Frames
from recorder.importers.ros.samples import LeftOut
from recorder.importers.ros.types import decoder
from recorder.importers.ros.unpacking import CutShort

_MALFORMED = (SerdeError, TypesysError, struct.error, AttributeError, LookupError, TypeError, ValueError)
_BAD_DEFINITION = (*_MALFORMED, AssertionError, SyntaxError, NameError, RecursionError)
"""rosbags turns a definition into Python, and reports a bad one as Python does."""
_IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")

Handler = Callable[[Any, float, float], None]
"""Takes a message, its own time and the bag's."""


def import_bag(path: Path, intake: Intake, only_mocap: bool = False) -> None:
    bag, cut = _Bag(intake, only_mocap), False
    try:
        for topic, arrival, data in read_bag(path):
            bag.take(topic, arrival, data)
    except CutShort:
        cut = True
    bag.finish()
    if cut:
        intake.cut_short()


class _Bag:
    def __init__(self, intake: Intake, only_mocap: bool) -> None:
        self._intake, self._only_mocap = intake, only_mocap
        self._chosen = {name.lstrip("/"): channel for name, channel in intake.map.topics.items()}
        self._routes: dict[Topic, tuple[Callable[[bytes], Any], Handler] | str] = {}
        self._rows: dict[tuple[str, tuple[str, ...]], list[tuple[Any, ...]]] = {}
        self._topics_of: dict[str, dict[str, None]] = {}
        self._left: Counter[tuple[str, str]] = Counter()
        self._frames = Frames(intake)

    def take(self, topic: Topic, arrival: float, data: bytes) -> None:
        try:
            route = self._routes.get(topic) or self._routes.setdefault(topic, self._route(topic))
            if isinstance(route, str):
                raise LeftOut(route)
            if topic.type in _IMAGES and self._frames.topic not in ("", topic.name):
                raise LeftOut(f"depth is taken from {self._frames.topic}")
            message = route[0](data)
            stamp = getattr(getattr(message, "header", None), "stamp", None)
            route[1](message, (stamp and stamp.sec + stamp.nanosec / 1e9) or arrival, arrival)
        except LeftOut as reason:
            self._left[topic.name, str(reason)] += 1
        except _MALFORMED:
            self._left[topic.name, f"they do not decode as {topic.type}"] += 1

    def finish(self) -> None:
        for key in list(self._rows):
            self._write(key)
        if self._frames.without_lens:
            reason = "no camera_info goes with them. Give fx, fy, cx and cy under `depth` in a map"
            self._left[self._frames.topic, reason] = self._frames.without_lens
        for (topic, reason), count in self._left.items():
            self._intake.note(f"Left out: {count} messages of {topic}: {reason}.")
        for kind, topics in self._topics_of.items():
            if len(topics) > 1 and self._only_mocap:
                raise InputError(
                    f"Poses are on {', '.join(topics)}. Name the robot's in a map: `topics: {{NAME: mocap}}`."
                )
            if len(topics) > 1 and kind != "camera_imu":
                self._intake.note(f"{kind} is on {', '.join(topics)}. The fullest is used: `topics` in a map chooses.")

    def _route(self, topic: Topic) -> tuple[Callable[[bytes], Any], Handler] | str:
        chosen = self._chosen.get(topic.name.lstrip("/"))
        if self._only_mocap and not chosen:
            is_pose = re.search("/(Pose|Transform|Odometry)", topic.type) and "mocap" not in self._chosen.values()
            chosen = "mocap" if is_pose else "ignore"
        try:
            handler = self._handler(topic, chosen)
            return decoder(topic), handler
        except LeftOut as reason:
            return str(reason)
        except _BAD_DEFINITION:
            return "its message definition cannot be read"

    def _handler(self, topic: Topic, chosen: str | None) -> Handler:
        if chosen == "ignore":
            raise LeftOut("it was not asked for")
        if topic.type == "sensor_msgs/msg/CameraInfo":
            return lambda message, *_: self._frames.take_lens(topic.name, message)
        if topic.type in _IMAGES:
            if not chosen and ("depth" in self._chosen.values() or not re.search("depth(?!_to|_reg)", topic.name)):
                raise LeftOut("it is not the raw depth image")
            return partial(self._frames.take_image, topic.name)
        convert = samples.converter(topic, chosen, self._intake)
        suffix = "" if chosen else "/" + re.sub(r"\W+", "_", topic.name.lower(), flags=re.ASCII).strip("_")

        def take(message: Any, time: float, arrival: float) -> None:
            for kind, signals in convert(message):
                if not signals:
                    raise LeftOut("they are empty")
                key = (kind + suffix, tuple(signals))
                self._topics_of.setdefault(kind, {})[topic.name] = None
                self._rows.setdefault(key, []).append((time, arrival, *signals.values()))
                if len(self._rows[key]) >= BATCH and "rpy" not in signals:  # the unit is judged on all of them
                    self._write(key)

        return take

    def _write(self, key: tuple[str, tuple[str, ...]]) -> None:
        time, arrival, *columns = map(np.array, zip(*self._rows.pop(key)))
        signals = dict(zip(key[1], columns))
        if "rpy" in signals:
            signals["quat_xyzw"] = samples.attitude_from_rpy(signals.pop("rpy"), signals["accel"], self._intake)
        for name in {"quat_xyzw", "gyro", "accel"} & set(signals):
            if not signals[name].any():  # many drivers leave what they lack at zero
                del signals[name]
        clock = "mocap" if self._only_mocap else self._intake.clock("bag", arrival[0])
        self._intake.add(key[0], time, {**signals, "arrival": arrival}, clock)
