"""The requests for lists and predictions, and their answers."""

import base64
import struct
from collections import defaultdict
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, StrictInt, model_validator

from recblend.server.change_messages import Interaction
from recblend.server.messages import (
    MAX_BATCH,
    MAX_COLUMNS,
    MAX_CURSOR,
    MAX_EXPLAINED,
    MAX_K,
    MAX_LIST,
    MAX_OFFSET,
    MAX_PLACEMENTS,
    Id,
    Item,
    Name,
    Number,
    PathId,
    Request,
    Text,
    Wanted,
)

Ids = Annotated[list[Id], Field(max_length=MAX_LIST)]
FILTER = "A condition on the catalogue's columns, as in SQL's WHERE"
CONTEXT = "The items on the page, in the basket or to be reordered"


class Window(Request):
    """Which part of a list to give, and with what."""

    k: int | None = Field(default=None, ge=1, le=MAX_K, description="The length: the placement's own, or else 10")
    offset: int = Field(default=0, ge=0, le=MAX_OFFSET, description="How many items to pass over")
    details: bool = Field(default=False, description="Add each item's columns")
    measure: bool = Field(default=True, description="False keeps the list out of the statistics, as for a crawler")


class Listing(Window):
    placement: Name | None = Field(default=None, description="A built-in one, or one of --config; by default for-you")
    cursor: Annotated[str, Field(max_length=6 * MAX_CURSOR)] | None = Field(
        default=None, description="The `next` of the page before: none of the items shown so far comes again"
    )
    include_seen: bool | None = Field(default=None, description="Also list what the user has had already")
    diversity: float | None = Field(default=None, ge=0, le=1, description="Trade accuracy for variety")
    explain: bool = Field(default=False, description=f"Say why each item is listed; for k up to {MAX_EXPLAINED}")

    @model_validator(mode="after")
    def _is_within_limits(self) -> Self:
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
    filter: Text | None = Field(default=None, description=FILTER)

    def filters(self) -> dict[str, Any]:
        """As `Rules.of` takes them."""
        where = defaultdict(list)
        for name, _, value in (condition.partition("=") for condition in self.where):
            where[name].append(value)
        return {"only": self.only or None, "exclude": self.exclude, "where": where, "filter": self.filter}


class UserQuery(Listing, QueryFilters):
    context: list[PathId] = Field(default=[], max_length=MAX_LIST, description=f"{CONTEXT}. Repeatable")

    def rules(self) -> dict[str, Any]:
        return self.filters() | {"include_seen": self.include_seen, "diversity": self.diversity}


class SimilarQuery(Window, QueryFilters):
    pass


class AudienceQuery(Request):
    k: int = Field(default=10, ge=1, le=MAX_LIST, description="How many users")


class PlacementBody(Listing):
    context: Ids | None = Field(default=None, description=CONTEXT)
    only: Ids | None = None
    exclude: Ids | None = None
    where: Annotated[dict[Name, Wanted], Field(max_length=MAX_COLUMNS)] | None = None
    filter: Text | None = Field(default=None, description=FILTER, examples=["price < 5 AND in_stock"])
    boost: dict[Text, Number] | None = Field(default=None, description="A factor for each condition")
    pin: dict[PathId, StrictInt] | None = Field(default=None, description="A rank for each item")
    at_most: dict[Name, StrictInt] | None = Field(default=None, description="How many items may share a column's value")
    seen: Annotated[list[Name], Field(max_length=MAX_COLUMNS)] | None = Field(
        default=None, description="The types of event that hide an item"
    )

    def rules(self) -> dict[str, Any]:
        """As `Rules.of` takes them."""
        names = "only", "exclude", "where", "filter", "boost", "pin", "at_most", "seen", "include_seen", "diversity"
        return {name: getattr(self, name) for name in names}


class ListBody(PlacementBody):
    user: Id | None = None
    history: Annotated[list[Interaction], Field(max_length=MAX_LIST)] | None = Field(
        default=None, description="A visitor's items, in place of a user. A bare id stands for a liked item"
    )
    session: Ids | Id | None = Field(
        default=None, description="The id that its events were posted with, or its items, oldest first"
    )
    placements: Annotated[list[PlacementBody], Field(min_length=1, max_length=MAX_PLACEMENTS)] | None = Field(
        default=None, description="Several lists with no item twice. A bare name stands for a placement"
    )

    @model_validator(mode="before")
    @classmethod
    def _in_full(cls, body: Any) -> Any:
        """As in Python, a history may be a list of ids, or map each item to its rating, and `placement` a list."""
        if not isinstance(body, dict):
            return body
        full = dict(body)
        if isinstance(body.get("placement"), list) and "placements" not in body:
            full["placements"] = full.pop("placement")
        history, placements = full.get("history"), full.get("placements")
        if isinstance(history, dict | list) and len(history) > MAX_LIST:
            raise ValueError(f"a history has at most {MAX_LIST} items")
        if isinstance(history, dict):
            full["history"] = [{"item": item, "rating": rating} for item, rating in history.items()]
        elif isinstance(history, list):
            full["history"] = [one if isinstance(one, dict) else {"item": one} for one in history]
        if isinstance(placements, list):
            full["placements"] = [one if isinstance(one, dict) else {"placement": one} for one in placements]
        if isinstance(body.get("context"), int | str):
            full["context"] = [body["context"]]
        return full

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        if self.user is not None and self.history is not None:
            raise ValueError("give a user or a history, not both")
        if self.placements and (self.placement or self.cursor or self.offset):
            raise ValueError("with placements, each has its own placement, cursor and offset")
        return self


class Pair(Request):
    user: Id
    item: Id


class Pairs(Request):
    pairs: list[Pair] = Field(max_length=MAX_BATCH)


# Answers are built as plain dictionaries, which is quicker. These classes describe them, and the tests compare.


class Why(BaseModel):
    reason: str
    kind: str = Field(description="Of the reason, for a site that words it itself")
    rule: str | None = Field(default=None, description="The rule that moved the item")
    signals: str
    parts: dict[Literal["collaborative", "content", "popularity", "baseline"], float] = Field(
        description="These add up to the model's score"
    )
    because: list[Item] = Field(description="The user's items that count most")


class Listed(Item):
    rank: int
    score: float
    source: str = Field(description="What produced the row; it starts with `fallback:` where the model could not")
    explanation: Why | None = None


class List(BaseModel):
    items: list[Listed]
    recommendation: str | None = Field(description="The list's id, to post with its events; null if it is not measured")
    model: str = Field(description="The version of the model")
    variant: str | None = Field(default=None, description="In an experiment, the one that the user or session is in")
    next: str | None = Field(default=None, description="The cursor of the next page")
    unknown_items: list[int | str] = Field(
        default=[], description="Those of the history, session or context that the model does not know"
    )


class PlacedList(List):
    placement: str


class Lists(BaseModel):
    lists: list[PlacedList]


class RankedUser(BaseModel):
    user: int | str
    rank: int
    score: float
    source: str


class Audience(BaseModel):
    users: list[RankedUser]


class Prediction(BaseModel):
    user: int | str
    item: int | str
    prediction: float


class Predictions(BaseModel):
    predictions: list[Prediction]
