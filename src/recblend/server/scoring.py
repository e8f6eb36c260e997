"""Where a batch of lists is worked out: on the event loop if that is quick, else spread over the cores."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor

from recblend.server.list_requests import ListRequest
from recblend.server.listing import Answer, lists_job
from recblend.server.live import Live

SHORT_JOB = 0.005  # seconds; handing less than this to a thread costs more than it gains

type Result = list[Answer] | Exception


class Scoring:
    def __init__(self, cores: int) -> None:
        self._cores, self._threads = cores, ThreadPoolExecutor(cores, "recblend-lists")
        self._seconds_a_list = 0.0

    async def answers(self, live: Live, requests: list[ListRequest]) -> list[Result]:
        """A failure, such as a wrong filter, is the result of only the requests that it concerns."""
        if len(requests) == 1 and self._seconds_a_list < SHORT_JOB:
            return await self._answers(live, requests, is_short=True)
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for place, request in enumerate(requests):
            groups[request.batch_key].append(place)
        is_short = len(requests) * self._seconds_a_list < SHORT_JOB
        cuts = 1 if is_short else max(self._cores // len(groups), 1)
        parts = [places[cut::cuts] for places in groups.values() for cut in range(min(cuts, len(places)))]
        work = [self._answers(live, [requests[place] for place in part], is_short) for part in parts]
        done = [await one for one in work] if is_short else await asyncio.gather(*work)
        results: dict[int, Result] = {}
        for part, answers in zip(parts, done, strict=True):
            results.update(zip(part, answers, strict=True))
        return [results[place] for place in range(len(requests))]

    async def _answers(self, live: Live, requests: list[ListRequest], is_short: bool) -> list[Result]:
        def timed() -> list[Result]:
            start = time.thread_time()
            answers = job()
            self._seconds_a_list += ((time.thread_time() - start) / len(requests) - self._seconds_a_list) / 4
            return answers

        try:
            job = lists_job(live, requests)
            return timed() if is_short else await asyncio.get_running_loop().run_in_executor(self._threads, timed)
        except Exception as error:
            if len(requests) == 1:
                return [error]
        return [(await self._answers(live, [request], is_short))[0] for request in requests]
