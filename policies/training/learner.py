"""PPO, with the estimator learning alongside."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor, distributed, nn

from policies.pie.layout import JOINT_MIRROR, OBSERVATION_MIRROR, TRUTH, TRUTH_MIRROR
from policies.pie.losses import estimator_losses, masked_mean, squared_error
from policies.pie.network import Estimates
from policies.training.cpu import low_precision
from policies.training.graphs import Replayed
from policies.training.recipe import Phase, Recipe
from policies.training.rollout import Rollout

Losses = dict[str, Tensor]
MINIBATCHES = 8
WEIGHTS = {
    "velocity": 10,
    "foot_clearance": 50,
    "height_map": 30,
    "next_observation": 2.5,
    "latent_kl": 0.02,
    "copied_action": 8,
    "copied_map_latent": 2.5,
    "mirror": 0.3,
    "scan": 1,
}
_CLIP = 0.2
_SETTLED, _ENTROPY, _KL = (0, 0.75, 1), (0.003, 0.001, 0.0), (0.02, 0.02, 0.006)
"""The entropy bonus, and the change of policy to aim for in one update, as the run settles."""
_WIDEST_STD = (0, 0.1, 0.75, 1), (1, 0.5, 0.38, 0.28)
"""The noise would shrink by itself, but too slowly: the last steps should be close to how the policy is used."""
_RATE_LIMITS, _CRITIC_RATE, _HANDOVER_RATE = (1e-5, 2e-3), 5e-4, (1.5e-3, 2e-4)


class Descent:
    """Adam on clipped gradients, averaged over torchrun's processes. Nothing in a step waits for the GPU."""

    def __init__(self, parameters: Iterable[nn.Parameter], rate: float) -> None:
        self.parameters = list(parameters)
        device = self.parameters[0].device
        self.rate = torch.tensor(rate, device=device)
        self.adam = torch.optim.Adam(self.parameters, self.rate, fused=True, capturable=device.type == "cuda")

    def step(self) -> None:
        gradients = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        if distributed.is_initialized():
            mean = averaged(torch.cat([gradient.flatten() for gradient in gradients]))
            for gradient, part in zip(gradients, mean.split([g.numel() for g in gradients]), strict=True):
                gradient.copy_(part.view_as(gradient))
        nn.utils.clip_grad_norm_(self.parameters, 1.0)
        self.adam.step()

    def state(self) -> dict:
        return {"rate": self.rate.item(), "moments": self.adam.state_dict()["state"]}

    def restore(self, state: dict) -> None:
        self.adam.load_state_dict(self.adam.state_dict() | {"state": state["moments"]})
        self.adam.param_groups[0]["lr"] = self.rate.fill_(state["rate"])


def averaged(values: Tensor) -> Tensor:
    if distributed.is_initialized():
        distributed.all_reduce(values)
        values /= distributed.get_world_size()
    return values


class Learner:
    def __init__(self, recipe: Recipe, rollout: Rollout, capture: bool) -> None:
        self.recipe, self.rollout, self.network, device = recipe, rollout, rollout.network, rollout.device
        network, self.paper = self.network, recipe.preset == "paper"
        self.actor = Descent([*network.actor.parameters(), *network.scan_encoder.parameters(), network.log_std], 3e-4)
        self.critic = Descent(network.critic.parameters(), _CRITIC_RATE)
        self.estimator = Descent(network.estimator.parameters(), 1e-3)
        self.descents = {"actor": self.actor, "critic": self.critic, "estimator": self.estimator}
        self._robots = torch.zeros(max(recipe.robots // MINIBATCHES, 1), dtype=torch.long, device=device)
        self._entropy, self._kl_target, self._widest_log_std = torch.zeros(3, device=device)
        self._mirrors = [_mirror(places, device) for places in (OBSERVATION_MIRROR, TRUTH_MIRROR, JOINT_MIRROR)]
        on_truth, stand_in, to_act, throughout = (
            Replayed(lesson, capture)
            for lesson in (self._learn_on_truth, self._learn_to_stand_in, self._learn_to_act, self._learn_throughout)
        )
        passes = 4 if device.type == "cuda" else 2
        self._epochs = {
            "warm start": [[on_truth]] * passes,
            "handover": [[on_truth, stand_in]] * passes,
            # On a CPU, a pass through the estimator costs as much as four without it.
            "estimator in the loop": [[throughout]] * 4
            if device.type == "cuda"
            else [[to_act], [to_act], [throughout]],
        }
        self._latest: Losses = {}
        self._phase: Phase | None = None

    def update(self, phase: Phase, step: int) -> dict[str, float]:
        """Gives the last minibatch's losses."""
        settled = self.recipe.settled(step)
        self._entropy.fill_(np.interp(settled, _SETTLED, _ENTROPY))
        self._kl_target.fill_(np.interp(settled, _SETTLED, _KL))
        self._widest_log_std.fill_(np.log(np.interp(settled, *_WIDEST_STD)))
        if phase != self._phase:
            # Adam's moments may belong to other losses, so begin slowly. The rate recovers within a few updates.
            self.actor.rate.clamp_(max=3e-5)
            self._phase = phase
            if phase == "estimator in the loop":
                self._latest.clear()
        if phase == "handover":
            self.estimator.rate.fill_(np.interp(self.recipe.handed_over(step), (0.3, 1), _HANDOVER_RATE))
        for lessons in self._epochs[phase]:
            order, size = torch.randperm(self.recipe.robots, device=self._robots.device), len(self._robots)
            for robots in order[: len(order) // size * size].split(size):
                self._robots.copy_(robots)
                for lesson in lessons:
                    with low_precision(self.rollout.device):
                        lesson()
        shown = self._latest | {"action_std": self.network.log_std.detach().exp().mean(), "rate": self.actor.rate}
        return dict(zip(shown, torch.stack(list(shown.values())).tolist(), strict=True))

    def _learn_on_truth(self) -> None:
        """PPO on each sample and its mirror image, leaving out the robots that the estimator drove."""
        rollout, robots, (mirror_observation, mirror_truth, mirror_joints) = self.rollout, self._robots, self._mirrors
        observation, truth = rollout.observation[:, robots], rollout.truth[:-1, robots]
        observation = torch.stack([observation, mirror_observation(observation)])
        truth, mask = torch.stack([truth, mirror_truth(truth)]), rollout.running[:, robots]
        mask = (mask * ~rollout.on_estimates[robots]).expand(2, -1, -1)
        means, map_latent = self.network.act_on_truth(observation, truth)
        means = torch.stack([means[0], mirror_joints(means[1])])
        losses = self._ppo(means, self.network.value(truth), mask)
        losses["mirror"] = squared_error(means[0], means[1], mask[0])
        if self.network.ablation == "no-height-map":
            return self._descend(losses, self.actor, self.critic)
        # The decoder's loss makes the latent hold the whole map, not only what the actor wants of it.
        decoded = self.network.estimator.map_decoder(map_latent[0])
        losses["scan"] = squared_error(decoded, truth[0, ..., TRUTH["height_map"]], mask[0])
        return self._descend(losses, self.actor, self.critic, self.estimator)

    def _learn_to_stand_in(self) -> None:
        rollout, robots = self.rollout, self._robots
        observation, running = rollout.observation[:, robots], rollout.running[:, robots]
        with torch.no_grad():
            mean, map_latent = self.network.act_on_truth(observation, rollout.truth[:-1, robots])
        estimates, losses = self._estimate()
        losses["copied_action"] = squared_error(self.network.act(observation, estimates), mean, running)
        losses["copied_map_latent"] = squared_error(estimates.map_latent, map_latent, running)
        self._descend(losses, self.estimator)

    def _learn_to_act(self) -> None:
        """PPO on the estimates as they were made, which holds until the estimator changes."""
        estimates = Estimates.split(self.rollout.estimates[:, self._robots])
        self._descend(self._ppo_on(estimates), self.actor, self.critic)

    def _learn_throughout(self) -> None:
        estimates, losses = self._estimate()
        if self.paper:
            estimates = Estimates(*(part.detach() for part in estimates))
        losses |= self._ppo_on(estimates)
        # A change of the estimator changes the actions too, so it keeps to the actor's pace.
        self.estimator.rate.copy_(self.actor.rate / 3)
        self._descend(losses, self.actor, self.critic, self.estimator)

    def _estimate(self) -> tuple[Estimates, Losses]:
        rollout, robots, estimator = self.rollout, self._robots, self.network.estimator
        inputs = rollout.history[:, robots], rollout.depth(robots), rollout.fresh[:, robots]
        estimates = estimator.read(estimator.unroll(*inputs, rollout.first_memory[robots]))
        targets = rollout.truth[:, robots], rollout.running[:, robots], rollout.continues[:, robots]
        return estimates, estimator_losses(self.network, estimates, *targets)

    def _ppo_on(self, estimates: Estimates) -> Losses:
        rollout, robots = self.rollout, self._robots
        mean = self.network.act(rollout.observation[:, robots], estimates)
        return self._ppo(mean[None], self.network.value(rollout.truth[:-1, robots]), rollout.running[None, :, robots])

    def _ppo(self, means: Tensor, value: Tensor, mask: Tensor) -> Losses:
        """`means` is [views, steps, robots, 12]: each view is a guess at the same action, and the first is direct."""
        rollout, robots, log_std, old_log_std = self.rollout, self._robots, self.network.log_std, self.rollout.log_std
        action, old_mean, advantage = rollout.action[:, robots], rollout.mean[:, robots], rollout.advantage[:, robots]
        advantage = advantage - masked_mean(advantage, mask[0])
        advantage = advantage / (masked_mean(advantage.square(), mask[0]).sqrt() + 1e-8)
        ratio = (_log_density(action, means, log_std) - _log_density(action, old_mean, old_log_std)).clamp(max=3).exp()
        gain = torch.minimum(advantage * ratio, advantage * ratio.clamp(1 - _CLIP, 1 + _CLIP))
        with torch.no_grad():
            spread = ((2 * old_log_std).exp() + (means[0] - old_mean).square()) / (2 * log_std).exp()
            self._pace(averaged(masked_mean((log_std - old_log_std + spread / 2 - 0.5).sum(-1), mask[0])))
        return {
            "policy": -masked_mean(gain, mask) - self._entropy * log_std.sum(),
            "value": masked_mean((value - rollout.returns[:, robots]).square(), mask),
        }

    def _pace(self, kl: Tensor) -> None:
        change = 1 + 0.05 * (kl < self._kl_target / 2) - 0.13 * (kl > 1.5 * self._kl_target)
        self.actor.rate.mul_(change).clamp_(*_RATE_LIMITS)
        self._latest["kl"] = kl

    @torch.autocast("cpu", enabled=False)
    def _descend(self, losses: Losses, *descents: Descent) -> None:
        self.network.zero_grad()
        weights = {} if self.paper else WEIGHTS
        total = torch.stack([weights.get(name, 1) * loss for name, loss in losses.items()]).sum()
        total.backward(inputs=[parameter for descent in descents for parameter in descent.parameters])
        for descent in descents:
            descent.step()
        with torch.no_grad():
            self.network.log_std.clamp_(min=-2.5).clamp_(max=self._widest_log_std)
        self._latest |= {name: loss.detach() for name, loss in losses.items()}


def _log_density(action: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    return -(((action - mean) / log_std.exp()).square() / 2 + log_std).sum(-1)


def _mirror(places: np.ndarray, device: torch.device) -> Callable[[Tensor], Tensor]:
    index, sign = torch.tensor(abs(places) - 1, device=device), torch.tensor(np.sign(places), device=device)
    return lambda values: values.index_select(-1, index) * sign
