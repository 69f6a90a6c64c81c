"""What makes the networks quick on a CPU."""

import ctypes

import torch

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4
"""glibc's options for `mallopt`."""


def low_precision(device: torch.device) -> torch.autocast:
    """bfloat16, on the processors that multiply it natively."""
    return torch.autocast("cpu", enabled=device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16")))


def keep_freed_memory() -> None:
    """Otherwise each large tensor is fresh pages from the kernel, which cost more than the sums done in them."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
    libc.mallopt(_MMAP_MAX, 0)
