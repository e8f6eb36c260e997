"""Which models train on shards, and how the others train."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from recblend.cluster.factors import fit_factors
from recblend.cluster.links import fit_ease, fit_links, fit_sequence
from recblend.cluster.loading import read_shards, sharded
from recblend.cluster.pieces import parquet_files
from recblend.cluster.shards import Sharded
from recblend.cluster.tasks import Tasks
from recblend.data.dataset import Dataset
from recblend.data.loading import load
from recblend.data.reading.options import Reading
from recblend.errors import RecblendWarning, SettingError
from recblend.recommender import Recommender, train
from recblend.scoring.protocol import Model, Scorer
from recblend.workflows.space import parts_of, rebuilt

FITTERS: dict[str, Callable[[Any, Sharded], Scorer]] = {
    "als": fit_factors,
    "ease": fit_ease,
    "item-knn": fit_links,
    "rp3": fit_links,
    "sequence": fit_sequence,
}
# Their own `fit` asks no more of the events than `item_totals` and each item's count.
BY_TOTALS = ("popular", "bias", "content", "weighted", "switching", "two-step", "mixed", "cascade")


def train_on(
    tasks: Tasks, source: Any, model: Model, scratch: Path | None, loading: dict[str, Any], **options: Any
) -> Recommender:
    """`loading` holds the options of `load`, and `options` those of `train`."""
    if obstacles := unsharded_parts(model):
        names = ", ".join(map(repr, obstacles))
        note = f"One worker trains on all the data, because {names} cannot train on shards. {', '.join(FITTERS)} can."
        warnings.warn(note, RecblendWarning, stacklevel=3)
        (trained,) = tasks.in_order(partial(train, **options), tasks.share(_loaded(source, loading)), [model])
        return trained
    files = parquet_files(source, Reading(columns=loading.get("columns"), layout=loading.get("layout")))
    data = read_shards(tasks, files, scratch, **loading) if files else sharded(tasks, _loaded(source, loading))
    trained = train(data, rebuilt(model, lambda part, _: _OnShards(part) if part.name in FITTERS else part), **options)
    assert isinstance(trained.data, Sharded)
    return replace(trained, model=model, data=trained.data.plain)


def unsharded_parts(model: Model) -> list[str]:
    names = [
        f"{part.name} with learn" if getattr(part, "learn", False) or getattr(part, "learn_ramps", False) else part.name
        for part in parts_of(model).values()
    ]
    return [name for name in dict.fromkeys(names) if name not in (*FITTERS, *BY_TOTALS)]


@dataclass(frozen=True)
class _OnShards(Model):
    """Takes a member's place, so that a hybrid's own `fit` puts the scorers together."""

    model: Model

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.model.name

    @property
    def depth(self) -> int:
        return self.model.depth

    def fit(self, data: Dataset) -> Scorer:
        assert isinstance(data, Sharded)
        return FITTERS[self.name](self.model, data)


def _loaded(source: Any, loading: dict[str, Any]) -> Dataset:
    if not isinstance(source, Dataset):
        return load(source, **loading)
    if given := [name for name, value in loading.items() if value is not None]:
        raise SettingError(f"The data is loaded already, so give {given[0]} to recblend.load.")
    return source
