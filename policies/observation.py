"""The observation builder and its history, for batches of robots. Training and replay share them."""

from itertools import product

import numpy as np

from policies.manifest import Manifest, Observation, Term
from twin.controller import Sensors

_RUNAWAY = 1e4
"""A network that feeds on its own output can grow without bound. The drives saturated long before."""


class ObservationBuilder:
    """Goes between a robot's own joint order, `joints`, and the network's."""

    def __init__(self, manifest: Manifest, joints: tuple[str, ...]) -> None:
        self.manifest, self.size = manifest, manifest.observation.size
        self.layout = manifest.observation.layout
        self.to_network = manifest.joint_order(joints)
        self.to_robot = np.argsort(self.to_network)
        self._default, self._action_scale = np.full(12, manifest.default_pose), np.full(12, manifest.action.scale)
        self.scale = np.concatenate([np.full(term.size, term.scale, np.float32) for term, _ in self.layout])
        self.offset = np.concatenate([np.full(term.size, term.offset, np.float32) for term, _ in self.layout])

    def build(
        self, sensors: Sensors, command: np.ndarray, last_action: np.ndarray, steps: np.ndarray | int = 0
    ) -> np.ndarray:
        """[count, size]. `last_action` is in the network's order; `steps` counts from each robot's start."""
        values = np.empty((len(command), self.size), np.float32)
        for term, place in self.layout:
            quantity = self._quantity(term, sensors, command, last_action, steps)
            values[:, place] = quantity[..., term.components] if term.components else quantity
        values *= self.scale
        values += self.offset
        return _clipped(values, self.manifest.observation.clip)

    def _quantity(
        self, term: Term, sensors: Sensors, command: np.ndarray, last_action: np.ndarray, steps: np.ndarray | int
    ) -> np.ndarray:
        match term.name:
            case "angular_velocity":
                return sensors.angular_velocity
            case "gravity":
                return sensors.gravity
            case "roll_pitch":
                x, y, z = sensors.gravity.T
                return np.stack([np.arctan2(-y, -z), np.arctan2(x, np.hypot(y, z))], -1)
            case "command":
                return command
            case "joint_position":
                return sensors.joint_position[:, self.to_network] - self._default
            case "joint_velocity":
                return sensors.joint_velocity[:, self.to_network]
            case "last_action":
                return last_action
            case "constant":
                return np.array(term.value)
            case "clock":
                assert term.period_s
                cycles = np.reshape(steps, (-1, 1)) / self.manifest.rate_hz / term.period_s
                return np.sin(2 * np.pi * (cycles + term.phases))

    def clip_action(self, action: np.ndarray) -> np.ndarray:
        return _clipped(action, self.manifest.action.clip or _RUNAWAY)

    def target(self, action: np.ndarray) -> np.ndarray:
        """Joint angles in the robot's order, for a clipped action."""
        return (self._default + self._action_scale * action)[..., self.to_robot]

    def action_of(self, target: np.ndarray) -> np.ndarray:
        return (target[..., self.to_network] - self._default) / self._action_scale

    def per_joint(self, value: float | list[float]) -> np.ndarray:
        """One of the manifest's per-joint values, in the robot's order."""
        return np.full(12, value, float)[self.to_robot]


def _clipped(values: np.ndarray, limit: float | None) -> np.ndarray:
    return values if limit is None else values.clip(-limit, limit)


class History:
    """Each robot's latest samples, oldest first. A robot's first sample fills its history, unless `zeros` do."""

    def __init__(self, count: int, length: int, shape: tuple[int, ...], zeros: bool = False) -> None:
        self.values = np.zeros((count, length, *shape), np.float32)
        self.fresh, self._zeros = np.ones(count, bool), zeros

    def reset(self, ids: np.ndarray) -> None:
        """These robots start again with the next `push`."""
        self.fresh[ids] = True

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Gives [count, length, ...], a new array that later calls leave alone."""
        self.values = np.concatenate([self.values[:, 1:], samples[:, None]], 1, dtype=np.float32)
        if self.fresh.any():
            self.values[self.fresh, :-1] = 0 if self._zeros else samples[self.fresh, None]
            self.fresh[:] = False
        return self.values


def window_length(observation: Observation) -> int:
    """How many observations, up to the newest, the network's inputs are made of."""
    return observation.history.length + (not observation.history.includes_current)


def observation_inputs(observation: Observation, window: np.ndarray) -> dict[str, np.ndarray]:
    """The network's inputs by name, each [count, values], from [count, window_length, size] with the oldest first."""
    layout = observation.history
    past = window[:, : layout.length][:, :: -1 if layout.order == "newest_first" else 1]
    groups = [past[..., place] for _, place in observation.layout] if layout.group_by == "term" else [past]
    inputs = {observation.input: np.concatenate([group.reshape(len(past), -1) for group in groups], 1)}
    return inputs | ({observation.current_input: window[:, -1]} if observation.current_input else {})


def history_slots(observation: Observation, values: np.ndarray) -> np.ndarray:
    """A history input as [count, length, size], oldest first."""
    shape = observation.history.length, observation.size
    places = observation_inputs(observation, np.arange(np.prod(shape)).reshape(1, *shape))[observation.input][0]
    return values[:, np.argsort(places)].reshape(-1, *shape)


def newest_observation(observation: Observation, logged: np.ndarray | None) -> np.ndarray | None:
    """From a log of single observations, of the whole history, or of both in that order. None if it is none of these.

    A logged history is read in the layout in which it slides along, which in a faulty deployment is not the manifest's.
    """
    if logged is None:
        return None
    logged, size, layout = logged.reshape(len(logged), -1), observation.size, observation.history
    if logged.shape[1] == size or (observation.current_input and logged.shape[1] == size * (layout.length + 1)):
        return logged[:, :size]
    if logged.shape[1] != size * layout.length or not layout.includes_current:
        return None

    def slip(observation: Observation) -> float:
        slots = history_slots(observation, logged[:200])
        return abs(slots[1:, :-1] - slots[:-1, 1:]).sum()

    others = product(["oldest_first", "newest_first"], ["step", "term"])
    layouts = [layout, *(layout.model_copy(update={"order": order, "group_by": group}) for order, group in others)]
    best = min((observation.model_copy(update={"history": one}) for one in layouts), key=slip)
    return logged[:, history_slots(best, np.arange(logged.shape[1])[None])[0, -1]]


def component_names(term: Term, joints: list[str]) -> list[str]:
    axes = {"command": ["forward", "left", "yaw rate"], "roll_pitch": ["roll", "pitch"]}
    names = axes.get(term.name, joints if term.full_size == 12 else ["x", "y", "z"])
    if term.name in {"constant", "clock"}:
        names = [f"value {index}" for index in range(term.full_size)]
    return [names[index] for index in term.components or range(term.size)]


def moved_terms(observation: Observation, found: np.ndarray, expected: np.ndarray) -> list[str]:
    """Says where the terms are that `found` holds in another place than `expected` does. Both are [steps, size]."""
    moved = []
    for term, place in observation.layout:
        values = expected[:, place]
        errors = [abs(found[:, at : at + term.size] - values).mean() for at in range(observation.size - term.size + 1)]
        at = int(np.argmin(errors))
        if errors[at] < 0.1 * min(errors[place.start], abs(values).mean()):
            moved.append(f"{term.name} starts at index {at}, not {place.start}")
    return moved
