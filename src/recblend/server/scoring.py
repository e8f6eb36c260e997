"""Where a batch of lists is worked out: on the event loop if that is quick, else spread over the cores."""

import asyncio
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from recblend.server.answers import Answer, Question, Style, lists_job
from recblend.server.live import Live

SHORT_JOB = 0.005  # seconds; handing less than this to a thread costs more than it gains


class Scoring:
    def __init__(self, cores: int) -> None:
        self._cores, self._threads = cores, ThreadPoolExecutor(cores, "recblend-lists")
        self._seconds_a_list = 0.0

    async def answers(self, live: Live, questions: list[Question]) -> list[Answer | Exception]:
        """A failure, such as a wrong filter, is the result of only the questions that it concerns."""
        styles: dict[Style, list[int]] = defaultdict(list)
        for place, question in enumerate(questions):
            styles[question.wish.style].append(place)
        is_short = len(questions) * self._seconds_a_list < SHORT_JOB
        cuts = 1 if is_short else max(self._cores // len(styles), 1)
        parts = [places[cut::cuts] for places in styles.values() for cut in range(min(cuts, len(places)))]
        work = [self._answers(live, [questions[place] for place in part], is_short) for part in parts]
        done = [await one for one in work] if is_short else await asyncio.gather(*work)
        results: dict[int, Answer | Exception] = {}
        for part, answers in zip(parts, done, strict=True):
            results.update(zip(part, answers, strict=True))
        return [results[place] for place in range(len(questions))]

    async def _answers(self, live: Live, questions: list[Question], is_short: bool) -> list[Answer | Exception]:
        def timed() -> list[Answer | Exception]:
            start = time.thread_time()
            answers = job()
            self._seconds_a_list += ((time.thread_time() - start) / len(questions) - self._seconds_a_list) / 4
            return answers

        try:
            job = lists_job(live, questions)
            return timed() if is_short else await asyncio.get_running_loop().run_in_executor(self._threads, timed)
        except Exception as error:
            return [error] * len(questions)
