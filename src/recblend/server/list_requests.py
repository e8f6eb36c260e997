"""A request for lists, in the user's own ids, as it waits for its batch."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from recblend.errors import LimitError
from recblend.rules import Config, PlacementSpec, Rules
from recblend.rules.experiment import Experiment
from recblend.server.change_messages import Interaction
from recblend.server.list_ids import Label
from recblend.server.list_messages import ListBody, PlacementBody, UserQuery
from recblend.server.messages import MAX_EXPLAINED
from recblend.server.store import Change
from recblend.server.trial_counts import TrialCounts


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
    measure: bool = True
    experiment: Experiment | None = None
    variants: tuple[Page, ...] = ()  # of which a user or session gets one in place of this
    model_file: Path | None = None  # of a variant that has its own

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
        ids = None if context is None else tuple(map(str, context))
        measure, experiment = asked.measure and (shared is None or shared.measure), config.experiments.get(spec.name)

        def page(spec: PlacementSpec, model_file: Path | None = None) -> Page:
            length = k or spec.k or (max(len(ids or ()), 1) if spec.kind == "rerank" else 10)
            if explain and length > MAX_EXPLAINED:
                raise LimitError(f"With explain, k can be {MAX_EXPLAINED} at most.")
            if asked.offset and spec.explore:  # The places of all earlier pages' trials would fall on this one.
                spec = replace(spec, explore=0.0)
            return cls(
                spec, length, asked.offset, asked.shown(), ids, details, explain, measure, experiment, (), model_file
            )

        if experiment is None:
            return page(spec)
        pairs = zip(config.variants[spec.name], experiment.variants, strict=True)
        return replace(page(spec), variants=tuple(page(own.under(rules), one.model_file) for own, one in pairs))

    def for_user(self, user: str | None) -> Page:
        """`user` may be a session. Whoever has neither is in no experiment."""
        return self if self.experiment is None or user is None else self.variants[self.experiment.assign(user)]

    @cached_property
    def needs_more_than_the_model(self) -> bool:
        return bool(self.experiment or self.spec.explore or self.spec.max_impressions)

    @cached_property
    def label(self) -> Label:
        return Label(self.spec.name, self.spec.variant)

    @cached_property
    def depth(self) -> int:
        return self.offset + self.k

    @cached_property
    def batch_key(self) -> Hashable:
        """Pages with equal keys are one `Request` to the model."""
        return self.spec, self.context is None, bool(self.shown), self.depth if self.spec.depends_on_length else 0


class ListRequest(NamedTuple):
    pages: tuple[Page, ...]
    user: str | None = None
    history: Sequence[Interaction] | None = None
    session: str | None = None
    session_events: Sequence[Change] = ()  # those that the store has for `session`
    session_items: Sequence[str] = ()
    impressions: Mapping[str, int] | None = None  # of the items that were not taken, where a placement limits them
    trials: Mapping[str, TrialCounts] | None = None  # by placement, where one explores

    @classmethod
    def of_body(cls, body: ListBody, config: Config) -> ListRequest:
        pages = [Page.of(one, config, body) for one in body.placements] if body.placements else [Page.of(body, config)]
        request = cls(tuple(pages), None if body.user is None else str(body.user), body.history)
        if isinstance(body.session, list):
            return request._replace(session_items=list(map(str, body.session)))
        return request._replace(session=None if body.session is None else str(body.session))

    @property
    def who(self) -> str | None:
        """The user, or else the session."""
        return self.session if self.user is None else self.user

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
