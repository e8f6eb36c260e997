"""Loops over the bytes of a file."""

from typing import Any

import numpy as np

from recblend.kernels.jit import kernel

ZERO, NINE, PLUS, MINUS, SPACE, QUOTE, NEWLINE = b'09+- "\n'


@kernel
def has_padded_number(text: Any, separator: int) -> bool:
    """Whether a cell may start like 007, +7, -07 or " 7", which a number parser reads as it reads 7."""
    mark, found = np.uint8(separator), False
    for place in range(len(text) - 2):  # With no branches, this vectorises.
        before, first, second = text[place], text[place + 1], text[place + 2]
        starts = (before == mark) | (before == NEWLINE) | (before == QUOTE)
        is_digit = (second >= ZERO) & (second <= NINE)
        padded = (first == ZERO) | (first == PLUS) | (first == SPACE)
        found |= starts & ((padded & is_digit) | ((first == MINUS) & (second == ZERO)))
    return found or (len(text) > 0 and (text[0] == ZERO) and len(text) > 1 and ZERO <= text[1] <= NINE)
