"""Accuracy against the weight of content in a blend, for the report."""

from dataclasses import replace

import numpy as np
import polars as pl

from recblend.data.bounds import bounded
from recblend.data.splits import Cut
from recblend.evaluation.measures import MEASURES, Measure
from recblend.evaluation.statistics import Estimate
from recblend.hybrids.weighted import Weighted, WeightedScorer
from recblend.hybrids.weights import RankingTrial
from recblend.kernels import pool
from recblend.recommender import Recommender
from recblend.report.charts import WeightCurve
from recblend.workflows.comparison import Comparison

SHARES = np.linspace(0, 1, 11)


def weight_curve(comparison: Comparison, cut: Cut, metric: Measure, k: int) -> WeightCurve | None:
    """For the first weighted hybrid among the models or, where there is content, the default one."""
    models = {name: one.model if isinstance(one, Recommender) else one for name, one in comparison.models.items()}
    blends = ((name, one) for name, one in models.items() if isinstance(one, Weighted) and len(one.members) > 1)
    evaluated, model = next(blends, (None, Weighted()))
    if evaluated is None and not cut.train.catalogue.has_content:
        return None
    measure = metric if metric.kind == "accuracy" else MEASURES["ndcg"].at(k)
    with pool.threads(comparison.threads):
        scorer: WeightedScorer = model.fit(bounded(cut.train))
        known = replace(cut, held_out=cut.held_out.take(slice(0, cut.train.n_users)))
        trial = RankingTrial.of(scorer.members, known, model.normalise, measure.k)
    if not (count := len(trial.questions.users)):
        return None
    names = [member.model.name for member in model.members]
    varied = max(range(len(names)), key=lambda place: (names[place].startswith("content"), place))
    others = np.delete(scorer.for_scores.weights, varied) + 1e-9
    rows = []
    for share in SHARES:
        weights = np.insert(others / others.sum() * (1 - share), varied, share)
        values = measure.of_hits(trial.hits(replace(scorer.for_scores, weights=tuple(weights))), measure.k)
        estimate = Estimate.of_ratio(np.arange(count, dtype=np.int32), values, np.ones(count), count, is_share=True)
        rows.append((float(share), estimate.value, *estimate.interval()))
    points = pl.DataFrame(rows, dict.fromkeys(("weight", "value", "low", "high"), pl.Float64), orient="row")
    rest = " + ".join(name for place, name in enumerate(names) if place != varied)
    return WeightCurve(points, measure.label, names[varied], rest, evaluated, scorer.for_scores.weights[varied])
