"""The routes that ask the model. They store nothing."""

from typing import Annotated

from fastapi import Query, Response

from recblend.rules import Rules
from recblend.server import list_messages as messages
from recblend.server.answers import audience_job, position_of, predictions_job
from recblend.server.guards import JsonResponse
from recblend.server.list_requests import ListRequest, Page
from recblend.server.messages import PathId
from recblend.server.routes.common import Worker, new_router

router = new_router()


@router.get("/v1/users/{user:id}/recommendations", response_model=messages.List, tags=["lists"])
async def recommend_for_user(service: Worker, user: PathId, query: Annotated[messages.UserQuery, Query()]) -> Response:
    """The best items for a user. One who is unknown gets a list that is marked as a fallback."""
    (answer,) = await service.recommend(ListRequest((Page.of(query, service.config),), user))
    return JsonResponse(answer)


@router.post("/v1/recommendations", response_model=messages.List | messages.Lists, tags=["lists"])
async def recommend(service: Worker, body: messages.ListBody) -> Response:
    """One placement's list, or several, for a user, a session or a visitor's history."""
    request = ListRequest.of_body(body, service.config)
    answers = await service.recommend(request)
    if body.placements is None:
        return JsonResponse(answers[0])
    named = zip(request.pages, answers, strict=True)
    return JsonResponse({"lists": [{"placement": page.spec.name} | answer for page, answer in named]})


@router.get("/v1/items/{item:id}/similar", response_model=messages.List, tags=["lists"])
async def similar(service: Worker, item: PathId, query: Annotated[messages.SimilarQuery, Query()]) -> Response:
    """The items that are most like one item."""
    await service.follower.refresh()
    position_of(service.live, item)
    spec = service.config.placement("similar", Rules.of(**query.filters()))
    page = Page(
        spec, query.k or spec.k or 10, query.offset, context=(item,), details=query.details, measure=query.measure
    )
    (answer,) = await service.recommend(ListRequest((page,)))
    return JsonResponse({name: part for name, part in answer.items() if name not in ("next", "unknown_items")})


@router.get("/v1/items/{item:id}/audience", response_model=messages.Audience, tags=["lists"])
async def audience(service: Worker, item: PathId, query: Annotated[messages.AudienceQuery, Query()]) -> Response:
    """The users who are most likely to take an item."""
    return JsonResponse(await service.run(lambda live: audience_job(live, item, query.k)))


@router.post("/v1/predictions", response_model=messages.Predictions, tags=["lists"])
async def predict(service: Worker, body: messages.Pairs) -> Response:
    """The rating that each user would give the item beside them."""
    users: list[str | None] = [str(pair.user) for pair in body.pairs]
    return JsonResponse(await service.run(lambda live: predictions_job(live, body.pairs), users))
