"""The bytes of a model file: a head with a checksum, aligned pieces, and a JSON manifest. See docs/model-file.md."""

import json
import mmap
import os
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128

from recblend.errors import ModelFileError
from recblend.storage.atomic import PathLike

MAGIC = b"RECBLEND"
FORMAT = 2
HEAD = struct.Struct("<8sI16s")  # magic, format, checksum of all that follows
TAIL = struct.Struct("<Q")  # where the manifest starts
ALIGNMENT = 64
BLOCK = 2**20  # bytes that are hashed at a time


def is_model_file(path: PathLike) -> bool:
    with suppress(OSError):  # Whoever goes on to read the file says what is wrong with it.
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                return file.read(len(MAGIC)) == MAGIC
    return False


def damaged(path: PathLike, cause: object) -> ModelFileError:
    return ModelFileError(f"{path} is damaged: {str(cause).rstrip('.')}. Copy it again, or train again.")


class ContainerWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._hash = file, xxh3_128(seed=FORMAT)
        file.write(bytes(HEAD.size))

    def append(self, parts: Iterable[bytes | memoryview]) -> list[int]:
        """Writes one piece, and returns where it starts and stops."""
        self._write(bytes(-self._file.tell() % ALIGNMENT))
        start = self._file.tell()
        for part in parts:
            self._write(part)
        return [start, self._file.tell()]

    def finish(self, manifest: dict[str, Any]) -> bytes:
        """Returns the checksum."""
        start, _ = self.append([json.dumps(manifest, separators=(",", ":")).encode()])
        self._write(TAIL.pack(start))
        self._file.seek(0)
        self._file.write(HEAD.pack(MAGIC, FORMAT, self._hash.digest()))
        return self._hash.digest()

    def _write(self, content: bytes | memoryview) -> None:
        self._hash.update(content)
        self._file.write(content)


class ContainerReader:
    """Reads from an open file, for one thread at a time. Raises ValueError where the content is wrong."""

    def __init__(self, file: BinaryIO, path: PathLike) -> None:
        self._file = file
        self._mapping: NDArray[np.uint8] | None = None
        self.status = os.fstat(file.fileno())
        head = file.read(HEAD.size)
        if not head.startswith(MAGIC):
            raise ModelFileError(f"{path} is not a recblend model file. 'recblend train' makes one.")
        if len(head) < HEAD.size:
            raise damaged(path, "it is cut short")
        _, self.format, self.checksum = HEAD.unpack(head)
        if self.format > FORMAT:
            raise ModelFileError(
                f"{path} has format {self.format}, and this recblend reads up to {FORMAT}. Upgrade recblend."
            )

    def map(self) -> None:
        """From now on pieces are views of the file, and not copies."""
        # Copy-on-write, because numba would compile every kernel again for read-only arrays.
        self._mapping = np.frombuffer(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)

    def verify_checksum(self) -> None:
        digest = xxh3_128(seed=self.format)
        self._file.seek(HEAD.size)
        while block := self._file.read(BLOCK):
            digest.update(block)
        if digest.digest() != self.checksum:
            raise ValueError("it is cut short or its checksum is wrong")

    def manifest(self) -> dict[str, Any]:
        stop = self.status.st_size - TAIL.size
        (start,) = TAIL.unpack(self.piece(stop, self.status.st_size).tobytes())
        return json.loads(self.piece(start, stop).tobytes())

    def piece(self, start: int, stop: int) -> NDArray[np.uint8]:
        if not HEAD.size <= start <= stop <= self.status.st_size:
            raise ValueError("it points outside itself")
        if self._mapping is not None:
            return self._mapping[start:stop]
        content = np.empty(stop - start, np.uint8)
        self._file.seek(start)
        if self._file.readinto(content.data) != len(content):  # type: ignore[attr-defined]
            raise ValueError("it is cut short")
        return content

    def has_changed(self) -> bool:
        """Whether something has written into the file since it was opened. A rename over it does not count."""
        now = os.fstat(self._file.fileno())
        return (now.st_size, now.st_mtime_ns) != (self.status.st_size, self.status.st_mtime_ns)
