"""Saves and loads the model file. docs/model-file.md describes the format."""

import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import polars as pl

from recblend.errors import ForkError, ModelFileError, RecblendWarning
from recblend.memory import available_bytes
from recblend.record import Record
from recblend.storage import format_1
from recblend.storage.atomic import PathLike, replacing
from recblend.storage.checks import check_record
from recblend.storage.container import FORMAT, ContainerReader, ContainerWriter, damaged
from recblend.storage.objects import Decoder, Encoder, UnknownName, unpacked
from recblend.storage.verification import is_verified, remember_verified

SURELY_FITS = 2**28  # bytes of file
MOST_GROWTH = 4  # from a narrowed array to its size in memory, for the usual types


def write_model(
    root: Record, n_items: int, path: PathLike, *, compact: bool = True, like: PathLike | None = None
) -> None:
    """Without `compact` the file is larger, and all its arrays can be mapped as they are."""
    with replacing(path, like) as file:
        container = ContainerWriter(file)
        encoder = Encoder(container.append, compact)
        encoder.encode(root)
        checksum = container.finish({"items": n_items, "objects": encoder.entries})
    with suppress(OSError):
        remember_verified(Path(path).stat(), checksum)


def read_model[R: Record](path: PathLike, kind: type[R], *, mapped: bool = False) -> R:
    """`mapped` shares the file's memory among processes. Nothing may then write into the file while it is in use."""
    with opened(path) as container:
        if mapped or _is_too_large_to_read(container, path):
            container.map()
        if container.format < FORMAT:
            from recblend.storage.upgrading import read_older

            return read_older(container, path, kind)
        with blaming_the_file(container, path):
            return _read_current(container, kind)


def version_in(path: PathLike) -> str:
    """The version of the model in a file, which is checked against its checksum but not loaded."""
    with opened(path) as container, blaming_the_file(container, path):
        if not is_verified(container.status, container.checksum):
            container.verify_checksum()
        root = container.manifest()["objects"][-1]
        return format_1.version_of(container.checksum) if container.format == 1 else str(root["fields"]["version"])


def _read_current[R: Record](container: ContainerReader, kind: type[R]) -> R:
    is_new = not is_verified(container.status, container.checksum)
    if is_new:
        container.verify_checksum()
    manifest = container.manifest()
    entries = manifest["objects"]
    check = partial(check_record, n_items=manifest["items"]) if is_new else lambda _: None
    with ThreadPoolExecutor(1) as reader:  # Reading goes on while Python is busy with imports.
        pieces = {
            number: reader.submit(unpacked, entry, container.piece)
            for number, entry in enumerate(entries)
            if "bytes" in entry
        }
        root = Decoder(entries, lambda number: pieces[number].result(), check).root()
    if not isinstance(root, kind):
        raise ValueError("it holds no recommender")
    if is_new:
        remember_verified(container.status, container.checksum)
    return root


@contextmanager
def opened(path: PathLike) -> Iterator[ContainerReader]:
    try:
        with Path(path).open("rb") as file:
            yield ContainerReader(file, path)
    except OSError as error:
        raise ModelFileError(f"Cannot read {path}: {error.strerror}.") from error


@contextmanager
def blaming_the_file(container: ContainerReader, path: PathLike) -> Iterator[None]:
    """Reports whatever goes wrong in decoding as a ModelFileError."""
    try:
        yield
    except UnknownName as name:
        raise ModelFileError(
            f"{path} holds {str(name)!r}, which this recblend does not know. Upgrade recblend or, if that is a class "
            "of your own, import it first."
        ) from None
    except ForkError, ImportError, MemoryError, OSError:  # The content is not at fault.
        raise
    except (Exception, pl.exceptions.PanicException) as error:  # A bad manifest can fail in any way.
        if not container.has_changed():
            raise damaged(path, error) from error
    if container.has_changed():
        raise ModelFileError(f"{path} was overwritten while it was being read. Try again when the copy is complete.")


def _is_too_large_to_read(container: ContainerReader, path: PathLike) -> bool:
    size = container.status.st_size
    if size < SURELY_FITS or MOST_GROWTH * size < available_bytes():
        return False
    warnings.warn(
        f"{path} may not fit in memory, so it is read from disk as needed. Do not write into it meanwhile, as cp does.",
        RecblendWarning,
        stacklevel=4,
    )
    return True
