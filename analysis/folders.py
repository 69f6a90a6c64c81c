"""Putting a results folder in place whole, or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from analysis.results import load_results
from recorder.errors import InputError

_TABLES = ("measured", "estimated", "twin_as_trained", "twin_as_fitted", "joints", "actions_replay", "comparison")
_OURS = {
    *("summary.json", "ranges.yaml", "session.mcap", "policy", "height_maps.npz", "scene.npz", "terrain.npz"),
    *(f"{name}.parquet" for name in _TABLES),
}


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """A scratch folder that takes the place of `folder` once it is complete. The user's own files there are kept."""
    folder = folder.resolve()
    if folder.is_file() or any(folder.glob("*")):
        try:
            load_results(folder)
        except InputError as error:
            raise InputError(f"{folder} exists and is not a results folder: choose another output.") from error
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent)
    except OSError as error:
        raise InputError(f"Cannot write results to {folder}: {error.strerror}.") from error
    with scratch:
        new, old = Path(scratch.name, "new"), Path(scratch.name, "old")
        new.mkdir()
        yield new
        if folder.exists():
            shutil.copytree(folder, new, True, lambda at, _: _OURS if at == str(folder) else (), dirs_exist_ok=True)
            folder.rename(old)
        new.rename(folder)
