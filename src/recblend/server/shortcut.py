"""A quicker way to the commonest request, a user's list: FastAPI's routing costs more than the model's answer."""

from functools import lru_cache

import orjson
from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import QueryParams
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from recblend.errors import RecblendError
from recblend.server.answers import Question, Wish
from recblend.server.messages import PathId, QueryFilters, UserQuery
from recblend.server.service import Service

LONGEST_REMEMBERED = 300
USER = TypeAdapter(PathId)


class Shortcut:
    """Whatever would be refused goes the long way, so that a refusal is worded in one place."""

    def __init__(self, app: ASGIApp, route: Route, service: Service) -> None:
        self._app, self._route, self._service = app, route, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        found = scope["type"] == "http" and scope["method"] == "GET" and self._route.path_regex.fullmatch(scope["path"])
        if not found:
            return await self._app(scope, receive, send)
        query = scope["query_string"]
        try:
            wish = _remembered_wish(query) if len(query) <= LONGEST_REMEMBERED else _wish(query)
            answer = await self._service.recommend(Question(USER.validate_python(found["user"]), wish))
        except ValidationError, RecblendError:
            return await self._app(scope, receive, send)
        body, scope["route"] = orjson.dumps(answer, default=str), self._route
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": body})


def _wish(query: bytes) -> Wish:
    given = QueryParams(query)
    fields = {name: given.getlist(name) if name in QueryFilters.model_fields else given[name] for name in given}
    return Wish.of(UserQuery.model_validate(fields))


_remembered_wish = lru_cache(1024)(_wish)
