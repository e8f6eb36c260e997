"""Time as the share of the log that has passed, so that a busy week and a quiet year can be compared."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from recblend.arrays import Doubles, Floats
from recblend.kernels.searching import count_up_to
from recblend.record import Record

TICKS, TIMES_SAMPLED = 1024, 2**18
STRAY_SHARE, FEWEST_STRAYS = 0.01, 3  # how many of the latest events may be dated wrongly
STRAY_GAP = 0.25  # of the time that the log spans up to them
DAY = 86_400


@dataclass(frozen=True, eq=False)
class Clock(Record):
    ticks: Annotated[Doubles, "ticks"]

    @classmethod
    def of(cls, times: Doubles) -> Clock:
        ordered = np.sort(np.append(times[:: 1 + len(times) // TIMES_SAMPLED], times.max(initial=0)))
        return cls(ordered[np.linspace(0, len(ordered) - 1, TICKS).astype(np.int64)])

    def read(self, times: Doubles) -> Floats:
        """From 0 at the first event to 1 at the last."""
        return np.divide(count_up_to(self.ticks, times), len(self.ticks), dtype=np.float32)

    def is_sound(self) -> bool:
        return len(self.ticks) > 0


def latest_usual_time(times: Doubles) -> float:
    """The latest time, leaving out the last few events if a gap sets them apart from all the others."""
    most = min(max(int(STRAY_SHARE * len(times)), FEWEST_STRAYS), (len(times) - 1) // 2)
    last = np.sort(np.partition(times, len(times) - most - 1)[-most - 1 :])
    longest_gap = np.maximum(STRAY_GAP * (last[:-1] - times.min()), DAY)
    jumps = np.flatnonzero(np.diff(last) > longest_gap)
    return float(last[jumps[0] if len(jumps) else -1])


def ages_in_log(times: Doubles) -> Floats:
    """The share of these events that came after each."""
    return 1 - Clock.of(times).read(times)
