"""The API."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.concurrency import run_in_threadpool
from starlette.convertors import PathConvertor, register_url_convertor

from recblend.errors import DataError
from recblend.server import browsing, messages, metrics
from recblend.server.answers import Question, Wish, predictions_job, similar_job
from recblend.server.changes import Change
from recblend.server.guards import JsonResponse
from recblend.server.messages import PathId, Problem
from recblend.server.putting import checked_put
from recblend.server.service import Service


class IdConvertor(PathConvertor):
    regex = r"[\s\S]+"  # An id may hold slashes and line breaks.


register_url_convertor("id", IdConvertor())
USER_LISTS = "/v1/users/{user:id}/recommendations"


async def _service(request: Request) -> Service:
    return request.app.state.service


Served = Annotated[Service, Depends(_service)]
router = APIRouter(
    responses={
        400: {"model": Problem, "content": {"text/plain": {}}, "description": "Unreadable, or a URL of over 64 KiB"},
        "4XX": {"model": Problem, "description": "Refused; `detail` names the cause"},
    }
)
UNSTORED: dict[int | str, Any] = {503: {"model": Problem, "description": "The store is down. Send it again later"}}


@router.get(USER_LISTS, response_model=messages.List, tags=["lists"])
async def recommend_for_user(service: Served, user: PathId, query: Annotated[messages.UserQuery, Query()]) -> Response:
    """The best items for a user. One who is unknown gets a list that is marked as a fallback."""
    return JsonResponse(await service.recommend(Question(user, Wish.of(query))))


@router.post("/v1/recommendations", response_model=messages.List, tags=["lists"])
async def recommend(service: Served, asking: messages.Asking) -> Response:
    """The best items for a user, or for a visitor's history. Nothing is stored."""
    return JsonResponse(await service.recommend(Question.of(asking, service.live.data.feedback)))


@router.get("/v1/items/{item:id}/similar", response_model=messages.List, tags=["lists"])
async def similar(service: Served, item: PathId, query: Annotated[messages.SimilarQuery, Query()]) -> Response:
    """The items that are most like one item."""
    return JsonResponse(await service.run(lambda live: similar_job(live, item, query)))


@router.post("/v1/predictions", response_model=messages.Predictions, tags=["lists"])
async def predict(service: Served, body: messages.Pairs) -> Response:
    """The rating that each user would give the item beside them."""
    return JsonResponse(await service.run(lambda live: predictions_job(live, body.pairs)))


@router.post("/v1/events", response_model=messages.Receipt, responses=UNSTORED, tags=["changes"])
async def post_events(service: Served, body: messages.Events) -> Response:
    """Stores all of the events or none. They count in each user's next answer."""
    feedback, changes = service.live.data.feedback, []
    for place, event in enumerate(body.events):
        try:
            changes.append(event.change(feedback, str(event.user), None if event.id is None else str(event.id)))
        except DataError as error:
            raise DataError(f"events.{place}: {error}") from error
    stored = await service.write(changes)
    return JsonResponse({"accepted": len(stored), "duplicates": len(changes) - len(stored)})


@router.put("/v1/items/{item:id}", response_model=messages.Item, responses=UNSTORED, tags=["changes"])
async def put_item(service: Served, item: PathId, facts: messages.ItemFacts) -> Response:
    """Adds an item, changes its columns, or brings back a deleted one. It can be listed at once."""
    await service.write([await run_in_threadpool(checked_put, service.live.data, item, facts.root)])
    return JsonResponse({"item": service.live.shelf.typed([item])[0]})


@router.delete("/v1/items/{item:id}", responses=UNSTORED, tags=["changes"])
async def delete_item(service: Served, item: PathId) -> dict[str, bool]:
    """The item is never listed again, unless it is put again."""
    await service.write([Change("delete item", item=item)])
    return {"deleted": True}


@router.delete("/v1/users/{user:id}", responses=UNSTORED, tags=["changes"])
async def delete_user(service: Served, user: PathId) -> dict[str, bool]:
    """Erases the user's stored events. Their trained history and attributes are no longer used or shown."""
    await service.write([Change("delete user", user=user)])
    return {"deleted": True}


@router.get("/v1/model", response_model=dict[str, Any], tags=["browsing"])
async def describe_model(service: Served) -> Response:
    """What is served: the model, the data's size, the rating scale, and columns to filter by."""
    return JsonResponse(await service.run(browsing.about_job) | {"loaded": service.loaded})


@router.get("/v1/items", response_model=dict[str, list[messages.Item]], tags=["browsing"])
async def search_items(service: Served, search: Annotated[browsing.ItemSearch, Query()]) -> Response:
    """Items by their title, or else their id. The closest matches come first, then those with the most events."""
    return JsonResponse(await service.run(lambda live: browsing.items_job(live, search)))


@router.get("/v1/users", response_model=dict[str, list[int | str]], tags=["browsing"])
async def search_users(service: Served, search: Annotated[browsing.Search, Query()]) -> Response:
    """Ids that start with `q`."""
    return JsonResponse(await service.run(lambda live: browsing.users_job(live, search)))


@router.get("/v1/users/{user:id}/history", response_model=dict[str, list[dict[str, Any]]], tags=["browsing"])
async def history(service: Served, user: PathId) -> Response:
    """The events that the user's lists come from, latest first."""
    return JsonResponse(await service.run(lambda live: browsing.history_job(live, user)))


@router.get("/healthz", tags=["running"])
async def health(service: Served) -> dict[str, str]:
    """Answers once the model is loaded and its kernels are compiled; also while the store is down."""
    return {"status": "ok", "store": "up" if service.store_is_up else "down"}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}}, tags=["running"])
def prometheus() -> Response:
    """In Prometheus' text format, added up over the workers."""
    return Response(metrics.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
