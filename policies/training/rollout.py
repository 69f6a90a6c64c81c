"""Driving the workers' robots with the network, and keeping what happened."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from policies.pie.layout import FRAME_STEPS, HISTORY, IMAGE, OBSERVATION, TRUTH_SIZE
from policies.pie.network import ESTIMATE_SIZES, MEMORY, Pie
from policies.training.camera import Shots
from policies.training.gpu_camera import prepared_frames
from policies.training.graphs import Replayed
from policies.training.recipe import ROLLOUT_STEPS, Phase
from policies.training.task import Task
from policies.training.workers import Workers

GAMMA, LAMBDA = 0.99, 0.92
_FRAMES = ROLLOUT_STEPS // FRAME_STEPS


class Rollout:
    """Tensors are [steps or frames, robots, ...], and stay in place from one rollout to the next."""

    def __init__(self, network: Pie, workers: Workers, capture: bool) -> None:
        self.network, self.workers, self.device = network, workers, network.log_std.device
        self.shared = {name: torch.from_numpy(values) for name, values in workers.shared.items()}
        zeros, steps, robots = partial(torch.zeros, device=self.device), ROLLOUT_STEPS, len(self.shared["action"])
        self.observation, self.history = zeros(steps, robots, OBSERVATION), zeros(steps, robots, HISTORY, OBSERVATION)
        self.truth = zeros(steps + 1, robots, TRUTH_SIZE)
        self.frames, self.fresh = zeros(_FRAMES + 1, robots, *IMAGE), zeros(_FRAMES, robots, dtype=torch.bool)
        self.action, self.mean, self.log_std = zeros(steps, robots, 12), zeros(steps, robots, 12), zeros(12)
        self.reward, self.running, self.continues, self.advantage, self.returns = zeros(5, steps, robots)
        self.estimates, self.first_memory = zeros(steps, robots, sum(ESTIMATE_SIZES)), zeros(robots, MEMORY)
        self.on_estimates = zeros(robots, dtype=torch.bool)
        """During the handover: the robots that the estimator drives."""

        self._turn = torch.rand(robots, device=self.device)
        self._memory, self._seen = zeros(robots, MEMORY), network.estimator.see(zeros(robots, 2, *IMAGE)).detach()
        self._now = {name: zeros(self.shared[name].shape) for name in ("observation", "history", "truth")}
        self._decided, self._estimates = zeros(2, robots, 12), zeros(robots, sum(ESTIMATE_SIZES))
        self._deciders: dict[Phase, Replayed] = {}
        self._capture, self._camera_on = capture, False

    def depth(self, robots: Tensor | slice, frames: slice = slice(0, _FRAMES)) -> Tensor:
        """Each frame with the one before it. An episode's first frame stands in for both."""
        before, newest = self.frames[:-1][frames][:, robots], self.frames[1:][frames][:, robots]
        return torch.stack([torch.where(self.fresh[frames][:, robots, None, None], newest, before), newest], 2)

    @torch.no_grad()
    def collect(self, phase: Phase, strictness: float, on_estimates: float) -> None:
        camera = phase != "warm start"
        if camera and not self._camera_on:
            self.workers.call(Task.start_camera)
            self._camera_on = True
        decide = self._deciders.setdefault(phase, Replayed(partial(self._decide, phase), self._capture))
        self.on_estimates[:], self.log_std[:] = self._turn < on_estimates, self.network.log_std
        self.first_memory[:], self.frames[0] = self._memory, self.frames[-1]
        kept, outcomes = {"observation": self.observation, "truth": self.truth}, []
        kept |= {"history": self.history} if camera else {}
        for step in range(ROLLOUT_STEPS):
            if camera and step % FRAME_STEPS == 0:
                self._take_frame(step // FRAME_STEPS)
            for name, store in kept.items():
                store[step] = self._now[name].copy_(self.shared[name])
            decide()
            (self.mean[step], self.action[step]), self.estimates[step] = self._decided, self._estimates
            self.shared["action"].copy_(self._decided[1])
            self.workers.call(Task.step, strictness)
            outcomes.append(self.workers.shared["outcome"].T.copy())
        self.truth[-1].copy_(self.shared["truth"])
        self._credit(*torch.from_numpy(np.stack(outcomes, 1)).to(self.device))

    def _take_frame(self, frame: int) -> None:
        self.fresh[frame].copy_(self.shared["fresh"])
        if "frame" in self.shared:
            self.frames[frame + 1].copy_(self.shared["frame"])
        else:
            shots = Shots(*(self.shared[name].to(self.device) for name in Shots._fields))
            self.frames[frame + 1] = prepared_frames(shots)
        self._seen[:] = self.network.estimator.see(self.depth(slice(None), slice(frame, frame + 1))[0])
        self._memory *= ~self.fresh[frame, :, None]

    def _decide(self, phase: Phase) -> None:
        network, observation = self.network, self._now["observation"]
        if phase != "estimator in the loop":
            mean = network.act_on_truth(observation, self._now["truth"])[0]
        if phase != "warm start":
            self._memory[:] = network.estimator.step(self._now["history"], self._seen, self._memory)
            estimates = network.estimator.read(self._memory)
            own, self._estimates[:] = network.act(observation, estimates), torch.cat(estimates, -1)
            mean = torch.where(self.on_estimates[:, None], own, mean) if phase == "handover" else own
        self._decided[0], self._decided[1] = mean, mean + network.log_std.exp() * torch.randn_like(mean)

    def _credit(self, reward: Tensor, running: Tensor, failed: Tensor, finished: Tensor) -> None:
        self.reward[:], self.running[:], self.continues[:] = reward, running, running * (1 - failed - finished)
        value = self.network.value(self.truth)
        self.advantage[:] = advantages(reward, value, self.continues, finished)
        self.returns[:] = self.advantage + value[:-1]


def advantages(reward: Tensor, value: Tensor, continues: Tensor, finished: Tensor) -> Tensor:
    """GAE. The end of a lane is no end of the task, so the value there is kept."""
    advantage = reward + GAMMA * (continues * value[1:] + finished * value[:-1]) - value[:-1]
    for step in reversed(range(len(reward) - 1)):
        advantage[step] += GAMMA * LAMBDA * continues[step] * advantage[step + 1]
    return advantage
