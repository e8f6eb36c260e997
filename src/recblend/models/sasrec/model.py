"""SASRec (Kang and McAuley, 2018), trained with a sampled softmax and with item content."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from recblend.data.dataset import Dataset
from recblend.errors import DataError, SettingError, import_extra
from recblend.models.sasrec.scorer import NextItems
from recblend.scoring.protocol import Model
from recblend.scoring.settings import setting

if TYPE_CHECKING:
    from recblend.models.sasrec.training import Task

LOWEST_RATE = 1e-6
GOING_ON_RATE = 0.2  # of the learning rate. Full steps would undo what averaging the weights has gained.


@dataclass(frozen=True)
class SASRec(Model):
    """A causal transformer reads the latest events and predicts the next. Training needs the extra `neural`."""

    name = "sasrec"
    factors: int = setting(64, "Length of an item's vector", 1, 1024, (32, 128), True)
    blocks: int | None = setting(None, "Layers of attention; by default from the data", 1, 16, (1, 3))
    positions: int | None = setting(None, "Latest events that it reads; by default from the data", 2, 1024)
    dropout: float | None = setting(
        None, "Share of activations dropped in training; by default from the data", 0, 0.9, (0.0, 0.6)
    )
    epochs: int | None = setting(None, "Most passes over the events; by default from the data", 1, 10_000)
    learning_rate: float = setting(0.005, "Size of Adam's steps", LOWEST_RATE, 0.1, (0.001, 0.01), True)
    negatives: int | None = setting(None, "Items drawn to stand for the catalogue; by default from the data", 1, 65_536)
    head: int = setting(50_000, "Only this many of the most frequent items get a vector of their own", 1)
    content: bool = setting(True, "Whether an item's features add to its vector")
    values: Literal["positive", "seen"] = setting(
        "positive", "Which events count: the likes, or all", search=("positive", "seen")
    )

    def fit(self, data: Dataset) -> NextItems:
        return self._task(data).fit()

    def fit_from(self, earlier: NextItems, data: Dataset, epochs: int = 2) -> NextItems:
        """Goes on for a few epochs from this model's fit on part of the same data, such as a validation fold.

        What that fit has seen stays in the result, so neither may be judged on it.
        """
        if earlier.vectors.shape != (data.n_items, self.factors):
            raise SettingError("sasrec can go on only from a fit with the same items and factors.")
        blocks, positions = earlier.transformer.distance_bias.shape
        rate = max(self.learning_rate * GOING_ON_RATE, LOWEST_RATE)
        model = replace(self, blocks=blocks, positions=positions, epochs=epochs, learning_rate=rate)
        return model._task(data).fit_from(earlier)

    def _task(self, data: Dataset) -> Task:
        if not data.has_times:
            raise DataError("The model 'sasrec' needs times, and the data has none. Try 'als'.")
        return import_extra("recblend.models.sasrec.training", "neural").Task.of(self, data)
