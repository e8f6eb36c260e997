"""The commonest request, a user's list, in plain ASGI: FastAPI's routing costs as much as the model's answer."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import get_origin
from urllib.parse import unquote

from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import QueryParams
from starlette.types import ASGIApp, Receive, Scope, Send

from recblend.errors import RecblendError
from recblend.rules import Config
from recblend.server.encoding import dumps
from recblend.server.list_messages import UserQuery
from recblend.server.list_requests import ListRequest, Page
from recblend.server.messages import PathId
from recblend.server.service import Service

ROUTE = "/v1/users/{user}/recommendations"
PATH = re.compile(ROUTE.format(user="([^/]+)"))
USER = TypeAdapter(PathId)
REPEATABLE = {name for name, field in UserQuery.model_fields.items() if get_origin(field.annotation) is list}
LONGEST_REMEMBERED = 300


class FastPath:
    """Whatever would be refused goes on to the application, so that a refusal is worded in one place."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service
        self._config: Config | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        found = scope["type"] == "http" and scope["method"] == "GET" and PATH.fullmatch(scope["path"])
        if not found:
            return await self._app(scope, receive, send)
        try:
            request = ListRequest((self._page(scope["query_string"]),), USER.validate_python(unquote(found[1])))
            (answer,) = await self._service.recommend(request)
        except ValidationError, RecblendError:
            return await self._app(scope, receive, send)
        body, scope["route_name"] = dumps(answer), ROUTE
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": body})

    def _page(self, query: bytes) -> Page:
        config = self._service.config
        if config is not self._config:
            self._config = config
            self._remembered: Callable[[bytes], Page] = lru_cache(1024)(partial(_page_of, config))
        return self._remembered(query) if len(query) <= LONGEST_REMEMBERED else _page_of(config, query)


def _page_of(config: Config, query: bytes) -> Page:
    given = QueryParams(query)
    fields = {name: given.getlist(name) if name in REPEATABLE else given[name] for name in given}
    return Page.of(UserQuery.model_validate(fields), config)
