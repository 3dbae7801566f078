"""Damage to bytes, text, arrays and archives. Each function takes a `random.Random` and gives the damaged bytes."""

import gzip
import io
import math
import re
import struct
import zipfile
import zlib
from functools import cache

import numpy as np

from tests.damage.originals import saved

HUGE = (2**31 - 1, 2**31, 2**32, 2**40, 2**62, 2**63 - 1)
INTEGERS = (0, 0, 1, 1, 2, 3, 7, 33, 65, -1, -1, -2, -(2**31), -(2**63), *HUGE)
REALS = (0.0, -0.0, -1.0, 0.5, 1e-45, 1e-30, 1e9, 1e30, 3e38, -3e38, 5e-324, 1e308, math.nan, math.inf, -math.inf)
WORDS = ("", " ", "x", "..", "a/b", "\0", "é", "\n", "[/red]", "9" * 5000, "linear", "same", "model.onnx")
DTYPES = ("?", "i1", "u1", ">i4", "i8", "u8", "f2", "f4", ">f8", "g", "c8", "S3", "U2", "M8[s]", "O", "i2,f4")


def in_bytes(rng, data):
    data, start = bytearray(data), rng.randrange(len(data) + 1)
    end = start + rng.choice((1, 2, 4, 8, 64, 1000))
    match rng.choice(("cut", "flip", "flip", "flip", "insert", "drop", "repeat", "fill")):
        case "cut":
            del data[start:]
        case "flip" if data:
            # Most of an HDF5 file is spare room, so a flip goes near a byte that is in use.
            for _ in range(rng.choice((1, 1, 2, 4))):
                near = rng.choice(np.flatnonzero(data).tolist() or [0]) + rng.randrange(4)
                data[near % len(data)] ^= 1 << rng.randrange(8)
        case "insert":
            data[start:start] = rng.randbytes(end - start)
        case "drop":
            del data[start:end]
        case "repeat":
            data[start:end] *= rng.choice((2, 3, 1000))
        case "fill":
            data[start:end] = bytes([rng.choice((0, 0x7F, 0xFF))]) * len(data[start:end])
    return bytes(data)


def odd_shape(rng, shape):
    sizes = list(shape)
    at = rng.randrange(len(sizes) + 1)
    sizes[at : at + rng.randrange(2)] = rng.choice(([], [rng.choice(INTEGERS)], [0, rng.choice(HUGE)], [1] * 40))
    return sizes


def odd_array(rng, array):
    """Whole and readable, but of another shape or type, or with extreme values."""
    with np.errstate(all="ignore"):
        match rng.randrange(6):
            case 0:
                return array.astype(rng.choice(DTYPES))
            case 1:
                return np.resize(array, [rng.choice((0, 1, 1, 2, 3, 7)) for _ in range(rng.randrange(5))])
            case 2:
                return rng.choice((array.T, array[None], array.ravel(), array.ravel()[1:], array.ravel()[::-1]))
        is_real = array.dtype.kind == "f" or rng.random() < 0.2
        value, whole = rng.choice(REALS if is_real else INTEGERS), rng.random() < 0.4
        array = array.astype(array.dtype if array.dtype.kind == "f" else float if is_real else np.int64)
        array.flat[slice(None) if whole or not array.size else rng.randrange(array.size)] = value
        return array


def in_npy(rng, data):
    array = np.load(io.BytesIO(data))
    if rng.random() < 0.7:
        return saved(np.save, odd_array(rng, array))
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": tuple(odd_shape(rng, array.shape))}
    if rng.random() < 0.4:
        header[rng.choice(list(header))] = rng.choice((*DTYPES, "V0", "S0", "U999999999", "(9999,9999)f8", None, [], 1))
    text = rng.choice([repr(header)] * 9 + ["(" * 4000, "-" * 9000 + "1", "{[]: 1}"]).encode()
    length = rng.choice([len(text)] * 9 + [2**32 - 1])
    return b"\x93NUMPY\x02\x00" + struct.pack("<I", length) + text + array.tobytes()


@cache
def deflated_zeros(mebibytes):
    """A full flush makes a block stand alone, so one can be repeated and a bomb costs no time to make."""
    packer = zlib.compressobj(wbits=-15)
    return (packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)) * mebibytes + packer.flush()


def zipped(members, method=zipfile.ZIP_STORED, lies=None):
    """`lies` gives the fields that the archive's directory misstates, for each member."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
            for key, value in (lies or {}).get(name, {}).items():
                setattr(archive.getinfo(name), key, value)
    return file.getvalue()


def in_zip(rng, data, damage):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name, lies = rng.choice([name for name in members if name != "metadata.json"]), {}
    match rng.randrange(16):
        case 0:
            members[rng.choice(("", "x", "x.npy/", "../x.npy", "y" * 9000))] = members.pop(name)
        case 1:
            lies = {rng.choice(("file_size", "compress_size", "header_offset")): rng.choice((0, 9, *HUGE))}
        case 2:
            lies = {rng.choice(("flag_bits", "compress_type", "extract_version")): rng.choice((1, 8, 12, 14, 32, 99))}
        case 3:
            members[name] = deflated_zeros(4096)
            lies = {"compress_type": zipfile.ZIP_DEFLATED, "file_size": rng.choice((1000, 4096 << 20))}
            return zipped(members, lies={name: lies})
        case _:
            members[name] = damage(rng, name, members[name])
    return zipped(members, rng.choice((0, 0, 8, 8, 8, 8, 8, 8, 8, zipfile.ZIP_BZIP2)), {name: lies})


def in_gzip(rng, data, damage):
    if rng.random() < 0.01:
        return data[:10] + deflated_zeros(4096)
    return gzip.compress(damage(rng, "plain.csv", gzip.decompress(data)), mtime=0)


def _replace_one(rng, pattern, data, texts):
    found = rng.choice(list(re.finditer(pattern, data)))
    return data[: found.start()] + str(rng.choice(texts)).encode() + data[found.end() :]


def in_table(rng, data):
    lines = data.splitlines(keepends=True)
    at = rng.randrange(len(lines))
    match rng.randrange(8):
        case 0:
            lines[at : at + 1] = lines[at : at + 1] * rng.choice((0, 2, 50))
        case 1:
            lines = lines[: at + 1]
        case 2:
            lines[at] = lines[at].rstrip() * 5000 + b"\n"
        case 3:
            return _replace_one(rng, rb"[, \n]", data, ("", ";", "\t", "|", ",,", "\r", "\f", '"', "," * 100_000))
        case _:
            cells = (*INTEGERS, *REALS, *WORDS, 2**64, "1e999", '"', "#N/A", "1_0", "1" + " " * 100_000 + "x")
            return _replace_one(rng, rb"[^, \n]+", data, cells)
    return b"".join(lines)


def in_toml(rng, data):
    if rng.random() < 0.15:
        keys = ("design", "set", "set.a", "ii", "device", '""', "k" * 9000, "a." * 30_000 + "a", "a." * 900 + "a")
        return _replace_one(rng, rb"(?m)^\w+", data, keys)
    texts = ['"' + word.encode("unicode_escape").decode().replace("\\x", "\\u00") + '"' for word in WORDS]
    texts += ['"design.toml"', '"a\\u0000.onnx"', '"' + "a" * 9000 + '.h5"', '"1-' + "1-" * 3 + '99999"', "9" * 5000]
    shapes = ("true", "[]", "[1, [2]]", "{}", "{a = 1}", "1979-05-27", "[\n" * 9000, "{a=" * 600)
    return _replace_one(rng, rb"(?<== ).*", data, (*INTEGERS, *REALS, *texts, *shapes, 2**64, "0x" + "f" * 9000))
