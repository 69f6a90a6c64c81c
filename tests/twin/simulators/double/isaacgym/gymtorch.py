import weakref

import numpy as np
import torch

from .gymapi import Tensor


def wrap_tensor(tensor):
    return torch.from_numpy(tensor.memory())


def unwrap_tensor(tensor):
    array = tensor.numpy()
    assert array.dtype == np.float32 and array.flags.c_contiguous
    # Only the address is kept, so a temporary is gone by the time that it is used.
    return Tensor(weakref.ref(array))
