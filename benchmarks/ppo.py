"""Our warm start beside rsl_rl's PPO, from scratch on the same task. python -m benchmarks.ppo [STEPS [ROBOTS]]

Both have one core, true inputs, networks of 512-256-128, two epochs of eight minibatches, and bfloat16 where the
processor has it. Ours also learns from mirror images. rsl_rl has no estimator, so the other phases have no peer.
"""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict

from benchmarks.training import cpu_seconds
from policies.pie.layout import PERIOD_S, TRUTH
from policies.training.launch import Request, open_run
from policies.training.learner import MINIBATCHES
from policies.training.recipe import ROLLOUT_STEPS
from policies.training.task import Task

LAST_ITERATIONS = 10


class RslTask:
    """Our task behind rsl_rl's interface."""

    num_actions, device, cfg = 12, "cpu", None

    def __init__(self, trainer):
        self.workers, self.recipe, self.num_envs, self.rewards = (
            trainer.workers,
            trainer.recipe,
            trainer.recipe.robots,
            [],
        )

    def get_observations(self):
        observation, truth = (torch.tensor(self.workers.shared[name]) for name in ("observation", "truth"))
        seen = torch.cat([observation, truth[:, TRUTH["height_map"].start : TRUTH["noisy_clearance"].stop]], 1)
        return TensorDict({"actor": seen, "critic": truth}, [self.num_envs])

    def step(self, actions):
        self.workers.shared["action"][:] = actions.numpy()
        self.workers.call(Task.step, self.recipe.strictness(len(self.rewards) * self.num_envs))
        reward, running, failed, finished = torch.tensor(self.workers.shared["outcome"]).T
        self.rewards.append(((reward * running).sum() / running.sum()).item() / PERIOD_S)
        return (
            self.get_observations(),
            reward * running,
            (failed + finished > 0) | (running == 0),
            {"time_outs": finished > 0},
        )


def ours(trainer, iterations):
    return np.mean([trainer.iterate().figures["task/reward_per_s"] for _ in range(iterations)][-LAST_ITERATIONS:])


def rsl_rl(trainer, iterations):
    network, task = {"class_name": "MLPModel", "hidden_dims": [512, 256, 128]}, RslTask(trainer)
    config = {
        "num_steps_per_env": ROLLOUT_STEPS,
        "save_interval": iterations,
        "obs_groups": {"actor": ["actor"], "critic": ["critic"]},
        "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution", "init_std": 0.8}},
        "critic": dict(network),
        "algorithm": {
            "class_name": "PPO",
            "num_learning_epochs": 2,
            "num_mini_batches": MINIBATCHES,
            "entropy_coef": 0.004,
            "desired_kl": 0.02,
            "use_mixed_precision": bool(torch.cpu.get_capabilities().get("avx512_bf16")),
        },
    }
    with contextlib.redirect_stdout(io.StringIO()):
        OnPolicyRunner(task, config).learn(iterations)
    return np.mean(task.rewards[-LAST_ITERATIONS * ROLLOUT_STEPS :])


def main(steps=400_000, robots=256):
    print(f"{steps:,} steps   steps per CPU-second   reward per second at the end")
    for learn in (ours, rsl_rl):
        with tempfile.TemporaryDirectory() as folder, open_run(Request(Path(folder), robots=robots)) as trainer:
            iterations, began = steps // (robots * ROLLOUT_STEPS), cpu_seconds(trainer)
            reward = learn(trainer, iterations)
            rate = iterations * robots * ROLLOUT_STEPS / (cpu_seconds(trainer) - began)
            print(f"{learn.__name__:14}{rate:22,.0f}{reward:31.2f}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
