import numpy as np
import pytest

from recblend.data.histories import Histories
from recblend.kernels import grouping, pool

TIMES = {
    "none": lambda rng, count: None,
    "tied": lambda rng, count: rng.integers(3, size=count).astype(float),
    "bunched": lambda rng, count: np.exp(rng.normal(0, 9, count)) * rng.choice([-1, 1], count),
}


@pytest.mark.parametrize("has_ratings", [True, False])
@pytest.mark.parametrize("spread", TIMES)
@pytest.mark.parametrize("count", [0, 1, 40, 4000])
def test_events_are_grouped_as_a_plain_loop_would(count, spread, has_ratings, monkeypatch):
    monkeypatch.setattr(grouping, "EVENTS_A_BLOCK", 300)
    rng = np.random.default_rng(count)
    users, items = (rng.zipf(1.5, count) % 20).astype(np.int32), rng.integers(700, size=count, dtype=np.int32)
    values, times = rng.integers(-2, 6, count).astype(np.float32), TIMES[spread](rng, count)
    moments, pairs = np.zeros(count) if times is None else times, {}
    for time, _, user, item, value in sorted(zip(moments, range(count), users, items, values, strict=True)):
        pairs[user, item] = time, value if has_ratings else value + pairs.get((user, item), (0, 0))[1]
    right = sorted((user, time, item, value) for (user, item), (time, value) in pairs.items())
    for threads in (1, 2):
        with pool.threads(threads):
            made = Histories.of_events(users, items, values, times, (22, 700), has_ratings)
        made_times = np.zeros(len(made.items)) if times is None else made.times
        assert list(zip(made.users, made_times, made.items, made.values, strict=True)) == right
        assert made.shape == (22, 700) and made.is_sound() and (made.times is None) == (times is None)


@pytest.mark.parametrize(("user", "item"), [(-1, 0), (2, 0), (0, -1), (0, 3)])
def test_an_event_outside_the_matrix_reaches_no_kernel_that_writes(user, item):
    with pytest.raises(ValueError, match="outside"):
        Histories.of_events(np.int32([user]), np.int32([item]), np.float32([1]), None, (2, 3), True)
