"""An NPZ file as a table. The numbers of an array with several per row are the columns `name[0]`, `name[1]`..."""

from __future__ import annotations

import zipfile
import zlib
from collections import Counter
from pathlib import Path
from typing import Iterator, Sequence

import numpy as np

from recorder import limits
from recorder.errors import InputError, NotTaken

_BLOCK_ROWS = 20_000


class ArrayTable:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: list[str] = []
        self.cut_short = False
        arrays = self._load()
        lengths = Counter(len(array) for array in arrays.values() if array.ndim and len(array))
        if not lengths:
            raise NotTaken("It holds no array of numbers.")
        self._rows = max(lengths, key=lambda length: length * lengths[length])
        self.columns: list[str] = []
        self._values: list[np.ndarray] = []
        for name, array in arrays.items():
            if array.ndim and len(array) == self._rows:
                table = array.reshape(self._rows, -1)
            elif array.size <= 12:  # a setting, such as the gains, holds for every row
                table = np.broadcast_to(array.ravel(), (self._rows, array.size))
            else:
                self.notes.append(f"Left out: {name}, which has {len(array)} rows where the rest have {self._rows}.")
                continue
            if len(self.columns) + table.shape[1] > limits.TABLE_COLUMNS:
                self.notes.append(f"Left out: {name}, which would pass the limit of {limits.TABLE_COLUMNS} columns.")
                continue
            self.columns += [name] if table.shape[1] == 1 else [f"{name}[{index}]" for index in range(table.shape[1])]
            self._values += list(table.T)

    def blocks(self, wanted: Sequence[int]) -> Iterator[np.ndarray]:
        for start in range(0, self._rows, _BLOCK_ROWS):
            yield np.column_stack(
                [self._values[column][start : start + _BLOCK_ROWS].astype(float) for column in wanted]
            )

    def _load(self) -> dict[str, np.ndarray]:
        arrays = {}
        try:
            with zipfile.ZipFile(self.path) as archive:
                members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
                if sum(member.file_size for member in members) > limits.ARRAY_FILE_BYTES:
                    raise InputError(f"{self.path} unpacks to more than {limits.ARRAY_FILE_BYTES >> 30} GB, the limit.")
                for member in members:
                    name = member.filename[: -len(".npy")]
                    with archive.open(member) as file:
                        try:
                            array = np.lib.format.read_array(file, allow_pickle=False)
                        except ValueError:
                            array = np.array(None)
                    if array.dtype.kind in "biuf":
                        arrays[name] = array
                    else:
                        self.notes.append(f"Left out: {name}, which is not an array of numbers.")
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, MemoryError, UnicodeError) as error:
            raise InputError(f"{self.path} is damaged or was cut short: {error}.") from error
        return arrays
