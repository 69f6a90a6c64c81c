"""A stage of the bundled policy's training: teach its estimator to notice gaps under 16 cm.

    python examples/coach_narrow_gaps.py POLICY_OR_RUN OUT_RUN [ROUNDS]

Where such a gap is near, the estimator learns to give the action that the actor takes on true inputs. Everywhere else
it learns to keep the action that it gave before. The actor does not change. The result is halfway between the old
weights and the new, which sees the gaps as well and does less harm on low stairs.
"""

import copy
import sys
from collections import deque
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from policies.pie.layout import TRUTH
from policies.pie.losses import estimator_losses, squared_error
from policies.training.lanes import obstacle_lane
from policies.training.launch import load_weights
from policies.training.learner import WEIGHTS, Descent
from policies.training.recipe import ROLLOUT_STEPS, Recipe
from policies.training.trainer import Trainer

ROBOTS, MINIBATCH, UPDATES_PER_ROUND, ROUNDS_KEPT = 384, 32, 36, 12


def near_narrow_gap(truth):
    profile = truth[..., TRUTH["profile"]]
    pit = profile < profile.median(-1, keepdim=True).values - 0.35
    points = pit.sum(-1)
    return (points > 0) & (points < 7) & ~pit[..., 0] & ~pit[..., -1]


@torch.no_grad()
def collect(rollout, before, memory):
    """One rollout with the actions to learn, and the memory of the network as it was `before`."""
    rollout.collect("estimator in the loop", 1, 0)
    depth, truth = rollout.depth(slice(None)), rollout.truth[:-1]
    memories = before.estimator.unroll(rollout.history, depth, rollout.fresh, memory)
    coached, (action, map_latent) = near_narrow_gap(truth), before.act_on_truth(rollout.observation, truth)
    action = torch.where(coached[..., None], action, before.act(rollout.observation, before.estimator.read(memories)))
    inputs = rollout.history, depth, rollout.fresh, rollout.first_memory[None]
    targets = rollout.truth, rollout.running, rollout.continues, coached, action, map_latent
    return [part.clone() for part in (*inputs, *targets)], memories[-1]


def losses_on(network, history, depth, fresh, memory, truth, running, continues, coached, action, map_latent):
    estimates = network.estimator.read(network.estimator.unroll(history, depth, fresh, memory[0]))
    mean = network.act(history[:, :, -1], estimates)
    return estimator_losses(network, estimates, truth, running, continues) | {
        "copied_action": squared_error(mean, action, running * coached),
        "copied_map_latent": squared_error(estimates.map_latent, map_latent, running * coached),
        "kept_action": 30 * squared_error(mean, action, running * ~coached),
    }


def main(source, folder, rounds=120):
    start, rng, rounds = load_weights(source), np.random.default_rng(0), int(rounds)
    lanes = [obstacle_lane([("gap", w) for w in rng.uniform(0.05, 0.16, 5)], rng, 1.5, (1.6, 2.4)) for _ in range(500)]
    recipe, kept = Recipe(**start["recipe"] | {"robots": ROBOTS}), deque(maxlen=ROUNDS_KEPT)
    Path(folder).mkdir(parents=True, exist_ok=True)
    with closing(Trainer(recipe, Path(folder), start, lanes, workers=1)) as trainer:
        network, before, memory = trainer.network, copy.deepcopy(trainer.network), trainer.rollout.first_memory.clone()
        descent = Descent(network.estimator.parameters(), 0.0)
        for number in range(rounds):
            parts, memory = collect(trainer.rollout, before, memory)
            kept.append(parts)
            descent.rate.fill_(np.interp(number / rounds, (0, 0.05, 0.3, 1), (2e-5, 1.3e-4, 1.3e-4, 3e-6)))
            for _ in range(UPDATES_PER_ROUND):
                parts, robots = kept[rng.integers(len(kept))], rng.permutation(ROBOTS)[:MINIBATCH]
                with torch.autocast("cpu"):
                    losses = losses_on(network, *(part[:, robots] for part in parts))
                network.zero_grad()
                sum(WEIGHTS.get(name, 1) * loss for name, loss in losses.items()).backward(inputs=descent.parameters)
                descent.step()
            trainer.step += ROLLOUT_STEPS * ROBOTS
            print(number, *(f"{name} {loss:.4f}" for name, loss in losses.items()), flush=True)
        old = before.state_dict()
        network.load_state_dict({name: old[name].lerp(new, 0.5) for name, new in network.state_dict().items()})
        trainer.save()


if __name__ == "__main__":
    main(*sys.argv[1:])
