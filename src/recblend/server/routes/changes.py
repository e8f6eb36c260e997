"""The routes that write to the store."""

from typing import Any

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from recblend.data.ids import id_text
from recblend.errors import DataError
from recblend.server import change_messages as messages
from recblend.server.changes import changes_of_user
from recblend.server.feeds import FEED_SCHEMA, read_feed
from recblend.server.guards import JsonResponse
from recblend.server.messages import MAX_FEED_BODY, Item, PathId, Problem
from recblend.server.routes.common import Worker, new_router
from recblend.server.service import Service
from recblend.server.store import Change, Merge
from recblend.server.store.rows import Kind
from recblend.server.upserts import checked_puts

router = new_router()
WRITES: dict[str, Any] = {
    "tags": ["changes"],
    "responses": {503: {"model": Problem, "description": "The store is down. Send it again later"}},
}


@router.post("/v1/events", response_model=messages.Receipt, **WRITES)
async def post_events(service: Worker, body: messages.Events) -> Response:
    """Stores all of the events or none. They count in each user's or session's next answer."""
    data, changes = service.live.data, []
    for place, event in enumerate(body.events):
        try:
            changes.append(event.change(data))
        except DataError as error:
            raise DataError(f"events.{place}: {error}") from error
    stored = await service.write(changes)
    return JsonResponse({"accepted": len(stored), "duplicates": len(changes) - len(stored)})


@router.post(
    "/v1/items",
    response_model=messages.FeedReceipt,
    max_body_size=MAX_FEED_BODY,
    openapi_extra={"requestBody": {"required": True, "content": {"application/json": {"schema": FEED_SCHEMA}}}},
    **WRITES,
)
async def post_items(service: Worker, request: Request) -> Response:
    """Adds or changes many items, all of them or none. A deleted item stays deleted."""
    # FastAPI would read the body on the event loop, and hold up every read meanwhile.
    items = await run_in_threadpool(read_feed, await request.body())
    stored = await _put(service, "update item", items)
    deleted = [str(row.item) for row in stored if row.kind == "delete item"]
    return JsonResponse({"accepted": len(stored), "deleted": service.live.view.typed(deleted)})


@router.put("/v1/items/{item:id}", response_model=Item, **WRITES)
async def put_item(service: Worker, item: PathId, columns: messages.Columns) -> Response:
    """Adds an item, changes its columns, or brings back a deleted one. It can be listed at once."""
    await _put(service, "put item", [(item, _without_id(columns.root, "item", item))])
    return JsonResponse({"item": service.live.view.typed([item])[0]})


@router.delete("/v1/items/{item:id}", **WRITES)
async def delete_item(service: Worker, item: PathId) -> dict[str, bool]:
    """The item is never listed again, unless it is put again."""
    await service.write([Change("delete item", item=item)])
    return {"deleted": True}


@router.put("/v1/users/{user:id}", response_model=dict[str, int | str], **WRITES)
async def put_user(service: Worker, user: PathId, columns: messages.Columns) -> Response:
    """Sets a user's attributes. They count in the user's next answer."""
    await _put(service, "put user", [(user, _without_id(columns.root, "user", user))])
    return JsonResponse({"user": service.live.view.typed_users([user])[0]})


@router.post("/v1/users/{user:id}/merge", **WRITES)
async def merge_guest(service: Worker, user: PathId, body: messages.Guest) -> dict[str, int]:
    """Moves a guest's events to this user. Sent again, it finds none to move."""
    guest, is_session = str(body.session if body.guest is None else body.guest), body.guest is None
    trained = [] if is_session else changes_of_user(service.live.served.trained, guest)
    stored = await service.write(Merge(user, guest, is_session, trained))
    return {"moved": sum(row.kind == "event" for row in stored)}


@router.delete("/v1/users/{user:id}", **WRITES)
async def delete_user(service: Worker, user: PathId) -> dict[str, bool]:
    """Erases the user's stored events. Their trained history, attributes and tags are no longer used or shown."""
    await service.write([Change("delete user", user=user)])
    return {"deleted": True}


async def _put(service: Service, kind: Kind, given: list[tuple[str, dict[str, Any]]]) -> list[Change]:
    await service.follower.refresh()  # Another worker may have added a column.
    served = service.live.served
    return await service.write(await run_in_threadpool(checked_puts, kind, given, served.data, served.trained))


def _without_id(columns: dict[str, Any], role: str, key: str) -> dict[str, Any]:
    for name, value in columns.items():
        if name.casefold() == role and id_text(value) != key:
            raise DataError(f"The body names the {role} {value!r}, and the path {key!r}. Leave it out of the body.")
    return {name: value for name, value in columns.items() if name.casefold() != role}
