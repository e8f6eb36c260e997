"""The limits of requests, and the fields that several of them have."""

from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    GetPydanticSchema,
    StrictBool,
    StrictFloat,
    StrictInt,
    StringConstraints,
)
from pydantic_core import core_schema

from recblend.data.ids import id_text

MAX_BODY = 2**21
MAX_FEED_BODY = 2**24
MAX_FEED = 10_000  # items
MAX_PLACEMENTS = 20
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


class Item(BaseModel):
    item: int | str
    title: str | None = None
    details: dict[str, Any] | None = None


class Problem(BaseModel):
    detail: str
