"""Puts one worker's application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

import recblend
from recblend.errors import RecblendError
from recblend.kernels import pool
from recblend.server.answers import UnknownItemError
from recblend.server.fast_path import FastPath
from recblend.server.guards import OPEN_FOLDER, OPEN_PATHS, PAGES, Guard, problem, too_large
from recblend.server.messages import MAX_BODY
from recblend.server.routes import routers
from recblend.server.service import Service
from recblend.server.store import StoreDownError

PAGE = Path(__file__).with_name("page")
PAGE_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
MISTAKES_NAMED = 3


def application(service: Service, key: str | None = None, model_file: Path | None = None) -> ASGIApp:
    """`model_file` is the user's own, beside which the history of models is kept."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with pool.threads(None):  # BLAS's own threads would fight with requests.
            async with service.running():
                yield
        service.store.close()

    api = FastAPI(
        title="recblend",
        version=recblend.__version__,
        summary="Live recommendations that learn from posted events",
        lifespan=lifespan,
        max_body_size=MAX_BODY,
        redirect_slashes=False,
        docs_url=None,  # These two pages load their scripts from the internet.
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={
            RequestValidationError: _invalid,
            RecblendError: _refused,
            HTTPException: _failed,
            ClientDisconnect: _abandoned,
        },
    )
    api.state.service, api.state.model_file = service, model_file
    for router in routers:
        api.include_router(router)
    for path in PAGES:
        api.add_api_route(path, _page, include_in_schema=False)
    api.mount(OPEN_FOLDER.rstrip("/"), StaticFiles(directory=PAGE))
    if key is not None:
        _describe_key(api.openapi())
    return Guard(FastPath(api, service), key)


def _page(request: Request) -> Response:
    return FileResponse(PAGE / PAGES[request.scope["path"]], headers={"content-security-policy": PAGE_POLICY})


def _describe_key(description: dict[str, Any]) -> None:
    description["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in description["paths"].items():
        for operation in operations.values():
            operation["security"] = [] if path in OPEN_PATHS else [{"key": []}]


async def _invalid(_: Request, error: RequestValidationError) -> Response:
    mistakes = []
    for mistake in error.errors()[:MISTAKES_NAMED]:
        place = ".".join(str(step)[:50] for step in mistake["loc"][1:])
        text = mistake["msg"].removeprefix("Value error, ")
        if mistake["type"] == "json_invalid":
            place, text = "", f"The body is not JSON: {mistake['ctx']['error']} at character {place}"
        mistakes.append(f"{place}: {text}" if place else text)
    return problem(422, "; ".join(mistakes) + ".")


async def _refused(_: Request, error: RecblendError) -> Response:
    if isinstance(error, StoreDownError):
        # The cause names the database's host and user, which are for the log.
        advice = "The store is down, so the write is not acknowledged. Send it again; events with ids count once."
        return problem(503, advice, {"retry-after": "1"})
    return problem(404 if isinstance(error, UnknownItemError) else 422, str(error))


async def _failed(request: Request, error: HTTPException) -> Response:
    if error.status_code == 413:
        return too_large(request.scope)
    return problem(error.status_code, error.detail, dict(error.headers or {}))


async def _abandoned(_: Request, error: ClientDisconnect) -> Response:
    return problem(400, "The body was cut short.")
