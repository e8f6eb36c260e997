"""What comes before any model: starting a process, and reading a file."""

import compileall
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.frame import Contender, Job, Row
from benchmarks.inputs import CACHE, columns, dataset
from benchmarks.scale import auto

RECBLEND = Path(sys.executable).with_name("recblend")
STARTS = 3


def _csv(shape: str, text_ids: bool) -> Path:
    """Every row, in random order, with ratings and times."""
    path = CACHE / shape / ("text-ids.csv" if text_ids else "events.csv")
    if not path.exists():
        ids = "pl.format('A{}', pl.col(name).hash() % 10**12).alias(name) for name in ('user', 'item')" * text_ids
        write = f"import sys, polars as pl; pl.read_parquet(sys.argv[1]).with_columns({ids}).write_csv(sys.argv[2])"
        subprocess.run([sys.executable, "-c", write, path.with_name("events.parquet"), path], check=True)
    return path


def loading(shape: str, text_ids: bool) -> Job:
    import recblend as rb

    path = _csv(shape, text_ids)
    return Job(lambda: rb.load(path), lambda data: len(data.histories.items))


def pandas_loading(shape: str, text_ids: bool) -> Job:
    import pandas as pd
    from scipy.sparse import csr_matrix

    path = _csv(shape, text_ids)

    def load() -> Any:
        frame = pd.read_csv(path)
        (users, _), (items, _) = pd.factorize(frame["user"]), pd.factorize(frame["item"])
        return csr_matrix((frame["rating"].to_numpy(np.float32), (users, items)))

    return Job(load, lambda events: events.nnz)


def _loading_row(name: str, text_ids: bool) -> Row:
    peer = Contender("pandas", partial(pandas_loading, text_ids=text_ids))
    return Row(name, ("10m",), "events", partial(loading, text_ids=text_ids), (peer,))


def command(*words: Any) -> Job:
    return Job(lambda: [subprocess.run(words, check=True, capture_output=True) for _ in range(STARTS)], None, STARTS)


def importing(modules: str, _shape: str) -> Job:
    return command(sys.executable, "-c", f"import {modules}")


def one_user(model: str, shape: str) -> Job:
    import recblend as rb

    compileall.compile_dir(Path(rb.__file__).parent, quiet=1)  # as pip has for the peer, and does for a wheel
    path = CACHE / shape / f"{model}.recblend"
    (auto(shape).run() if model == "auto" else rb.train(dataset(shape), model)).save(path)
    return command(RECBLEND, "recommend", path, "--user", str(columns(shape, "test")["user"][0]))


NUMPY = Contender("importing NumPy and Polars", partial(importing, "numpy, polars"), 1)
NUMBA = Contender("importing numba and Polars", partial(importing, "numba, polars"), 0.5)

ROWS = [
    _loading_row("load", False),
    _loading_row("load-text-ids", True),
    Row("start-import", ("tiny",), "", partial(importing, "recblend"), (NUMPY,), in_process=False),
    Row("start-help", ("tiny",), "", lambda _: command(RECBLEND, "--help"), (NUMPY,), in_process=False),
    Row("start-als", ("5m",), "", partial(one_user, "als"), (NUMBA,), in_process=False),
    Row("start-ease", ("3m",), "", partial(one_user, "ease"), (NUMBA,), in_process=False),
    Row("start-auto", ("5m-sparse",), "", partial(one_user, "auto"), (NUMBA,), by_default=False, in_process=False),
]
