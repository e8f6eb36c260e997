"""What all routes share."""

from typing import Annotated
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Request
from starlette.convertors import StringConvertor, register_url_convertor

from recblend.server.messages import Problem
from recblend.server.service import Service


class IdConvertor(StringConvertor):
    """The guard leaves paths percent-encoded, so that `/users/zed/history` cannot name the user `zed/history`."""

    def convert(self, value: str) -> str:
        return unquote(value)


register_url_convertor("id", IdConvertor())


async def _service(request: Request) -> Service:
    return request.app.state.service


Worker = Annotated[Service, Depends(_service)]


def new_router() -> APIRouter:
    unreadable = {"model": Problem, "content": {"text/plain": {}}, "description": "Unreadable, or a URL of over 64 KiB"}
    refused = {"model": Problem, "description": "Refused; `detail` names the cause"}
    return APIRouter(responses={400: unreadable, "4XX": refused})
