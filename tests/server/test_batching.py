"""Requests that wait together are served together."""

import asyncio
import random

from recblend.server.batching import Batcher


def test_each_request_gets_its_own_result_within_the_limits():
    rng, under_way, served, most_at_once = random.Random(0), [], [], []

    async def work(numbers):
        under_way.append(numbers)
        most_at_once.append(len(under_way))
        assert len(numbers) <= 20
        await asyncio.sleep(rng.choice([0, 0.001, 0.02]))
        under_way.remove(numbers)
        served.extend(numbers)
        return [ValueError(n) if n % 7 == 0 else n * n for n in numbers]

    async def client(batcher, start):
        for n in range(start, start + 10):
            await asyncio.sleep(rng.choice([0, 0, 0.002]))
            (result,) = await asyncio.gather(batcher.submit(n), return_exceptions=True)
            assert result.args == (n,) if n % 7 == 0 else result == n * n

    async def everybody():
        batcher = Batcher(work, 20)
        await asyncio.wait_for(asyncio.gather(*(client(batcher, 10 * place) for place in range(40))), 60)

    asyncio.run(everybody())
    assert sorted(served) == list(range(400))
    assert max(most_at_once) == 1 and len(most_at_once) < 200
