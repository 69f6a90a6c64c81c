"""Messages between PIE Twin and its worker: named arrays in NumPy's own file format, after a byte count."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

_COUNT_BYTES = 8


def send(stream: io.BufferedIOBase, message: dict[str, Any]) -> None:
    body = io.BytesIO()
    np.savez(body, **message)
    stream.write(body.tell().to_bytes(_COUNT_BYTES, "little") + body.getvalue())
    stream.flush()


def receive(stream: io.BufferedIOBase) -> dict[str, np.ndarray]:
    """Raises EOFError once the other side has gone."""
    size = int.from_bytes(stream.read(_COUNT_BYTES), "little")
    body = stream.read(size)
    if not 0 < size == len(body):
        raise EOFError
    with np.load(io.BytesIO(body), allow_pickle=False) as arrays:
        return dict(arrays)
