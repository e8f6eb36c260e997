"""Figures for Prometheus. Workers add theirs up through files, where PROMETHEUS_MULTIPROC_DIR was set before import."""

import os
from collections import Counter as Tally
from collections.abc import Iterable
from functools import cache

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

from recblend.server.store import Change

BUCKETS = 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10
METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE"}

REQUESTS = Counter("recblend_requests", "Requests answered", ["method", "route", "status"])
SECONDS = Histogram("recblend_request_seconds", "Time to answer", ["method", "route"], buckets=BUCKETS)
CHANGES = Counter("recblend_changes", "Changes stored", ["kind"])
SWAPS = Counter("recblend_model_swaps", "Replaced model files that a process took or refused", ["outcome"])
CONFIG_RELOADS = Counter("recblend_config_reloads", "Changed config files that were taken or refused", ["outcome"])
STORE_UP = Gauge("recblend_store_up", "Whether the store can be read and written", multiprocess_mode="mostrecent")
MODEL_LOADED = Gauge("recblend_model_loaded_seconds", "When the model was loaded", multiprocess_mode="mostrecent")


def count_request(method: str, route: str, status: int, seconds: float) -> None:
    """`route` is a template and never a path, so that labels stay few and hold no ids."""
    count, durations = _series(method if method in METHODS else "other", route, status)
    count.inc()
    durations.observe(seconds)


@cache
def _series(method: str, route: str, status: int) -> tuple[Counter, Histogram]:
    return REQUESTS.labels(method, route, status), SECONDS.labels(method, route)


def count_changes(changes: Iterable[Change]) -> None:
    for kind, count in Tally(change.kind for change in changes).items():
        CHANGES.labels(kind).inc(count)


def exposition() -> bytes:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)
    return generate_latest(registry)
