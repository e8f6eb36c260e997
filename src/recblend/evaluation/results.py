"""What an evaluation found, as sentences, frames and JSON."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from recblend.data.dataset import Dataset
from recblend.errors import SettingError
from recblend.evaluation import advice, wording
from recblend.evaluation.figures import Calculator, Figure
from recblend.evaluation.measures import MEASURES, Measure
from recblend.evaluation.placements import AUDIENCE, SHARED_METHODS
from recblend.evaluation.segments import Segment, segments_of
from recblend.evaluation.truth import Fold, Nouns

CURVE_POINTS = 20
FROM_POPULARITY = ("novelty", "popularity_bias")
TIMES = ("train_seconds", "answer_seconds")
FIGURE_COLUMNS = pl.Schema(
    {"model": pl.String, "metric": pl.String}
    | dict.fromkeys(("value", "low", "high"), pl.Float64)
    | {"users": pl.Int64, "is_best": pl.Boolean, "p_value": pl.Float64}
)


@dataclass(frozen=True, eq=False, repr=False)
class Results(ABC):
    data: Dataset
    folds: tuple[Fold, ...]
    cutoffs: tuple[int, ...]
    metric: Measure  # the one that decides

    @property
    @abstractmethod
    def protocol(self) -> dict[str, Any]:
        """All that is needed to repeat the evaluation."""

    @property
    def best(self) -> str:
        """The name of the model that leads by the deciding metric."""
        return self.ranked[0].model

    @property
    def verdict(self) -> str:
        """The result in a sentence, with whether the lead is beyond noise."""
        return wording.verdict(self.metric, self.ranked, self.nouns)

    @property
    def advice(self) -> str:
        """Which model to ship, also on a tie."""
        return advice.what_to_ship(self)

    @property
    def weaknesses(self) -> list[str]:
        """Sentences on whom the best model fails."""
        return advice.weaknesses(self)

    @property
    def nouns(self) -> Nouns:
        return self.folds[0].truth.nouns

    @property
    def has_enough_users(self) -> bool:
        return (self.ranked[0].users or 0) >= wording.ENOUGH_USERS

    def standing(self, figure: Figure) -> str:
        """Of one of the `ranked` figures. Only a lead beyond noise is called the best."""
        if not self.has_enough_users:
            return "too few to say"
        is_tied = not all(other.is_worse for other in self.ranked[1:])
        return "leads" if figure.is_best and is_tied else wording.standing(figure)

    @cached_property
    def ranked(self) -> list[Figure]:
        """The deciding metric's figures, best first."""
        return sorted(self.figures(self.metric), key=lambda figure: figure.value, reverse=self.metric.kind != "error")

    @cached_property
    def models(self) -> list[str]:
        """Best first."""
        return list(dict.fromkeys([*(figure.model for figure in self.ranked), *self.folds[0].answers]))

    @cached_property
    def counts(self) -> wording.Counts:
        return wording.Counts.of([fold.truth for fold in self.folds])

    @property
    def notes(self) -> list[str]:
        """Who was left out and why, and which figures could be misread."""
        theirs = [f"{name}: {note}" for fold in self.folds for name, one in fold.answers.items() for note in one.notes]
        counts = self.counts.notes(self.nouns, self.folds[0].truth.feedback.has_ratings)
        return [*counts, *self.caveats, *dict.fromkeys(theirs)]

    @property
    def caveats(self) -> list[str]:
        """What a reader could misread: missing figures, and equal ones."""
        found = []
        if self.ranked and (unranked := self.models[len(self.ranked) :]):
            lack = "predicted ratings" if self.metric.kind == "error" else "lists"
            found.append(f"There is no {self.metric.label} for {wording.joined(unranked, 'or')}, for lack of {lack}.")
        if self.folds[0].truth.only_new_items:
            found.append(
                "Every listed item is new, so all are equally popular: novelty and popularity bias are left out, and "
                "the model popular does no better than chance."
            )
        if (placement := self.folds[0].truth.placement) in SHARED_METHODS:
            found.append(
                f"A model that has not learned {placement}, such as popular, answers it by "
                f"{SHARED_METHODS[placement]}. Such models score much alike."
            )
        return found

    @cached_property
    def measures(self) -> list[Measure]:
        """All that apply, at every cut-off, less those that the data or the split makes redundant or constant."""
        is_graded = any(len(grades := fold.truth.relevant.values) and np.ptp(grades) for fold in self.folds)
        omitted = [] if is_graded else ["graded_ndcg"]
        omitted += FROM_POPULARITY if self.folds[0].truth.only_new_items else ()
        omitted += ["diversity"] if self.folds[0].truth.placement == AUDIENCE else ()
        kinds = [one for one in MEASURES.values() if one.name not in omitted]
        wanted = {measure.name: measure for measure in (kind.at(k) for kind in kinds for k in sorted(self.cutoffs))}
        return [measure for measure in (wanted | {self.metric.name: self.metric}).values() if self.figures(measure)]

    @cached_property
    def groups(self) -> list[Segment]:
        return segments_of([fold.truth for fold in self.folds])

    def groups_by(self, by: str) -> list[Segment]:
        """Those that anybody counts in; none if that is a single one, which would only repeat the whole."""
        groups = [group for group in self.groups if group.by == by and self.figures(self.metric, group)]
        return groups if len(groups) > 1 else []

    def measure(self, name: str) -> Measure:
        return Measure.named(name, self.cutoffs[0], max(self.cutoffs))

    def figures(self, measure: Measure, *segment: Segment) -> list[Figure]:
        return self._calculator.figures(measure, *segment)

    def frame_of(self, measure: Measure, *segment: Segment) -> pl.DataFrame:
        return _frame(self.figures(measure, *segment))

    def value(self, model: str, metric: str | None = None) -> float:
        """One figure, such as `value("als", "recall@10")`; by default that of the deciding metric."""
        measure = self.metric if metric is None else self.measure(metric)
        values = {figure.model: figure.value for figure in self.figures(measure)}
        if model not in values:
            raise SettingError(
                f"There is no {measure.name} of {model!r}; these have one: {', '.join(values) or 'none'}."
            )
        return values[model]

    def seconds(self, model: str) -> dict[str, float | None]:
        """The mean time, in one fold, to train and to make every user's list."""
        times = {key: [getattr(fold.answers[model], key) for fold in self.folds] for key in TIMES}
        return {key: None if None in each else float(np.mean(each)) for key, each in times.items()}

    def to_frame(self) -> pl.DataFrame:
        """A row for each model and metric, with its 95% interval and its corrected test against the best."""
        times = [(model, *time) for model in self.models for time in self.seconds(model).items()]
        timed = [Figure(model, key, seconds) for model, key, seconds in times if seconds is not None]
        return _frame([*(figure for measure in self.measures for figure in self.figures(measure)), *timed])

    def table(self) -> pl.DataFrame:
        """A row for each model, best first, and a column for each metric."""
        wide = self.to_frame().pivot("metric", index="model", values="value")
        return pl.DataFrame({"model": self.models}).join(wide, on="model", how="left", maintain_order="left")

    def segments(self, *metrics: str) -> pl.DataFrame:
        """Figures for groups of users and of items; by default NDCG, recall, RMSE and the deciding metric."""
        names = metrics or (self.metric.name, "ndcg", "recall", "rmse")
        measures = {measure.name: measure for measure in map(self.measure, names)}.values()
        if any(measure.kind == "beyond accuracy" for measure in measures):
            raise SettingError("Segments take a metric of accuracy, such as ndcg, recall or rmse.")
        return pl.concat(
            self.frame_of(measure, group).select(
                pl.lit(group.by).alias("by"), pl.lit(group.name).alias("segment"), pl.all()
            )
            for measure in measures
            for group in self.groups
        )

    def curves(self) -> pl.DataFrame:
        """Precision and recall at cut-offs from 1 to the largest k."""
        cutoffs = np.unique(np.linspace(1, max(self.cutoffs), CURVE_POINTS).round().astype(int)).tolist()
        return pl.concat(
            self.frame_of(MEASURES[name].at(k)).with_columns(metric=pl.lit(name), k=k)
            for name in ("precision", "recall")
            for k in cutoffs
        )

    def per_user(self, metric: str | None = None) -> pl.DataFrame:
        """Each counted user's own value, for each model and fold; by default that of the deciding metric."""
        measure = self.metric if metric is None else self.measure(metric)
        if measure.name.startswith("coverage"):
            raise SettingError("Coverage belongs to all lists together, so a user has no value of it.")
        frames = [
            pl.DataFrame(terms._asdict()).select(
                pl.lit(figure.model).alias("model"), pl.lit(fold).alias("fold"), pl.all()
            )
            for figure in self.figures(measure)
            for fold, terms in enumerate(self._calculator.terms(figure.model, measure), 1)
        ]
        if not frames:
            raise SettingError(f"No model here has a {measure.name}.")
        sums = (
            pl.concat(frames)
            .group_by("model", "fold", "users", maintain_order=True)
            .sum()
            .filter(pl.col("weights") > 0)
        )
        values = sums["amounts"] / sums["weights"]
        users = self.folds[0].truth.users.values.gather(sums["users"])
        return sums.select("model", "fold", user=users, value=values.sqrt() if measure.name == "rmse" else values)

    def to_dict(self) -> dict[str, Any]:
        """The verdict, the protocol and all figures, as plain values."""
        return {
            "verdict": self.verdict,
            "advice": self.advice,
            "weaknesses": self.weaknesses,
            "best": self.best,
            "metric": self.metric.name,
            "models": {row.pop("model"): row for row in self.table().to_dicts()},
            "figures": self.to_frame().to_dicts(),
            "segments": self.segments().to_dicts(),
            "counts": asdict(self.counts),
            "notes": self.notes,
            "protocol": self.protocol,
        }

    def to_json(self) -> str:
        """What `recblend evaluate --json` prints."""
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def __repr__(self) -> str:
        width = max(map(len, self.models))
        rows = [f"{one.model:<{width}}  {wording.with_margin(one)}  {self.standing(one)}" for one in self.ranked]
        return "\n".join([self.verdict, self.advice, "", f"{'':<{width}}  {self.metric.label}", *rows, "", *self.notes])

    @cached_property
    def _calculator(self) -> Calculator:
        return Calculator(self.data, self.folds)


def _frame(figures: Iterable[Figure]) -> pl.DataFrame:
    return pl.DataFrame([vars(figure) for figure in figures], FIGURE_COLUMNS)
