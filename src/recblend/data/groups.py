"""Codes for baskets and sessions.

A group is known by a hash of its id and its user. So two users' "order 1" are two baskets, and a model file holds no
session token.
"""

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from recblend.arrays import Flags, Ints, Longs
from recblend.data.ids import Ids, as_numbers

ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
CODES = 2**31 - 1
FEW = 64  # ids that are hashed sooner one by one than through their distinct values


def coded_groups(known: Ids | None, ids: pl.Series | None, users: Ints) -> tuple[Ids | None, Ints | None]:
    """The known groups with these added, and each event's position among them. `users` has -1 for none."""
    if ids is None or not ids.count():
        return known, None
    keys, is_given = group_keys(ids, users)
    given = pl.Series(keys[is_given])
    known = Ids.of(given) if known is None else known.extended(given)
    codes = np.full(len(ids), -1, np.int32)
    codes[is_given] = known.find(given)
    return known, codes


def provisional_codes(known: Ids | None, ids: pl.Series | None, users: Ints) -> Ints | None:
    """Adds nothing to `known`: a new group gets a code beyond them, which is the same in every call."""
    if ids is None or not ids.count():
        return None
    keys, is_given = group_keys(ids, users)
    count = 0 if known is None else len(known)
    codes = np.full(len(ids), -1) if known is None else known.find(keys.tolist())
    codes = np.where(codes >= 0, codes, count + keys % (CODES - count))
    return np.where(is_given, codes, -1).astype(np.int32)


def codes_of_anonymous(known: Ids | None, ids: list[str]) -> Ints:
    """Of those groups of no user that are known."""
    if known is None or not ids:
        return np.empty(0, np.int32)
    keys, _ = group_keys(pl.Series(ids), np.full(len(ids), -1, np.int32))
    codes = known.find(pl.Series(keys))
    return codes[codes >= 0]


def group_keys(ids: pl.Series, users: Ints) -> tuple[Longs, Flags]:
    """Each event's key, and whether it has an id at all."""
    numbers = ids if ids.dtype == pl.Int64 else _hashed(ids.cast(pl.String))
    keys = numbers.fill_null(0).to_numpy().view(np.uint64) + (users + 1).astype(np.uint64) * ODD_MULTIPLIER
    return keys.view(np.int64), ids.is_not_null().to_numpy()


def _hashed(texts: pl.Series) -> pl.Series:
    """A number stands for itself, so that 7 and "7" are one id."""
    distinct = texts if len(texts) <= FEW else texts.unique()
    hashes = pl.Series([xxh3_64_intdigest((text or "").encode()) >> 1 for text in distinct], dtype=pl.Int64)
    numbers = as_numbers(distinct).fill_null(hashes)
    return numbers if distinct is texts else texts.replace_strict(distinct, numbers, return_dtype=pl.Int64)
