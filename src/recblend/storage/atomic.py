"""Writes a file so that it is either whole or, after any failure, as it was before."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from recblend.errors import RecblendError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    with _draft_beside(path) as (target, draft, file):
        yield file
        file.flush()
        os.fsync(file.fileno())
        file.close()
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Fails now if writing would fail later, or would overwrite one of the inputs, which may be globs."""
    names = [os.fspath(one) for one in inputs if one is not None]
    names += [match for name in names for match in glob.glob(name, recursive=True)]  # noqa: PTH207
    if Path(path).exists() and any(Path(name).exists() and Path(path).samefile(name) for name in names):
        raise RecblendError(f"The output {path} is also an input. Choose another name for the output.")
    with _draft_beside(path):
        pass


@contextmanager
def _draft_beside(path: PathLike) -> Iterator[tuple[Path, Path, BinaryIO]]:
    target = Path(path).resolve()
    draft = target.parent / f".recblend-{secrets.token_hex(6)}.part"
    try:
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
