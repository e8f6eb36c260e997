"""Whether the store can be read and written."""

import ctypes
import multiprocessing
from typing import Any

from anyio import to_thread

from recblend.server.logs import log
from recblend.server.store import Store, StoreDownError


def shared_flag() -> Any:
    """For a server's workers, so that all of them report a write that failed in one."""
    return multiprocessing.get_context("spawn").RawValue(ctypes.c_bool)


class StoreHealth:
    def __init__(self, store: Store, writes_fail: Any = None) -> None:
        self._store = store
        self._writes_fail = writes_fail if writes_fail is not None else ctypes.c_bool()
        self.is_readable = True
        self._publish()

    @property
    def is_up(self) -> bool:
        return self.is_readable and not self._writes_fail.value

    def note_read(self, error: Exception | None) -> None:
        if (error is None) != self.is_readable:
            self.is_readable = error is None
            self._publish()
            _log("The store answers again.", "Answering without the store.", error)

    def note_write(self, error: Exception | None) -> None:
        if (error is not None) != self._writes_fail.value:
            self._writes_fail.value = error is not None
            self._publish()
            _log("The store takes writes again.", "Writes are refused.", error)

    async def check(self) -> None:
        """Notices a moved file and a store that works again without waiting for a client's write."""
        database = self._store.database
        try:
            database.check_file()
            if self._writes_fail.value:
                await to_thread.run_sync(self._store.probe, abandon_on_cancel=True)
                self.note_write(None)
            elif database.needs_checkpoint:  # A reader held the last one up.
                await to_thread.run_sync(database.checkpoint)
        except StoreDownError as error:
            self.note_write(error)
        self._publish()

    def _publish(self) -> None:
        from recblend.server.metrics import STORE_UP  # A parent process imports this module before it may do that.

        STORE_UP.set(self.is_up)


def _log(good_news: str, bad_news: str, error: Exception | None) -> None:
    if error is None:
        log.info(good_news)
    else:
        log.warning("%s %s", bad_news, str(error) or "The store does not answer.")
