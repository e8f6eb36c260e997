"""uvicorn's HTTP, with each answer's head and body sent together. Apart, they cost a fifth of a quick request."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class PairingProtocol(HttpToolsProtocol):
    def connection_made(self, transport: Any) -> None:
        super().connection_made(_PairingTransport(transport))  # type: ignore[arg-type]


class _PairingTransport:
    """Holds a write until the next one, or until the event loop's next turn."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._held = transport, b""
        self._soon, self.is_closing = asyncio.get_running_loop().call_soon, transport.is_closing

    def write(self, content: bytes) -> None:
        if self._held:
            self._held += content
            self._flush()
        else:
            self._held = content
            self._soon(self._flush)

    def _flush(self) -> None:
        held, self._held = self._held, b""
        if held and not self.is_closing():
            self._transport.write(held)

    def __getattr__(self, name: str) -> Any:
        self._flush()  # Nothing, such as closing, may overtake what is held.
        return getattr(self._transport, name)
