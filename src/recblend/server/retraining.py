"""Retrains on a schedule, in a process of its own."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from recblend.errors import RecblendError
from recblend.retraining.history import Entry
from recblend.retraining.versions import Versions
from recblend.server.logs import log
from recblend.server.store import Store

JOB = "retrain"
LONGEST_POLL = 30  # seconds between asking the store whether a retraining is due
NICENESS = 15
RECORDED_EXIT_CODES = 0, 2, 3  # The command has put its own outcome in the history.


@contextmanager
def retraining_every(seconds: float | None, model: Path, store: str) -> Iterator[None]:
    """Of all servers of the store at this address, one runs `recblend retrain` in each period."""
    if seconds is None:
        yield
        return
    schedule = _Schedule(seconds, model, store)
    threading.Thread(target=schedule.run, daemon=True).start()
    try:
        yield
    finally:
        schedule.stop()


class _Schedule:
    def __init__(self, seconds: float, model: Path, store: str) -> None:
        self._seconds, self._model, self._store = seconds, model, store
        self._stopping, self._starting = threading.Event(), threading.Lock()
        self._child: subprocess.Popen[str] | None = None

    def run(self) -> None:
        pause = self._time_until_the_model_is_old()
        while not self._stopping.wait(pause):
            pause = min(self._seconds / 10, LONGEST_POLL)
            try:
                with closing(Store(self._store)) as store:
                    is_ours = store.claim(JOB, self._seconds)
                if is_ours:
                    self._retrain()
            except (RecblendError, OSError) as error:
                log.error("Cannot retrain: %s", error)

    def stop(self) -> None:
        with self._starting:
            self._stopping.set()
        if self._child is not None:
            self._child.kill()  # Retraining is safe to kill, and the system is quicker than its kernels.
            self._child.wait()

    def _time_until_the_model_is_old(self) -> float:
        with suppress(OSError):
            return min(max(self._model.stat().st_mtime + self._seconds - time.time(), 0), self._seconds)
        return self._seconds

    def _retrain(self) -> None:
        with self._starting:
            if self._stopping.is_set():
                return
            self._child = child = self._start_child()
        log.info("Retraining %s in process %d.", self._model, child.pid)
        with suppress(OSError):  # Requests come first.
            os.setpriority(os.PRIO_PROCESS, child.pid, NICENESS)
        output, _ = child.communicate()
        if self._stopping.is_set():
            return
        for line in output.splitlines():
            (log.error if child.returncode else log.info)("Retraining: %s", line)
        if child.returncode not in RECORDED_EXIT_CODES:
            ending = f"signal {-child.returncode}" if child.returncode < 0 else f"exit code {child.returncode}"
            log.error("Retraining ended with %s. The live model stays.", ending)
            Versions(self._model).record(Entry("retrain", None, "failed", [f"The process ended with {ending}."]))

    def _start_child(self) -> subprocess.Popen[str]:
        # The server has settled which store is the model's. Its address may hold a password, so it is no argument.
        # -P keeps files in the working folder from standing in for modules.
        command = [sys.executable, "-P", "-m", "recblend", "retrain", "--other-store", "--", str(self._model)]
        return subprocess.Popen(
            command,
            env=os.environ | {"RECBLEND_STORE": self._store},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
