"""From a model file and a store to something that is ready to answer."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from recblend.recommender import Recommender
from recblend.server.answers import Question, lists_job, predictions_job, similar_job
from recblend.server.changes import Change, Digest, first_mark
from recblend.server.live import FOLD_EVERY, Live, folded
from recblend.server.logs import log
from recblend.server.messages import Asking, Pair, SimilarQuery
from recblend.server.store import Store

BATCH_SIZES = 2, 32  # Some products have another kernel for many rows.


def started(model: Path, store: Store) -> Live:
    """The model, with every stored change that it was not trained on."""
    recommender, identity = Recommender.load(model), store.identity()
    mark = recommender.data.mark or first_mark(identity, recommender.data.users, recommender.data.items)
    if mark.store != identity:
        log.warning("The model was trained with another store than %s. Is --store right?", store.name)
        mark = replace(mark, store=identity, position=0)
    recommender = replace(recommender, data=replace(recommender.data, mark=mark))
    _rehearse(recommender)
    settled = store.latest_once() // FOLD_EVERY * FOLD_EVERY
    recent: list[Change] = []

    def earlier() -> Iterator[list[Change]]:
        for run in store.changes(mark.position):
            recent.extend(change for change in run if change.position > settled)
            yield [change for change in run if change.position <= settled]

    live = Live(folded(recommender, Digest.of(earlier())))
    live.apply(recent)
    if live.needs_folding:
        live = advanced(live, live.due_changes())
        live.apply(recent)
    return primed(live)


def advanced(live: Live, changes: list[Change]) -> Live:
    """A new one, with these of its changes folded in and none on top. Any thread may call this."""
    return primed(Live(folded(live.recommender, Digest.of([changes])), live.shelf))


def primed(live: Live) -> Live:
    """Scorers build tables on first use, which no request should wait for."""
    if live.data.n_users:
        _ask(live, user=live.data.users.values[int(live.data.histories.lengths.argmax())])
    return live


def _rehearse(recommender: Recommender) -> None:
    """Does once, on a copy, everything that a request can ask for, so that all kernels are compiled."""
    data = recommender.data
    user, item = str(data.users.values[int(data.histories.lengths.argmax())]), str(data.items.values[0])
    live = Live(recommender)
    facts = {name: value for name, value in live.shelf.cards([0], True)[0]["details"].items() if isinstance(value, str)}
    changes = [Change("event", 0, user, item, None, 1.0, 0.0), Change("put item", 0, item=item, facts=facts)]
    live.apply([change._replace(position=live.position + 1 + place) for place, change in enumerate(changes)])
    _ask(live, user=user)
    live = advanced(live, live.recent)
    for asker in {"user": user}, {"history": [item]}, {}:
        _ask(live, **asker, k=2, explain=True, diversity=0.5, exclude=[item])
    for size in BATCH_SIZES:
        lists_job(live, [Question.of(Asking(user=user), data.feedback)] * size)()
    similar_job(live, item, SimilarQuery())()
    if recommender.biases is not None:
        predictions_job(live, [Pair(user=user, item=item), Pair(user=user, item=f"not {item}")])()


def _ask(live: Live, **fields: object) -> None:
    lists_job(live, [Question.of(Asking.model_validate(fields), live.data.feedback)])()
