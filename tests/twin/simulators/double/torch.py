"""As much of PyTorch as it takes to share memory with the double."""

__version__ = "0.0"


class Tensor:
    def __init__(self, array):
        self._array = array

    def numpy(self):
        return self._array


from_numpy = Tensor
