"""The estimator's five losses."""

import torch
from torch import Tensor

from policies.pie.layout import TRUTH
from policies.pie.network import Estimates, Pie

ABLATED = {
    "no-next-observation": "next_observation",
    "no-clearance": "foot_clearance",
    "no-velocity": "velocity",
    "no-height-map": "height_map",
}
"""The estimate that each ablation leaves untrained."""


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def squared_error(estimate: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    return masked_mean((estimate - target).square().mean(-1), mask)


def estimator_losses(
    network: Pie, estimates: Estimates, truth: Tensor, running: Tensor, continues: Tensor
) -> dict[str, Tensor]:
    """`truth` has one step more than the estimates. `continues` marks the steps whose episode has a next one."""
    estimator, now, after = network.estimator, truth[:-1], truth[1:, :, TRUTH["observation"]]
    mean, log_variance = estimates.latent, estimates.log_variance
    latent = mean + (log_variance / 2).exp() * torch.randn_like(mean)
    direct = {
        "velocity": estimates.velocity,
        "foot_clearance": estimates.foot_clearance,
        "height_map": estimator.map_decoder(estimates.map_latent),
    }
    losses = {name: squared_error(values, now[..., TRUTH[name]], running) for name, values in direct.items()}
    losses["next_observation"] = squared_error(estimator.next_observation(estimates, latent), after, continues)
    losses["latent_kl"] = masked_mean((mean.square() + log_variance.exp() - 1 - log_variance).mean(-1) / 2, running)
    return {name: loss for name, loss in losses.items() if name != ABLATED.get(network.ablation or "")}
