"""Tables of numbers in text, as loggers and spreadsheets save them."""

from __future__ import annotations

import csv
import re
import unicodedata
from datetime import datetime, timezone
from itertools import islice
from pathlib import Path
from typing import Iterator, Sequence, TextIO

import numpy as np

from recorder import limits
from recorder.errors import InputError, NotTaken

_HEAD_LINES, _LONGEST_LINE, _BLOCK_CELLS = 200, 1 << 20, 1_000_000
_NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_WORDS = {"true": 1.0, "false": 0.0, **dict.fromkeys(("", "na", "n/a", "#n/a", "null", "none", "-"), np.nan)}


class TextTable:
    """Without a header, the columns are named 0, 1, 2 and so on."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._dates_in_utc = False
        self._skipped: set[int] = set()
        self.cut_short = False
        with self._open() as file:
            head = list(islice(self._lines(file), _HEAD_LINES))
        self._separator = max((",", ";", "\t", "|", None), key=lambda separator: _numbers_in(head[-20:], separator))
        rows = [_split(line, self._separator) for line in head]
        counts = [sum(bool(_NUMBER.fullmatch(cell)) for cell in row) for row in rows]
        widest = len(rows[counts.index(max(counts))]) if rows else 0
        samples = [
            index
            for index, (row, count) in enumerate(zip(rows, counts))
            if len(row) >= widest - 1 and count >= max(2, sum(map(bool, row)) / 3)
        ]
        if not samples or len(samples) < sum(map(any, rows[samples[0] :])) / 2:
            raise NotTaken("It holds no table of numbers.")
        self._first = samples[0]
        if _counts_its_columns(rows[self._first]) and len(samples) > 1 and not any(map(any, rows[: self._first])):
            self._first = samples[1]
        self.columns = self._header(rows[: self._first], rows[self._first])
        if len(self.columns) > limits.TABLE_COLUMNS:
            raise InputError(f"{path} has {len(self.columns)} columns. The limit is {limits.TABLE_COLUMNS}.")
        numbers = (cell for row in rows[self._first :] for cell in row if _NUMBER.fullmatch(cell))
        self._decimal_comma = any("," in cell and not _MAYBE_THOUSANDS.fullmatch(cell) for cell in numbers)

    @property
    def notes(self) -> list[str]:
        lines, more = ", ".join(map(str, sorted(self._skipped)[:5])), len(self._skipped) - 5
        skipped = f"Left out, as they are not samples: the lines {lines}{f' and {more} more' * (more > 0)}."
        return [skipped] * bool(lines) + ["Dates without a time zone are taken as UTC."] * self._dates_in_utc

    def blocks(self, wanted: Sequence[int], dates: int | None = None) -> Iterator[np.ndarray]:
        """The wanted columns of many rows at a time. An empty cell is NaN. One column may hold `dates`."""
        with self._open() as file:
            lines, number = islice(self._lines(file), self._first, None), self._first + 1
            while block := list(islice(lines, max(_BLOCK_CELLS // len(self.columns), 1))):
                regular = self._regular(block, wanted)
                yield self._cell_by_cell(block, number, wanted, dates) if regular is None else regular
                number += len(block)

    def _open(self) -> TextIO:
        with self.path.open("rb") as file:
            wide = file.read(2) in (b"\xff\xfe", b"\xfe\xff")
        return self.path.open(encoding="utf-16" if wide else "utf-8-sig", errors="replace")

    def _lines(self, file: TextIO) -> Iterator[str]:
        while line := file.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise InputError(f"{self.path} has a line of more than {_LONGEST_LINE} characters, the limit.")
            yield line

    def _header(self, above: list[list[str]], first: list[str]) -> list[str]:
        """Titles may stand above the names, and units below them."""
        named = [row[1:] if row[0] == "#" else [row[0].lstrip("# "), *row[1:]] for row in above if any(row)]
        fitting = [row for row in named if abs(len(row) - len(first)) <= 1 and len(set(row)) > len(first) / 2]
        names = max(reversed(fitting), key=lambda row: len(set(row)), default=list(map(str, range(len(first)))))
        return names[:-1] if len(names) > len(first) and not names[-1] else names

    def _regular(self, block: list[str], wanted: Sequence[int]) -> np.ndarray | None:
        separator, width = self._separator, len(self.columns)
        if any(line.startswith("#") for line in block) or any(
            (line.count(separator) + 1 if separator else len(line.split())) != width for line in block
        ):
            return None
        if self._decimal_comma:
            if separator == "," or any("." in line for line in block):
                return None
            block = [line.replace(",", ".") for line in block]
        try:
            return np.loadtxt(block, delimiter=separator, usecols=wanted, comments=None, quotechar='"', ndmin=2)
        except ValueError:
            return None

    def _cell_by_cell(
        self, block: list[str], first_number: int, wanted: Sequence[int], dates: int | None
    ) -> np.ndarray:
        rows, width = [], len(self.columns)
        for number, line in enumerate(block, first_number):
            cells = _split(line.strip("\0\x1a"), self._separator)
            if (cells and not any(cells)) or cells[:width] == self.columns or not line.strip("\0\x1a \t\n"):
                continue
            if not line.endswith("\n") and cells and (len(cells) < width or "\0" in line) and _NUMBER.match(cells[0]):
                self.cut_short = True  # a loss of power leaves zeros, which may begin inside the last number
            elif not any(_NUMBER.fullmatch(cell) for cell in cells) or cells[0].lower().startswith(("#", "total")):
                self._skipped.add(number)
            elif len(cells) < width or any(cells[width:]):
                raise InputError(f"{self.path}, line {number}: {len(cells)} values, but there are {width} columns.")
            else:
                rows.append([self._number(cells[column], number, column, column == dates) for column in wanted])
        return np.array(rows, float).reshape(-1, len(wanted))

    def _number(self, cell: str, line: int, column: int, may_be_date: bool) -> float:
        if cell.lower() in _WORDS:
            return _WORDS[cell.lower()]
        ambiguous = ("." if self._decimal_comma else ",") in cell and _MAYBE_THOUSANDS.fullmatch(cell)
        if _NUMBER.fullmatch(cell) and not ambiguous:
            return float(cell.replace(",", ".").replace("−", "-"))
        try:
            date = datetime.fromisoformat(cell if may_be_date else "")
        except ValueError:
            raise InputError(
                f"{self.path}, line {line}: {cell[:40]!r} in column {self.columns[column]!r} is not a plain number. "
                "Save numbers without units or grouped digits, and times in seconds or as 2026-01-31T12:00:00.123."
            ) from None
        self._dates_in_utc |= date.tzinfo is None
        return date.replace(tzinfo=date.tzinfo or timezone.utc).timestamp()


def _counts_its_columns(row: list[str]) -> bool:
    """The header that pandas gives an array: 0, 1, 2..."""
    numbers = [cell for cell in row if _NUMBER.fullmatch(cell)]
    return len(numbers) > 2 and numbers == list(map(str, range(len(numbers))))


def _split(line: str, separator: str | None) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) if separator else line.split()
    except csv.Error:
        return []
    return [unicodedata.normalize("NFKC", cell).strip() for cell in cells]


def _numbers_in(lines: list[str], separator: str | None) -> int:
    """Cells that are no number count against a separator: a comma also splits numbers with a decimal comma."""
    cells = [cell for line in lines for cell in _split(line, separator) if cell]
    return sum(1 if _NUMBER.fullmatch(cell) else -1 if re.search(r"\d[,;\t| ]+[-\d]", cell) else 0 for cell in cells)
