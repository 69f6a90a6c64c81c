"""Putting results in place whole, or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from analysis.results import load_results
from recorder.errors import InputError

_SUMMARY, _UNFINISHED = "summary.json", ".unfinished"
_TABLES = ("measured", "estimated", "twin_as_trained", "twin_as_fitted", "joints", "actions_replay", "comparison")
_PARTS = (
    *("ranges.yaml", "session.mcap", "policy", "height_maps.npz", "scene.npz", "terrain.npz"),
    *(f"{name}.parquet" for name in _TABLES),
)


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files take the place of the results in `folder` once all of them are written.

    It lies within `folder`, which may be a mount point or the working folder. The user's own files are not touched.
    """
    folder = folder.resolve()
    work, made = folder / _UNFINISHED, not folder.exists()
    if not work.exists() and (folder.is_file() or any(folder.glob("*"))):
        try:
            load_results(folder)
        except InputError as error:
            raise InputError(f"{folder} exists and is not a results folder: choose another output.") from error
    with ExitStack() as stack:
        try:
            work.mkdir(parents=True, exist_ok=True)
            lock = FileLock(work / "lock").acquire(timeout=0)
        except Timeout as error:
            raise InputError(f"Another analysis is writing to {folder}: wait, or choose another output.") from error
        except OSError as error:
            raise InputError(f"Cannot write results to {folder}: {error.strerror}.") from error
        stack.callback(_tidy, work, made)
        stack.enter_context(lock)
        new = work / "new"
        _remove(new)  # What a killed analysis left.
        new.mkdir()
        stack.callback(_remove, new)
        yield new
        _move_in(new, folder)


def _move_in(new: Path, folder: Path) -> None:
    """The summary goes first and comes last, so a folder that has one holds the whole of one analysis."""
    (folder / _SUMMARY).unlink(missing_ok=True)
    for name in (*_PARTS, _SUMMARY):
        # A file is replaced in one step, since a session here may be the only copy.
        if not (new / name).is_file():
            _remove(folder / name)
        if (new / name).exists():
            (new / name).replace(folder / name)


def _tidy(work: Path, made: bool) -> None:
    """Where parts have no summary, `work` stays, to tell the next analysis that they are ours."""
    folder = work.parent
    with suppress(OSError):
        (work / "lock").unlink(missing_ok=True)
        if (folder / _SUMMARY).exists() or not any((folder / name).exists() for name in _PARTS):
            work.rmdir()
        if made:
            folder.rmdir()


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
