"""How often and how lately each user has had the items that are being ranked for them."""

import numpy as np

from recblend.arrays import Doubles, Flags, Floats, Ints, Longs
from recblend.kernels.jit import kernel

HALF_LIVES = (0.03, 0.12, 0.4)  # in shares of the log
COUNT, QUANTITY, AGE, ORDERS_SINCE, FREQUENCY, WITH_CONTEXT, IN_SMALL_ORDERS, DECAYED = range(8)
STATISTICS = DECAYED + len(HALF_LIVES)


@kernel
def repeat_statistics(
    indptr: Longs,
    events: Ints,
    values: Floats,
    times: Doubles,
    ages: Floats,
    in_context: Flags,
    items: Ints,
    n_items: int,
) -> Floats:
    """Statistics by queries by items, all 0 for an item that the user never had. An order is the events of one time.

    They are the number of orders that held the item, its quantity, the age of the last such order, the orders since
    that one, the share of the orders since the first that held it, its recent orders weighted by their likeness to
    the context, the same weighted by its share of them, and its orders weighted by each half-life.
    """
    out = np.zeros((STATISTICS, *items.shape), np.float32)
    # Needs no clearing: a slot counts only if the query's item at that slot points back to it.
    slots, last_order = np.empty(n_items, np.uint32), np.empty(items.shape[1], np.int64)
    decays = np.empty(len(HALF_LIVES), np.float32)
    for query in range(len(items)):
        wanted, order, stop = items[query], 0, indptr[query + 1]
        for place in range(len(wanted) - 1, -1, -1):
            last_order[place], slots[wanted[place]] = -1, place
        while stop > indptr[query]:
            start, shared = stop, 0
            while start == stop or (start > indptr[query] and times[start - 1] == times[start]):
                start -= 1
                shared += in_context[start]
            for number, half_life in enumerate(HALF_LIVES):
                decays[number] = 0.5 ** (ages[start] / half_life)
            weight = decays[-1] / np.sqrt(stop - start)
            for event in range(start, stop):
                slot = slots[events[event]]
                if slot >= len(wanted) or wanted[slot] != events[event] or values[event] <= 0:
                    continue
                out[QUANTITY, query, slot] += values[event]
                if last_order[slot] < 0:
                    out[AGE, query, slot], out[ORDERS_SINCE, query, slot] = ages[event], order
                if last_order[slot] != order:
                    last_order[slot] = order
                    out[COUNT, query, slot] += 1
                    out[FREQUENCY, query, slot] = out[COUNT, query, slot] / (order + 2)
                    out[WITH_CONTEXT, query, slot] += shared * weight
                    out[IN_SMALL_ORDERS, query, slot] += weight
                    for number in range(len(HALF_LIVES)):
                        out[DECAYED + number, query, slot] += decays[number]
            stop, order = start, order + 1
    return out
