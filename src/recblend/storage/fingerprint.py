"""A model's version: a hash of what it holds at the end of training."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from xxhash import xxh3_128

from recblend.data.dataset import Dataset
from recblend.data.summary import Summary
from recblend.record import Record
from recblend.scoring.protocol import Model, Scorer
from recblend.storage.packing import table_bytes

DIGITS = 12


def model_version(model: Model, scorer: Scorer, data: Dataset) -> str:
    """Where and when the tables were read does not count, so the same tables give the same version."""
    content = replace(data, summary=Summary(), origin=None, catalogue_time=None)
    return _digest((model.name, model, scorer, content), {}).hex()[:DIGITS]


def _digest(value: Any, known: dict[int, tuple[bytes, Any]]) -> bytes:
    if id(value) in known:
        return known[id(value)][0]
    digest = xxh3_128()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
    elif isinstance(value, pl.Series | pl.DataFrame):
        digest.update(table_bytes(value, compressed=False))
    elif isinstance(value, tuple) or (isinstance(value, Record) and is_dataclass(value)):
        parts = value if isinstance(value, tuple) else [getattr(value, one.name) for one in fields(value) if one.init]
        for part in parts:
            digest.update(_digest(part, known))
    else:  # also whatever a user's own scorer holds that no file could
        digest.update(repr(value).encode())
    known[id(value)] = digest.digest(), value  # Holding the value keeps its id from being used again.
    return digest.digest()
