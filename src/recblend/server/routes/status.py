"""The routes that tell what is served, and how the server is."""

from typing import Annotated, Any

from fastapi import Query, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.concurrency import run_in_threadpool

from recblend.server import browsing, metrics
from recblend.server.guards import JsonResponse
from recblend.server.history_metrics import history_exposition
from recblend.server.messages import Item, PathId
from recblend.server.routes.common import Worker, new_router

router = new_router()


@router.get("/v1/model", response_model=dict[str, Any], tags=["browsing"])
async def describe_model(service: Worker) -> Response:
    """What is served: the model, the data's size, the rating scale, the placements, and columns to filter by."""
    config = service.config
    placements = [{"name": name, "kind": config.placement(name).kind} for name in config.names]
    about = await service.run(browsing.about_job)
    return JsonResponse(about | {"loaded": service.follower.loaded, "placements": placements})


@router.get("/v1/items", response_model=dict[str, list[Item]], tags=["browsing"])
async def search_items(service: Worker, search: Annotated[browsing.ItemSearch, Query()]) -> Response:
    """Items by their title, or else their id. The closest matches come first, then those with the most events."""
    return JsonResponse(await service.run(lambda live: browsing.items_job(live, search)))


@router.get("/v1/users", response_model=dict[str, list[int | str]], tags=["browsing"])
async def search_users(service: Worker, search: Annotated[browsing.Search, Query()]) -> Response:
    """Ids that start with `q`."""
    return JsonResponse(await service.run(lambda live: browsing.users_job(live, search)))


@router.get("/v1/users/{user:id}/history", response_model=dict[str, list[dict[str, Any]]], tags=["browsing"])
async def history(service: Worker, user: PathId) -> Response:
    """The events that the user's lists come from, latest first."""
    return JsonResponse(await service.run(lambda live: browsing.history_job(live, user)))


@router.get("/healthz", tags=["running"])
async def health(service: Worker) -> dict[str, str]:
    """Answers once the model is loaded and its kernels are compiled; also while the store is down."""
    return {"status": "ok", "store": "up" if service.health.is_up else "down"}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}}, tags=["running"])
async def prometheus(service: Worker, request: Request) -> Response:
    """In Prometheus' text format, added up over the workers."""
    model_file = request.app.state.model_file
    stats = await service.stats() if service.health.is_readable else None

    def exposition() -> bytes:
        history = b"" if model_file is None else history_exposition(model_file)
        return metrics.exposition() + history + (b"" if stats is None else stats.exposition())

    return Response(await run_in_threadpool(exposition), media_type=CONTENT_TYPE_PLAIN_0_0_4)
