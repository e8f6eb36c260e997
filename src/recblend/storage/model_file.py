"""The model file: a head, the arrays and tables, then a JSON manifest of the records that hold them.

Arrays are aligned and mapped rather than read, so processes that open one file share its memory.
docs/model-file.md describes the format.
"""

import io
import json
import mmap
import os
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from xxhash import xxh3_128

from recblend.errors import ModelFileError, RecblendError
from recblend.record import Record, layouts
from recblend.scoring.protocol import Member, Model
from recblend.storage.atomic import PathLike, replacing
from recblend.storage.checks import DTYPES, check_record
from recblend.storage.names import MODELS, model_class
from recblend.storage.vouching import is_vouched, vouch

MAGIC = b"RECBLEND"
VERSION = 1
HEAD = struct.Struct("<8sI16s")  # magic, version, hash of all that follows
TAIL = struct.Struct("<Q")  # where the manifest starts
ALIGNMENT = 64
DTYPE_NAMES = {np.dtype(dtype).name: np.dtype(dtype).newbyteorder("<") for dtype in DTYPES.values()}


def is_model_file(path: PathLike) -> bool:
    with suppress(OSError):  # Whoever goes on to read the file says what is wrong with it.
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                return file.read(len(MAGIC)) == MAGIC
    return False


def write_model(root: Record, n_items: int, path: PathLike) -> None:
    digest = xxh3_128(seed=VERSION)
    with replacing(path) as file:

        def write(content: Any) -> None:
            digest.update(content)
            file.write(content)

        def append(content: Any) -> list[int]:
            write(bytes(-file.tell() % ALIGNMENT))
            start = file.tell()
            write(content)
            return [start, file.tell()]

        file.write(bytes(HEAD.size))
        writer = _Writer(append)
        writer.encode(root)
        manifest = {"items": n_items, "models": sorted(writer.models), "objects": writer.objects}
        write(TAIL.pack(append(json.dumps(manifest, separators=(",", ":")).encode())[0]))
        file.seek(0)
        file.write(HEAD.pack(MAGIC, VERSION, digest.digest()))
    with suppress(OSError):
        vouch(Path(path).stat(), digest.digest())


def read_model[R: Record](path: PathLike, kind: type[R]) -> R:
    content, status = _mapped(path)
    _, version, digest = HEAD.unpack_from(content)
    if version > VERSION:
        raise ModelFileError(f"{path} has format {version}, and this recblend reads up to {VERSION}. Upgrade recblend.")
    is_new = not is_vouched(status, digest)
    try:
        if is_new and xxh3_128(content[HEAD.size :], seed=version).digest() != digest:
            raise ValueError("it is cut short or its checksum is wrong")
        (start,) = TAIL.unpack(content[-TAIL.size :])
        root = _decode_all(json.loads(bytes(content[start : -TAIL.size])), content, is_new)
        if not isinstance(root, kind):
            raise ValueError("it holds no recommender")
    except _Unknown as error:
        raise ModelFileError(
            f"{path} holds {error}, which this recblend does not know. Upgrade recblend or, if that is a class of "
            "your own, import it first."
        ) from None
    except ImportError, MemoryError:  # The file is not at fault.
        raise
    except (Exception, pl.exceptions.PanicException) as error:  # A bad manifest can fail in any way.
        raise _damaged(path, error) from error
    if is_new:
        vouch(status, digest)
    return root


def _damaged(path: PathLike, cause: object) -> ModelFileError:
    return ModelFileError(f"{path} is damaged: {str(cause).rstrip('.')}. Copy it again, or train again.")


def _mapped(path: PathLike) -> tuple[memoryview, os.stat_result]:
    try:
        with Path(path).open("rb") as file:
            head = file.read(HEAD.size)
            if not head.startswith(MAGIC):
                raise ModelFileError(f"{path} is not a recblend model file. 'recblend train' makes one.")
            if len(head) < HEAD.size:
                raise _damaged(path, "it is cut short")
            # Copy-on-write, because numba would compile every kernel again for read-only arrays.
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)), os.fstat(file.fileno())
    except OSError as error:
        raise ModelFileError(f"Cannot read {path}: {error.strerror}.") from error


class _Unknown(Exception):
    """A record or a field, such as a later release may add."""


class _Writer:
    """Lists each object once, after everything that it holds."""

    def __init__(self, append: Callable[[Any], list[int]]) -> None:
        self.objects: list[dict[str, Any]] = []
        self.models: set[str] = set()
        self._append = append
        self._numbers: dict[int, int] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, tuple) and not isinstance(value, Member):
            return [self.encode(one) for one in value]
        if id(value) not in self._numbers:
            self.objects.append(self._describe(value))
            self._numbers[id(value)] = len(self.objects) - 1
        return {"object": self._numbers[id(value)]}

    def _describe(self, value: Any) -> dict[str, Any]:
        if isinstance(value, np.ndarray):
            flat = np.ascontiguousarray(value, DTYPE_NAMES[value.dtype.name]).reshape(-1).view(np.uint8)
            return {"array": value.dtype.name, "shape": value.shape, "bytes": self._append(flat)}
        if isinstance(value, pl.Series | pl.DataFrame):
            arrow = io.BytesIO()
            pl.DataFrame(value).write_ipc(arrow)
            return {"table": type(value).__name__, "bytes": self._append(arrow.getbuffer())}
        if isinstance(value, Member):
            return {"member": [self.encode(one) for one in value]}
        if not isinstance(value, Record):
            raise RecblendError(f"A model file cannot hold a {type(value).__name__}.")
        if isinstance(value, Model):
            self.models.add(value.name)
        fields = {name: self.encode(getattr(value, name)) for name in layouts(type(value))}
        return {"record": value.saved_as, "fields": fields}


def _decode_all(manifest: dict[str, Any], content: memoryview, checks: bool) -> Any:
    # Tables are read rather than mapped, so that goes on while Python is busy with imports.
    with ThreadPoolExecutor(1) as reader:
        spans = [slice(*entry["bytes"]) for entry in manifest["objects"] if "table" in entry]
        tables = reader.map(lambda span: pl.read_ipc(bytes(content[span])), spans)
        for name in manifest["models"]:
            if name in MODELS:
                model_class(name)  # Importing a model makes its records known.
    objects: list[Any] = []

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(decode(one) for one in value)
        return objects[value["object"]] if isinstance(value, dict) else value

    for entry in manifest["objects"]:
        if "array" in entry:
            array = np.frombuffer(content[slice(*entry["bytes"])], DTYPE_NAMES[entry["array"]])
            objects.append(np.require(array.reshape(entry["shape"]), entry["array"], "A"))
        elif "table" in entry:
            table = next(tables)
            objects.append(table.to_series() if entry["table"] == "Series" else table)
        elif "member" in entry:
            objects.append(Member(*decode(entry["member"])))
        else:
            objects.append(_record(entry["record"], {name: decode(one) for name, one in entry["fields"].items()}))
            if checks:
                check_record(objects[-1], manifest["items"])
    return objects[-1]


def _record(saved_as: str, fields: dict[str, Any]) -> Record:
    """A field that an older file lacks takes its default."""
    if saved_as not in Record.kinds:
        raise _Unknown(repr(saved_as))
    kind = Record.kinds[saved_as]
    if unknown := fields.keys() - layouts(kind):
        raise _Unknown(repr(f"{saved_as}.{min(unknown)}"))
    return kind(**fields)
