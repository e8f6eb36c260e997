"""Times recblend beside its peers, each in a process of its own, and prints a Markdown table."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path

from benchmarks.frame import THREADS, Contender, Measure, Row, duration, measure
from benchmarks.inputs import REAL, REAL_RATINGS, SHAPES, prepare

# Each has ROWS, and imports recblend and the peers only inside its functions.
MODULES = "ranking", "ratings", "starting", "tuning", "scale", "cluster"
ROWS: dict[str, Row] = {row.name: row for module in MODULES for row in import_module(f"benchmarks.{module}").ROWS}
NAMES = ", ".join(ROWS)
HEADER = "job", "data", "peer", "recblend", "peer's time", "ratio", "target", "quality", "peak MB", "added MB"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, epilog=f"Rows: {NAMES}")
    parser.add_argument("rows", nargs="*", metavar="ROW", help="names, or patterns such as 'als-*'")
    parser.add_argument("--shape", action="append", choices=[*SHAPES, REAL], help="data in place of each row's own")
    parser.add_argument("--quick", action="store_true", help="one run on small data, to see that every row works")
    parser.add_argument("--runs", type=int, default=3, help="the most runs of which a median is taken")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--contender", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.contender is not None:
        contender = ROWS[options.rows[0]].contenders[options.contender]
        print("\n" + json.dumps(measure(contender, options.shape[0], options.runs)))
        return
    for pattern in options.rows:
        if not any(fnmatch(name, pattern) for name in ROWS):
            parser.error(f"no row matches {pattern!r}; the rows are {NAMES}")
    named = [row for row in ROWS.values() if any(fnmatch(row.name, pattern) for pattern in options.rows)]
    prepare("tiny")
    _print(HEADER)
    _print(("---",) * len(HEADER))
    for row in named or [row for row in ROWS.values() if row.by_default]:
        for shape in options.shape or (("quick",) if options.quick else row.shapes):
            for line in _lines(row, shape, 1 if options.quick else options.runs, options.alone):
                _print(line)


def _lines(row: Row, shape: str, runs: int, alone: bool) -> Iterator[tuple[str, ...]]:
    if shape == REAL and not REAL_RATINGS.exists():
        print(f"Left out {row.name} on {REAL}: set MOVIELENS to its folder.", file=sys.stderr)
        return
    prepare(shape)
    ours = _measured(row, 0, shape, runs)
    if alone or not row.peers:
        yield row.name, shape, "", duration(ours.seconds), "", "", "", *_pairs(row, ours)
        return
    for place, peer in enumerate(row.peers, 1):
        theirs = _measured(row, place, shape, runs)
        ratio = theirs.seconds / ours.seconds
        verdict = f"{peer.target:g}x {'met' if ratio >= peer.target else 'SHORT'}" if peer.target else ""
        yield (
            row.name,
            shape,
            peer.name,
            duration(ours.seconds),
            duration(theirs.seconds),
            f"{ratio:.2f}x",
            verdict,
            *_pairs(row, ours, theirs),
        )


def _measured(row: Row, place: int, shape: str, runs: int) -> Measure:
    command = [sys.executable, "-m", "benchmarks", row.name, f"--shape={shape}", f"--runs={runs}"]
    environment, root = _environment(row.contenders[place]), Path(__file__).parents[1]
    done = subprocess.run([*command, f"--contender={place}"], env=environment, cwd=root, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{row.name} failed for {row.contenders[place].name}:\n{done.stderr[-3000:]}")
    return Measure(*json.loads(done.stdout.splitlines()[-1]))


def _environment(contender: Contender) -> dict[str, str]:
    """BLAS chooses its own kernels, and everybody gets the same number of threads."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    limits = "OMP_NUM_THREADS", "POLARS_MAX_THREADS", "LOKY_MAX_CPU_COUNT", "IRSPACK_NUM_THREADS_DEFAULT"
    return kept | dict.fromkeys(limits, str(THREADS)) | {"OPENBLAS_NUM_THREADS": str(contender.blas_threads)}


def _pairs(row: Row, *measures: Measure) -> tuple[str, str, str]:
    """recblend's figure, then the peer's."""
    qualities = " / ".join(f"{one.quality:.4f}".removesuffix(".0000") for one in measures if one.quality is not None)
    counted = measures if row.in_process else ()
    peaks, added = (" / ".join(f"{getattr(one, name):.0f}" for one in counted) for name in ("peak_mb", "added_mb"))
    return f"{row.quality} {qualities}".strip(), peaks, added


def _print(cells: tuple[str, ...]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
