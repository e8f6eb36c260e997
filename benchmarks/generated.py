"""Long-tailed logs with tastes, order, ratings and content to learn. Each is made once and kept outside the checkout.

`python -m benchmarks.generated SHAPE` prints the folder that holds its events.parquet and items.parquet.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.inputs import CACHE, SHAPES, Shape
from recblend.kernels.jit import kernel
from recblend.kernels.sparse import bounds_of
from recblend.storage.atomic import replacing

GENRES, TASTES, LATENT_FACTORS = 20, 4, 8
# Where an event comes from, cumulatively: the last item's sequels, a niche, its genre; else the whole catalogue.
SEQUEL, NICHE, GENRE = 0.15, 0.5, 0.8
FIRST_MOMENT, SPAN = 1.4e9, 3e8


def folder_of(shape: str) -> Path:
    folder = CACHE / shape
    if not (folder / "events.parquet").exists():
        folder.mkdir(parents=True, exist_ok=True)
        events, items = generate(SHAPES[shape])
        for name, table in ("items", items), ("events", events):
            with replacing(folder / f"{name}.parquet") as file:
                table.write_parquet(file)
    return folder


def generate(shape: Shape, seed: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Events (user, item, rating, timestamp), each pair once and in random order; and items."""
    rng = np.random.default_rng(seed)
    # Until ids are dealt out, the items of a niche lie side by side, as do the niches of a genre.
    niches = GENRES * max(1, round(shape.items**0.5 / GENRES))
    niche = np.arange(shape.items) * niches // shape.items
    fame = rng.permutation(1 / (np.arange(shape.items) + 5 + shape.items**0.5 / 10))
    tastes = niche[rng.choice(shape.items, (shape.users, TASTES), p=fame / fame.sum())]
    lengths = _lengths(shape, rng)
    edges = np.searchsorted(niche, np.arange(niches + 1))
    items = _draw(bounds_of(lengths), tastes, edges, np.append(0, fame.cumsum()), rng)
    users = np.repeat(np.arange(shape.users), lengths)
    ids = rng.permutation(shape.items) + 1
    events = pl.DataFrame(
        {
            "user": users + 1,
            "item": ids[items],
            "rating": _ratings(users, items, niche, tastes, rng),
            "timestamp": _moments(lengths, rng),
        }
    )
    return events[rng.permutation(len(events))], _content(ids, niche, niches, rng)


def _lengths(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    activity = rng.lognormal(0, 1, shape.users)
    activity = np.minimum(activity, activity.sum() * shape.items / 3 / shape.events)
    return 1 + rng.multinomial(shape.events - shape.users, activity / activity.sum())


@kernel
def _draw(
    bounds: np.ndarray, tastes: np.ndarray, edges: np.ndarray, fame_below: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    n_items, per_genre = edges[-1], (len(edges) - 1) // GENRES
    items, last_user = np.empty(bounds[-1], np.int32), np.full(n_items, -1)
    for user in range(len(tastes)):
        event = bounds[user]
        while event < bounds[user + 1]:
            source, niche = rng.random(), tastes[user, int(TASTES * rng.random() ** 2)]
            if source < SEQUEL and event > bounds[user]:
                item = (items[event - 1] + 1 + int(3 * rng.random() ** 2)) % n_items
            else:
                first = niche - niche % per_genre
                low, high = (niche, niche + 1) if source < NICHE else (first, first + per_genre)
                low, high = (edges[low], edges[high]) if source < GENRE else (0, n_items)
                point = fame_below[low] + rng.random() * (fame_below[high] - fame_below[low])
                item = low + np.searchsorted(fame_below[low + 1 : high], point)
            if last_user[item] != user:
                items[event], last_user[item] = item, user
                event += 1
    return items


def _ratings(
    users: np.ndarray, items: np.ndarray, niche: np.ndarray, tastes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    stars = 3.6 + rng.normal(0, 0.4, len(tastes))[users] + rng.normal(0, 0.45, len(niche))[items]
    for _ in range(LATENT_FACTORS):
        of_niche = rng.normal(0, 0.3, niche[-1] + 1)
        of_user = of_niche[tastes[:, 0]] + rng.normal(0, 0.3, len(tastes))
        stars += of_user[users] * (of_niche[niche] + rng.normal(0, 0.3, len(niche)))[items]
    return np.clip(np.round(stars + rng.normal(0, 0.7, len(stars))), 1, 5).astype(np.float32)


def _moments(lengths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each user is active for a stretch of their own."""
    start, end = np.sort(rng.random((2, len(lengths))), axis=0)
    place = np.arange(lengths.sum()) - np.repeat(bounds_of(lengths)[:-1], lengths)
    share = np.repeat(start, lengths) + (place + rng.random(len(place))) * np.repeat((end - start) / lengths, lengths)
    return (FIRST_MOMENT + SPAN * share).astype(np.int64)


def _content(ids: np.ndarray, niche: np.ndarray, niches: int, rng: np.random.Generator) -> pl.DataFrame:
    """Words hint at the niche and genres at the genre; half of each are noise."""
    count, syllables = len(ids), [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
    vocabulary = np.array(["".join(parts) for parts in rng.choice(syllables, (10 * niches, 3))])
    telling = 10 * niche[:, None] + rng.integers(10, size=(count, 12))
    words = vocabulary[np.where(rng.random((count, 12)) < 0.5, telling, rng.integers(10 * niches, size=(count, 12)))]
    genres = np.stack([niche * GENRES // niches, rng.integers(GENRES, size=count)], axis=1)
    years = rng.integers(1970, 2025, count)
    return pl.DataFrame(
        {
            "item": ids,
            "title": [f"{' '.join(row[:3]).title()} ({year})" for row, year in zip(words, years, strict=True)],
            "genres": ["|".join(f"Genre{one}" for one in sorted(set(row))) for row in genres.tolist()],
            "description": [" ".join(row[3:]) for row in words],
        }
    ).sort("item")


if __name__ == "__main__":
    print(folder_of(sys.argv[1]))
