"""PIE (Luo et al., arXiv 2408.13740): an estimator that feeds an actor, and a critic that sees the truth."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from policies.pie.layout import FRAME_STEPS, HISTORY, IMAGE, OBSERVATION, PROFILE_X, TRUTH, TRUTH_SIZE, Ablation
from twin.scan import DEFAULT_GRID

TOKEN, MEMORY, MAP_LATENT, LATENT = 64, 256, 48, 16
ESTIMATE_SIZES = [3, 4, MAP_LATENT, LATENT, LATENT]
_BODY_TOKENS, _IMAGE_TOKENS = 2, IMAGE[0] // 8
_CLEARANCE_GAIN = 3.0
"""Brings foot clearance to the size of the actor's other inputs."""


class _Output(nn.Linear):
    """Stays in float32 while the rest learns in bfloat16, whose three digits would blur PPO's ratio."""

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return super().forward(features.float())


def mlp(*sizes: int) -> nn.Sequential:
    hidden = (layer for pair in pairwise(sizes[:-1]) for layer in (nn.Linear(*pair), nn.ELU()))
    return nn.Sequential(*hidden, _Output(sizes[-2], sizes[-1]))


class Estimates(NamedTuple):
    velocity: Tensor
    foot_clearance: Tensor
    map_latent: Tensor
    latent: Tensor
    """The mean of the VAE's latent."""
    log_variance: Tensor

    @classmethod
    def split(cls, joined: Tensor) -> "Estimates":
        return cls(*joined.split(ESTIMATE_SIZES, -1))


class Transformer(nn.Module):
    """One encoder layer with one head. Plain products beat the fused attention kernels on so few tokens."""

    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.position = nn.Parameter(0.02 * torch.randn(tokens, TOKEN))
        self.project = nn.Sequential(nn.LayerNorm(TOKEN), nn.Linear(TOKEN, 3 * TOKEN))
        self.merge = nn.Linear(TOKEN, TOKEN)
        self.feed_forward = nn.Sequential(nn.LayerNorm(TOKEN), mlp(TOKEN, 2 * TOKEN, TOKEN))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.position
        query, key, value = self.project(tokens).split(TOKEN, -1)
        tokens = tokens + self.merge((query @ key.transpose(-1, -2) / TOKEN**0.5).softmax(-1) @ value)
        return tokens + self.feed_forward(tokens)


class Estimator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.history = mlp(HISTORY * OBSERVATION, 256, _BODY_TOKENS * TOKEN)
        convolutions = nn.Conv2d(2, 16, 4, 2, 1), nn.Conv2d(16, 32, 3, 2, 1), nn.Conv2d(32, 32, 3, 2, 1)
        self.cnn = nn.Sequential(*(layer for convolution in convolutions for layer in (convolution, nn.ELU())))
        self.band = nn.Linear(32 * IMAGE[1] // 8, TOKEN)
        self.transformer = Transformer(_BODY_TOKENS + _IMAGE_TOKENS)
        self.gru = nn.GRUCell((_BODY_TOKENS + _IMAGE_TOKENS) * TOKEN, MEMORY)
        self.heads = mlp(MEMORY, 256, sum(ESTIMATE_SIZES))
        self.map_decoder = mlp(MAP_LATENT, 128, len(DEFAULT_GRID))
        self.observation_decoder = mlp(3 + 4 + MAP_LATENT + LATENT, 128, OBSERVATION)

    def see(self, depth: Tensor) -> Tensor:
        """One token for each horizontal band of [robots, 2, height, width]."""
        return self.band(self.cnn(4 * depth).transpose(1, 2).flatten(2))

    def step(self, history: Tensor, seen: Tensor, memory: Tensor) -> Tensor:
        return self.gru(self._mix(history, seen), memory)

    def unroll(self, history: Tensor, depth: Tensor, fresh: Tensor, memory: Tensor) -> Tensor:
        """The memory after each of [steps, robots]. `depth` and `fresh` have a row per frame: episodes start on one."""
        seen = self.see(depth.flatten(0, 1)).unflatten(0, (len(depth), 1, -1)).expand(-1, FRAME_STEPS, -1, -1, -1)
        mixed = self._mix(history.flatten(0, 1), seen.flatten(0, 2)).unflatten(0, (len(history), -1))
        memories = []
        for step, features in enumerate(mixed.unbind()):
            if step % FRAME_STEPS == 0:
                memory = memory * ~fresh[step // FRAME_STEPS, :, None]
            memory = self.gru(features, memory)
            memories.append(memory)
        return torch.stack(memories)

    def read(self, memory: Tensor) -> Estimates:
        velocity, clearance, terrain, mean, spread = Estimates.split(self.heads(memory))
        return Estimates(velocity, clearance / _CLEARANCE_GAIN, terrain.tanh(), mean, spread.clamp(-10, 4))

    def next_observation(self, estimates: Estimates, latent: Tensor) -> Tensor:
        return self.observation_decoder(torch.cat([*estimates[:3], latent], -1))

    def _mix(self, history: Tensor, seen: Tensor) -> Tensor:
        body = self.history(history.flatten(1)).reshape(-1, _BODY_TOKENS, TOKEN)
        return self.transformer(torch.cat([body, seen], 1)).flatten(1)


class Pie(nn.Module):
    """With `plain_critic`, the critic sees only what the paper's does."""

    def __init__(self, ablation: Ablation | None = None, plain_critic: bool = False) -> None:
        super().__init__()
        self.ablation, self.plain_critic = ablation, plain_critic
        self.estimator = Estimator()
        self._implicit = OBSERVATION if ablation == "predicted-observation" else LATENT
        self.actor = mlp(OBSERVATION + 3 + 4 + MAP_LATENT + self._implicit, 512, 256, 128, 12)
        self.log_std = nn.Parameter(torch.full((12,), 0.8).log())
        edges = len(PROFILE_X) - 1
        self.critic = mlp(TRUTH["height_map"].stop if plain_critic else TRUTH_SIZE + edges, 512, 256, 128, 1)
        self.scan_encoder = mlp(len(DEFAULT_GRID) + len(PROFILE_X) + edges, 192, MAP_LATENT)
        with torch.no_grad():
            # The warm start has no latent to offer, so the actor must begin by ignoring it.
            self.get_parameter("actor.0.weight")[:, -self._implicit :] = 0
            self.get_parameter("actor.6.weight").mul_(0.1)

    def act(self, observation: Tensor, estimates: Estimates) -> Tensor:
        """The mean action. Its gradient spares the two physical estimates, which must stay estimates."""
        implicit = estimates.latent
        if self.ablation == "predicted-observation":
            implicit = self.estimator.next_observation(estimates, implicit).detach()
        return self._act(observation, estimates.velocity, estimates.foot_clearance, estimates.map_latent, implicit)

    def act_on_truth(self, observation: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
        """The warm start's mean action and map latent, with the simulator in the estimator's place."""
        heights = truth[..., TRUTH["height_map"].start : TRUTH["profile"].stop]
        map_latent = self.scan_encoder(torch.cat([2 * heights, _edges(truth)], -1)).tanh()
        velocity, clearance = truth[..., TRUTH["noisy_velocity"]], truth[..., TRUTH["noisy_clearance"]]
        nothing = observation.new_zeros(*observation.shape[:-1], self._implicit)
        return self._act(observation, velocity, clearance, map_latent, nothing), map_latent

    def value(self, truth: Tensor) -> Tensor:
        seen = truth[..., : TRUTH["height_map"].stop] if self.plain_critic else torch.cat([truth, _edges(truth)], -1)
        return self.critic(seen)[..., 0]

    def _act(self, observation: Tensor, velocity: Tensor, clearance: Tensor, *latents: Tensor) -> Tensor:
        velocity = velocity.detach() * float(self.ablation != "no-velocity")
        clearance = clearance.detach() * (_CLEARANCE_GAIN * (self.ablation != "no-clearance"))
        return self.actor(torch.cat([observation, velocity, clearance, *latents], -1))


def _edges(truth: Tensor) -> Tensor:
    """Makes a kerb as plain to see as a wall."""
    return (12 * truth[..., TRUTH["profile"]].diff()).tanh()
