"""A connection to Dask, with the jobs that can run on it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from operator import call
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from recblend.cluster.connecting import LOCAL, connected
from recblend.data.aliases import IdsLike, TablesLike
from recblend.data.dataset import Dataset, Validation
from recblend.data.reading.sources import sources_in
from recblend.kernels import pool
from recblend.recommender import Recommender
from recblend.storage.atomic import PathLike, check_output
from recblend.storage.model_file import write_model
from recblend.storage.specs import ModelLike, read_spec

if TYPE_CHECKING:
    from distributed import Client

    from recblend.cluster.tasks import Tasks
    from recblend.workflows.comparison import Mapper
    from recblend.workflows.evaluating import Evaluation, ModelsLike
    from recblend.workflows.tuning import Tuning


class Cluster:
    """Runs jobs on Dask. `address` is "local", a scheduler's address, or a `distributed.Client`.

    Use it in a `with` block. `threads` caps those of each worker or, for "local", those of all workers together.
    """

    def __init__(self, address: str | Client = LOCAL, *, threads: int | None = None) -> None:
        self._threads, self._exits = threads, ExitStack()
        with pool.threads(threads):
            self.client = self._exits.enter_context(connected(address))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends a local cluster. Any other stays as it is."""
        self._exits.close()

    def train(
        self,
        interactions: Dataset | TablesLike,
        model: ModelLike = "auto",
        *,
        output: PathLike | None = None,
        split: Validation | None = None,
        seed: int | None = None,
        **loading: Any,
    ) -> Recommender:
        """From a `Dataset`, or from what `load` takes, with its options. The workers read Parquet themselves.

        With `output` the model is saved there, and the histories wait beside it rather than in the temporary folder.
        """
        from recblend.cluster.training import train_on

        settings, scratch = read_spec(model), None if output is None else Path(output).resolve().parent
        if output is not None:
            sources = [
                *sources_in(interactions),
                *sources_in(loading.get("items")),
                loading.get("user_features"),
                model,
            ]
            check_output(output, [source for source in sources if isinstance(source, str | Path)])
        trained = train_on(self._tasks(), interactions, settings, scratch, loading, split=split, seed=seed)
        if output is not None:
            write_model(trained, trained.data.n_items, output, compact=False)  # It may be too large to unpack.
        return trained

    def recommend(
        self,
        model: Recommender | PathLike,
        output: PathLike,
        users: IdsLike | None = None,
        k: int | None = None,
        **options: Any,
    ) -> int:
        """Writes lists as a folder of Parquet parts, and returns the number of rows.

        Takes the options of `Recommender.recommend`.
        """
        from recblend.cluster.recommending import write_parts

        return write_parts(self._tasks(), _recommender(model), output, options | {"users": users, "k": k})

    def recommend_in_batches(
        self, model: Recommender | PathLike, users: IdsLike | None = None, k: int | None = None, **options: Any
    ) -> Iterator[pl.DataFrame]:
        """The same lists, brought back to this process in order."""
        from recblend.cluster.recommending import frames

        return frames(self._tasks(), _recommender(model), options | {"users": users, "k": k})

    def audience(self, model: Recommender | PathLike, items: IdsLike, k: int = 10, **options: Any) -> pl.DataFrame:
        """`Recommender.audience`, with the items shared among the workers."""
        from recblend.cluster.recommending import audience

        return audience(self._tasks(), _recommender(model), items, k, **options)

    def evaluate(self, data: Dataset, models: ModelsLike = "auto", **options: Any) -> Evaluation:
        """`recblend.evaluate`, with its folds side by side."""
        from recblend.workflows.evaluating import evaluate

        return evaluate(data, models, **options, map=_mapper(self._tasks()))

    def tune(self, data: Dataset, model: ModelLike, **options: Any) -> Tuning:
        """`recblend.tune`, by default with as many trials at a time as the workers have threads."""
        from recblend.workflows.tuning import tune

        tasks = self._tasks()
        options.setdefault("at_once", tasks.slots)
        return tune(data, model, **options, map=_mapper(tasks))

    def _tasks(self) -> Tasks:
        from recblend.cluster.tasks import Tasks

        return Tasks(self.client, self._threads)


def _recommender(model: Recommender | PathLike) -> Recommender:
    return model if isinstance(model, Recommender) else Recommender.load(model)


def _mapper(tasks: Tasks) -> Mapper:
    """The work holds the data, so it is sent once however many rounds ask for it."""
    sent: dict[Callable[[Any], Any], Any] = {}

    def run_each(work: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
        if work not in sent:
            sent[work] = tasks.share(work)
        return tasks.in_order(call, sent[work], jobs)

    return run_each
