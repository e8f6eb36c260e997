"""The report's charts: drawn by Altair, and turned into SVG so that the page needs no script."""

from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Any

import altair as alt
import numpy as np
import polars as pl
import vl_convert

from recblend.data.dataset import Dataset
from recblend.evaluation.results import Results
from recblend.evaluation.segments import HISTORY

PALETTE = ("#2458d3", "#e0762b", "#169c7c", "#b44ac0", "#d23f57", "#b8940f", "#22a3c7", "#7a5c43", "#6a9a23", "#5e55b8")
BASELINE, INK, MUTED, GRID = "#8b93a1", "#1b2230", "#5d6676", "#e8ebf0"
FONT = "Liberation Sans, Arial, Helvetica, sans-serif"  # These share the widths that labels are laid out by.
HALF, QUARTER, WHOLE, HEIGHT = 440, 195, 960, 220
BINS = 24


@dataclass(frozen=True, eq=False)
class WeightCurve:
    points: pl.DataFrame  # weight, value, low and high
    label: str
    varied: str
    others: str
    present: float | None  # the weight that the evaluated blend has


def colours_of(results: Results) -> dict[str, str]:
    palette = cycle(PALETTE)
    return {model: BASELINE if model == "popular" else next(palette) for model in results.models}


def svg(chart: Any) -> str:
    text = {"labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal", "labelColor": MUTED}
    axis = text | {
        "titleColor": MUTED,
        "gridColor": GRID,
        "domainColor": GRID,
        "ticks": False,
        "labelPadding": 6,
        "titlePadding": 9,
    }
    config = {"font": FONT, "background": "transparent", "axis": axis, "view": {"stroke": None}}
    return vl_convert.vegalite_to_svg(chart.to_dict(validate=False) | {"config": config}, allowed_base_urls=[])


def ranking(results: Results) -> Any:
    base = _chart(_figures(results, results.metric.name), WHOLE, 30 * len(results.ranked)).encode(
        y=alt.Y("model:N", sort=results.models, title=None, axis=alt.Axis(labelFontSize=13, labelColor=INK)),
        color=_colour(results),
    )
    x = partial(alt.X, title=results.metric.label, scale={"zero": results.metric.is_share}, axis={"tickCount": 8})
    spans = base.mark_rule(strokeWidth=8, opacity=0.28, strokeCap="round").encode(x=x("low:Q"), x2="high:Q")
    return spans + base.mark_circle(size=130, opacity=1).encode(x=x("value:Q"))


def against_k(results: Results, curves: pl.DataFrame, metric: str) -> Any:
    base = _chart(curves.filter(metric=metric), HALF).encode(
        x=alt.X("k:Q", scale=alt.Scale(nice=False, zero=False), axis=alt.Axis(tickMinStep=1, format="d", grid=False)),
        color=_colour(results),
    )
    return base.mark_line(strokeWidth=2, point={"size": 18}).encode(y=_y("value:Q", metric.capitalize()))


def against_weight(curve: WeightCurve) -> Any:
    title = f"Weight of {curve.varied}; the rest goes to {curve.others}"
    base = _chart(curve.points, HALF).encode(x=alt.X("weight:Q", title=title, axis=alt.Axis(grid=False)))
    y = partial(_y, title=curve.label)
    chart = base.mark_area(opacity=0.12, color=PALETTE[0]).encode(y=y("low:Q"), y2="high:Q")
    line = base.mark_line(color=PALETTE[0], point={"size": 24, "color": PALETTE[0]}).encode(y=y("value:Q"))
    if curve.present is None:
        return chart + line
    mark = _chart(pl.DataFrame({"weight": [curve.present]}), HALF).encode(x="weight:Q")
    label = mark.mark_text(text="as evaluated", align="left", dx=6, y=HEIGHT - 10, color=MUTED)
    return chart + line + mark.mark_rule(color=MUTED, strokeDash=[3, 3]) + label


def against_coverage(results: Results, accuracy: str) -> Any:
    measure = results.measure(accuracy)
    coverage = _figures(results, f"coverage@{measure.k}").select("model", coverage="value")
    base = _chart(_figures(results, accuracy).join(coverage, on="model"), HALF).encode(
        x=alt.X("coverage:Q", title="Share of the catalogue that is listed", axis=alt.Axis(format="%", tickCount=6)),
        color=_colour(results),
    )
    y = partial(_y, title=measure.label)
    spans = base.mark_rule(strokeWidth=5, opacity=0.25, strokeCap="round").encode(y=y("low:Q"), y2="high:Q")
    return spans + base.mark_circle(size=130, opacity=1, stroke="white").encode(y=y("value:Q"))


def by_segment(results: Results, segments: pl.DataFrame, by: str) -> Any:
    labels = pl.format("{}|{} users", "segment", pl.col("users").max().over("segment"))
    base = _chart(segments.filter(by=by).with_columns(segment=labels), HALF).encode(
        x=alt.X(
            "segment:N",
            sort=None,
            title="Events in the user's history" if by == HISTORY else "The held-out item's popularity in training",
            scale=alt.Scale(paddingInner=0.25),
            axis=alt.Axis(labelAngle=0, labelExpr="split(datum.label, '|')"),
        ),
        xOffset=alt.XOffset("model:N", sort=results.models),
    )
    y = partial(_y, title=results.metric.label)
    bars = base.mark_bar(cornerRadiusEnd=2).encode(y=y("value:Q"), color=_colour(results))
    return bars + base.mark_rule(color=INK, opacity=0.45).encode(y=y("low:Q"), y2="high:Q")


def of_data(data: Dataset) -> dict[str, Any]:
    events = data.histories
    charts = {
        "Events of a user": _long_tail(events.lengths, "Users"),
        "Events of an item": _long_tail(events.item_counts, "Items"),
    }
    if data.feedback.has_ratings:
        levels = np.unique(events.values)
        step = np.diff(levels).min(initial=1.0) if len(levels) <= BINS else 0
        edges = np.column_stack([levels - step / 2, levels + step / 2]).ravel() if step else BINS
        charts["Ratings"] = _histogram(*np.histogram(events.values, np.sort(edges) if step else edges), "Ratings")
    if events.times is not None:
        counts, edges = np.histogram(events.times, BINS)
        # Small numbers are positions in an order, not dates.
        is_dated = edges[0] > 1e8
        charts["Events over time"] = _histogram(
            counts, edges * (1000 if is_dated else 1), "Events", "T" if is_dated else "Q"
        )
    return charts


def _long_tail(counts: np.ndarray, what: str) -> Any:
    counts = counts[counts > 0]
    edges = np.unique(np.geomspace(counts.min(), counts.max() + 1, BINS // 2 + 1).round())
    return _histogram(*np.histogram(counts, edges), what, scale=alt.Scale(type="log", nice=False))


def _histogram(counts: np.ndarray, edges: np.ndarray, what: str, kind: str = "Q", **options: Any) -> Any:
    bins = pl.DataFrame({"start": edges[:-1], "stop": edges[1:], "count": counts})
    return (
        _chart(bins, QUARTER, 120)
        .mark_rect(color=PALETTE[0], opacity=0.8, stroke="white", strokeWidth=0.7)
        .encode(
            x=alt.X(f"start:{kind}", title=None, axis=alt.Axis(grid=False, tickCount=4, labelOverlap=True), **options),
            x2=f"stop:{kind}",
            y=alt.Y("count:Q", title=what, axis=alt.Axis(format="~s", tickCount=4)),
            y2=alt.datum(0),
        )
    )


def _chart(frame: pl.DataFrame, width: int, height: int = HEIGHT) -> Any:
    return alt.Chart({"values": frame.to_dicts()}, width=width, height=height)


def _y(field: str, title: str) -> Any:
    return alt.Y(field, title=title, axis=alt.Axis(tickCount=5))


def _figures(results: Results, metric: str) -> pl.DataFrame:
    return results.frame_of(results.measure(metric))


def _colour(results: Results) -> Any:
    colours = colours_of(results)
    return alt.Color("model:N", scale=alt.Scale(domain=list(colours), range=list(colours.values())), legend=None)
