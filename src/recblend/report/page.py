"""The whole report."""

import tomli_w

from recblend.data.splits import Cut
from recblend.evaluation.results import Results
from recblend.evaluation.segments import HISTORY, POPULARITY
from recblend.report import charts
from recblend.report.examples import examples
from recblend.report.rendering import rendered


def page(results: Results, cut: Cut, curve: charts.WeightCurve | None) -> str:
    """`cut` is the first fold's."""
    segments = results.segments(results.metric.name)
    drawn = {"ranking": charts.ranking(results)}
    drawn |= {
        name: charts.by_segment(results, segments, by) for name, by in (("users", HISTORY), ("items", POPULARITY))
    }
    if results.counts.judged_users:
        curves, accuracy = results.curves(), results.metric.name if results.metric.kind == "accuracy" else "ndcg"
        drawn |= {metric: charts.against_k(results, curves, metric) for metric in ("precision", "recall")}
        drawn["coverage"] = charts.against_coverage(results, accuracy)
    if curve:
        drawn["weight"] = charts.against_weight(curve)
    return rendered(
        "page.html",
        results,
        charts={name: charts.svg(chart) for name, chart in drawn.items()},
        data_charts={title: charts.svg(chart) for title, chart in charts.of_data(results.data).items()},
        colours=charts.colours_of(results),
        examples=examples(results, cut),
        specs={name: tomli_w.dumps(spec) for name, spec in results.protocol["models"].items()},
    )
