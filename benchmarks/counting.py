"""What counting costs the server: lists on loopback with `measure=false`, counted, and counted in an experiment.

The three take turns in one server, and are compared by its CPU time for a request, which bounds the requests a second.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.serving import Bench, started, wrk

CONFIG = "[placements.home.variants.a]\n[placements.home.variants.b]\n"
LOADS = {"not counted": "&measure=false", "counted": "", "counted, in an experiment": "&placement=home"}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.counting", description=__doc__)
    parser.add_argument("--model", default="als")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--store", help="a scratch PostgreSQL database, in place of SQLite")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        bench = Bench(folder := Path(name), options)
        model, config = bench.train(options.model), folder / "site.toml"
        config.write_text(CONFIG)
        command = "recblend", "serve", model, "--config", config, "--store", bench.store_of(model), "--port"
        seconds: dict[str, list[float]] = {load: [] for load in LOADS}
        with started(folder, *command) as server:
            process = psutil.Process(server.process.pid)
            for _ in range(options.rounds):
                for load, query in LOADS.items():
                    before = sum(process.cpu_times()[:2])
                    requests = wrk(server, folder, seconds=3, query=query).requests
                    time.sleep(1)  # for the last totals to be written
                    seconds[load].append((sum(process.cpu_times()[:2]) - before) / requests)
    print("| lists | CPU µs a request | requests a second lost |\n| --- | --- | --- |")
    for load, times in seconds.items():
        kept = statistics.median(plain / own for plain, own in zip(seconds["not counted"], times, strict=True))
        print(f"| {load} | {1e6 * statistics.median(times):.0f} | {1 - kept:.1%} |")


if __name__ == "__main__":
    main()
