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


def _csv(shape: str) -> Path:
    """Every row, in random order, with ratings and times."""
    path = CACHE / shape / "events.csv"
    if not path.exists():
        write = "import sys, polars; polars.read_parquet(sys.argv[1]).write_csv(sys.argv[2])"
        subprocess.run([sys.executable, "-c", write, path.with_suffix(".parquet"), path], check=True)
    return path


def loading(shape: str) -> Job:
    import recblend as rb

    path = _csv(shape)
    return Job(lambda: rb.load(path), lambda data: len(data.histories.items))


def pandas_loading(shape: str) -> Job:
    import pandas as pd
    from scipy.sparse import csr_matrix

    path = _csv(shape)

    def load() -> Any:
        frame = pd.read_csv(path)
        (users, _), (items, _) = pd.factorize(frame["user"]), pd.factorize(frame["item"])
        return csr_matrix((frame["rating"].to_numpy(np.float32), (users, items)))

    return Job(load, lambda events: events.nnz)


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
    Row("load", ("10m",), "events", loading, (Contender("pandas", pandas_loading, 2),)),
    Row("start-import", ("tiny",), "", partial(importing, "recblend"), (NUMPY,), in_process=False),
    Row("start-help", ("tiny",), "", lambda _: command(RECBLEND, "--help"), (NUMPY,), in_process=False),
    Row("start-als", ("5m",), "", partial(one_user, "als"), (NUMBA,), in_process=False),
    Row("start-ease", ("3m",), "", partial(one_user, "ease"), (NUMBA,), in_process=False),
    Row("start-auto", ("5m-sparse",), "", partial(one_user, "auto"), (NUMBA,), by_default=False, in_process=False),
]
