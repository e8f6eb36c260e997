# Written by docs/make_api.py.
from collections import abc
from typing import Any

from recblend.auto.model import Auto as _Auto
from recblend.cluster.facade import Cluster as Cluster
from recblend.data.dataset import Dataset as Dataset
from recblend.data.loading import load as load
from recblend.data.reading.locations import Query as Query
from recblend.data.reading.options import Reading as Reading
from recblend.errors import DataError as DataError
from recblend.errors import LimitError as LimitError
from recblend.errors import ModelFileError as ModelFileError
from recblend.errors import RecblendError as RecblendError
from recblend.errors import RecblendWarning as RecblendWarning
from recblend.errors import SettingError as SettingError
from recblend.evaluation import metrics as metrics
from recblend.hybrids.cascade import Cascade as Cascade
from recblend.hybrids.meta_level import MetaLevel as MetaLevel
from recblend.hybrids.mixed import Mixed as _Mixed
from recblend.hybrids.switching import Switching as Switching
from recblend.hybrids.two_step import TwoStep as TwoStep
from recblend.hybrids.weighted import Weighted as _Weighted
from recblend.models.als import ALS as ALS
from recblend.models.bias import Bias as Bias
from recblend.models.content import Content as _Content
from recblend.models.content_ridge import ContentRidge as ContentRidge
from recblend.models.ease import EASE as EASE
from recblend.models.fm import FM as FM
from recblend.models.graph_filter import GraphFilter as GraphFilter
from recblend.models.item_knn import ItemKNN as ItemKNN
from recblend.models.likelihood_knn import LikelihoodKNN as LikelihoodKNN
from recblend.models.mf import MF as MF
from recblend.models.popular import Popular as Popular
from recblend.models.popular import Trending as Trending
from recblend.models.rp3 import RP3 as RP3
from recblend.models.sasrec.model import SASRec as SASRec
from recblend.models.sequence import Sequence as Sequence
from recblend.models.session_knn import SessionKNN as SessionKNN
from recblend.models.slim import SLIM as SLIM
from recblend.models.svd import SVD as SVD
from recblend.models.temporal_popularity import TemporalPopularity as TemporalPopularity
from recblend.models.topics import Topics as Topics
from recblend.models.user_knn import UserKNN as UserKNN
from recblend.ranking.features import item_feature as item_feature
from recblend.ranking.features import request_feature as request_feature
from recblend.recommender.facade import Recommender as Recommender
from recblend.recommender.facade import train as train
from recblend.scoring.protocol import Model as Model
from recblend.scoring.protocol import Scorer as Scorer
from recblend.workflows.evaluating import evaluate as evaluate
from recblend.workflows.tuning import tune as tune

__version__: str

class Auto(_Auto):
    def __init__(
        self,
        shortlist: int = ...,
        lists: int = ...,
        members: abc.Sequence[Any] = ...,
        effort: Any = ...,
        focus: float = ...,
        features: abc.Sequence[Any] = ...,
    ) -> None: ...

class Mixed(_Mixed):
    def __init__(
        self,
        members: abc.Sequence[Any] = ...,
        places: int = ...,
    ) -> None: ...

class Weighted(_Weighted):
    def __init__(
        self,
        members: abc.Sequence[Any] = ...,
        normalise: Any = ...,
        user_ramp: float = ...,
        item_ramp: float = ...,
        learn: bool = ...,
        learn_ramps: bool = ...,
    ) -> None: ...

class Content(_Content):
    def __init__(
        self,
        mode: Any = ...,
        columns: abc.Sequence[Any] = ...,
        numbers: bool = ...,
        balanced: bool = ...,
        values: Any = ...,
    ) -> None: ...
