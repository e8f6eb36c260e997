"""The terminal. Results go to standard output; notes and progress to standard error. Users' text stays text."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from recblend.progress import compile_watchers, watching

# Control codes, and the marks that reverse the direction of text.
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def complain(text: str) -> None:
    note(f"Error: {text}")


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    note(f"Note: {message}")


@contextmanager
def compile_notice() -> Iterator[None]:
    """Explains the wait for the first kernel that is compiled inside, where standard error is a terminal."""

    @cache
    def say_once() -> None:
        if sys.stderr.isatty():
            note("Compiling for this machine. It takes a while, and later runs use the result.")

    compile_watchers.append(say_once)
    try:
        yield
    finally:
        compile_watchers.remove(say_once)


@contextmanager
def flushed_output() -> Iterator[None]:
    """Raises a failure to write standard output here. Left to Python's exit, it would print a second complaint."""
    try:
        yield
    finally:
        try:
            sys.stdout.flush()
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if not isinstance(error, BrokenPipeError):  # A reader such as `head` has had enough.
                raise


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None) -> None:
    """Columns of numbers line up on the right. An empty header shows none."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_header=bool(header), pad_edge=False, show_edge=False)
    for place, name in enumerate(header or [""] * len(rows[0] if rows else ())):
        numeric = header and all(isinstance(row[place], int | float | None) for row in rows)
        table.add_column(Text(printable(name)), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(_cell(value))) for value in row))
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 160)
    if title:
        console.print(Text(printable(title), style="bold"))
    console.print(table)


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)


@contextmanager
def progress_bars() -> Iterator[None]:
    """Shows the progress of whatever runs inside, where standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    bars = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)

    @contextmanager
    def open_bar(label: str, steps: int) -> Iterator[Callable[[], None]]:
        task = bars.add_task(printable(label), total=steps)
        try:
            yield lambda: bars.advance(task)
        finally:
            bars.remove_task(task)

    with bars, watching(open_bar):
        yield
