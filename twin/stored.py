"""Reading the arrays that PIE Twin stored."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from recorder.errors import InputError


@contextmanager
def stored_arrays(path: Path, version: int, what: str) -> Iterator[Mapping[str, np.ndarray]]:
    """Whatever goes wrong while they are in use means that the file is not `what`."""
    try:
        with np.load(path) as stored:
            if stored["format_version"] != version:
                raise InputError(f"{path} has format version {stored['format_version']}: it needs a newer PIE Twin.")
            yield stored
    except InputError:
        raise
    except Exception as error:  # a damaged file makes zipfile, zlib and NumPy raise errors of a dozen kinds
        raise InputError(f"{path} is not {what}: {error}") from error
