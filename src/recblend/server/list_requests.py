"""A request for lists, in the user's own ids, as it waits for its batch."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from recblend.errors import LimitError
from recblend.rules import Config, PlacementSpec, Rules
from recblend.server.change_messages import Interaction
from recblend.server.list_messages import ListBody, PlacementBody, UserQuery
from recblend.server.messages import MAX_EXPLAINED
from recblend.server.store import Change


@dataclass(frozen=True)
class Page:
    """One list of a request, apart from who asks for it."""

    spec: PlacementSpec = PlacementSpec()
    k: int = 10
    offset: int = 0
    shown: tuple[int, ...] = ()  # checksums of the items on earlier pages
    context: tuple[str, ...] | None = None
    details: bool = False
    explain: bool = False

    @classmethod
    def of(cls, asked: UserQuery | PlacementBody, config: Config, shared: ListBody | None = None) -> Page:
        """`shared` is the request around one of several placements. Its rules and settings hold for each."""
        rules, k, details, explain = Rules.of(**asked.rules()), asked.k, asked.details, asked.explain
        context = (asked.context or None) if isinstance(asked, UserQuery) else asked.context
        if shared is not None:
            rules, k = Rules.of(**shared.rules()) + rules, k or shared.k
            details, explain = details or shared.details, explain or shared.explain
        spec = config.placement(asked.placement, rules)
        if shared is not None and context is None:
            context = shared.context
        k = k or spec.k or (max(len(context or ()), 1) if spec.kind == "rerank" else 10)
        if explain and k > MAX_EXPLAINED:
            raise LimitError(f"With explain, k can be {MAX_EXPLAINED} at most.")
        ids = None if context is None else tuple(map(str, context))
        return cls(spec, k, asked.offset, asked.shown(), ids, details, explain)

    @cached_property
    def depth(self) -> int:
        return self.offset + self.k

    @cached_property
    def batch_key(self) -> Hashable:
        """Pages with equal keys are one `Request` to the model."""
        return self.spec, self.context is None, bool(self.shown), self.depth if self.spec.rules.reorders else 0


class ListRequest(NamedTuple):
    pages: tuple[Page, ...]
    user: str | None = None
    history: Sequence[Interaction] | None = None
    session: str | None = None
    session_events: Sequence[Change] = ()  # those that the store has for `session`
    session_items: Sequence[str] = ()

    @classmethod
    def of_body(cls, body: ListBody, config: Config) -> ListRequest:
        pages = [Page.of(one, config, body) for one in body.placements] if body.placements else [Page.of(body, config)]
        request = cls(tuple(pages), None if body.user is None else str(body.user), body.history)
        if isinstance(body.session, list):
            return request._replace(session_items=list(map(str, body.session)))
        return request._replace(session=None if body.session is None else str(body.session))

    @property
    def is_timed(self) -> bool:
        """False for a visitor none of whose events has a time."""
        return not self.history or self.has_session or any(event.timestamp for event in self.history)

    @property
    def has_session(self) -> bool:
        return bool(self.session_events or self.session_items)

    @property
    def batch_key(self) -> Hashable:
        return self.is_timed, bool(self.session_items), *(page.batch_key for page in self.pages)
