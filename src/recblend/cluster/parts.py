"""A folder of Parquet parts that appears whole or not at all."""

import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from recblend.errors import RecblendError
from recblend.storage.atomic import PathLike

PART = re.compile(r"part-\d+\.recblend\.parquet")  # No other tool's parts are ever taken for ours.


def part_name(number: int) -> str:
    return f"part-{number:06}.recblend.parquet"


@contextmanager
def replacing_folder(path: PathLike, inputs: Iterable[object] = ()) -> Iterator[Path]:
    """Yields a hidden folder beside `path`, which then takes its place. Clears away what a killed run left."""
    target = Path(path).resolve()
    if any(
        isinstance(one, str | Path) and Path(one).resolve().is_relative_to(target) and Path(one).exists()
        for one in inputs
    ):
        raise RecblendError(f"The output {path} holds an input. Choose another name for the output.")
    stem = f".{target.name}.recblend-"
    draft, earlier = (target.parent / f"{stem}{secrets.token_hex(6)}" for _ in range(2))
    try:
        _require_replaceable(target, path)
        for left in target.parent.iterdir():
            if re.fullmatch(re.escape(stem) + "[0-9a-f]{12}", left.name):
                _discard(left, earlier)
        draft.mkdir()
        try:
            yield draft
            _require_replaceable(target, path)
            _publish(draft, target, earlier)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise RecblendError(f"Cannot write {path}: {error.strerror or error}.") from error


def _require_replaceable(target: Path, path: PathLike) -> None:
    if not target.exists():
        return
    if not target.is_dir():
        raise RecblendError(f"Cannot write {path}: it is a file, and a cluster writes a folder. Choose another name.")
    if foreign := [entry.name for entry in target.iterdir() if not PART.fullmatch(entry.name)]:
        raise RecblendError(f"The folder {path} would be replaced, and it holds {foreign[0]}. Name a new folder.")
    if target.is_mount() or target == Path.cwd():
        raise RecblendError(f"The folder {path} cannot be replaced. Name a new folder inside it.")


def _discard(folder: Path, aside: Path) -> None:
    """Moved first, so that a run which still writes there fails rather than publish what is left."""
    shutil.rmtree(folder.rename(aside), ignore_errors=True)


def _publish(draft: Path, target: Path, earlier: Path) -> None:
    for entry in draft.iterdir():
        if not PART.fullmatch(entry.name):  # what a worker was writing when it died
            entry.unlink(missing_ok=True)
    if target.exists():
        shutil.copymode(target, draft)
        target.rename(earlier)
    draft.rename(target)
    shutil.rmtree(earlier, ignore_errors=True)
