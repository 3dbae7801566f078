"""Opens files and zip archives only if they are within a limit, so that no reader starts on what it cannot finish."""

import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trigforge.golden.errors import RefusedError

#: An archive may always unpack to this much, and beyond it to this many times its own size. Sparse events and one-bit
#: features shrink some 50 times, and nothing but zeros 1,000 times.
FREELY_UNPACKED, MAX_RATIO = 512 << 20, 200


def in_units(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 3)
    return f"{size / 1024**power:,.4g} {('bytes', 'KiB', 'MiB', 'GiB')[power]}"


def check_bytes(what: object, size: int, limit: int) -> None:
    if size > limit:
        raise RefusedError(f"{what} is larger than the limit of {in_units(limit)}: it has {in_units(size)}.")


def file_size(path: Path, limit: int) -> int:
    try:
        status = path.stat()
    except (OSError, ValueError) as error:
        raise RefusedError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error
    # A pipe or a device states no size, and may never end.
    if not stat.S_ISREG(status.st_mode):
        raise RefusedError(f"Cannot read {path}: it is a folder, a pipe or a device, and not a file.")
    check_bytes(path, status.st_size, limit)
    return status.st_size


def file_bytes(path: Path, limit: int) -> bytes:
    file_size(path, limit)
    try:
        return path.read_bytes()
    except OSError as error:
        raise RefusedError(f"Cannot read {path}: {error.strerror}.") from error


@contextmanager
def open_archive(path: Path, limit: int) -> Iterator[zipfile.ZipFile]:
    """A member's stated size is within the limit, and may be a lie: ask `read` for that many bytes and not for all."""
    most = min(max(FREELY_UNPACKED, MAX_RATIO * file_size(path, limit)), limit)
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                # zipfile unpacks the other methods with no bound on what one block gives.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.flag_bits & 1:
                    raise zipfile.BadZipFile(f"{member.filename!r:.80} is encrypted, or packed by other than deflate")
            check_bytes(f"What {path} unpacks to", sum(member.file_size for member in archive.infolist()), most)
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError, UnicodeDecodeError) as error:
        said = str(error) or "it ends too soon"
        raise RefusedError(f"Cannot read {path}, which is not a whole zip archive: {said:.200}.") from error
