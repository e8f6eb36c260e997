"""The requests that change something, and their answers."""

import time
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, Field, RootModel, model_validator

from recblend.data.dataset import Dataset
from recblend.data.feedback import Feedback
from recblend.errors import DataError
from recblend.server.messages import MAX_BATCH, MAX_COLUMNS, MAX_FEED, Fact, Id, Name, Number, Request, Text, Whole
from recblend.server.store import Change

# Longer than other ids, since it holds the names of a placement and a variant.
ListId = Annotated[Text, Field(max_length=2000)] | Whole


class Interaction(Request):
    item: Id
    rating: Number | None = None
    weight: Number | None = Field(
        default=None, description="In place of a rating or a type: a count or a strength; below 0 a dislike"
    )
    type: Name | None = Field(default=None, description="As in a file: view, cart, purchase, return and the like")
    quantity: Number | None = Field(default=None, description="How many; below 0 a return")
    basket: Id | None = Field(default=None, description="The order that the event is part of")
    timestamp: datetime | None = Field(default=None, description="ISO 8601, or seconds or milliseconds since 1970")

    @model_validator(mode="after")
    def _has_one_value(self) -> Self:
        if self.weight is not None and (self.rating, self.type, self.quantity) != (None, None, None):
            raise ValueError("give a weight, or else a rating, type or quantity, not both")
        return self

    def change(self, data: Dataset) -> Change:
        """Refuses a rating that is off the model's scale, and a type that has no weight in it."""
        # An event comes after all that the model was trained on, even if that is dated ahead of the clock.
        now, given = max(time.time(), data.latest_time or 0.0), self.timestamp
        # One client's wrong clock must not make every other event look old.
        moment = now if given is None else min(given.replace(tzinfo=given.tzinfo or UTC).timestamp(), now)
        return Change(
            "event",
            item=str(self.item),
            rating=self.rating,
            weight=self._weight(data),
            time=moment,
            type=self.type,
            quantity=self.quantity,
            basket=_text(self.basket),
        )

    def _weight(self, data: Dataset) -> float:
        """For one of the quantity."""
        if self.rating is not None:
            return 0.0 if self.rating == data.reading.unrated else _sign_of(self.rating, data.feedback)
        if self.type is None:
            return 1.0 if self.weight is None else self.weight
        if (known := data.event_type(self.type)) is None:
            raise DataError(
                f"The type {self.type!r} has no weight. Use a usual one, such as view, cart or purchase, or train "
                f"with --event-weight '{self.type}=2'."
            )
        return known.weight


class Event(Interaction):
    user: Id | None = Field(default=None, description="May be left out where there is a session or a basket")
    session: Id | None = None
    id: Id | None = Field(default=None, description="An event with an id that is stored already is not counted again")
    recommendation: ListId | None = Field(default=None, description="The id of the list that led to the event")

    @model_validator(mode="after")
    def _has_an_owner(self) -> Self:
        if self.user is None and self.session is None and self.basket is None:
            raise ValueError("give a user, a session or a basket")
        return self

    def change(self, data: Dataset) -> Change:
        ids = {"user": self.user, "session": self.session, "event_id": self.id, "recommendation": self.recommendation}
        return super().change(data)._replace(**{name: _text(one) for name, one in ids.items()})  # type: ignore[arg-type]


class Events(Request):
    events: list[Event] = Field(max_length=MAX_BATCH)


class Columns(RootModel[dict[Name, Fact]]):
    """Those that are left out keep their values, and null empties one."""

    root: dict[Name, Fact] = Field(max_length=MAX_COLUMNS, examples=[{"title": "Dune (2021)", "genres": ["Sci-Fi"]}])


class Feed(Request):
    items: Annotated[list[dict[Name, Fact]], Field(max_length=MAX_FEED)] = Field(
        description="Each has its id in `item`, and any columns", examples=[[{"item": "mug", "price": 4.5}]]
    )


class Guest(Request):
    guest: Id | None = Field(default=None, alias="from", description="The id of a session, or else of a user")
    session: Id | None = Field(default=None, description="In place of `from`: an id that can only be a session's")

    @model_validator(mode="after")
    def _has_one_id(self) -> Self:
        if (self.guest is None) == (self.session is None):
            raise ValueError("give the guest's id as `from` or as `session`")
        return self


class Receipt(BaseModel):
    accepted: int
    duplicates: int


class FeedReceipt(BaseModel):
    accepted: int
    deleted: list[int | str] = Field(description="Those that stay deleted. A PUT brings one back")


@lru_cache(1024)
def _sign_of(rating: float, feedback: Feedback) -> float:
    """Refuses a rating that is off the scale."""
    return 1.0 if feedback.preference(feedback.adopt(np.array([rating], np.float32), True, 1))[0] > 0 else -1.0


def _text(value: object) -> str | None:
    return None if value is None else str(value)
