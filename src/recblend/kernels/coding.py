"""Numbers the distinct cells of a column where they lie in a file, so that no row needs a string of its own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recblend.arrays import Longs
from recblend.kernels.jit import kernel
from recblend.kernels.lanes import prefetch

LONGEST = 1 << 16  # A span is a cell's offset times this, plus its length in bytes.
MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
ONE, EIGHT, HALF, LOW_HALF = np.array([1, 8, 32, 2**32 - 1], np.uint64)
BATCH = 256  # Cells are hashed ahead of their search, so that memory can be fetched meanwhile.


def coded_cells(text: Any, spans: Longs) -> tuple[list[str], NDArray[np.uint32]]:
    """The distinct cells at these spans of UTF-8, and which of them each one is."""
    padded = text if len(text) >= 8 else text[:].ljust(8)
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=1)  # the eight bytes from each offset on
    firsts, codes = _code(words, spans.view(np.uint64))
    starts, lengths = np.divmod(spans[firsts], LONGEST)
    return [text[a:b].decode() for a, b in zip(starts.tolist(), (starts + lengths).tolist(), strict=True)], codes


@kernel
def _code(words: Any, spans: Any) -> tuple[Longs, Any]:
    """A slot holds half of a cell's hash and the place of its record: its length and code, then its words."""
    codes, firsts, marks = np.empty(len(spans), np.uint32), np.empty(len(spans), np.int64), np.empty(BATCH, np.uint64)
    slots, records = np.zeros(4 * BATCH, np.uint64), np.empty(len(words) // 8 + 2 * len(spans) + 2, np.uint64)
    count, end, last = np.uint64(0), ONE, np.uint64(len(words) - 1)

    def size(span: np.uint64) -> np.uint64:
        return (span % np.uint64(LONGEST) + EIGHT - ONE) // EIGHT

    def word(span: np.uint64, part: int) -> np.uint64:
        """Without the bytes that lie past the cell."""
        offset, left = span // np.uint64(LONGEST) + EIGHT * part, span % np.uint64(LONGEST) - EIGHT * part
        within = min(offset, last)
        return words[within] >> EIGHT * (offset - within) << EIGHT * (EIGHT - min(left, EIGHT))

    for first in range(0, len(spans), BATCH):
        batch = spans[first : first + BATCH]
        slots = _doubled(slots) if 4 * count > len(slots) else slots
        mask = np.uint64(len(slots) - 1)
        for row, span in enumerate(batch):
            mark = np.uint64(0)
            for part in range(size(span)):
                mark = (mark ^ mark >> HALF ^ word(span, part)) * MIXER
            marks[row] = ((mark ^ mark >> HALF) * MIXER) >> HALF
            prefetch(slots, np.int64(marks[row] & mask))
        for row in range(len(batch)):
            prefetch(records, np.int64(slots[marks[row] & mask] & LOW_HALF))
        for row, span in enumerate(batch):
            length, slot = span % np.uint64(LONGEST), marks[row] & mask
            while slots[slot]:
                record = slots[slot] & LOW_HALF
                if slots[slot] >> HALF == marks[row] and records[record] >> HALF == length:
                    difference = np.uint64(0)
                    for part in range(size(span)):
                        difference |= records[record + ONE + part] ^ word(span, part)
                    if not difference:
                        break
                slot = (slot + ONE) & mask
            if not slots[slot]:
                slots[slot], records[end], firsts[count] = marks[row] << HALF | end, length << HALF | count, first + row
                for part in range(size(span)):
                    records[end + ONE + part] = word(span, part)
                count, end = count + ONE, end + ONE + size(span)
            codes[first + row] = records[slots[slot] & LOW_HALF] & LOW_HALF
    return firsts[:count], codes


@kernel
def first_places(codes: Any) -> Longs:
    """Where each code first occurs, in the order of their occurring."""
    top, count = 0, 0
    for code in codes:
        top = max(top, code)
    is_met, places = np.zeros(top + 1, np.bool_), np.empty(top + 1, np.int64)
    for place, code in enumerate(codes):
        if not is_met[code]:
            is_met[code], places[count] = True, place
            count += 1
    return places[:count]


@kernel
def _doubled(slots: Any) -> Any:
    grown, mask = np.zeros(2 * len(slots), np.uint64), np.uint64(2 * len(slots) - 1)
    for held in slots:
        slot = held >> HALF & mask
        while held and grown[slot]:
            slot = (slot + ONE) & mask
        grown[slot] |= held
    return grown
