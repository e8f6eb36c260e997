"""Compares models on data that they have not seen."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from recblend.data.aliases import TablesLike
from recblend.data.dataset import Dataset
from recblend.data.loading import AS_IT_COMES, Reading, dataset_of, read_events
from recblend.data.reading.frames import FRAME_NAME, MATRIX_NAME
from recblend.data.reading.locations import without_password
from recblend.data.summary import Summary
from recblend.errors import DataError, SettingError
from recblend.evaluation.measures import Measure
from recblend.evaluation.placements import AUDIENCE
from recblend.evaluation.results import Results
from recblend.evaluation.truth import events_table
from recblend.evaluation.wording import unused_rows
from recblend.models.popular import Popular
from recblend.progress import bar
from recblend.recommender.facade import Recommender, seeded
from recblend.rules import Config, PlacementSpec
from recblend.scoring.protocol import Model
from recblend.scoring.topk import checked_k
from recblend.storage.atomic import PathLike, check_output, replacing
from recblend.storage.specs import ModelLike, read_spec, spec_of
from recblend.workflows.comparison import FOR_YOU, Comparison, Mapper
from recblend.workflows.plans import EvaluationSplit, GivenTest, plan_of
from recblend.workflows.trained_models import with_shared_past

MODEL_FILE_ENDING = ".recblend"

type Compared = ModelLike | Recommender
type ModelsLike = Compared | Sequence[Compared] | Mapping[str, Compared]


def evaluate(
    data: Dataset,
    models: ModelsLike = "auto",
    *,
    split: EvaluationSplit | None = None,
    folds: int = 1,
    steps: int | None = None,
    placement: str = "for-you",
    config: PathLike | None = None,
    k: int | Iterable[int] = 10,
    metric: str | None = None,
    test: Dataset | TablesLike | None = None,
    answers: Mapping[str, TablesLike] | None = None,
    seed: int | None = None,
    threads: int | None = None,
    reading: Reading = AS_IT_COMES,
    map: Mapper = map,
) -> Evaluation:
    """Trains each model on part of the data, and judges it on the rest. Popularity is always among them.

    - `models`: one model, a list, or a dictionary that names them; each is an object, a name or a TOML file. With
      trained `Recommender`s or their files, `data` is the test.
    - `split`, `folds`: how data is held out, and how many times. "replay" feeds the end of the log to the models in
      `steps` updates, and asks them before each.
    - `placement`: a built-in one, "audience", or one that the file `config` names.
    - `k`, `metric`: the lengths of list that are measured, and the metric that decides which model is best.
    - `test`: your own test data. Nothing is then held out, and all of `data` trains.
    - `answers`: tables of lists or predictions that other tools made, by name.
    - `map`: runs the folds, as the built-in `map` does.
    """
    data, cutoffs = seeded(data, seed), _cutoffs(k)
    compared, spec = _named(models, answers or {}), _placement(placement, config)
    question = AUDIENCE if placement == AUDIENCE else spec.kind
    trained = {name: model for name, model in compared.items() if isinstance(model, Recommender)}
    if test is None and not trained:
        plan = plan_of(data, split, folds, steps, question)
    elif (split, folds, steps, question) != (None, 1, None, "for-you"):
        raise SettingError(
            "With test data or a trained model nothing is cut, so leave out the split, the folds and the placement."
        )
    else:
        past = None if test is None else data
        if trained:
            trained, past = with_shared_past(trained, past)
        assert past is not None
        test = data if test is None else test if isinstance(test, Dataset) else _test_data(test, reading, past)
        plan = GivenTest(seeded(past, seed), test)
    if answers and (folds != 1 or split == "replay"):
        raise SettingError("Another tool's answers are for one cut of the data, so leave out the folds or the replay.")
    if answers and question == AUDIENCE:
        raise SettingError("Another tool's answers are lists of items, and an audience is a list of users.")
    deciding = deciding_measure(metric, cutoffs, plan.data)
    if deciding.kind == "error" and question != "for-you":
        raise SettingError(f"A placement is judged by its lists, so {metric} cannot decide. Try ndcg.")
    comparison = Comparison(plan, compared | trained, answers or {}, reading, max(cutoffs), threads, spec)
    done = []
    with bar("Folds", plan.fold_count) as advance:
        for steps_done in map(comparison.run, range(plan.fold_count)):
            done += steps_done
            advance()
    results = Evaluation(plan.data, tuple(done), cutoffs, deciding, comparison)
    return _decided(results, may_switch=metric is None)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Results):
    """What `evaluate` returns. It prints as a table, with the verdict and the advice."""

    comparison: Comparison

    @property
    def protocol(self) -> dict[str, Any]:
        plan, truth, models = self.comparison.plan, self.folds[0].truth, self.comparison.models
        feedback, spec = truth.feedback, self.comparison.placement
        return {
            "data": self.data.description,
            "files": _files_of(self.data),
            "test_files": _files_of(plan.test) if isinstance(plan, GivenTest) else [],
            "unused_rows": unused_rows(self.data),
            "split": plan.split,
            "placement": AUDIENCE if truth.placement == AUDIENCE else spec.name,
            "held_out": str(plan),
            "folds": plan.fold_count,
            "steps": len(self.folds) if plan.split == "replay" else None,
            "seed": self.data.seed,
            "liked": feedback.liked if feedback.has_ratings else None,
            "k": list(self.cutoffs),
            "models": {
                name: spec_of(one.model if isinstance(one, Recommender) else one) for name, one in models.items()
            },
            "version": version("recblend"),
        }

    def report(self, path: PathLike) -> None:
        """Writes one HTML page that needs no network."""
        from recblend.report.page import page
        from recblend.workflows.weight_curve import weight_curve

        check_output(path)
        cut, truth = self.comparison.cut(0)
        has_curve = truth.placement == "for-you" and self.comparison.plan.split != "replay"
        html = page(self, cut, weight_curve(self.comparison, cut, self.metric, self.cutoffs[0]) if has_curve else None)
        with replacing(path) as file:
            file.write(html.encode())

    def split_tables(self) -> dict[str, pl.DataFrame]:
        """The first fold, for another tool: `train`, `test` and, where needed, `history`, `context` or `candidates`."""
        cut, truth = self.comparison.cut(0)
        data = cut.train
        tables = {
            "train": events_table(data.histories, data.users, data.items, data.feedback),
            "test": events_table(truth.held_out, truth.users, truth.items, truth.feedback),
        }
        if truth.placement == AUDIENCE:
            tables["test"] = tables["test"].rename({"user": "item", "item": "user"})
        if truth.context is not None:
            tables["context"] = events_table(truth.context, truth.users, truth.items, truth.feedback)["user", "item"]
        if cut.known is not data.histories and len(cut.known.items):
            tables["history"] = events_table(cut.known, data.users, data.items, data.feedback)
        if cut.candidates is not None:
            tables["candidates"] = pl.DataFrame({"item": data.items.values.filter(cut.candidates)})
        return tables

    def _repr_html_(self) -> str:
        from recblend.report.rendering import rendered

        return rendered("notebook.html", self)


def deciding_measure(metric: str | None, cutoffs: tuple[int, ...], data: Dataset) -> Measure:
    measure = Measure.named(metric or "ndcg", cutoffs[0], max(cutoffs))
    if measure.kind == "beyond accuracy":
        raise SettingError(f"More {metric} is not always better, so it cannot decide. Try ndcg, recall or rmse.")
    if measure.kind == "error" and not data.feedback.has_ratings:
        raise SettingError(f"{metric} judges predicted ratings, and the data has no ratings. Try ndcg.")
    return measure


def name_of(source: Any) -> str:
    if isinstance(source, Model | Recommender):
        return (source if isinstance(source, Model) else source.model).name
    return Path(source).stem if isinstance(source, str | Path) else str(source)


def named(sources: Iterable[Any]) -> dict[str, Any]:
    """The second of one name gets a number."""
    names: dict[str, Any] = {}
    for source in sources:
        names[_unused(name_of(source), names)] = source
    return names


def _unused(name: str, taken: Mapping[str, Any]) -> str:
    return next(one for one in (name, *(f"{name} {n}" for n in range(2, len(taken) + 2))) if one not in taken)


def _named(models: Any, answers: Mapping[str, Any]) -> dict[str, Model | Recommender]:
    if not isinstance(answers, Mapping):
        raise SettingError("answers is a dictionary that names each table, such as {'today': 'lists.csv'}.")
    given = models if isinstance(models, Mapping) else named(models if isinstance(models, list | tuple) else [models])
    compared = {str(name): _model_of(source) for name, source in given.items()}
    if twice := compared.keys() & answers.keys():
        raise SettingError(f"'{twice.pop()}' names both a model and a table of answers. Rename one.")
    if not any(name_of(model) == Popular.name for model in compared.values()):
        compared[_unused(Popular.name, {**compared, **answers})] = Popular()
    return compared


def _model_of(source: Any) -> Model | Recommender:
    if isinstance(source, str | Path) and Path(source).suffix == MODEL_FILE_ENDING:
        return Recommender.load(source)
    return source if isinstance(source, Recommender) else read_spec(source)


def _test_data(source: Any, reading: Reading, train: Dataset) -> Dataset:
    """Its ratings are on the training data's scale, even if all of them are 1."""
    events = read_events(source, reading)
    if not len(events.items):
        raise DataError("The test data has no usable rows.")
    ratings = events.values if events.has_ratings and train.feedback.has_ratings else None
    test = dataset_of(events, liked=None if ratings is None else float(ratings.min()))
    return (
        replace(test, summary=Summary(files=(without_password(str(source)),)))
        if isinstance(source, str | Path)
        else test
    )


def _files_of(data: Dataset) -> list[str]:
    names = (*data.summary.files, *data.summary.other_files)
    return [name for name in names if name not in (FRAME_NAME, MATRIX_NAME)]


def _cutoffs(k: int | Iterable[int]) -> tuple[int, ...]:
    given: list[Any] = list(k) if isinstance(k, Iterable) and not isinstance(k, str) else []
    given = given or [k]
    return tuple(dict.fromkeys(checked_k(one) for one in given))


def _placement(name: str, config: PathLike | None) -> PlacementSpec:
    """An audience has no rules."""
    return FOR_YOU if name == AUDIENCE else (Config() if config is None else Config.read(config)).placement(name)


def _decided(results: Evaluation, may_switch: bool) -> Evaluation:
    """Unless a metric was asked for, ratings decide where only popularity has lists to judge."""
    rmse = results.measure("rmse")
    if may_switch and len(results.ranked) < 2 and results.figures(rmse):
        return replace(results, metric=rmse)
    if not results.ranked and results.metric.kind == "error":
        raise SettingError(f"None of the models predicts ratings, so {results.metric.name} cannot decide. Try ndcg.")
    if not results.ranked:
        raise DataError(f"No user can be judged. {' '.join(results.notes)} Try another split or a lower --liked.")
    return results
