"""Tries retraining's checks on the public data sets, or kills a server and its retraining under load.

python -m benchmarks.retraining checks DATA_FOLDER
python -m benchmarks.retraining kills [--store postgresql://...]
"""

import argparse
import itertools
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import numpy as np
import polars as pl
import psutil

import recblend as rb
from benchmarks.public import DATA, public_data
from recblend.retraining.replacing import promote, retrain
from recblend.retraining.versions import Versions

RETRAININGS, FIRST_SHARE, KILLS = 20, 0.6, 20
N_ITEMS, WRITERS, PATIENCE = 200, 2, 120


def checks(folder: Path, options: argparse.Namespace) -> None:
    """Each export has 2% more of the log than the one before. The wrong ones follow the last."""
    logs = {name: _in_time_order(public_data(options.data, name)) for name in DATA}
    print("| data | model | ordinary | cut off at 90% | shuffled item ids | shuffled user ids | another shop's model |")
    print("|" + " --- |" * 7)
    for name, model in itertools.product(logs, options.models):
        log, export, live = logs[name], folder / "log.parquet", folder / f"{name}-{model}"
        first, *later = (log.head(int(share * len(log))) for share in np.linspace(FIRST_SHARE, 1, RETRAININGS + 1))
        first.write_parquet(export)
        rb.train(rb.load(export), model).save(live)
        entries = []
        for table in [*later, log.head(int(0.9 * len(log))), _shuffled(log, "item"), _shuffled(log, "user")]:
            table.write_parquet(export)
            entries.append(retrain(live))
        other = list(logs)[list(logs).index(name) - 1]
        rb.train(rb.load(logs[other]), "popular").save(folder / "other")
        entries.append(promote(folder / "other", live))
        passed = sum(entry.outcome == "live" for entry in entries[:RETRAININGS])
        judged = sum("NDCG" in " ".join(entry.notes) for entry in entries[:RETRAININGS])
        fates = [f"{entry.outcome}: {', '.join(entry.failed_checks)}" for entry in entries[RETRAININGS:]]
        ordinary = f"{passed} of {RETRAININGS} pass ({judged} evaluated)"
        print(f"| {name} | {model} | {ordinary} | {' | '.join(fates)} |", flush=True)
        for entry in entries[:RETRAININGS]:
            if entry.outcome != "live":
                print(entry.notes[-1], file=sys.stderr)


def _in_time_order(data: rb.Dataset) -> pl.DataFrame:
    log = data.events
    users, items = data.users.values.gather(log.users), data.items.values.gather(log.items)
    value = "rating" if data.feedback.has_ratings else "quantity"
    table = pl.DataFrame({"user": users, "item": items, value: log.values, "timestamp": log.times})
    return table.sort("timestamp", maintain_order=True)


def _shuffled(log: pl.DataFrame, column: str) -> pl.DataFrame:
    ids = log[column].unique().sort()
    return log.with_columns(pl.col(column).replace_strict(ids, ids.shuffle(0)))


class Site:
    """A server on loopback that retrains itself, and visitors who post events to it and ask for lists."""

    def __init__(self, folder: Path, store: str | None) -> None:
        self.folder, self.model = folder, folder / "shop.recblend"
        clean = {name: value for name, value in os.environ.items() if not name.startswith("RECBLEND_")}
        self.environment = clean | {"RECBLEND_STORE": store or f"{self.model}.sqlite", "TMPDIR": str(folder)}
        self.acknowledged: dict[str, set[int]] = {}
        self.url = ""

    def command(self, *arguments: object) -> subprocess.Popen[bytes]:
        with (self.folder / f"{arguments[0]}.log").open("w") as log:
            command = [sys.executable, "-m", "recblend", *map(str, arguments)]
            return subprocess.Popen(command, env=self.environment, stderr=log)

    def start(self, *options: object) -> None:
        self.server = self.command("serve", self.model, "--port", 0, *options)
        log = self.folder / "serve.log"
        _until(lambda: "Ctrl-C" in log.read_text() or self.server.poll() is not None)
        if self.server.poll() is not None:
            sys.exit(log.read_text())
        self.url = re.findall(r"http://127\.0\.0\.1:\d+", log.read_text())[0]

    def scheduled_retraining(self) -> psutil.Process | None:
        with suppress(psutil.Error):
            return next((one for one in psutil.Process(self.server.pid).children() if "retrain" in one.cmdline()), None)
        return None

    @contextmanager
    def visited(self) -> Iterator[None]:
        stop = threading.Event()
        threads = [threading.Thread(target=self._visit, args=(number, stop)) for number in range(WRITERS)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join()

    def _visit(self, number: int, stop: threading.Event) -> None:
        rng = random.Random(number)
        with httpx2.Client(trust_env=False, timeout=30) as client:
            for user in (f"visitor-{number}-{count}" for count in itertools.count()):
                for item in rng.sample(range(N_ITEMS), 20):
                    if stop.wait(0.01):
                        return
                    with suppress(httpx2.TransportError):
                        body = {"events": [{"user": user, "item": item}]}
                        if client.post(f"{self.url}/v1/events", json=body).status_code == 200:
                            self.acknowledged.setdefault(user, set()).add(item)
                        client.get(f"{self.url}/v1/users/{user}/recommendations")

    def history(self, user: object) -> dict[int, float]:
        answer = httpx2.get(f"{self.url}/v1/users/{user}/history", trust_env=False, timeout=30).json()
        return {row["item"]: row["weight"] for row in answer.get("items", [])}


def kills(folder: Path, options: argparse.Namespace) -> None:
    """Most kills wait for the moment when a file is being written or has just been replaced."""
    rng, site, fates = np.random.default_rng(0), Site(folder, options.store), Counter[str]()
    log = {"user": rng.integers(2000, size=40_000), "item": rng.integers(N_ITEMS, size=40_000)}
    pl.DataFrame(log).with_row_index("timestamp", 1_600_000_000).write_csv(folder / "log.csv")
    rb.train(rb.load(folder / "log.csv"), "ease").save(site.model)
    site.start()
    try:
        httpx2.delete(f"{site.url}/v1/users/7", trust_env=False).raise_for_status()
        with site.visited():
            for _, strike in zip(range(KILLS), itertools.cycle(STRIKES), strict=False):
                while not strike(site, rng):
                    fates["ended before the kill"] += 1
                fates[strike.__name__.strip("_").replace("_", " ")] += 1
                rb.Recommender.load(site.model).recommend([1])
        _kill(site.server)
        site.start()
        histories = {user: site.history(user) for user in site.acknowledged}
        is_erased = not site.history(7)
    finally:
        _kill(site.server)
    lost = sum(len(items - histories[user].keys()) for user, items in site.acknowledged.items())
    twice = sum(weight != 1 for history in histories.values() for weight in history.values())
    print(f"Kills: {dict(fates)}. The model loaded after each.")
    print(f"History: {dict(Counter(f'{one.action} {one.outcome}' for one in Versions(site.model).history()))}.")
    print(
        f"Of {sum(map(len, site.acknowledged.values())):,} acknowledged events, {lost} were lost and {twice} doubled."
    )
    print(f"The deleted user {'stayed deleted' if is_erased else 'IS BACK'}.")
    sys.exit(bool(lost or twice or not is_erased))


def _server_in_a_swap(site: Site, rng: np.random.Generator) -> bool:
    if site.command("retrain", site.model, "--force").wait():
        sys.exit((site.folder / "retrain.log").read_text())
    time.sleep(rng.uniform(0, 0.8))
    _kill(site.server)
    site.start()
    return True


def _retraining_as_it_writes(site: Site, rng: np.random.Generator) -> bool:
    return _kill_at_a_write(site, site.command("retrain", site.model, "--force"), rng.integers(1, 4))


def _rollback_as_it_writes(site: Site, rng: np.random.Generator) -> bool:
    site.command("retrain", site.model, "--force").wait()
    return _kill_at_a_write(site, site.command("rollback", site.model), rng.integers(1, 3))


def _server_and_its_scheduled_retraining(site: Site, rng: np.random.Generator) -> bool:
    site.server.terminate()
    site.server.wait()
    site.start("--retrain-every", "2s")
    _until(site.scheduled_retraining)
    time.sleep(rng.uniform(0, 2))
    _kill(site.server)
    site.start()
    return True


STRIKES = _server_in_a_swap, _retraining_as_it_writes, _rollback_as_it_writes, _server_and_its_scheduled_retraining


def _kill_at_a_write(site: Site, process: subprocess.Popen[bytes], number: int) -> bool:
    """When it begins its nth file. False if it ended first."""

    def drafts() -> set[Path]:
        return {*site.folder.glob(".*.part"), *Versions(site.model).folder.glob(".*.part")}

    earlier, seen = drafts(), set[Path]()
    while process.poll() is None and len(seen) < number:
        seen |= drafts() - earlier
    _kill(process)
    return process.returncode < 0


def _kill(process: subprocess.Popen[bytes]) -> None:
    """With all that it has started."""
    if process.poll() is None:
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
    process.wait()


def _until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"Nothing happened for {PATIENCE} s.")
        time.sleep(0.02)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.retraining", description=__doc__)
    jobs = parser.add_subparsers(required=True)
    (job := jobs.add_parser("checks")).set_defaults(run=checks)
    job.add_argument("data", type=Path, help="the folder that holds the public data sets")
    job.add_argument("--models", nargs="+", default=["als", "rp3"])
    (job := jobs.add_parser("kills")).set_defaults(run=kills)
    job.add_argument("--store", help="an empty PostgreSQL database; by default SQLite")
    warnings.simplefilter("ignore", rb.RecblendWarning)
    with tempfile.TemporaryDirectory() as scratch:
        (arguments := parser.parse_args()).run(Path(scratch), arguments)
