"""A server with simulated shoppers, for `recblend demo --serve --simulate`."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from recblend.demo.shoppers import DAY, Shoppers
from recblend.server.change_messages import Event
from recblend.server.encoding import dumps, loads
from recblend.server.list_messages import ListBody
from recblend.server.list_requests import ListRequest
from recblend.server.service import Service
from recblend.server.store import Store

CONFIG = """
[measuring]
note = "These shoppers are simulated. Every product, click and purchase is invented, as are the earlier days."

[placements.home]
[placements.home.variants.popular]
model = "popular"
[placements.home.variants.personal]
explore = 0.1
"""
EARLIER_DAYS, VISITS_A_DAY = 13, 150
PAUSE = 0.5  # seconds between live visits

type Json = dict[str, Any]
type Post = Callable[[str, Json], Awaitable[Json]]  # takes a path under /v1/ and a body


async def visit(shoppers: Shoppers, post: Post, now: float, rng: np.random.Generator) -> None:
    """One shopper opens the home page, and then the page of an item that they have clicked."""
    visitor = shoppers.visitors(1, rng)
    request: Json = {"placement": "home"}
    for _ in range(2):
        answer = await post("recommendations", request | {"user": int(visitor[0])})
        listed = np.array([[card["item"] for card in answer["items"]]], np.int32)
        events = shoppers.reactions(visitor, listed, now, rng).drop("row").to_dicts()
        if not events:
            return
        # As in a real shop, only the clicks know of the list.
        clicks = [event | {"recommendation": answer["recommendation"]} for event in events if event["type"] == "click"]
        await post("events", {"events": clicks + [event for event in events if event["type"] != "click"]})
        request = {"placement": "similar", "context": [clicks[0]["item"]], "k": 5}


def fill_earlier_days(shoppers: Shoppers, model: Path, store: str, config: Path) -> None:
    """Serves their visits with the clock set back, so that the charts have more than one day."""

    async def run(service: Service) -> None:
        async def post(path: str, body: Json) -> Json:
            if path == "recommendations":
                return (await service.recommend(ListRequest.of_body(ListBody(**body), service.config)))[0]
            await service.write([Event(**event).change(service.live.data) for event in body["events"]])
            return {}

        rng = np.random.default_rng(0)
        for moment in (time.time() - DAY * np.arange(EARLIER_DAYS, -1, -1)).tolist():
            service.meter.clock = moment.__float__
            await asyncio.gather(*(visit(shoppers, post, moment, rng) for _ in range(rng.poisson(VISITS_A_DAY))))
            await service.meter.write()

    with closing(Store(store)) as opened:
        asyncio.run(run(Service(model, opened, config=config)))


def keep_visiting(shoppers: Shoppers, url: str) -> None:
    """Over HTTP, on a thread that ends with the server."""
    connection, rng = HTTPConnection(urlsplit(url).netloc), np.random.default_rng()

    async def post(path: str, body: Json) -> Json:
        connection.request("POST", f"/v1/{path}", dumps(body), {"content-type": "application/json"})
        response = connection.getresponse()
        if response.status != 200:
            raise HTTPException(response.read())
        return loads(response.read())

    async def run() -> None:
        with suppress(OSError, HTTPException):  # The server is stopping.
            while True:
                await visit(shoppers, post, time.time(), rng)
                await asyncio.sleep(PAUSE)

    threading.Thread(target=asyncio.run, args=(run(),), daemon=True).start()
