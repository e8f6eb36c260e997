"""What counting costs the server: lists on loopback with `measure=false` and without, also in an experiment.

The loads take turns in one server, and are compared by its CPU time for a request, which bounds the requests a second.
"""

import argparse
import statistics
import tempfile
from itertools import product
from operator import truediv
from pathlib import Path

import psutil

from benchmarks.serving import Bench, started, wrk

CONFIG = "[placements.home.variants.a]\n[placements.home.variants.b]\n"
PLACEMENTS = {"for-you": "plain", "home": "in an experiment"}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.counting", description=__doc__)
    parser.add_argument("--model", default="als")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=6)
    parser.add_argument("--store", help="a scratch PostgreSQL database, in place of SQLite")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        bench = Bench(folder := Path(name), options)
        model, config = bench.train(options.model), folder / "site.toml"
        config.write_text(CONFIG)
        command = "recblend", "serve", model, "--config", config, "--store", bench.store_of(model), "--port"
        seconds: dict[tuple[str, bool], list[float]] = {load: [] for load in product(PLACEMENTS, (False, True))}
        with started(folder, *command) as server:
            process = psutil.Process(server.process.pid)
            for _ in range(options.rounds):
                for (placement, is_counted), times in seconds.items():
                    before = sum(process.cpu_times()[:2])
                    requests = wrk(
                        server, folder, seconds=options.seconds, query=f"&placement={placement}&measure={is_counted}"
                    ).requests
                    server.client.get("/v1/stats" if is_counted else "/healthz")  # writes the last totals
                    times.append((sum(process.cpu_times()[:2]) - before) / requests)
    print("| lists | CPU µs a request, not counted | counted | requests a second lost |\n| --- | --- | --- | --- |")
    for placement, name in PLACEMENTS.items():
        plain, counted = (statistics.median(seconds[placement, is_counted]) for is_counted in (False, True))
        # Within each round, since the machine's speed drifts by more than counting costs.
        kept = statistics.median(map(truediv, seconds[placement, False], seconds[placement, True], strict=True))
        print(f"| {name} | {1e6 * plain:.0f} | {1e6 * counted:.0f} | {1 - kept:.1%} |")


if __name__ == "__main__":
    main()
