"""What requests and answers hold, and their limits."""

import base64
import struct
import time
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    GetPydanticSchema,
    RootModel,
    StrictBool,
    StrictFloat,
    StrictInt,
    StringConstraints,
    model_validator,
)
from pydantic_core import core_schema

from recblend.data.feedback import Feedback
from recblend.data.ids import id_text
from recblend.server.changes import Change

MAX_BODY = 2**21
MAX_K = 1000
MAX_OFFSET = 10_000
MAX_EXPLAINED = 100
MAX_CURSOR = 1000  # items that a cursor remembers
MAX_BATCH = 1000  # events or pairs
MAX_LIST = 10_000  # items of a history or a filter
MAX_ID = 512
MAX_COLUMNS = 200
MAX_TEXT = 100_000
MAX_NUMBER = 1e15


def _one_of(message: str) -> GetPydanticSchema:
    """One complaint for a union, in place of one for each of its types."""
    return GetPydanticSchema(
        lambda source, handler: core_schema.custom_error_schema(handler(source), "type", custom_error_message=message)
    )


def _spelled(value: int | float | str) -> str:
    text = id_text(value)
    if not 0 < len(text) <= MAX_ID or "\0" in text:
        raise ValueError(f"an id has 1 to {MAX_ID} characters, none of them NUL")
    return text


Number = Annotated[StrictFloat, Field(ge=-MAX_NUMBER, le=MAX_NUMBER, allow_inf_nan=False)]
Whole = Annotated[StrictInt, Field(ge=-(2**63), lt=2**63)]
Text = Annotated[str, StringConstraints(max_length=MAX_TEXT, pattern=r"^[^\x00]*$")]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100, pattern=r"^[^\x00]*$")]
PathId = Annotated[str, Field(min_length=1, max_length=MAX_ID), AfterValidator(_spelled)]
Id = Annotated[
    StrictInt | Number | Annotated[str, Field(min_length=1, max_length=MAX_ID)],
    _one_of(f"an id is a number, or text of 1 to {MAX_ID} characters"),
    AfterValidator(_spelled),
]
Value = StrictBool | Whole | Number | Text
Fact = Annotated[
    Value | list[Whole] | list[Number] | list[Text] | None,
    _one_of(f"a fact is a number, true, false, text of up to {MAX_TEXT:,} characters, a list of one kind, or null"),
]
Wanted = Annotated[
    Value | Annotated[list[Value], Field(max_length=MAX_LIST)], _one_of("a filter is one value, or a list of them")
]
K = Annotated[int, Field(ge=1, le=MAX_K, description="The length of the list")]


class Request(BaseModel):
    # A misspelt `rating` would otherwise pass for a plain like.
    model_config = ConfigDict(extra="forbid", frozen=True)


class Interaction(Request):
    item: Id
    rating: Number | None = None
    weight: Number | None = Field(
        default=None, description="In place of a rating: a count or a strength; below 0 a dislike"
    )
    timestamp: datetime | None = Field(default=None, description="ISO 8601, or seconds or milliseconds since 1970")

    @model_validator(mode="after")
    def _has_one_value(self) -> Self:
        if self.rating is not None and self.weight is not None:
            raise ValueError("give a rating or a weight, not both")
        return self

    def change(self, feedback: Feedback, user: str | None = None, event_id: str | None = None) -> Change:
        weight, now = 1.0 if self.weight is None else self.weight, time.time()
        if self.rating is not None:
            weight = _weight_of(self.rating, feedback)
        # One client's wrong clock must not make every other event look old.
        given = self.timestamp
        moment = now if given is None else min(given.replace(tzinfo=given.tzinfo or UTC).timestamp(), now)
        return Change("event", 0, user, str(self.item), self.rating, weight, moment, event_id)


@lru_cache(1024)
def _weight_of(rating: float, feedback: Feedback) -> float:
    """1 or -1. Refuses a rating that is off the scale."""
    return 1.0 if feedback.preference(feedback.adopt(np.array([rating], np.float32), True, 1))[0] > 0 else -1.0


class Event(Interaction):
    user: Id
    id: Id | None = Field(default=None, description="An event with an id that is stored already is not counted again")


class Events(Request):
    events: list[Event] = Field(max_length=MAX_BATCH)


class Page(Request):
    """Which part of a list to give, and with what."""

    k: K = 10
    offset: int = Field(default=0, ge=0, le=MAX_OFFSET, description="How many items to pass over")
    details: bool = Field(default=False, description="Add each item's columns")


class Listing(Page):
    cursor: Annotated[str, Field(max_length=6 * MAX_CURSOR)] | None = Field(
        default=None, description="The `next` of the page before: none of the items shown so far comes again"
    )
    include_seen: bool = Field(default=False, description="Also list what the user has had already")
    diversity: float = Field(default=0.0, ge=0, le=1, description="Trade accuracy for variety")
    explain: bool = Field(default=False, description=f"Say why each item is listed; for k up to {MAX_EXPLAINED}")

    @model_validator(mode="after")
    def _is_within_limits(self) -> Self:
        if self.explain and self.k > MAX_EXPLAINED:
            raise ValueError(f"with explain, k can be {MAX_EXPLAINED} at most")
        if self.cursor and self.offset:
            raise ValueError("give a cursor or an offset, not both")
        self.shown()
        return self

    def shown(self) -> tuple[int, ...]:
        """A checksum of each item on earlier pages."""
        try:
            packed = base64.b64decode(self.cursor + "==", b"-_") if self.cursor else b""
            return struct.unpack(f"<{len(packed) // 4}I", packed)
        except ValueError, struct.error:
            raise ValueError("the cursor is not the `next` of an earlier answer") from None


def cursor_of(shown: list[int]) -> str | None:
    packed = struct.pack(f"<{len(shown)}I", *shown)
    return base64.urlsafe_b64encode(packed).decode().rstrip("=") if len(shown) <= MAX_CURSOR else None


class QueryFilters(Request):
    only: list[PathId] = Field(default=[], max_length=MAX_LIST, description="List only these items. Repeatable")
    exclude: list[PathId] = Field(default=[], max_length=MAX_LIST, description="Never list these items. Repeatable")
    where: list[Annotated[str, Field(pattern="=")]] = Field(
        default=[],
        max_length=MAX_COLUMNS,
        description="COLUMN=VALUE. Repeat it: any value of one column, and all columns",
    )


class UserQuery(Listing, QueryFilters):
    pass


class SimilarQuery(Page, QueryFilters):
    pass


class Asking(Listing):
    user: Id | None = None
    history: Annotated[list[Interaction], Field(max_length=MAX_LIST)] | None = Field(
        default=None, description="A visitor's items, in place of a user. A bare id stands for a liked item"
    )
    only: Annotated[list[Id], Field(max_length=MAX_LIST)] | None = None
    exclude: Annotated[list[Id], Field(max_length=MAX_LIST)] | None = None
    where: Annotated[dict[Name, Wanted], Field(max_length=MAX_COLUMNS)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_history_in_full(cls, body: Any) -> Any:
        """As in Python, a history may be a list of ids, or map each item to its rating."""
        history = body.get("history") if isinstance(body, dict) else None
        if isinstance(history, dict | list) and len(history) > MAX_LIST:
            raise ValueError(f"a history has at most {MAX_LIST} items")
        if isinstance(history, dict):
            return body | {"history": [{"item": item, "rating": rating} for item, rating in history.items()]}
        if isinstance(history, list):
            return body | {"history": [one if isinstance(one, dict) else {"item": one} for one in history]}
        return body

    @model_validator(mode="after")
    def _has_one_asker(self) -> Self:
        if self.user is not None and self.history is not None:
            raise ValueError("give a user or a history, not both")
        return self


class Pair(Request):
    user: Id
    item: Id


class Pairs(Request):
    pairs: list[Pair] = Field(max_length=MAX_BATCH)


class ItemFacts(RootModel[dict[Name, Fact]]):
    """Columns of the catalogue. Those that are left out keep their values, and null empties one."""

    root: dict[Name, Fact] = Field(max_length=MAX_COLUMNS, examples=[{"title": "Dune (2021)", "genres": ["Sci-Fi"]}])


# Answers are built as plain dictionaries, which is quicker. These classes describe them, and the tests compare.


class Item(BaseModel):
    item: int | str
    title: str | None = None
    details: dict[str, Any] | None = None


class Why(BaseModel):
    reason: str
    signals: str
    parts: dict[Literal["collaborative", "content", "popularity", "baseline"], float] = Field(
        description="These add up to the score"
    )
    because: list[Item] = Field(description="The user's items that count most")


class Listed(Item):
    rank: int
    score: float
    source: str = Field(description="What produced the row; it starts with `fallback:` where the model could not")
    explanation: Why | None = None


class List(BaseModel):
    items: list[Listed]
    next: str | None = Field(default=None, description="The cursor of the next page")
    unknown_items: list[int | str] = Field(default=[], description="Those of the history that were left out")


class Prediction(BaseModel):
    user: int | str
    item: int | str
    prediction: float


class Predictions(BaseModel):
    predictions: list[Prediction]


class Receipt(BaseModel):
    accepted: int
    duplicates: int


class Problem(BaseModel):
    detail: str
