"""What a row of the benchmark is, and how one contender is measured."""

import ctypes
import gc
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

THREADS = 2
ENOUGH_SECONDS = 15  # No further run starts once a contender has had this long.


class Job(NamedTuple):
    """`run` is timed; `judge` turns its result into the row's measure of quality."""

    run: Callable[[], Any]
    judge: Callable[[Any], float] | None = None
    calls: int = 1  # that one run makes; times are for one call


class Contender(NamedTuple):
    name: str
    set_up: Callable[[str], Job]  # given the data's name; not timed
    target: float | None = None  # for a peer, its time over recblend's
    blas_threads: int = THREADS


@dataclass(frozen=True)
class Row:
    name: str
    shapes: tuple[str, ...]
    quality: str
    ours: Callable[[str], Job]
    peers: tuple[Contender, ...] = ()
    by_default: bool = True
    in_process: bool = True  # False where the job starts a process, whose memory is not counted

    @property
    def contenders(self) -> tuple[Contender, ...]:
        return Contender("recblend", self.ours), *self.peers


class Measure(NamedTuple):
    seconds: float
    runs: int
    peak_mb: float  # of the whole process, with its libraries and input
    added_mb: float  # above what it held when the job began
    quality: float | None


def measure(contender: Contender, shape: str, runs: int) -> Measure:
    """Call this in a process of its own. A first run on tiny data loads libraries and kernels."""
    contender.set_up("tiny").run()
    job = contender.set_up(shape)
    seconds: list[float] = []
    while len(seconds) < runs and sum(seconds) < ENOUGH_SECONDS:
        result = None
        before = _reset_peak()
        start = time.perf_counter()
        result = job.run()
        seconds.append(time.perf_counter() - start)
        peak = _megabytes("VmHWM")
    quality = job.judge(result) if job.judge else None
    return Measure(median(seconds) / job.calls, len(seconds), peak, peak - before, quality)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"


def _reset_peak() -> float:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _megabytes("VmRSS")


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
