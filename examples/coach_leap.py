"""A stage of the bundled policy's training: turn its low skim over wide gaps into a leap.

    python examples/coach_leap.py POLICY_OR_RUN OUT_RUN

PPO settles for a skim that clears 0.85 m, since every small step from there to a leap spoils the landing. Here an
evolution strategy finds what to add to the actions, by the distance to the edge, for the longest flight. The actor
then learns to add that itself. It lands badly afterwards: resume `pietwin train` in OUT_RUN, and PPO mends that.
"""

import copy
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from policies.pie.layout import FRAME_STEPS, PROFILE_X, TRUTH
from policies.pie.network import MEMORY, Estimates
from policies.training.cpu import low_precision
from policies.training.lanes import obstacle_lane
from policies.training.launch import load_weights
from policies.training.recipe import Recipe
from policies.training.rewards import flight_time
from policies.training.task import Setup, Task
from policies.training.trainer import Trainer

ROBOTS, FLIGHT_GENERATIONS, LANDING_GENERATIONS, ROUNDS = 256, 36, 28, 100
KNOTS_M = np.linspace(-0.5, 0.5, 6)
"""The base's place past the near edge. Each knot has an offset for front and hind, stance and swing, hip and knee."""
SPREAD, CPU = 0.4, torch.device("cpu")


def added_action(offsets, truth):
    """`offsets` is [robots or 1, knots, 2, 2, 2]. Nothing is added but at a gap of over 0.55 m."""
    profile = truth[:, TRUTH["profile"]]
    pit, level = profile < profile[:, :1] - 0.35, abs(profile[:, -1] - profile[:, 0]) < 0.05
    strength = ((0.025 * pit.sum(1) - 0.55) / 0.3).clip(0, 1) * level
    weights = (1 - abs(-PROFILE_X[pit.argmax(1), None] - KNOTS_M) / 0.2).clip(0) * strength[:, None]
    legs = (weights[..., None, None, None] * offsets).sum(1)[:, [0, 0, 1, 1]]
    legs = np.where(truth[:, TRUTH["contact"], None] > 0, legs[:, :, 0], legs[:, :, 1])
    return np.insert(legs, 0, 0, 2).reshape(-1, 12).astype(np.float32)


@torch.no_grad()
def jump(network, recipe, offsets, width, rng):
    """One try each. Gives how far past the edge the base would fly, its coming pitch, and whether it got across."""
    setup = Setup(recipe, [1.0] * 4, [], True, (int(rng.integers(2**31)),))
    shared = {name: np.zeros((ROBOTS, *shape), np.float32) for name, shape in setup.shapes().items()}
    task, edge, estimator = Task(setup, shared, 0), rng.uniform(1.3, 1.7, ROBOTS), network.estimator
    world, lanes = task.world, [obstacle_lane([("gap", width)], rng, first, (2, 2)) for first in edge]
    world.reset(np.arange(ROBOTS), lanes, {name: values.copy() for name, values in world.parameters.items()})
    task.on_lane[:], task.speed[:], task.next_command_at[:] = True, rng.uniform(1, 1.5, ROBOTS), np.inf
    task.start_camera()
    frame, memory, trying = torch.tensor(shared["frame"]), torch.zeros(ROBOTS, MEMORY), np.ones(ROBOTS, bool)
    reach, pitch, across = np.zeros((3, ROBOTS))
    while trying.sum() > ROBOTS // 100:
        with low_precision(CPU):
            if task.steps % FRAME_STEPS == 0:
                seen = estimator.see(torch.stack([frame, frame := torch.tensor(shared["frame"])], 1))
            memory = estimator.step(history := torch.tensor(shared["history"]), seen, memory)
            action = network.act(history[:, -1], estimator.read(memory)).numpy()
        shared["action"][:] = action + added_action(offsets, shared["truth"])
        task.step(1)
        across += trying * shared["outcome"][:, 3]
        trying &= ~shared["outcome"][:, 2:].any(1)
        state, (forward, _, rising) = world.state, world.world_velocity.T
        past, drop = state.position[:, 0] - edge, state.position[:, 2] - 0.25
        flight_s = flight_time(rising, drop)
        flying = trying & (past > 0.4) & (reach == 0)
        reach[flying] = (past + forward * flight_s)[flying]
        pitch[flying] = (np.arcsin(state.world_from_base[:, 2, 0]) - 0.2 * state.angular_velocity[:, 1])[flying]
    return reach, pitch, across


def search(network, recipe, rng):
    """First for the longest flight, whatever comes after. Then, from a milder leap, for one that can be landed."""
    offsets = np.zeros((len(KNOTS_M), 2, 2, 2))
    for generation in range(FLIGHT_GENERATIONS + LANDING_GENERATIONS):
        landing, trials = generation >= FLIGHT_GENERATIONS, rng.standard_normal((ROBOTS, *offsets.shape))
        offsets *= 0.7 if generation == FLIGHT_GENERATIONS else 1
        reach, pitch, across = jump(network, recipe, offsets + SPREAD * trials, 1 if landing else 0.92, rng)
        score = (reach.clip(max=0.85) + 0.4 * across if landing else reach) - 0.35 * (abs(pitch - 0.1) - 0.2).clip(0)
        ranks = np.sqrt(12) * ((score.argsort().argsort() + 0.5) / ROBOTS - 0.5)
        offsets += SPREAD * (1.8 if landing else 3) * np.tensordot(ranks, trials, 1) / ROBOTS
        print(f"generation {generation}: reach {reach.mean():.2f} m, {across.mean():.0%} across", flush=True)
    return offsets


def teach(trainer, offsets):
    """The actor drives, and learns its old action plus the offsets wherever that takes it."""
    network, rollout, before, kept = trainer.network, trainer.rollout, copy.deepcopy(trainer.network), []
    adam = torch.optim.Adam(network.actor.parameters())
    for number in range(ROUNDS):
        with low_precision(CPU), torch.no_grad():
            rollout.collect("estimator in the loop", 1, 0)
            observation, estimates, truth = (
                part[rollout.running > 0] for part in (rollout.observation, rollout.estimates, rollout.truth[:-1])
            )
            added = torch.from_numpy(added_action(offsets, truth.numpy()))
            action = before.act(observation, Estimates.split(estimates)) + added
        kept = [*kept[-60:], (observation, estimates, action)]
        observation, estimates, action = map(torch.cat, zip(*kept, strict=True))
        adam.param_groups[0]["lr"] = np.interp(number / ROUNDS, (0, 0.1, 0.6, 1), (1e-4, 6e-4, 6e-4, 1e-5))
        for rows in torch.randint(len(action), (35, 4 * ROBOTS)):
            adam.zero_grad()
            with low_precision(CPU):
                error = network.act(observation[rows], Estimates.split(estimates[rows])) - action[rows]
            error.square().mean().backward()
            adam.step()


def main(source, folder):
    start, rng = load_weights(source), np.random.default_rng(0)
    recipe = Recipe(**start["recipe"] | {"robots": ROBOTS})
    start["frontier"][0] = 0.97
    lanes = [obstacle_lane([("gap", w) for w in rng.uniform(0.8, 1, 3)], rng, 1.5, (1.5, 2.4)) for _ in range(500)]
    Path(folder).mkdir(parents=True, exist_ok=True)
    with closing(Trainer(recipe, Path(folder), start, lanes, workers=1)) as trainer:
        teach(trainer, search(trainer.network, recipe, rng))
        trainer.save()


if __name__ == "__main__":
    main(*sys.argv[1:])
