"""Loads `recblend serve` on loopback with wrk, beside a FastAPI wrapper around implicit, and prints Markdown.

`retraining` times answers while `--retrain-every` trains. `kills` and `fuzz` try to break it in place of timing it.
"""

import argparse
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx2
import polars as pl
import psutil

from benchmarks.inputs import REAL_RATINGS

CONNECTIONS, ROUNDS, WRITES, KILLS = 32, 3, 0.1, 20
MEMORY_STEP, MEMORY_STEPS = 25_000, 4


class Server(NamedTuple):
    process: subprocess.Popen[bytes]
    client: httpx2.Client


class Load(NamedTuple):
    requests: float
    rate: float
    median_ms: float
    p99_ms: float
    failed: float


@contextmanager
def started(folder: Path, *command: object) -> Iterator[Server]:
    """The command's last argument is the port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("OPENBLAS_", "RECBLEND_"))}
    with (folder / "log").open("a") as log:
        process = subprocess.Popen([sys.executable, "-m", *map(str, command), str(port)], env=kept, stderr=log)
    try:
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
            while not _is_ready(client):
                if process.poll() is not None:
                    sys.exit((folder / "log").read_text())
                time.sleep(0.1)
            yield Server(process, client)
    finally:
        process.terminate()
        process.wait()


def wrk(
    server: Server,
    folder: Path,
    prefix: str = "/v1",
    writes: float = 0,
    seconds: int = 2,
    at_once: int = 0,
    query: str = "",
) -> Load:
    """The folder has the files `users` and `items`, with an id on each line."""
    options = ["-t1", f"-c{at_once or CONNECTIONS}", f"-d{seconds}s", "--timeout=10s"]
    script = ["-s", Path(__file__).with_name("load.lua"), server.client.base_url]
    arguments = ["--", prefix, writes, folder / "users", folder / "items", query]
    done = subprocess.run(list(map(str, ["wrk", *options, *script, *arguments])), capture_output=True, check=True)
    return Load(*map(float, done.stdout.splitlines()[-1].split()))


class Bench:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options, self.ratings = folder, options, REAL_RATINGS
        if not REAL_RATINGS.exists():
            print("On the demo's generated data: set MOVIELENS to the folder of ml-latest-small for that.\n")
            _recblend("demo", "--save-data", folder)
            self.ratings = folder / "ratings.csv"
        for name, ids in zip(("users", "items"), pl.read_csv(self.ratings)[:, :2], strict=True):
            ids.unique().sort().to_frame().write_csv(folder / name, include_header=False)

    def train(self, name: str, *options: object) -> Path:
        tables = [f"--items={self.ratings.with_name(table)}" for table in ("movies.csv", "tags.csv")]
        _recblend("train", self.ratings, *tables, "--model", name, "--output", self.folder / name, *options)
        return self.folder / name

    def auto(self) -> Path:
        return Path(shutil.copy(self.options.auto, self.folder / "auto")) if self.options.auto else self.train("auto")

    def served(self, model: Path, *options: object):
        return started(self.folder, "recblend", "serve", model, "--store", self.store_of(model), *options, "--port")

    def store_of(self, model: Path) -> str:
        return self.options.store or f"{model}.sqlite"


def load(bench: Bench) -> None:
    als, auto = bench.train("als"), bench.auto()
    with (
        started(bench.folder, "benchmarks.wrapper", bench.ratings) as wrapper,
        bench.served(als) as quick,
        bench.served(auto) as best,
    ):
        contenders = {"implicit, `def`": (wrapper, "/def"), "implicit, `async def`": (wrapper, "/async")}
        contenders |= {"recblend `als`": (quick, "/v1"), "recblend `auto`": (best, "/v1")}
        print("| server | load | requests a second | over the quicker wrapper | median ms | p99 ms | failed |")
        print("| --- " * 7 + "|")
        peer = 0.0
        for at_once, seconds in (1, 1), (CONNECTIONS, 2):
            # Contenders take turns, so that a slow spell of the machine falls on all of them.
            rounds = [
                [wrk(server, bench.folder, prefix, 0, seconds, at_once) for server, prefix in contenders.values()]
                for _ in range(ROUNDS)
            ]
            medians = [sorted(runs, key=lambda run: run.rate)[ROUNDS // 2] for runs in zip(*rounds, strict=True)]
            peer = max(run.rate for run in medians[:2])
            for name, run in zip(contenders, medians, strict=True):
                _row(name, f"reads, {at_once} at once", run, peer)
        for name, server in ("als", quick), ("auto", best):
            _row(
                f"recblend `{name}`", f"{WRITES:.0%} writes", wrk(server, bench.folder, writes=WRITES, seconds=6), peer
            )
        _swap(bench, quick, als)
        _memory(bench, quick, "reads", 0)
        _memory(bench, quick, "mixed requests", WRITES)


def _swap(bench: Bench, server: Server, model: Path) -> None:
    runs = []
    with ThreadPoolExecutor() as threads:
        before = server.client.get("/v1/model").json()["loaded"]
        training = threads.submit(bench.train, "als", "--store", bench.store_of(model))
        while server.client.get("/v1/model").json()["loaded"] == before and len(runs) < 30:
            runs.append(wrk(server, bench.folder, writes=WRITES, seconds=3))
        training.result()
    requests, failed = sum(run.requests for run in runs), sum(run.failed for run in runs)
    outcome = "swapped" if len(runs) < 30 else "NOT swapped"
    print(f"\nRetrained with --store and {outcome} under {requests:,.0f} mixed requests: {failed:.0f} failed.")


def _memory(bench: Bench, server: Server, kind: str, writes: float) -> None:
    readings, requests = [], 0.0
    for step in range(MEMORY_STEPS + 1):
        while requests < step * MEMORY_STEP:
            requests += wrk(server, bench.folder, writes=writes, seconds=1).requests
        readings.append(f"{psutil.Process(server.process.pid).memory_info().rss / 1e6:.0f} MB at {requests:,.0f}")
    print(f"\nResident memory over further {kind}: {', '.join(readings)}.", flush=True)


def retraining(bench: Bench) -> None:
    """One retraining follows another, so that every request of the second server meets one."""
    model = bench.auto()
    print("| `auto` | at once | requests a second | median ms | p99 ms | failed |\n" + "| --- " * 6 + "|")
    for name, options in ("alone", ()), ("while retraining", ("--retrain-every", "1s")):
        with bench.served(model, *options) as server:
            wrk(server, bench.folder, seconds=3)  # Meanwhile the retraining starts.
            if options and "Retraining" not in (bench.folder / "log").read_text():
                sys.exit("No retraining has started.")
            for at_once in 1, CONNECTIONS:
                runs = [wrk(server, bench.folder, at_once=at_once) for _ in range(ROUNDS)]
                run = sorted(runs, key=lambda run: run.rate)[ROUNDS // 2]
                figures = f"{run.rate:,.0f} | {run.median_ms:.2f} | {run.p99_ms:.2f} | {run.failed:.0f}"
                print(f"| {name} | {at_once} | {figures} |", flush=True)


def kills(bench: Bench) -> None:
    model, acknowledged = bench.train("als"), []

    def events(name: str) -> dict[str, object]:
        return {"events": [{"id": f"{name}/{n}", "user": name, "item": 1 + n} for n in range(3)]}

    def write(client: httpx2.Client) -> None:
        with suppress(httpx2.TransportError):
            while client.post("/v1/events", json=events(name := uuid.uuid4().hex)).is_success:
                acknowledged.append(name)

    for _ in range(KILLS):
        with bench.served(model) as server:
            writers = [threading.Thread(target=write, args=(server.client,)) for _ in range(4)]
            for writer in writers:
                writer.start()
            time.sleep(random.uniform(0.1, 0.4))
            server.process.kill()
            for writer in writers:
                writer.join()
    with bench.served(model) as server:
        lost = sum(len(server.client.get(f"/v1/users/{name}/history").json()["items"]) != 3 for name in acknowledged)
    print(f"{KILLS} kills during writes: {len(acknowledged):,} batches acknowledged, {lost} lost.")


def fuzz(bench: Bench) -> None:
    with bench.served(bench.train("weighted")) as server:
        command = [Path(sys.executable).with_name("schemathesis"), "run", server.client.base_url.join("/openapi.json")]
        checks = "--checks=not_a_server_error,response_schema_conformance,content_type_conformance"
        subprocess.run([*map(str, command), checks, "--max-examples=40", "--seed=0"], cwd=bench.folder, check=False)
    print((bench.folder / "log").read_text())


def _recblend(*arguments: object) -> None:
    done = subprocess.run([sys.executable, "-m", "recblend", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)


def _is_ready(client: httpx2.Client) -> bool:
    with suppress(httpx2.TransportError):
        return client.get("/healthz").is_success
    return False


def _row(name: str, kind: str, run: Load, peer: float) -> None:
    figures = f"{run.rate:,.0f} | {run.rate / peer:.2f}x | {run.median_ms:.2f} | {run.p99_ms:.2f} | {run.failed:.0f}"
    print(f"| {name} | {kind} | {figures} |", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (load, retraining, kills, fuzz)}
    parser = argparse.ArgumentParser("python -m benchmarks.serving", description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, default="load")
    parser.add_argument("--store", help="a scratch PostgreSQL database, in place of SQLite; made-up events stay in it")
    parser.add_argument("--auto", type=Path, help="an `auto` model of the same data, to save training one")
    options = parser.parse_args()
    if options.part in ("load", "retraining") and not shutil.which("wrk"):
        parser.error("wrk is not installed")
    with tempfile.TemporaryDirectory() as folder:
        parts[options.part](Bench(Path(folder), options))


if __name__ == "__main__":
    main()
