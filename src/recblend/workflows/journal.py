"""The finished trials of a search, kept in a file so that it can go on after an interruption."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from recblend.data.dataset import Dataset
from recblend.errors import RecblendError
from recblend.scoring.protocol import Model
from recblend.storage.atomic import PathLike, check_output, replacing
from recblend.storage.specs import model_of, spec_of

TRIALS_KEY = "recblend trials"


@dataclass(frozen=True)
class Entry:
    settings: dict[str, Any]  # by path
    model: Model
    value: float | None  # None where the model refused these settings
    seconds: float


def best_of(entries: Iterable[Entry], minimise: bool) -> Entry:
    """The first, of equals."""
    judged = [entry for entry in entries if entry.value is not None]
    return (min if minimise else max)(judged, key=lambda entry: entry.value or 0.0)


@dataclass
class Journal:
    path: PathLike | None
    search: str  # what is searched, on which data
    entries: list[Entry] = field(default_factory=list)

    @classmethod
    def opened(cls, path: PathLike | None, search: str) -> Journal:
        """With the trials that the file holds, if they are of this very search."""
        if path is not None:
            check_output(path)
        if path is None or not Path(path).exists():
            return cls(path, search)
        try:
            written = json.loads(Path(path).read_bytes())
            entries = [Entry(**(entry | {"model": model_of(entry["model"])})) for entry in written[TRIALS_KEY]]
            is_same = written["search"] == search
        except (OSError, ValueError, LookupError, TypeError, RecblendError) as error:
            raise RecblendError(
                f"{path} holds no trials that can be resumed. Delete it, or name another file."
            ) from error
        if not is_same:
            raise RecblendError(
                f"{path} holds the trials of a search with other data, options or models. Delete it to start anew."
            )
        return cls(path, search, entries)

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        if self.path is not None:
            trials = [vars(one) | {"model": spec_of(one.model)} for one in self.entries]
            with replacing(self.path) as file:
                file.write(json.dumps({"search": self.search, TRIALS_KEY: trials}).encode())


def fingerprint(data: Dataset, *options: Any) -> str:
    digest = xxhash.xxh3_128(repr((data.feedback, data.seed, options)).encode())
    events = data.histories
    for matrix in events.matrix(), data.catalogue.features, data.attributes.features:
        for array in matrix.arrays:
            digest.update(np.ascontiguousarray(array).data)
    digest.update(b"" if events.times is None else np.ascontiguousarray(events.times).data)
    return digest.hexdigest()
