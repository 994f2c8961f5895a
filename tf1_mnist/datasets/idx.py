"""Read one IDX file of images or labels, and name the cause if it is invalid."""

import gzip
import hashlib
import math
import struct
import zlib
from io import BufferedIOBase, BufferedReader, BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from tf1_mnist.errors import UserError

MAX_COUNT = 1_000_000
# Two zero bytes, 8 for unsigned bytes, then the number of dimensions.
MAGIC = {"images": b"\0\0\x08\x03", "labels": b"\0\0\x08\x01"}
GZIP_MAGIC = b"\x1f\x8b"
DOWNLOAD_HINT = "download or copy it again"


def read_file(source: Any, kind: str) -> np.ndarray:
    """Read "images" or "labels". The first bytes, not the suffix, say whether the file is compressed."""
    is_open = hasattr(source, "read")
    path = Path(getattr(source, "name", "the file") if is_open else source)
    try:
        with BufferedReader(BytesIO(source.read())) if is_open else path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MAGIC) else file
            return _parse_stream(stream, kind)
    except UserError as error:
        problem = str(error)
    except EOFError:
        problem = f"is truncated; {DOWNLOAD_HINT}"
    except (gzip.BadGzipFile, zlib.error):
        problem = f"is a corrupt gzip file; {DOWNLOAD_HINT}"
    except OSError as error:
        problem = f"cannot be read ({error.strerror}); check the file and its permissions"
    raise UserError(f"{path} {problem}")


def hash_as_file(values: np.ndarray) -> str:
    digest = hashlib.sha256(struct.pack(f">{values.ndim + 1}I", 0x800 + values.ndim, *values.shape))
    digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()


def _parse_stream(stream: BufferedIOBase, kind: str) -> np.ndarray:
    magic = stream.read(4)
    if magic != MAGIC[kind]:
        raise UserError(_describe_invalid_header(magic + stream.read(200), kind))
    dimensions = magic[3]
    sizes = _read_exactly(stream, 4 * dimensions)
    shape = count, *image_shape = struct.unpack(f">{dimensions}I", sizes)
    if not 0 < count <= MAX_COUNT:
        raise UserError(f"claims {count:,} {kind}; use a file of 1 to {MAX_COUNT:,}")
    if image_shape not in ([], [28, 28]):
        raise UserError(f"contains {image_shape[0]}x{image_shape[1]} images; resize them to 28x28")
    body = _read_exactly(stream, math.prod(shape))
    if stream.read(1):  # reaching the end also makes gzip verify its checksum
        raise UserError(f"is longer than the {count:,} {kind} in its header; {DOWNLOAD_HINT}")
    return np.frombuffer(body, np.uint8).reshape(shape)


def _read_exactly(stream: BufferedIOBase, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data


def _describe_invalid_header(header: bytes, expected_kind: str) -> str:
    for kind, magic in MAGIC.items():
        if header.startswith(magic):
            return f"contains {kind}, not {expected_kind}; put the file of {expected_kind} under this name"
    if header.startswith(b"\0\0\x08\x04"):
        return "contains images with channels; convert them to one grey channel, [count, 28, 28]"
    if not header:
        return f"is empty; {DOWNLOAD_HINT}"
    if MAGIC[expected_kind].startswith(header):
        return f"is truncated; {DOWNLOAD_HINT}"
    if b"<html" in header.lower() or header.lstrip().startswith(b"<"):
        return f"is a web page, not IDX {expected_kind}; download the file itself"
    if header.startswith((b"PK", GZIP_MAGIC)):
        return f"is an archive, not IDX {expected_kind}; unpack it first"
    return f"is not an IDX file of {expected_kind} in unsigned bytes; {DOWNLOAD_HINT}"
