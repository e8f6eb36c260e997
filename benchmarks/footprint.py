"""What sharded training costs in memory and traffic: python -m benchmarks.footprint SHAPE MODEL..."""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import psutil

import recblend as rb
from benchmarks.frame import THREADS
from benchmarks.generated import folder_of

COLUMNS = "model", "seconds", "caller adds MB", "a worker adds MB", "workers send MB", "model file MB"


def sent(dask_worker: Any) -> int:
    return dask_worker.transfer_outgoing_bytes_total


def own_bytes(process: psutil.Process) -> int:
    """Less mapped files, which the system takes back when it needs the room."""
    memory = process.memory_info()
    return memory.rss - memory.shared


def footprint(events: Path, model: str, output: Path) -> list[float]:
    """On a new cluster, whose scheduler is in the caller's process."""
    with rb.Cluster("local", threads=THREADS) as cluster, ThreadPoolExecutor(1) as background:
        cluster.train(folder_of("tiny") / "events.parquet", model)
        processes = [psutil.Process(pid) for pid in (os.getpid(), *cluster.client.run(os.getpid).values())]
        idle = peaks = list(map(own_bytes, processes))
        before, started = sum(cluster.client.run(sent).values()), time.perf_counter()
        training = background.submit(cluster.train, events, model, output=output)
        while not wait([training], 0.02).done:
            peaks = list(map(max, peaks, map(own_bytes, processes), strict=True))
        training.result()
        seconds, traffic = time.perf_counter() - started, sum(cluster.client.run(sent).values()) - before
    caller, *workers = (peak - start for peak, start in zip(peaks, idle, strict=True))
    return [seconds, *(size / 1e6 for size in (caller, max(workers), traffic, output.stat().st_size))]


if __name__ == "__main__":
    log = folder_of(sys.argv[1]) / "events.parquet"
    print(f"| {' | '.join(COLUMNS)} |\n|{' --- |' * len(COLUMNS)}")
    for name in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as scratch:
            figures = footprint(log, name, Path(scratch, "model.recblend"))
        print(f"| {name} | {' | '.join(f'{figure:,.0f}' for figure in figures)} |", flush=True)
