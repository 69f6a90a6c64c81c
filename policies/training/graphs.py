"""CUDA graphs. The networks are so small that launching their kernels one by one takes longer than running them."""

from collections.abc import Callable

import torch

_WARM_UP_CALLS = 3


class Replayed:
    """A function that reads and writes tensors which stay in place. With `capture`, its kernels are recorded once."""

    def __init__(self, function: Callable[[], None], capture: bool) -> None:
        self.function, self.capture, self._calls = function, capture, 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        if not self.capture:
            self.function()
        elif self._calls < _WARM_UP_CALLS:
            self._calls += 1
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                self.function()
            torch.cuda.synchronize()
        else:
            if self._graph is None:
                self._graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self._graph):
                    self.function()
            self._graph.replay()
