"""Makes sure that a model is served with its own store. With any other, deletions and events would be forgotten."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from recblend.data.dataset import Dataset
from recblend.errors import RecblendError, SettingError
from recblend.recommender import Recommender
from recblend.server.store.address import Address
from recblend.server.store.change_log import Summary, summary_of
from recblend.server.store.database import StoreDownError
from recblend.server.store.rows import SampledEvent

ENDING = ".sqlite"
ENDINGS = ENDING, ".sqlite3", ".db"
SAMPLE_SIZE = 500
# Two logs are one if this share of a sample is in both. Without times, only the share beyond chance counts.
SHARE_WITH_TIMES, SHARE_WITHOUT = 0.1, 0.5


def default_store(model: Path) -> str:
    """With ./ where the name alone could pass for the address of a database."""
    return f"./{model}{ENDING}" if "=" in str(model) and not model.is_absolute() else f"{model}{ENDING}"


def store_of(model: Path, data: Dataset, given: str | None) -> str | None:
    """The address of the model's store, or None if that is yet to be made. Raises if it is the wrong one."""
    address = given or default_store(model)
    own = _summary_if_any(address)
    if data.mark is not None:
        if own is None or own.identity != data.mark.store:
            matches = [path for path, store in _stores_beside(model) if store.identity == data.mark.store]
            raise SettingError(
                f"{model} was trained with another store than {Address.of(address).name}, so deletions and events "
                f"would be forgotten. Give --store {shlex.quote(str(matches[0])) if matches else 'with that one'}, "
                "or --other-store if that is what you want."
            )
    elif given is None and (own is None or not own.position):
        for path, store in _stores_beside(model):
            if store.position and _is_of_the_same_log(path, store, data):
                raise SettingError(
                    f"{path} holds deletions or events for the data that {model} was trained on, and a new store "
                    f"would forget them. Give --store {shlex.quote(str(path))} to keep them, or "
                    f"--store {shlex.quote(address)} to start afresh."
                )
    return None if own is None else address


def sample_of(data: Dataset) -> list[SampledEvent]:
    histories = data.histories
    chosen = np.unique(np.linspace(0, len(histories.items), SAMPLE_SIZE, endpoint=False).astype(np.int64))
    users = data.users.values.gather(np.searchsorted(histories.indptr, chosen, "right") - 1).cast(pl.String)
    items = data.items.values.gather(histories.items[chosen]).cast(pl.String)
    times = [None] * len(chosen) if histories.times is None else histories.times[chosen].tolist()
    return list(map(SampledEvent, users, items, times, strict=True))


def _summary_if_any(address: str) -> Summary | None:
    file = Address.of(address).file
    try:
        return summary_of(address) if file is None or file.exists() else None
    except StoreDownError:
        raise
    except RecblendError:  # It is empty, or opening it will say what is wrong.
        return None


def _stores_beside(model: Path) -> list[tuple[Path, Summary]]:
    """The most recently written first, so that a backup does not come before its store."""
    found = []
    for path in sorted(model.parent.glob("*")):
        if path.suffix in ENDINGS and path.is_file():
            with suppress(RecblendError):  # Another program's database.
                found.append((path, summary_of(str(path))))
    return sorted(found, key=lambda pair: (-pair[1].position, not pair[0].with_suffix("").exists()))


def _is_of_the_same_log(path: Path, store: Summary, data: Dataset) -> bool:
    if store.sample:
        return _holds(data, store.sample)
    try:  # A store of version 1 keeps no sample.
        return _holds(data, sample_of(Recommender.load(path.with_suffix("")).data))
    except RecblendError:
        return True  # Nothing tells whose it is.


def _holds(data: Dataset, sample: Sequence[SampledEvent]) -> bool:
    users, items, times = zip(*sample, strict=True)
    rows, columns = data.users.find(users), data.items.find(items)

    def are_there(rows: np.ndarray, with_times: bool) -> np.ndarray:
        histories = data.histories.take(rows)
        owners = histories.users
        is_match = histories.items == columns[owners]
        if with_times:
            is_match &= histories.times == np.array(times)[owners]
        return np.isin(np.arange(len(rows)), owners[is_match])

    if data.has_times and times[0] is not None:
        return bool(are_there(rows, with_times=True).mean() >= SHARE_WITH_TIMES)
    # Unrelated logs whose ids count from 1 share pairs too, about as many as with the users shuffled.
    chance = are_there(np.random.default_rng(0).permutation(rows), with_times=False).mean()
    return bool(are_there(rows, with_times=False).mean() >= chance + SHARE_WITHOUT * (1 - chance))
