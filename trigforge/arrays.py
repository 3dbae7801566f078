"""Reads the arrays of an `--input` file: .npz, .npy or CSV."""

import csv
import io
import math
import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from trigforge.golden.errors import RefusedError
from trigforge.limited_files import file_bytes, file_size, open_archive

#: The most that an .npy file may hold, or an .npz file unpack to.
MAX_BYTES = 8 << 30
#: A table takes many times its own size while it is read, and the more so if its lines are short.
MAX_TABLE_BYTES, MAX_LINES = 512 << 20, 1 << 22
#: More than numpy accepts as the header of an array.
_HEADER_BYTES = 1 << 14

#: A cell that is meant as a number, or stands where one is missing. A row that has one is no title and no header.
_VALUE = re.compile(r"\s*([-+\N{MINUS SIGN}]?([.,]?\d[\d.,eE+\- ]*+|nan|inf)|#[A-Z/0]+[!?]|#?n/?a)\s*", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?")


def read_arrays(path: Path, lone: str) -> dict[str, NDArray[Any]]:
    """The arrays in `path` by name. The only array of an .npy or CSV file is given the name `lone`."""
    try:
        match path.suffix.lower():
            case ".npy":
                size = file_size(path, MAX_BYTES)
                with path.open("rb") as file:
                    _check_header(file, size, str(path))
                return {lone: np.lib.format.open_memmap(path, "r")}
            case ".npz":
                return dict(_read_archive(path))
            case ".csv" | ".tsv" | ".txt":
                return {lone: _read_table(path)}
    except RefusedError:
        raise
    except UnicodeDecodeError as error:
        raise RefusedError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
    except MemoryError as error:
        raise RefusedError(f"Cannot read {path}: it does not fit in this machine's memory.") from error
    except (OSError, ValueError, csv.Error) as error:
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


def _read_archive(path: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    with open_archive(path, MAX_BYTES) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as file:
                    _check_header(file, member.file_size, f"{member.filename:.80} in {path}")
                with archive.open(member) as file:
                    yield member.filename.removesuffix(".npy"), np.lib.format.read_array(file, allow_pickle=False)


def _check_header(file: IO[bytes], size: int, name: str) -> None:
    """numpy makes room for whatever a header states, so that is first held to the `size` of the file."""
    start, npy = io.BytesIO(file.read(_HEADER_BYTES)), np.lib.format
    try:
        read = npy.read_array_header_1_0 if npy.read_magic(start) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read(start)
    except Exception:  # The header is Python, and what its parser raises says nothing about arrays.
        raise RefusedError(f"Cannot read {name}: it does not start with a whole, valid .npy header.") from None
    if dtype.hasobject:
        raise RefusedError(f"Cannot read {name}: it holds Python objects, and nothing is unpickled.")
    # An empty array takes no bytes, however long its other axes are.
    if min(shape, default=0) < 0 or math.prod(length or 1 for length in shape) > MAX_BYTES:
        raise RefusedError(f"Cannot read {name}: its shape {shape} is negative or past the limit.")
    wanted, held = math.prod(shape) * dtype.itemsize, size - start.tell()
    if wanted != held or not dtype.itemsize:
        raise RefusedError(f"Cannot read {name}: {shape} values of {dtype} take {wanted:,} bytes, and it has {held:,}.")


def _rows(path: Path) -> Iterator[tuple[int, list[str], int]]:
    """Each row that is not empty: its line number, its cells, and their count with any empty ones at the end."""
    text = file_bytes(path, MAX_TABLE_BYTES).decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > MAX_LINES:
        raise RefusedError(f"{path} has more lines than the limit of {MAX_LINES:,}. Save it as an .npy file.")
    lines = ["" if line.startswith("# ") else line for line in text.split("\n")]
    filled = [line.strip(" ") for line in lines if line.strip()]
    numeric = list(takewhile(_DECIMAL_COMMA.fullmatch, reversed(filled)))
    if "," in "".join(numeric) and "," not in "".join(filled[: -len(numeric)]):
        raise RefusedError(
            f"{path} could hold two columns of integers, or one with decimal commas. "
            "Name both columns in a header, or write decimals with a point."
        )
    # The last line with a digit is data whatever titles there are. A comma beside another separator is in a number.
    last = next((line for line in reversed(filled) if re.search(r"\d", line)), "")
    separator = next((mark for mark in ";\t|," if mark in last), " ")
    for number, cells in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), 1):
        given = len(cells)
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield number, cells, given


def _read_table(path: Path) -> NDArray[np.float64]:
    rows: list[NDArray[np.float64]] = []
    header: list[str] = []
    for line, cells, given in _rows(path):
        if not rows and not any(map(_VALUE.fullmatch, cells)):
            header = cells
            continue
        if len(cells) < len(header) == given:
            raise RefusedError(f"{path}, line {line}: the column {header[len(cells)]!r:.80} has no value.")
        if rows and len(cells) != len(rows[0]):
            raise RefusedError(f"{path}, line {line}: {len(cells)} values, where the rows above have {len(rows[0])}.")
        try:
            rows.append(np.array(cells, np.float64))
        except ValueError as error:
            advice = "Write plain numbers, with a point for decimals" + ", and start a title with '# '" * (not rows)
            raise RefusedError(f"{path}, line {line}: {error!s:.100}. {advice}.") from error
    if not rows:
        raise RefusedError(f"{path} holds no row of numbers.")
    table = np.stack(rows)

    def numbering(values: NDArray[np.float64], rest: NDArray[np.float64]) -> bool:
        """Counting from 0 is suspect, and so is counting from 1 beside values that are not whole."""
        counts = len(values) > 2 and rest.size and (values[1:] == values[:-1] + 1).all()
        return bool(counts and (values[0] == 0 or (values[0] == 1 and (rest != rest.round()).any())))

    if len(header) != table.shape[1] and numbering(table[0], table[1:]):
        raise RefusedError(f"{path}: its first numbers could be column names or data. Name each column in words.")
    if header and numbering(table[:, 0], table[:, 1:]):
        raise RefusedError(f"{path}: its first column could be row numbers or data. Remove it, or else the header.")
    return table
