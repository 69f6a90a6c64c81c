"""An NPZ file as a table. The numbers of an array with several per row are the columns `name[0]`, `name[1]`..."""

from __future__ import annotations

import math
import zipfile
import zlib
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Iterator, Sequence

import numpy as np
from numpy.lib import format as npy

from recorder import limits
from recorder.errors import InputError, NotTaken
from recorder.importers.intake import BATCH

_SETTING_SIZE = 12
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, SyntaxError, TokenError)


class ArrayTable:
    """An array is unpacked only when one of its columns is wanted."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: list[str] = []
        self.cut_short = False
        shapes = self._shapes()
        lengths = Counter(shape[0] for shape in shapes.values() if shape)
        if not lengths:
            raise NotTaken("It holds no array of numbers.")
        usual = max(lengths, key=lambda length: length * lengths[length])
        self.columns: list[str] = []
        self._places: list[tuple[str, int]] = []
        self._rows: dict[str, int] = {}
        """Not of a setting, such as the gains, which holds for every row."""
        for name, shape in shapes.items():
            if shape[:1] == (usual,) or math.prod(shape) > _SETTING_SIZE:
                self._rows[name] = shape[0]
            width = math.prod(shape) // self._rows.get(name, 1)
            if len(self.columns) + width > limits.TABLE_COLUMNS:
                self.notes.append(f"Left out: {name}, which would pass the limit of {limits.TABLE_COLUMNS} columns.")
                continue
            self.columns += [name] if width == 1 else [f"{name}[{index}]" for index in range(width)]
            self._places += [(name, index) for index in range(width)]

    def blocks(self, wanted: Sequence[int], dates: int | None = None) -> Iterator[np.ndarray]:
        places = [self._places[column] for column in wanted]
        lengths = {name: self._rows[name] for name, _ in places if name in self._rows}
        if len(set(lengths.values())) > 1:
            listed = ", ".join(f"{name} has {rows}" for name, rows in lengths.items())
            raise InputError(f"{self.path}: arrays that share a time need the same number of rows, but {listed}.")
        count, arrays = max(lengths.values(), default=1), {}
        with self._opened() as archive:
            for name in dict(places):
                with archive.open(f"{name}.npy") as file:
                    table = npy.read_array(file, allow_pickle=False).reshape(lengths.get(name, 1), -1)
                    if file.read(1):  # the checksum is tested at the end
                        raise ValueError(f"{name} is longer than its header says")
                arrays[name] = np.broadcast_to(table, (count, table.shape[1]))
        for start in range(0, count, BATCH):
            rows = slice(start, start + BATCH)
            yield np.column_stack([arrays[name][rows, index].astype(float) for name, index in places])

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        shapes = {}
        with self._opened() as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            if sum(member.file_size for member in members) > limits.ARRAY_FILE_BYTES:
                raise InputError(f"{self.path} unpacks to more than {limits.ARRAY_FILE_BYTES >> 30} GB, the limit.")
            for member in members:
                with archive.open(member) as file:
                    name, (shape, dtype) = member.filename[: -len(".npy")], _header(file)
                if dtype.kind not in "biuf" or min(shape, default=1) < 1:
                    self.notes.append(f"Left out: {name}, which is not an array of numbers.")
                elif math.prod(shape) * dtype.itemsize > member.file_size:
                    raise ValueError(f"{name} is shorter than its header says")
                else:
                    shapes[name] = shape
        return shapes

    @contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except MemoryError as error:
            raise InputError(f"The arrays of {self.path} do not fit in this computer's memory.") from error
        except _DAMAGE as error:
            raise InputError(f"{self.path} is damaged or was cut short: {error}.") from error


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read(file)
    return shape, dtype
