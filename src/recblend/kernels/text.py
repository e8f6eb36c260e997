"""Parses the number columns of a large delimited file. Unlike a general parser, it gives up on `007` and `+7`,
which are other ids than 7, and it fills whole arrays that need no copying afterwards."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.kernels.coding import LONGEST
from recblend.kernels.jit import kernel
from recblend.kernels.pool import run_blocks, run_each
from recblend.kernels.sparse import bounds_of

TEXT, WHOLE, DECIMAL, SPAN = range(4)  # The last is text, of which only the place in the file is wanted.
EMPTY = np.iinfo(np.int64).min  # in a column of whole numbers; among decimals it is NaN
ZERO, MINUS, POINT, QUOTE, NEWLINE = b'0-."\n'
MOST_DIGITS = 18
BYTES_A_BLOCK = 1 << 22


def is_ascii(text: Any) -> bool:
    codes = np.frombuffer(text, np.uint8)
    return all(run_blocks(lambda start, stop: codes[start:stop].max() < 128, len(codes), BYTES_A_BLOCK))


def number_columns(text: Any, start: int, separator: int, kinds: Sequence[int]) -> tuple[Longs, Floats] | None:
    """The columns of whole numbers and spans, and those of decimals, from the lines at `start` on: a row for each.
    None if any of their cells is not a plain number, or if there is a quote or a cell too many."""
    # Each block ends with a line break, which is what stops the kernel's loops.
    cuts = [start, *(text.rfind(b"\n", start, stop) + 1 or start for stop in range(start, len(text), BYTES_A_BLOCK))]
    cuts.append(text.rfind(b"\n", start) + 1 or start)
    cuts = sorted(set(cuts))
    blocks = [np.frombuffer(text, np.uint8, stop - first, first) for first, stop in pairwise(cuts)]
    if cuts[-1] < len(text):
        blocks.append(np.frombuffer(text[cuts[-1] :] + b"\n", np.uint8))
    rows = bounds_of(run_each(_count_lines, blocks))
    wholes = np.empty((kinds.count(WHOLE) + kinds.count(SPAN), rows[-1]), np.int64)
    decimals = np.empty((kinds.count(DECIMAL), rows[-1]), np.float32)
    plan = np.array(kinds, np.int32)
    done = run_each(
        lambda n: _parse(blocks[n], cuts[n], separator, plan, wholes, decimals, rows[n]), range(len(blocks))
    )
    return (wholes, decimals) if all(done) else None


@kernel
def _count_lines(text: Any) -> int:
    count = np.int32(0)
    for place in range(len(text)):
        count = np.int32(count + (text[place] == NEWLINE))
    return int(count)


@kernel
def _parse(
    text: Any, offset: int, separator: int, kinds: Ints, wholes: Longs, decimals: Floats, first_row: int
) -> bool:
    one, place, row = np.uint64(1), np.uint64(0), np.uint64(first_row)
    while place < len(text):
        whole = decimal = np.uint64(0)
        for column in range(len(kinds)):
            if kinds[column] == TEXT or kinds[column] == SPAN:
                start = place
                while text[place] != separator and text[place] != NEWLINE and text[place] != QUOTE:
                    place += one
                if kinds[column] == SPAN:
                    if place - start >= LONGEST:
                        return False
                    wholes[whole, row] = (offset + np.int64(start)) * LONGEST + np.int64(place - start)
                    whole += one
            else:
                is_negative = text[place] == MINUS
                start = place + np.uint64(is_negative)
                value, place = _digits(text, start, 0)
                if place - start > MOST_DIGITS or (is_negative and place == start):
                    return False
                if kinds[column] == WHOLE:
                    if text[start] == ZERO and (is_negative or place > start + one):
                        return False
                    wholes[whole, row] = EMPTY if place == start else -value if is_negative else value
                    whole += one
                else:
                    scale = np.nan if place == start else -1.0 if is_negative else 1.0
                    if text[place] == POINT and place > start:
                        point = place
                        value, place = _digits(text, point + one, value)
                        for _ in range(place - point - one):
                            scale *= 10
                        if place - start > MOST_DIGITS:
                            return False
                    decimals[decimal, row] = value / scale
                    decimal += one
            # A short line stays at its end, so that its other cells are empty.
            if text[place] == separator and column + 1 < len(kinds):
                place += one
            elif text[place] != NEWLINE:
                return False
        place, row = place + one, row + one
    return True


@kernel
def _digits(text: Any, place: Any, value: int) -> tuple[int, Any]:
    digit = np.uint64(text[place]) - np.uint64(ZERO)  # Unsigned, so one comparison tells a digit.
    while digit <= np.uint64(9):
        value = value * 10 + int(np.int64(digit))
        place += np.uint64(1)
        digit = np.uint64(text[place]) - np.uint64(ZERO)
    return value, place
