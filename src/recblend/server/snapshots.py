"""The private copy of the model file that workers map.

It is written with every array at full width, so that workers share its memory. It is only ever replaced by renaming,
and only by a model that was accepted, so it outlives a bad replacement of the user's file.
"""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from recblend.data.dataset import Dataset
from recblend.errors import RecblendError
from recblend.recommender import Recommender
from recblend.retraining.versions import Versions
from recblend.rules import Config
from recblend.server.logs import log
from recblend.storage.model_file import read_model, write_model

PREFIX = "recblend-serve-"
# Beside the copy, for a worker that has to start while the newest config or model is of no use.
LAST_GOOD_CONFIG, LAST_GOOD_MODEL = "last-good.toml", "last-good.recblend"
POLL = 0.25  # seconds

type Check = Callable[[Recommender, Recommender], None]


def stamp_of(path: Path) -> tuple[int, ...] | None:
    """Changes whenever the file does."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read_snapshot(path: Path) -> Recommender:
    return read_model(path, Recommender, mapped=True)


class Snapshot:
    def __init__(self, source: Path, folder: Path) -> None:
        self.path, self._source = folder / "model.recblend", source
        self._taken = stamp_of(source)
        if (live_file := Versions(source).live_file()) != source:
            log.warning("%s was refused earlier, so %s is served in its place.", source, live_file)
        self._write(read_model_file(live_file))

    @property
    def data(self) -> Dataset:
        return read_snapshot(self.path).data

    @contextmanager
    def following(self, check: Check, on_refusal: Callable[[], None]) -> Iterator[None]:
        """Takes each new file, unless the check raises for the live model and the new one."""
        stop = threading.Event()
        threading.Thread(target=self._follow, args=(check, stop, on_refusal), daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _follow(self, check: Check, stop: threading.Event, on_refusal: Callable[[], None]) -> None:
        stamp = self._taken
        while not stop.wait(POLL):
            before, stamp = stamp, stamp_of(self._source)
            # A file that is still changing is still being written.
            if stamp == before and stamp not in (self._taken, None):
                self._taken = stamp
                try:
                    self._take(read_model_file(self._source), check)
                except (RecblendError, MemoryError, OSError) as error:
                    on_refusal()
                    log.error("Keeping the old model: %s", error)

    def _take(self, new: Recommender, check: Check) -> None:
        live, last_good = read_snapshot(self.path), self.path.with_name(LAST_GOOD_MODEL)
        check(live, new)
        suits_config = self._suits_config(new.data)
        if not suits_config and self._suits_config(live.data):  # Workers go on with it until the config changes.
            write_model(live, live.data.n_items, last_good, compact=False)
        self._write(new)
        if suits_config:
            last_good.unlink(missing_ok=True)

    def _suits_config(self, data: Dataset) -> bool:
        """The one that the workers use, if any."""
        config = self.path.with_name(LAST_GOOD_CONFIG)
        try:
            if config.exists():
                Config.read(config).check(data)
        except RecblendError:
            return False
        return True

    def _write(self, recommender: Recommender) -> None:
        try:
            write_model(recommender, recommender.data.n_items, self.path, compact=False)
        except RecblendError as error:
            raise RecblendError(
                f"{error} The server keeps a copy of the model there; TMPDIR names another folder."
            ) from error


def read_model_file(path: Path) -> Recommender:
    recommender = Recommender.load(path)
    if recommender.data.catalogue_time is not None:
        return recommender
    # The catalogue was read no later than the model was saved.
    return replace(recommender, data=replace(recommender.data, catalogue_time=path.stat().st_mtime))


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
