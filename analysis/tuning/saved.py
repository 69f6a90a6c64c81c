"""A user's present ranges, read from their saved config without running it."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from analysis.tuning import legged_gym
from analysis.tuning.event_reader import EventReader
from analysis.tuning.inert import from_python, from_yaml
from analysis.tuning.setup import Setup
from recorder.errors import InputError
from twin.parameters import Parameters, nominal
from twin.ranges import Ranges, load_ranges, parse_ranges
from twin.robot import Robot

MAX_BYTES = 1_000_000
_WRAPPERS = ("Cfg", "cfg", "env_cfg", "value")
"""Keys under which loggers nest a config."""
_WANTED = "a ranges file, a policy manifest, a legged_gym config (.py, .json, .yaml) or the params/env.yaml of a run"


@dataclass(frozen=True)
class Saved:
    ranges: Ranges
    unread: list[str]
    """Randomization that is switched on, but that none of our parameters stands for."""


def read_ranges(path: Path, robot: Robot, base: Parameters | None = None) -> Ranges:
    """`base` is the robot as trained, where that is not its model's nominal."""
    return read_saved(path, Setup(robot, base or nominal(robot))).ranges


def read_saved(path: Path, setup: Setup) -> Saved:
    config = _plain(path)
    try:
        if "domain_rand" in config:
            entries, unread = legged_gym.read(config, setup)
        elif "events" in config:
            reader = EventReader(config, setup)
            entries, unread = reader.entries, reader.unread
        elif "network" in config:
            return Saved(parse_ranges(config.get("trained_ranges"), f"trained_ranges in {path}"), [])
        else:
            return Saved(load_ranges(path), [])
        entries = {name: np.array(pairs, float).round(9).tolist() for name, pairs in entries.items()}
    except KeyError as error:
        raise InputError(f"{path} has no usable {error}: give the whole config that the training run saved.") from error
    except (TypeError, ValueError, AttributeError, IndexError, ArithmeticError, re.error) as error:
        raise InputError(f"{path} has a setting that is not plain numbers ({error}), and we do not run it.") from error
    return Saved(parse_ranges(entries, str(path)), unread)


def _plain(path: Path) -> dict[str, Any]:
    suffix = path.suffix.lower()
    if suffix in (".pkl", ".pickle", ".pt"):
        raise InputError(f"{path} is a pickle, and reading one can run code. Give {_WANTED}.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB. Give {_WANTED}.")
        if suffix == ".py":
            classes = [one for one in from_python(path).values() if isinstance(one, dict)]
            config = next((one for one in reversed(classes) if "domain_rand" in one), None)
        else:
            config = json.loads(path.read_bytes()) if suffix == ".json" else from_yaml(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (SyntaxError, ValueError, ArithmeticError, RecursionError, MemoryError) as error:
        raise InputError(f"Cannot parse {path}: {error}") from error
    for key in _WRAPPERS:
        if isinstance(config, dict) and isinstance(config.get(key), dict):
            config = config[key]
    if not isinstance(config, dict):
        raise InputError(f"{path} holds no ranges. Give {_WANTED}.")
    return {key: section for key, section in config.items() if section is not None}
