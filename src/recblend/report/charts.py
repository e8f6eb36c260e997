"""The report's charts: drawn by Altair, and turned into SVG so that the page needs no script."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import altair as alt
import numpy as np
import polars as pl
import vl_convert

from recblend.data.dataset import Dataset
from recblend.evaluation.measures import Measure
from recblend.evaluation.results import Results
from recblend.report.symbols import Symbol

# The page's own colours, so that charts follow its scheme.
INK, MUTED, GRID, CARD = "var(--ink)", "var(--muted)", "var(--line)", "var(--card)"
FONT = "Liberation Sans, Arial, Helvetica, sans-serif"  # These share the widths that labels are laid out by.
WIDTH, HEIGHT, SMALL_HEIGHT = 310, 180, 100  # A phone shows this width at about its real size.
BINS = 24


@dataclass(frozen=True, eq=False)
class WeightCurve:
    points: pl.DataFrame  # weight, value, low and high
    label: str
    varied: str
    others: str
    model: str | None  # the blend's name, if it is one of the evaluated models
    weight: float  # that it gives to the varied member


def svg(chart: Any) -> str:
    text = {"labelFontSize": 11, "titleFontSize": 11, "titleFontWeight": "normal"}
    colours = {"labelColor": MUTED, "titleColor": MUTED, "gridColor": GRID, "domainColor": GRID}
    spacing = {"ticks": False, "labelPadding": 7, "titlePadding": 8}
    overlap = {"labelOverlap": "parity", "labelSeparation": 10, "labelFlush": False}
    axis = {**text, **colours, **spacing, **overlap}
    config = {"font": FONT, "background": "transparent", "axis": axis, "view": {"stroke": None}}
    return vl_convert.vegalite_to_svg(chart.to_dict(validate=False) | {"config": config}, allowed_base_urls=[])


def against_k(points: pl.DataFrame, metric: str, models: Sequence[str], symbols: Mapping[str, Symbol]) -> Any:
    base = _chart(points.filter(pl.col("model").is_in(models), metric=metric)).encode(
        x=alt.X(
            "k:Q",
            title="Length of the list",
            scale=alt.Scale(nice=False, zero=False),
            axis=alt.Axis(tickMinStep=1, format="d", grid=False),
        ),
        y=_y("value:Q", metric.capitalize()),
        color=_colour(symbols),
    )
    return base.mark_line(strokeWidth=1.6) + base.mark_point(size=26, filled=True, opacity=1).encode(_shape(symbols))


def against_weight(curve: WeightCurve, symbols: Mapping[str, Symbol]) -> Any:
    x = alt.X("weight:Q", title=f"Weight of {curve.varied}", axis=alt.Axis(grid=False, tickCount=5))
    base, y = _chart(curve.points).encode(x=x), partial(_y, title=curve.label)
    colour = INK if curve.model is None else symbols[curve.model].colour
    band = base.mark_area(opacity=0.14, color=colour).encode(y=y("low:Q"), y2="high:Q")
    line = base.mark_line(color=colour, strokeWidth=1.6).encode(y=y("value:Q"))
    if curve.model is None:
        return band + line
    evaluated = _chart(pl.DataFrame({"weight": [curve.weight]})).mark_rule(color=MUTED, strokeDash=[3, 3])
    return band + line + evaluated.encode(x=x)


def against_coverage(results: Results, accuracy: Measure, symbols: Mapping[str, Symbol]) -> Any:
    coverage = results.frame_of(results.measure(f"coverage@{accuracy.k}")).select("model", coverage="value")
    base = _chart(results.frame_of(accuracy).join(coverage, on="model")).encode(
        x=alt.X("coverage:Q", title=f"Coverage@{accuracy.k}", axis=alt.Axis(format="~%", tickCount=5)),
        color=_colour(symbols),
    )
    y = partial(_y, title=accuracy.label)
    intervals = base.mark_rule(strokeWidth=1.5, opacity=0.45).encode(y=y("low:Q"), y2="high:Q")
    points = base.mark_point(size=95, filled=True, opacity=1, stroke=CARD, strokeWidth=0.7)
    return intervals + points.encode(_shape(symbols), y=y("value:Q"))


def of_data(data: Dataset) -> dict[str, Any]:
    events = data.histories
    charts = {
        "How many items a user has": _long_tail(events.lengths, "Users"),
        "How many users an item has": _long_tail(events.item_counts, "Items"),
    }
    if data.feedback.has_ratings:
        levels = np.unique(events.values)
        step = np.diff(levels).min(initial=1.0) if len(levels) <= BINS else 0
        edges = np.column_stack([levels - step / 2, levels + step / 2]).ravel() if step else BINS
        charts["Ratings"] = _histogram(*np.histogram(events.values, np.sort(edges) if step else edges), "Ratings")
    if events.times is not None:
        counts, edges = np.histogram(events.times, BINS)
        is_dated = are_dates(edges)
        charts["Events over time"] = _histogram(
            counts, edges * (1000 if is_dated else 1), "Events", "T" if is_dated else "Q"
        )
    return charts


def are_dates(times: np.ndarray) -> bool:
    """Times outside the years 1973 to 5138 are positions in an order."""
    return bool(times.min() > 1e8 and times.max() < 1e11)


def _long_tail(counts: np.ndarray, what: str) -> Any:
    counts = counts[counts > 0]
    edges = np.unique(np.geomspace(counts.min(), counts.max() + 1, BINS // 2 + 1).round())
    return _histogram(*np.histogram(counts, edges), what, scale=alt.Scale(type="log", nice=False))


def _histogram(counts: np.ndarray, edges: np.ndarray, what: str, kind: str = "Q", **options: Any) -> Any:
    bins = pl.DataFrame({"start": edges[:-1], "stop": edges[1:], "count": counts})
    return (
        _chart(bins, SMALL_HEIGHT)
        .mark_rect(color=MUTED, opacity=0.7, stroke=CARD, strokeWidth=0.7)
        .encode(
            x=alt.X(f"start:{kind}", title=None, axis=alt.Axis(grid=False, tickCount=5), **options),
            x2=f"stop:{kind}",
            y=alt.Y("count:Q", title=what, axis=alt.Axis(format="~s", tickCount=4, tickMinStep=1)),
            y2=alt.datum(0),
        )
    )


def _chart(frame: pl.DataFrame, height: int = HEIGHT) -> Any:
    return alt.Chart({"values": frame.to_dicts()}, width=WIDTH, height=height)


def _y(field: str, title: str) -> Any:
    return alt.Y(field, title=title, axis=alt.Axis(tickCount=5))


def _colour(symbols: Mapping[str, Symbol]) -> Any:
    scale = alt.Scale(domain=list(symbols), range=[symbol.colour for symbol in symbols.values()])
    return alt.Color("model:N", scale=scale, legend=None)


def _shape(symbols: Mapping[str, Symbol]) -> Any:
    scale = alt.Scale(domain=list(symbols), range=[symbol.shape for symbol in symbols.values()])
    return alt.Shape("model:N", scale=scale, legend=None)
