"""The file of `--config`, read again when it changes."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from recblend.data.dataset import Dataset
from recblend.errors import RecblendError
from recblend.rules.config import Config, config_bytes
from recblend.server import metrics
from recblend.server.logs import log
from recblend.server.snapshots import stamp_of
from recblend.storage.atomic import replacing

# Called before a config is used, to load what it names. It refuses the config by raising.
type Prepare = Callable[[Config, Dataset], None]


class ConfigFile:
    """`last_good` is where a server's workers keep a copy, for one that has to start while the file is bad."""

    def __init__(
        self, path: Path | None, data: Dataset, prepare: Prepare | None = None, last_good: Path | None = None
    ) -> None:
        self._path, self._prepare, self._last_good = path, prepare, last_good
        self._taken = self._seen = path and stamp_of(path)
        try:
            self.current = self._read(data)
        except RecblendError as error:
            if path is None or last_good is None or not last_good.exists():
                raise
            log.error("Starting with the old config: %s", error)
            self.current = self._checked(Config.parse(last_good.read_bytes(), path), data)

    def has_changed(self) -> bool:
        """Since it was read, and not since the last call: a file that is being written may be valid, and empty."""
        if self._path is None:
            return False
        before, self._seen = self._seen, stamp_of(self._path)
        return self._seen == before and self._seen != self._taken

    def reload(self, data: Dataset) -> None:
        self._taken = self._seen
        try:
            self.current = self._read(data)
        except RecblendError as error:
            metrics.CONFIG_RELOADS.labels("refused").inc()
            log.error("Keeping the old config: %s", error)
        else:
            metrics.CONFIG_RELOADS.labels("done").inc()
            log.info("Now using the new %s.", self._path)

    def suiting(self, data: Dataset) -> Config:
        """For a new model: the file, which may have come ahead of it, or else the config in use."""
        try:
            return self._read(data)
        except RecblendError:
            self.current.check(data)
            return self.current

    def _read(self, data: Dataset) -> Config:
        if self._path is None:
            return self._checked(Config(), data)
        content = config_bytes(self._path)
        config = self._checked(Config.parse(content, self._path), data)
        if self._last_good is not None:
            # A full disk is no reason to refuse a good config.
            with suppress(RecblendError), replacing(self._last_good) as copy:
                copy.write(content)
        return config

    def _checked(self, config: Config, data: Dataset) -> Config:
        config.check(data)
        if self._prepare is not None:
            self._prepare(config, data)
        return config
