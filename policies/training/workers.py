"""Processes that each step a share of the robots, with their arrays in shared memory. They never import torch."""

import math
import multiprocessing
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from policies.training.task import Arrays, Setup, Task


class Workers:
    def __init__(self, setup: Setup, count: int) -> None:
        context, robots = multiprocessing.get_context("spawn"), setup.recipe.robots
        blocks = {name: context.RawArray("f", robots * math.prod(shape)) for name, shape in setup.shapes().items()}
        self.shared = _arrays(setup, blocks)
        self._pipes, self._processes = [], []
        for worker, robot_ids in enumerate(np.array_split(np.arange(robots), min(count, robots))):
            ours, theirs = context.Pipe()
            rows = slice(robot_ids[0], robot_ids[-1] + 1)
            process = context.Process(target=_serve, args=(setup, blocks, rows, worker, theirs), daemon=True)
            process.start()
            theirs.close()
            self._pipes.append(ours)
            self._processes.append(process)

    def call(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Run a method of `Task` in all workers at once."""
        try:
            for pipe in self._pipes:
                pipe.send((method, arguments))
            return [pipe.recv() for pipe in self._pipes]
        except (EOFError, ConnectionError) as error:
            raise RuntimeError("A simulation worker has died.") from error

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.close()
        for process in self._processes:
            process.join()


def _arrays(setup: Setup, blocks: dict[str, Any]) -> Arrays:
    return {name: np.frombuffer(blocks[name], np.float32).reshape(-1, *shape) for name, shape in setup.shapes().items()}


def _serve(setup: Setup, blocks: dict[str, Any], rows: slice, worker: int, pipe: Connection) -> None:
    """Ends when the learner's end of the pipe closes, so a killed run leaves no process behind."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    task = Task(setup, {name: values[rows] for name, values in _arrays(setup, blocks).items()}, worker)
    with suppress(EOFError, ConnectionError):
        while True:
            method, arguments = pipe.recv()
            pipe.send(method(task, *arguments))
