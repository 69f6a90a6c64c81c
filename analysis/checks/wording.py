"""How the checks say when and where."""

from collections.abc import Iterable

import numpy as np

from recorder.session import Session


def when(session: Session, start: float, end: float | None = None) -> str:
    """In seconds since the session began."""
    zero = min((channel.time[0] for channel in session.channels.values() if len(channel)), default=start)
    return f"at {start - zero:.2f} s" if end is None else f"from {start - zero:.1f} to {end - zero:.1f} s"


def listed(items: Iterable[str], most: int = 4) -> str:
    names = list(items)
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def stretches(mask: np.ndarray) -> np.ndarray:
    """[n, 2]: the start and stop of each run of True."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def longest(mask: np.ndarray) -> slice:
    runs = stretches(mask)
    return slice(*runs[np.argmax(runs[:, 1] - runs[:, 0])]) if len(runs) else slice(0, 0)


def spread_out(count: int, most: int) -> np.ndarray:
    """At most `most` indices, evenly over `count`."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)
