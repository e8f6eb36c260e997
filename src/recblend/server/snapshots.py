"""The private copy of the model file that workers map.

A mapped file that is overwritten in place, as `cp` does, changes under the kernels or kills the process. The copy
is only ever replaced by renaming, and only by a file that loads, so it also outlives a bad replacement.
"""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recblend.errors import ModelFileError, RecblendError
from recblend.recommender import Recommender
from recblend.server.logs import log

PREFIX = "recblend-serve-"
POLL = 0.25  # seconds


def stamp_of(path: Path) -> tuple[int, ...] | None:
    """Changes whenever the file does."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Snapshot:
    def __init__(self, source: Path, folder: Path) -> None:
        self.path, self._source = folder / "model.recblend", source
        self._taken = stamp_of(source)
        self._copy()

    @contextmanager
    def following(self, on_refusal: Callable[[], None]) -> Iterator[None]:
        stop = threading.Event()
        threading.Thread(target=self._follow, args=(stop, on_refusal), daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _follow(self, stop: threading.Event, on_refusal: Callable[[], None]) -> None:
        stamp = self._taken
        while not stop.wait(POLL):
            before, stamp = stamp, stamp_of(self._source)
            # A file that is still changing is still being written.
            if stamp == before and stamp not in (self._taken, None):
                self._taken = stamp
                try:
                    self._copy()
                except (RecblendError, MemoryError) as error:
                    on_refusal()
                    log.error("Keeping the old model: %s", error)

    def _copy(self) -> None:
        draft = self.path.with_suffix(".draft")
        try:
            shutil.copyfile(self._source, draft)
            Recommender.load(draft)
            draft.replace(self.path)
        except ModelFileError as error:
            raise ModelFileError(str(error).replace(str(draft), str(self._source))) from error
        except OSError as error:
            failed = f"read {self._source}" if error.filename == str(self._source) and not error.filename2 else None
            job = failed or f"copy {self._source} to {draft.parent} (TMPDIR names another folder)"
            raise ModelFileError(f"Cannot {job}: {error.strerror or error}.") from error
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def private_folder() -> Iterator[Path]:
    """Locked while in use, so that one that a killed server left can be told apart and removed."""
    for stale in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError), _locked(stale):
            if any(stale.iterdir()):  # An empty one may be about to be locked.
                shutil.rmtree(stale)
    with tempfile.TemporaryDirectory(prefix=PREFIX, ignore_cleanup_errors=True) as name, _locked(Path(name), wait=True):
        yield Path(name)


@contextmanager
def _locked(folder: Path, wait: bool = False) -> Iterator[None]:
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)
