"""A time limit for receiving a request. uvicorn has none, so a half-sent one would hold its connection for ever."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

REQUEST_TIMEOUT = 15.0  # seconds from a request's first byte to its last; less than a stopping server waits
TIMED_OUT = b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"


class TimeLimitedProtocol(HttpToolsProtocol):
    """Adds only to the callbacks that asyncio and httptools define."""

    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._socket = transport
        self._start_timer()

    def data_received(self, data: Any) -> None:
        self._is_incomplete = True
        super().data_received(data)
        if self._is_incomplete and self._timer is None:  # Most requests come in one piece, and need no timer.
            self._start_timer()

    def on_message_complete(self) -> None:
        self._is_incomplete = False
        self._stop_timer()
        super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def _start_timer(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(REQUEST_TIMEOUT, self._time_out)

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _time_out(self) -> None:
        if not self._socket.is_closing():
            self._socket.write(TIMED_OUT)
            self._socket.close()
