"""Reads and writes CSV files whose columns have names, gzipped or not."""

import csv
import gzip
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from trigforge.golden.errors import RefusedError
from trigforge.limited_files import file_size

#: The most text in one file. ACTS, the wordier format, takes 60 MiB for 300,000 hits.
MAX_BYTES = 512 << 20
MAX_LINES, MAX_COLUMNS = 1 << 22, 1024


@dataclass(frozen=True)
class Table:
    """The columns that were asked for and found. To take one that is missing is to refuse the file."""

    path: Path
    header: list[str]
    columns: dict[str, NDArray[Any]]
    rows: int

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self.columns:
            found = ", ".join(self.header)
            raise RefusedError(f"{self.path} has no column {name!r}. Its first line names: {found[:300]}.")
        return self.columns[name]


def read_table(path: Path, types: Mapping[str, DTypeLike]) -> Table:
    """Those columns of `path` that `types` names, in any order and letter case. All their values are finite."""
    lines = _text(path).splitlines()
    filled = [line for line in lines if _is_filled(line)]
    if not filled:
        raise RefusedError(f"{path} is empty. Its first line must name the columns.")
    separator = max(",;\t", key=filled[0].count)
    if filled[0].count(separator) >= MAX_COLUMNS:
        raise RefusedError(f"{path} has more than {MAX_COLUMNS:,} columns, which is the limit.")
    header = [name.strip(' "').lower().replace(" ", "_") for name in filled[0].split(separator)]
    if twice := [name for name in types if header.count(name) > 1]:
        raise RefusedError(f"{path} has two columns named {twice[0]!r}.")
    if not types.keys() & header:
        return Table(path, header, {}, 0)
    # Other columns are read too, as one letter, so that a row of the wrong length cannot shift values unnoticed.
    layout = np.dtype([(f"f{index}", types.get(name, "U1")) for index, name in enumerate(header)])
    rows = np.zeros(0, layout)
    try:
        rows = _parse(filled[1:], layout, separator) if filled[1:] else rows
    except ValueError:
        row = _first_bad(filled[1:], layout, separator)
        raise RefusedError(f"{_place(path, lines, row)}: {_fault(filled[row + 1], header, types, separator)}") from None
    columns = {name: rows[f"f{index}"].copy() for index, name in enumerate(header) if name in types}
    for name, column in columns.items():
        if not (finite := np.isfinite(column)).all():
            row = int(finite.argmin())
            raise RefusedError(f"{_place(path, lines, row)}: {name} is {column[row]}, and must be finite.")
    return Table(path, header, columns, len(rows))


def write_table(path: Path, columns: Mapping[str, NDArray[Any]]) -> None:
    """Writes a new file, with reals to seven digits. The same columns always give the same bytes."""
    pattern = ",".join("%.7g" if column.dtype.kind == "f" else "%d" for column in columns.values())
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    text = "\n".join([",".join(columns), *(pattern % row for row in rows), ""]).encode()
    try:
        with path.open("xb") as file:
            file.write(gzip.compress(text, compresslevel=4, mtime=0) if path.suffix == ".gz" else text)
    except OSError as error:
        raise RefusedError(f"Cannot write {path}: {error.strerror}.") from error


def _text(path: Path) -> str:
    file_size(path, MAX_BYTES)
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise RefusedError(f"{path} holds more than {MAX_BYTES >> 20} MiB of text, which is the limit.")
        if max(data.count(b"\n"), data.count(b"\r")) > MAX_LINES:
            raise RefusedError(f"{path} has more than {MAX_LINES:,} lines, which is the limit.")
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise RefusedError(f"{path} is not UTF-8 text. Give a CSV file in UTF-8, named .gz if gzipped.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise RefusedError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


def _is_filled(line: str) -> bool:
    return line.lstrip(" \t,;")[:1] not in ("", "#")


def _parse(lines: list[str], layout: DTypeLike, separator: str) -> NDArray[Any]:
    return np.loadtxt(lines, layout, comments=None, delimiter=separator, quotechar='"', ndmin=1)


def _parses(lines: list[str], layout: DTypeLike, separator: str) -> bool:
    try:
        _parse(lines, layout, separator)
    except ValueError:
        return False
    return True


def _first_bad(lines: list[str], layout: DTypeLike, separator: str) -> int:
    """Found by halving, since numpy gives the place only in its wording."""
    low, high = 0, len(lines)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if _parses(lines[low:middle], layout, separator) else (low, middle)
    return low


def _place(path: Path, lines: list[str], row: int) -> str:
    numbers = [number for number, line in enumerate(lines, 1) if _is_filled(line)]
    return f"{path}, line {numbers[row + 1]}"


def _fault(line: str, header: list[str], types: Mapping[str, DTypeLike], separator: str) -> str:
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator))
    if len(cells) != len(header):
        return f"{len(cells)} values, where the first line names {len(header)} columns."
    for name, cell in zip(header, cells, strict=True):
        if name in types and not _parses([f'"{cell}"'], types[name], separator):
            real = np.dtype(types[name]).kind == "f"
            wanted = "a plain number, with a point for decimals" if real else "a whole number, with all its digits"
            return f"{name} is {cell[:40]!r}. Write {wanted}."
    return "it is not a row of numbers."
