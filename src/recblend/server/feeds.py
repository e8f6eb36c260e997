"""Reads the body of `POST /v1/items`, in steps that are short enough to let other requests through between them."""

from itertools import batched
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import TypeAdapter, ValidationError

from recblend.errors import DataError, LimitError
from recblend.server.change_messages import Feed
from recblend.server.encoding import loads
from recblend.server.messages import MAX_FEED, Id

FEED_SCHEMA = Feed.model_json_schema()
ITEMS_A_STEP = 200
ID = TypeAdapter(Id)


def read_feed(body: bytes) -> list[tuple[str, dict[str, Any]]]:
    """Each item's id and columns."""
    try:
        feed = loads(body)
    except ValueError as error:
        raise DataError(f"The body is not JSON: {error}.") from error
    if not isinstance(feed, dict) or list(feed) != ["items"] or not isinstance(feed["items"], list):
        raise DataError('The body is {"items": [{"item": ID, COLUMN: VALUE, ...}, ...]}, and has nothing else.')
    if len(feed["items"]) > MAX_FEED:
        raise LimitError(f"A request can have {MAX_FEED:,} items at most. Send them in parts.")
    items: list[tuple[str, dict[str, Any]]] = []
    for some in batched(feed["items"], ITEMS_A_STEP, strict=False):
        try:
            rows = Feed(items=list(some)).items
        except ValidationError as error:
            raise RequestValidationError([_renumbered(mistake, len(items)) for mistake in error.errors()]) from error
        items += [(_taken_id(row, place), row) for place, row in enumerate(rows, len(items))]
    return items


def _taken_id(row: dict[str, Any], place: int) -> str:
    try:
        return str(ID.validate_python(row.pop("item")))
    except KeyError, ValidationError:
        raise DataError(f"items.{place}: give the item's id in `item`, as a number or a short text.") from None


def _renumbered(mistake: Any, start: int) -> dict[str, Any]:
    _, place, *rest = mistake["loc"]
    return mistake | {"loc": ("body", "items", start + place, *rest)}
