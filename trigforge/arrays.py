"""Reads the arrays of an `--input` file: .npz, .npy or CSV."""

import csv
import re
import zipfile
import zlib
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigforge.golden.errors import RefusedError

#: The most that one file may unpack to.
MAX_BYTES = 8 << 30

#: A cell that is meant as a number, or stands where one is missing. A row that has one is no title and no header.
_VALUE = re.compile(r"\s*([-+\N{MINUS SIGN}]?([.,]?\d[\d.,eE+\- ]*|nan|inf)|#[A-Z/0]+[!?]|#?n/?a)\s*", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?")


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
    lines = ["" if line.startswith("# ") else line for line in path.read_text(encoding="utf-8-sig").splitlines()]
    filled = [line.strip(" ") for line in lines if line.strip()]
    numeric = list(takewhile(_DECIMAL_COMMA.fullmatch, reversed(filled)))
    if "," in "".join(numeric) and "," not in "".join(filled[: -len(numeric)]):
        raise RefusedError(
            f"{path} could hold two columns of integers, or one with decimal commas. "
            "Name both columns in a header, or write decimals with a point."
        )
    # The last line is data whatever titles stand above it. A comma beside another separator is part of a number.
    separator = next((mark for mark in ";\t|," if mark in "".join(filled[-1:])), " ")
    for number, cells in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), 1):
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield number, cells


def _read_table(path: Path) -> NDArray[np.float64]:
    rows: list[NDArray[np.float64]] = []
    header: list[str] = []
    for line, cells in _rows(path):
        if not rows and not any(map(_VALUE.fullmatch, cells)):
            header = cells
            continue
        if rows and len(cells) != len(rows[0]):
            raise RefusedError(f"{path}, line {line}: {len(cells)} values, where the rows above have {len(rows[0])}.")
        try:
            rows.append(np.array(cells, np.float64))
        except ValueError as error:
            advice = "Write plain numbers, with a point for decimals" + ", and start a title with '# '" * (not rows)
            raise RefusedError(f"{path}, line {line}: {error}. {advice}.") from error
    if not rows:
        raise RefusedError(f"{path} holds no row of numbers.")
    table = np.stack(rows)

    def numbering(values: NDArray[np.float64], rest: NDArray[np.float64]) -> bool:
        """Counting from 0 is suspect, and so is counting from 1 beside values that are not whole."""
        counts = len(values) > 2 and rest.size and (np.diff(values) == 1).all()
        return bool(counts and (values[0] == 0 or (values[0] == 1 and (rest != rest.round()).any())))

    if len(header) != table.shape[1] and numbering(table[0], table[1:]):
        raise RefusedError(f"{path}: its first numbers could be column names or data. Name each column in words.")
    if header and numbering(table[:, 0], table[:, 1:]):
        raise RefusedError(f"{path}: its first column could be row numbers or data. Remove it, or else the header.")
    return table
