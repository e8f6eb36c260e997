"""recblend: collaborative and content-based filtering, blended, explained and served."""

from importlib import import_module
from typing import Any

from recblend.errors import DataError, LimitError, ModelFileError, RecblendError, RecblendWarning, SettingError
from recblend.forking import guard_forks
from recblend.storage.names import MODELS

guard_forks()

# Loaded on first use, so that importing recblend costs next to nothing. Type checkers read __init__.pyi.
_LAZY = {
    "load": "data.loading",
    "Reading": "data.reading.options",
    "Query": "data.reading.locations",
    "Dataset": "data.dataset",
    "Model": "scoring.protocol",
    "Scorer": "scoring.protocol",
    "item_feature": "ranking.features",
    "request_feature": "ranking.features",
    "Recommender": "recommender",
    "train": "recommender",
    "Cluster": "cluster",
    "evaluate": "workflows.evaluating",
    "tune": "workflows.tuning",
} | {path.partition(":")[2]: path.partition(":")[0] for path in MODELS.values()}

__all__ = ["DataError", "LimitError", "ModelFileError", "RecblendError", "RecblendWarning", "SettingError"]
__all__ += ["metrics", *_LAZY]


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("recblend.evaluation.metrics")
    if name == "__version__":
        return import_module("importlib.metadata").version("recblend")
    if name not in _LAZY:
        raise AttributeError(f"module 'recblend' has no attribute {name!r}")
    return getattr(import_module(f"recblend.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
