"""Training throughput in each phase, and the cost of one step of the export. python -m benchmarks.training [WORKERS]"""

import os
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import onnxruntime

from policies.runtime import BUNDLED
from policies.training.launch import Request, load_weights, plan
from policies.training.recipe import ROLLOUT_STEPS
from policies.training.trainer import Trainer

ITERATIONS = 2


def worker_seconds(task):
    return time.process_time()


def cpu_seconds(trainer):
    return time.process_time() + sum(trainer.workers.call(worker_seconds))


def throughput(workers):
    """From the bundled weights, since robots that walk cost more than robots that lie down."""
    with tempfile.TemporaryDirectory() as folder:
        recipe, start = plan(Request(Path(folder)), None), load_weights("lite3_pie") | {"step": 0}
        with closing(Trainer(recipe, Path(folder), start, [], workers)) as trainer:
            print(f"{trainer.rollout.device.type}, {workers} workers, {recipe.robots} robots")
            for trainer.step in (0, recipe.warm_until, recipe.handover_until):
                phase = trainer.iterate().phase
                wall, cpu = time.perf_counter(), cpu_seconds(trainer)
                for _ in range(ITERATIONS):
                    trainer.iterate()
                steps = ITERATIONS * ROLLOUT_STEPS * recipe.robots
                rates = steps / (time.perf_counter() - wall), steps / (cpu_seconds(trainer) - cpu)
                print(f"{phase:22}{rates[0]:9,.0f} steps/s {rates[1]:9,.0f} steps per CPU-second", flush=True)


def latency():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    network, rng = onnxruntime.InferenceSession(BUNDLED / "lite3_pie/policy.onnx", options), np.random.default_rng(0)
    inputs = {value.name: rng.random((1, *value.shape[1:]), np.float32) - 0.5 for value in network.get_inputs()}
    began = time.process_time()
    for _ in range(2000):
        network.run(None, inputs)
    print(f"one step of the export: {(time.process_time() - began) / 2:.2f} ms of one core")


if __name__ == "__main__":
    latency()
    throughput(int(sys.argv[1]) if sys.argv[1:] else len(os.sched_getaffinity(0)))
