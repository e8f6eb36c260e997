"""The rows of the change log, and what can be written to it."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

type Kind = Literal[
    "event",
    "put item",
    "update item",  # from a feed: it leaves a deleted item deleted, and no read waits for it
    "delete item",
    "put user",
    "delete user",
    "merge guest",  # the guest's events have been stored again under a user, so the guest is forgotten
]
ITEM_KINDS: tuple[Kind, ...] = "put item", "update item", "delete item"
FORGETTING_KINDS: tuple[Kind, ...] = "delete user", "merge guest"

# Where a put cell came from: the position of its put, and a checksum of what the training files held for that cell
# at the time (None if that is not known). `server.precedence` explains their use.
type Origin = tuple[int, int | None]
IN_CATALOGUE = ""  # names an origin that is no column's: whether the catalogue's file had the item at all
OUTDATED = -1  # in place of the checksum, once the files have changed the cell


class Change(NamedTuple):
    """One row of the log. Ids are spelled as `id_text` does.

    An item has one row, as do a user's attributes. It holds all that was ever put, and moves to the end of the log
    with each change, so that a feed does not make the store grow.
    """

    kind: Kind
    position: int = 0  # given by the store
    user: str | None = None
    item: str | None = None
    rating: float | None = None
    weight: float | None = None  # every event has one, for a model that can read neither its rating nor its type
    time: float | None = None
    event_id: str | None = None
    facts: dict[str, Any] | None = None
    origins: dict[str, Origin] | None = None  # for each of the facts; stores of version 1 have none
    type: str | None = None
    quantity: float | None = None
    basket: str | None = None
    session: str | None = None
    recommendation: str | None = None  # the id of the list that led to the event

    def all_origins(self) -> dict[str, Origin]:
        return dict.fromkeys(self.facts or (), (self.position, None)) if self.origins is None else self.origins

    def on_top_of(self, earlier: Change | None) -> Change:
        """One row that means the same as both, for two of one item or of one user's attributes."""
        if earlier is None:
            return self
        origins = dict(earlier.all_origins())
        for name, (position, base) in self.all_origins().items():
            if name == IN_CATALOGUE and name not in origins and earlier.facts is not None:
                continue  # Version 1 did not note it, and it is too late to tell.
            # A model that was trained on the earlier put shows that in place of the files' value.
            is_kept = name in origins and origins[name][1] != OUTDATED
            origins[name] = position, origins[name][1] if is_kept else base
        kind = "delete item" if (earlier.kind, self.kind) == ("delete item", "update item") else self.kind
        return self._replace(kind=kind, facts=(earlier.facts or {}) | (self.facts or {}), origins=origins)


class SampledEvent(NamedTuple):
    user: str
    item: str
    time: float | None


class Merge(NamedTuple):
    """Moves a guest's events to a user."""

    user: str
    guest: str
    is_session: bool  # If not, `guest` is taken for a session only where the store knows one of that id.
    trained: Sequence[Change] = ()  # the guest's events in the model, of which the store may lack some


type Write = Sequence[Change] | Merge
