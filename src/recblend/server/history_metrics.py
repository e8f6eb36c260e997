"""The history of models for Prometheus. It is read from its file, so it also covers retraining that cron starts."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from recblend.errors import RecblendError
from recblend.retraining.checks import CHECKS
from recblend.retraining.history import Entry
from recblend.retraining.versions import Versions


def history_exposition(model: Path) -> bytes:
    try:
        return generate_latest(_History(Versions(model).history()))
    except RecblendError:  # The other metrics must still be served.
        return b""


class _History(Collector):
    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries

    def collect(self) -> Iterator[GaugeMetricFamily]:
        last = self._entries[-1] if self._entries else None
        reasons = () if last is None or last.outcome != "refused" else last.failed_checks
        refused = GaugeMetricFamily("recblend_model_refused", "Whether the last new model failed it", labels=["check"])
        for check in CHECKS:
            refused.add_metric([check], check in reasons)
        yield refused
        has_failed = last is not None and last.outcome == "failed"
        yield GaugeMetricFamily("recblend_retraining_failed", "Whether the last one ended in an error", has_failed)
        times = GaugeMetricFamily("recblend_retraining_last_seconds", "When one last ended so", labels=["outcome"])
        for outcome, time in {one.outcome: one.time for one in self._entries if one.action == "retrain"}.items():
            times.add_metric([outcome], datetime.fromisoformat(time).timestamp())
        yield times
