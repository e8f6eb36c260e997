"""What every request passes first: who may ask, and how much they may send."""

import asyncio
import hmac
import time
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recblend.server.access import is_loopback
from recblend.server.encoding import dumps
from recblend.server.messages import MAX_BODY, MAX_FEED_BODY
from recblend.server.metrics import count_request

# These hold nothing of the data.
PAGES = {"/": "index.html", "/stats": "stats.html"}
OPEN_PATHS = *PAGES, "/healthz", "/openapi.json"
OPEN_FOLDER = "/page/"
HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
HEADERS += [(b"cross-origin-resource-policy", b"same-origin")]
FEED = "/v1/items"


class JsonResponse(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return dumps(content)


def problem(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return JsonResponse({"detail": detail.encode(errors="replace").decode()}, status, headers)


def body_limit(scope: Scope) -> int:
    return MAX_FEED_BODY if scope["path"] == FEED else MAX_BODY


def too_large(scope: Scope) -> Response:
    return problem(413, f"The body is too large: the limit is {body_limit(scope):,} bytes. Send it in parts.")


class Guard:
    """Also counts every request, and adds the headers that keep an answer private."""

    def __init__(self, app: ASGIApp, key: str | None) -> None:
        self._app, self._key = app, None if key is None else key.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status = time.perf_counter(), 500
        # Routes match the path as it was sent, so that only an encoded slash can be part of an id.
        scope["path"] = scope["raw_path"].decode("latin-1")

        def send_guarded(message: Message) -> Any:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *HEADERS]
            return send(message)

        try:
            return await (self._refusal(scope) or self._app)(scope, receive, send_guarded)
        except asyncio.CancelledError:  # The server is stopping, and has said so. uvicorn would log a traceback.
            return await problem(503, "The server is stopping. Send the request again.")(scope, receive, send_guarded)
        finally:
            route = scope.get("route_name") or getattr(scope.get("route"), "path_format", "other")
            count_request(scope["method"], route, status, time.perf_counter() - start)

    def _refusal(self, scope: Scope) -> Response | None:
        headers, path = dict(scope["headers"]), scope["path"]
        # A page can point its own name at this machine (DNS rebinding). It cannot know the key, nor forge Host.
        if self._key is None and not _names_loopback(headers.get(b"host", b"localhost")):
            return problem(403, "Without an API key the server answers only as localhost. Set RECBLEND_API_KEY.")
        if _is_from_elsewhere(headers) and not (path in PAGES and headers.get(b"sec-fetch-dest") == b"document"):
            return problem(403, "Pages from another origin may not call this server. Call it from your back end.")
        if self._key is not None and path not in OPEN_PATHS and not path.startswith(OPEN_FOLDER):
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            given = token.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")
            if not hmac.compare_digest(given, self._key):
                advice = "Send the API key, as 'Authorization: Bearer KEY' or 'X-API-Key: KEY'."
                return problem(401, advice, {"www-authenticate": "Bearer"})
        if scope["method"] in ("POST", "PUT"):
            if int(headers.get(b"content-length", 0)) > body_limit(scope):
                return too_large(scope)
            if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
                return problem(415, "Send JSON, with the header 'Content-Type: application/json'.")
        return None


@lru_cache(256)
def _names_loopback(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit("//" + host.decode()).hostname or "")
    except ValueError:
        return False


def _is_from_elsewhere(headers: dict[bytes, bytes]) -> bool:
    """Browsers say so themselves; older ones give only the page's origin."""
    if b"sec-fetch-site" in headers:
        return headers[b"sec-fetch-site"] not in (b"same-origin", b"none")
    return b"origin" in headers and headers[b"origin"].partition(b"://")[2] != headers.get(b"host")
