"""Reading the arrays that PIE Twin stored."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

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
    except (OSError, EOFError, ValueError, TypeError, LookupError, BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not {what}: {error}") from error
