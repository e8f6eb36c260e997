"""The answer of `GET /v1/stats`, and the same totals for Prometheus. Both come from the store, so workers add up."""

import time
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

import numpy as np
import sqlalchemy as sql
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from recblend.evaluation.experiments import verdict
from recblend.evaluation.sequential import Sample
from recblend.rules import Config
from recblend.rules.experiment import Experiment
from recblend.server.list_ids import Label
from recblend.server.live import Live
from recblend.server.store import Store, StoreDownError
from recblend.server.store.figures import Figures, covered_since, totals_by, users_by_value
from recblend.server.store.totals import DAY, WHOLE_LIST

EARNED = "impressions", "clicks", "purchases"
COUNTERS = {
    "lists": ("recblend_lists", "Lists served"),
    "items": ("recblend_listed_items", "Items in those lists"),
    "fallbacks": ("recblend_fallback_items", "Listed items that came from a fallback"),
    "impressions": ("recblend_impressions", "Impressions credited to lists"),
    "clicks": ("recblend_clicks", "Clicks credited to lists"),
    "purchases": ("recblend_purchases", "Purchases credited to lists"),
    "revenue": ("recblend_revenue", "Price times quantity of those purchases"),
}


class Stats:
    """Set up on the event loop, from what is live at that moment. It can then be read on any thread."""

    def __init__(self, store: Store, config: Config, live: Live) -> None:
        self._database, self._config, self._version = store.database, config, live.recommender.version
        self._has_prices = config.measuring.prices(live.data) is not None
        self._catalogue_size = live.data.n_items if live.available is None else int(np.count_nonzero(live.available))
        self._today = int(time.time()) // DAY

    def report(self, days: int) -> dict[str, Any]:
        since = self._today - days + 1
        with self._database.reading() as connection:
            totals, covered = totals_by(connection, since), covered_since(connection, since)
            by_day, by_position = totals_by(connection, since, "day"), totals_by(connection, since, "position")
            experiments = [_experiment(connection, one) for one in self._config.experiments.values()]
        placements = [
            {"placement": label.placement, "variant": label.variant or None}
            | self._figures(total | {"covered": covered.get(label, 0)})
            | {"days": [{"day": _date(row["day"])} | self._figures(row) for row in by_day[label]]}
            | {"positions": [self._position(row) for row in by_position[label] if row["position"] != WHOLE_LIST]}
            for label, (total,) in totals.items()
        ]
        period = {"first_day": _date(since), "last_day": _date(self._today)}
        about = {"model": self._version, "note": self._config.measuring.note}
        return period | about | {"placements": placements, "experiments": experiments}

    def exposition(self) -> bytes:
        try:
            with self._database.reading() as connection:
                return generate_latest(_Collected(list(self._metrics(connection))))
        except StoreDownError:  # The other metrics must still be served.
            return b""

    def _figures(self, row: Figures) -> Figures:
        return {"lists": row["lists"]} | self._earned(row) | {
            "clicks_per_list": _share(row["clicks"], row["lists"]),
            "fallback_share": _share(row["fallbacks"], row["items"]),
            "coverage": self._coverage(row["covered"]),
        }  # fmt: skip

    def _position(self, row: Figures) -> Figures:
        return {"position": row["position"]} | self._earned(row)

    def _earned(self, row: Figures) -> Figures:
        revenue = round(row["revenue"], 6) if self._has_prices or row["revenue"] else None
        return {name: row[name] for name in EARNED} | {"revenue": revenue}

    def _coverage(self, covered: int) -> float | None:
        """Items that have left the catalogue since could take it past 1."""
        return _share(min(covered, self._catalogue_size), self._catalogue_size)

    def _metrics(self, connection: sql.Connection) -> Iterator[Metric]:
        totals = totals_by(connection, 0)
        for figure, (name, meaning) in COUNTERS.items():
            counter = CounterMetricFamily(name, meaning, labels=Label._fields)
            for label, (total,) in totals.items():
                counter.add_metric(label, total[figure])
            yield counter
        coverage = GaugeMetricFamily("recblend_coverage", "Share of the catalogue listed today", labels=Label._fields)
        for label, (total,) in totals_by(connection, self._today).items():
            coverage.add_metric(label, self._coverage(total["covered"]) or 0)
        yield coverage
        is_off = GaugeMetricFamily("recblend_split_off", "Whether an experiment's split is off", labels=["placement"])
        for experiment in self._config.experiments.values():
            is_off.add_metric([experiment.placement], _experiment(connection, experiment)["warning"] is not None)
        yield is_off


class _Collected(Collector):
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> list[Metric]:
        return self._metrics


def _experiment(connection: sql.Connection, experiment: Experiment) -> dict[str, Any]:
    rows, samples = users_by_value(connection, experiment.key, experiment.goal), []
    for variant in experiment.variants:
        own = [(row.value, row.users) for row in rows if row.variant == variant.name]
        samples.append(Sample(*np.array(own, np.float64).reshape(-1, 2).T))
    found = verdict(experiment, samples)
    variants = [
        {"variant": variant.name, "share": variant.share, "users": sample.users, "per_user": sample.mean}
        | {"outcome": "control" if comparison is None else comparison.outcome}
        | {"lift": comparison.lift._asdict() if comparison and comparison.lift else None}
        for variant, sample, comparison in zip(experiment.variants, samples, [None, *found.comparisons], strict=True)
    ]
    return {
        "placement": experiment.placement,
        "goal": experiment.goal,
        "first_day": _date(min(row.first_day for row in rows)) if rows else None,
        "verdict": found.text,
        "warning": found.warning,
        "variants": variants,
    }


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _date(day: int) -> str:
    return (date(1970, 1, 1) + timedelta(days=day)).isoformat()
