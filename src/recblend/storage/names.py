"""The closed table of models: what `--model`, a TOML spec and a model file can name."""

from difflib import get_close_matches
from importlib import import_module
from typing import TYPE_CHECKING

from recblend.errors import SettingError

if TYPE_CHECKING:
    from recblend.scoring.protocol import Model

# Paths, not classes, so that `--help` and `import recblend` load no model.
MODELS = {
    "auto": "auto.model:Auto",
    "popular": "models.popular:Popular",
    "trending": "models.popular:Trending",
    "bias": "models.bias:Bias",
    "user-knn": "models.user_knn:UserKNN",
    "item-knn": "models.item_knn:ItemKNN",
    "svd": "models.svd:SVD",
    "mf": "models.mf:MF",
    "als": "models.als:ALS",
    "ease": "models.ease:EASE",
    "slim": "models.slim:SLIM",
    "rp3": "models.rp3:RP3",
    "graph-filter": "models.graph_filter:GraphFilter",
    "sequence": "models.sequence:Sequence",
    "session-knn": "models.session_knn:SessionKNN",
    "sasrec": "models.sasrec.model:SASRec",
    "likelihood-knn": "models.likelihood_knn:LikelihoodKNN",
    "temporal-popularity": "models.temporal_popularity:TemporalPopularity",
    "topics": "models.topics:Topics",
    "content": "models.content:Content",
    "content-ridge": "models.content_ridge:ContentRidge",
    "fm": "models.fm:FM",
    "weighted": "hybrids.weighted:Weighted",
    "switching": "hybrids.switching:Switching",
    "two-step": "hybrids.two_step:TwoStep",
    "mixed": "hybrids.mixed:Mixed",
    "cascade": "hybrids.cascade:Cascade",
    "meta-level": "hybrids.meta_level:MetaLevel",
}


def model_class(name: object) -> type[Model]:
    if not isinstance(name, str) or name not in MODELS:
        close = get_close_matches(str(name).lower(), MODELS, 1)
        hint = f"Did you mean '{close[0]}'? " if close else ""
        raise SettingError(f"There is no model named {name!r}. {hint}The models are: {', '.join(MODELS)}.")
    module, _, kind = MODELS[name].partition(":")
    return getattr(import_module(f"recblend.{module}"), kind)
