"""Writes a file so that it is either whole or, after any failure, as it was before."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from recblend.errors import DataError, RecblendError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike, like: PathLike | None = None) -> Iterator[BinaryIO]:
    """The file keeps its permissions. A new one takes those of the file `like`, if there is one."""
    with _draft_beside(path) as (target, draft, file):
        if (pattern := target if like is None or target.exists() else Path(like)).exists():
            shutil.copymode(pattern, draft)  # first, so that a private file's successor is never open to others
        yield file
        file.flush()
        os.fsync(file.fileno())
        file.close()
        draft.replace(target)


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Fails now if writing would fail later, or would overwrite a file that reading the inputs opens."""
    with _draft_beside(path) as (target, _, _):
        if target.exists() and any(_opens(source, target) for source in inputs if source is not None):
            raise RecblendError(f"The output {path} is also an input. Choose another name for the output.")


def _opens(source: PathLike, file: Path) -> bool:
    from recblend.data.reading.sources import paths_in

    with suppress(DataError, OSError):  # A bad input is reported when it is read.
        return any(path.exists() and file.samefile(path) for path in paths_in(source))
    return False


@contextmanager
def _draft_beside(path: PathLike) -> Iterator[tuple[Path, Path, BinaryIO]]:
    target = Path(path).resolve()
    draft = target.parent / f".recblend-{secrets.token_hex(6)}.part"
    try:
        with suppress(FileNotFoundError):
            target.stat()  # Unlike `exists`, it raises for a name that no file can have.
        if target.exists() and not target.is_file():
            raise RecblendError(f"Cannot write {path}: it is a folder or a device. Name a file.")
        if target.exists() and not os.access(target, os.W_OK):
            raise RecblendError(f"Cannot write {path}: the file is read-only.")
        file = draft.open("xb")
        try:
            with file:
                yield target, draft, file
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise RecblendError(f"Cannot write {path}: {error.strerror or error}.") from error
