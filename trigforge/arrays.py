"""Reads the arrays of an `--input` file: .npz, .npy or CSV."""

import csv
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigforge.golden.errors import RefusedError

#: The most that one file may unpack to.
MAX_BYTES = 8 << 30

_NUMBER = re.compile(r"\s*[-+\N{MINUS SIGN}]?([.,]?\d[\d.,eE+\- ]*|nan|inf)\s*", re.IGNORECASE)


def read_arrays(path: Path, lone: str) -> dict[str, NDArray[Any]]:
    """The arrays in `path` by name. The only array of an .npy or CSV file is given the name `lone`."""
    try:
        _check_size(path, path.stat().st_size)
        match path.suffix.lower():
            case ".npy":
                return {lone: np.lib.format.open_memmap(path, "r")}
            case ".npz":
                with zipfile.ZipFile(path) as archive:
                    _check_size(path, sum(member.file_size for member in archive.infolist()))
                with np.load(path) as arrays:
                    return {name: np.asarray(array) for name, array in arrays.items()}
            case ".csv" | ".tsv" | ".txt":
                return {lone: _read_table(path)}
    except RefusedError:
        raise
    except UnicodeDecodeError as error:
        raise RefusedError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
    except (OSError, ValueError, EOFError, MemoryError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        raise RefusedError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    raise RefusedError(f"Cannot read {path}: an input is an .npz, .npy, .csv, .tsv or .txt file.")


def numbers(arrays: Any, name: str) -> NDArray[Any]:
    """The array `name`, which must exist and hold only finite real numbers."""
    if name not in arrays:
        raise RefusedError(f"The input has no array {name!r}. It holds: {', '.join(arrays) or 'nothing'}.")
    array = np.asarray(arrays[name])
    if array.dtype.kind not in "biuf":
        raise RefusedError(f"{name} must hold real numbers, not {array.dtype}.")
    # The extremes show any NaN or infinity without a second array of the same size.
    if array.size and not np.isfinite([array.min(), array.max()]).all():
        index = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        raise RefusedError(f"{name}{list(index) or ''} is {array[index]}. Inputs must be finite: no NaN, no infinity.")
    return array


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise RefusedError(f"{path} holds {size / 2**30:.1f} GiB, and the limit is {MAX_BYTES >> 30} GiB.")


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, with their line numbers."""
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    # The last line is data whatever titles stand above it. A comma beside another separator is part of a number.
    last = next((line for line in reversed(lines) if line.strip()), "")
    separator = next((mark for mark in ";\t|," if mark in last.strip(" ")), " ")
    for number, cells in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), 1):
        while cells and not cells[-1].strip():
            cells.pop()
        if cells and not cells[0].startswith("#"):
            yield number, cells


def _read_table(path: Path) -> NDArray[np.float64]:
    table: list[NDArray[np.float64]] = []
    named = False
    for line, cells in _rows(path):
        if not table and not any(map(_NUMBER.fullmatch, cells)):
            named = True
            continue
        if not table and not named and len(cells) > 2 and cells == list(map(str, range(len(cells)))):
            raise RefusedError(
                f"{path}, line {line}: 0, 1, 2... could be column names or data. Put a row of names in words first."
            )
        if table and len(cells) != len(table[0]):
            raise RefusedError(f"{path}, line {line}: {len(cells)} values, where the rows above have {len(table[0])}.")
        try:
            table.append(np.array(cells, np.float64))
        except ValueError as error:
            advice = "Write plain numbers, with a point for decimals"
            raise RefusedError(f"{path}, line {line}: {error}. {advice}.") from error
    if not table:
        raise RefusedError(f"{path} holds no row of numbers.")
    return np.stack(table)
