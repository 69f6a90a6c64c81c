"""A policy driving a batch of robots."""

from dataclasses import dataclass

import numpy as np

from policies.depth import depth_input, frames_kept, prepare_depth, view_of
from policies.network import Tensors
from policies.observation import History, ObservationBuilder, observation_inputs, window_length
from policies.wiring import Wiring
from twin.controller import Decision, Sensors


@dataclass(frozen=True)
class Memory:
    """One robot's whole controller state between two steps, after the first."""

    steps: int
    steps_until_depth: int
    last_action: np.ndarray
    observations: np.ndarray | None
    frames: np.ndarray | None
    carried: Tensors

    def restarted(self) -> "Memory":
        """A fresh start in all but the network's own memory."""
        return Memory(0, 0, np.zeros(12), None, None, self.carried)


class PolicyController:
    """A `twin.controller.Controller`. Every robot starts afresh, or from `memory`."""

    def __init__(self, wiring: Wiring, joints: tuple[str, ...], count: int, memory: Memory | None = None) -> None:
        self.wiring, self.manifest = wiring, wiring.manifest
        manifest, observation, depth = self.manifest, self.manifest.observation, self.manifest.depth
        self.builder = ObservationBuilder(manifest, joints)
        self.period_s, self.view = 1 / manifest.rate_hz, view_of(depth) if depth else None
        self.depth_every_steps = depth.every_steps if depth else 1
        self.kp, self.kd = self.builder.per_joint(manifest.kp), self.builder.per_joint(manifest.kd)
        self.default_pose = self.builder.per_joint(manifest.default_pose)

        zeros = observation.history.start == "zeros"
        self.observations = History(count, window_length(observation), (observation.size,), zeros)
        self.frames = History(count, frames_kept(depth), depth.size.shape) if depth else None
        self.last_action, self.carried = np.zeros((count, 12), np.float32), wiring.start(count)
        self.steps, self._until_depth = 0, 0
        if memory:
            self._restore(memory)

    def steps_until_depth(self) -> int:
        return self._until_depth

    def act(self, sensors: Sensors, command: np.ndarray, depth: np.ndarray | None) -> Decision:
        observation = self.builder.build(sensors, command, self.last_action, self.steps)
        frame = None
        if self.manifest.depth and not self._until_depth:
            assert depth is not None, "this step takes in a frame"
            frame = prepare_depth(self.manifest.depth, depth)
        return self.decide(observation, frame)

    def decide(self, observation: np.ndarray, frame: np.ndarray | None) -> Decision:
        """The rest of a step, given the observation and, if one is taken in, the prepared frame."""
        inputs = observation_inputs(self.manifest.observation, self.observations.push(observation))
        if (depth := self.manifest.depth) and self.frames:
            inputs[depth.input] = depth_input(depth, self.frames.values if frame is None else self.frames.push(frame))
            self._until_depth = ((self._until_depth if frame is None else 0) - 1) % depth.every_steps
        outputs, self.carried = self.wiring.run(inputs, self.carried, frame is not None)
        self.last_action = action = self.builder.clip_action(self.wiring.action(outputs))
        self.steps += 1
        return Decision(self.builder.target(action), action, observation, self.wiring.estimates(outputs))

    def remember_target(self, target: np.ndarray) -> None:
        """After `act`: this is what the drives were sent, so the next step's last action derives from it."""
        self.last_action = np.broadcast_to(self.builder.action_of(target), self.last_action.shape)

    def memory(self) -> Memory | None:
        """The first robot's."""
        if not self.steps:
            return None
        frames = self.frames.values[0] if self.frames else None
        carried = {name: values[0] for name, values in self.carried.items()}
        return Memory(self.steps, self._until_depth, self.last_action[0], self.observations.values[0], frames, carried)

    def _restore(self, memory: Memory) -> None:
        self.steps, self._until_depth = memory.steps, memory.steps_until_depth
        self.last_action[:] = memory.last_action
        for history, values in ((self.observations, memory.observations), (self.frames, memory.frames)):
            if history and values is not None:
                rows = np.arange(-history.values.shape[1], 0).clip(-len(values))
                history.values[:], history.fresh[:] = values[rows], False
        for name, values in memory.carried.items():
            self.carried[name][:] = values
