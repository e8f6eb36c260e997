"""From a model file and a store to something that is ready to answer."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from recblend.data.dataset import Dataset, StoreMark
from recblend.errors import RecblendError
from recblend.recommender import Recommender
from recblend.rules import Config
from recblend.server.answers import audience_job, predictions_job
from recblend.server.changes import Digest, first_mark, puts_after
from recblend.server.lineage import sample_of
from recblend.server.list_messages import ListBody, Pair
from recblend.server.list_requests import ListRequest, Page
from recblend.server.listing import lists_job
from recblend.server.live import USER_KINDS, Live, count_due
from recblend.server.logs import log
from recblend.server.precedence import Files, Puts, outdated_in_training, standing_puts
from recblend.server.served import Served
from recblend.server.snapshots import read_snapshot
from recblend.server.store import Change, Store, StoreDownError
from recblend.server.store.rows import ITEM_KINDS, Origin

BATCH_SIZES = 2, 32  # Some products have another kernel for many rows.

_compiled: set[str] = set()  # the versions of models whose kernels this process has run

type Origins = dict[int, dict[str, Origin]]


def started(model: Path, store: Store) -> Live:
    return caught_up(read_snapshot(model), store)


def caught_up(recommender: Recommender, store: Store, updates_store: bool = True) -> Live:
    """The model, with every stored change that it was not trained on."""
    served = Served.of(recommender, _mark_in(store, recommender.data))
    if recommender.version not in _compiled:
        _compile_kernels(served)
        _compiled.add(recommender.version)
    read_to, trained = served.position, served.trained

    # All rows of items and users are read, since the training files may have overtaken any of their cells.
    changes, item_position = store.news(0, ITEM_KINDS)
    items = Digest.of([changes]).items
    puts, item_origins = _standing(items, Files.of(trained, "item"), read_to)
    served = served.with_items(
        puts, {item: row for item, row in items.items() if row.position > read_to}, item_position
    )
    earlier_users = Digest.of(store.changes(0, ["put user"])).users if read_to else {}
    digest, recent = _folded_and_recent(store, read_to)
    puts, user_origins = _standing(earlier_users | digest.users, Files.of(trained, "user"), read_to)

    live = Live(primed(served.with_digest(digest, {user: puts[user] for user in digest.users if user in puts})))
    live.apply(recent)
    if not updates_store:
        return live
    with suppress(StoreDownError):  # Reads can go on from a store that takes no writes.
        store.set_origins(item_origins | user_origins)
        if store.file:
            store.keep_sample(sample_of(trained))
    return live


def _mark_in(store: Store, data: Dataset) -> StoreMark:
    identity = store.identity()
    mark = data.mark or first_mark(identity, data.users, data.items)
    if mark.store != identity:
        return replace(mark, store=identity, position=0)
    if mark.position > store.latest_once():
        log.warning("The store %s is older than the model. Repeat any deletions since its backup.", store.name)
    return mark


def _standing(rows: dict[str, Change], files: Files, read_to: int) -> tuple[Puts, Origins]:
    """The puts that a model lacks, given how far it read the store, and what it shows of the others."""
    if not read_to:
        return standing_puts(rows, files)
    return puts_after(rows, read_to), outdated_in_training(rows, files, read_to)


def _folded_and_recent(store: Store, after: int) -> tuple[Digest, list[Change]]:
    """The changes that a running server would have folded in, and those that it would have on top."""
    recent: list[Change] = []

    def folded() -> Iterator[list[Change]]:
        for run in store.changes(after, USER_KINDS):
            recent.extend(run)
            count = count_due(recent)
            yield recent[:count]
            del recent[:count]

    return Digest.of(folded()), recent


def primed(served: Served, pages: Iterable[Page] = ()) -> Served:
    """Scorers and rules build tables on first use, which no request should wait for."""
    live = Live(served)
    _ = served.authors
    user, item = _busiest_user(served), str(served.view.ids[0])
    for page in dict.fromkeys([Page(), *pages]):
        context = (item,) if page.spec.needs_context else None
        with suppress(RecblendError):  # The request that has this mistake is told.
            lists_job(live, [ListRequest((replace(page, context=context),), user)])()
    return served


def _compile_kernels(served: Served) -> None:
    """Does once, on a copy, everything that a request can ask for."""
    user, item = _busiest_user(served), str(served.view.ids[0])
    facts = {name: cell for name, cell in served.view.cards([0], True)[0]["details"].items() if isinstance(cell, str)}
    live = Live(served)
    live.apply([Change("event", served.position + 1, user, item, None, 1.0, 0.0)])
    lists_job(live, [_request(user=user)])()
    live.move_to(served.with_changes(live.recent).with_items({f"not {item}": facts}, {}, live.position))
    for who in {"user": user}, {"history": [item]}, {}:
        lists_job(live, [_request(**who, k=2, explain=True, diversity=0.5, exclude=[item])])()
    for name in Config().names:
        context = [item] if Config().placement(name).needs_context else None
        lists_job(live, [_request(user=user, placement=name, context=context, pin={item: 2})])()
    caps = dict.fromkeys(served.data.catalogue.filter_columns[:1], 2)
    lists_job(live, [_request(user=user, filter="1 = 1", boost={"1 = 1": 2}, at_most=caps)])()
    for size in BATCH_SIZES:
        lists_job(live, [_request(user=user)] * size)()
    with suppress(RecblendError):  # The item may have been deleted.
        audience_job(live, item, 1)()
    if served.recommender.biases is not None:
        predictions_job(live, [Pair(user=user, item=item), Pair(user=user, item=f"not {item}")])()


def _busiest_user(served: Served) -> str:
    return str(served.trained.users.values[int(served.trained.histories.lengths.argmax())])


def _request(**fields: object) -> ListRequest:
    return ListRequest.of_body(ListBody.model_validate(fields), Config())
