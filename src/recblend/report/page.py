"""The whole report."""

from datetime import UTC, datetime
from functools import partial

import tomli_w

from recblend.data.dataset import Dataset
from recblend.data.splits import Cut
from recblend.evaluation.results import Results
from recblend.evaluation.segments import FEWEST_IN_A_SEGMENT, HISTORY, POPULARITY
from recblend.report import charts, glossary
from recblend.report.examples import examples
from recblend.report.rendering import rendered
from recblend.report.scales import Scale
from recblend.report.symbols import BASELINE, symbols_of

LINES_DRAWN = 5


def page(results: Results, cut: Cut, curve: charts.WeightCurve | None) -> str:
    """`cut` is the first fold's."""
    symbols = symbols_of(results.models)
    accuracy = results.metric if results.metric.kind == "accuracy" else results.measure("ndcg")
    with_lists = {figure.model for figure in results.figures(accuracy)}
    listing = [model for model in results.models if model in with_lists]
    lines = [model for place, model in enumerate(listing) if place < LINES_DRAWN or model == BASELINE]
    drawn = {}
    if listing:
        drawn["coverage"] = charts.against_coverage(results, accuracy, symbols)
    if listing and max(results.cutoffs) > 1:
        points = results.curves()
        drawn |= {name: charts.against_k(points, name, lines, symbols) for name in ("precision", "recall")}
    if curve:
        drawn["weight"] = charts.against_weight(curve, symbols)
    return rendered(
        "page.html",
        results,
        charts={name: charts.svg(chart) for name, chart in drawn.items()},
        data_charts={title: charts.svg(chart) for title, chart in charts.of_data(results.data).items()},
        symbols=symbols,
        listing=listing,
        lines=lines,
        curve=curve,
        by_history=results.groups_by(HISTORY),
        by_popularity=results.groups_by(POPULARITY),
        fewest=FEWEST_IN_A_SEGMENT,
        scale_of=Scale.of,
        meaning=partial(glossary.meaning, results=results),
        eligible=glossary.eligible(results),
        examples=examples(results, cut, accuracy),
        specs={name: tomli_w.dumps(spec) for name, spec in results.protocol["models"].items()},
        period=_period(results.data),
        written=f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}",
    )


def _period(data: Dataset) -> str | None:
    times = data.events.times
    if times is None or not charts.are_dates(times):
        return None
    first, last = (datetime.fromtimestamp(time, UTC) for time in (times.min(), times.max()))
    return f"from {first:%Y-%m-%d} to {last:%Y-%m-%d}"
