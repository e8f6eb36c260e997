"""Invented films and the ratings of invented people, with tastes, trends and order to learn.

A taste has a part that the catalogue shows (genres, themes, directors) and a part that only behaviour shows, so
neither kind of model can learn all of it.
"""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recblend.demo.words import DIRECTORS, GENRES, TITLES, Words

START, SPAN = 1_672_531_200, 3 * 365 * 86_400  # three years from 2023
THEMES = [tag for words in GENRES.values() for tag in words.tags]
THEMES_A_GENRE = len(THEMES) // len(GENRES)
HIDDEN_STYLES = 6
TAGGED_SHARE = 0.15


class Films(NamedTuple):
    """Ids count from 1."""

    ratings: pl.DataFrame  # user, item, rating, timestamp
    movies: pl.DataFrame  # item, title, genres, director
    tags: pl.DataFrame  # user, item, tag, timestamp
    users: pl.DataFrame  # user, age, favourite_genre


def generated(n_users: int = 600, n_films: int = 1200, seed: int = 0) -> Films:
    rng = np.random.default_rng(seed)
    genres = _genres(rng, n_films)
    themes = np.vstack([genres[0], *genres]) * THEMES_A_GENRE + rng.integers(THEMES_A_GENRE, size=(3, n_films))
    directors = genres[0] + len(GENRES) * rng.integers(len(DIRECTORS) // len(GENRES), size=n_films)
    arrivals = np.maximum(rng.uniform(-2, 0.98, n_films), 0)  # as a share of the span; a third come out during it
    years = np.where(arrivals > 0, 2023 + 3 * arrivals, 2022 - rng.exponential(12, n_films).clip(0, 60)).astype(int)

    favourites = _genres(rng, n_users)
    affinity = _affinity(rng, favourites, genres, themes, directors)
    users, films, stars, moments = _watch(rng, affinity, arrivals, themes[0])
    ratings = pl.DataFrame({"user": users + 1, "item": films + 1, "rating": stars, "timestamp": moments})
    said = pl.Series("tag", THEMES).gather(themes[rng.integers(3, size=len(films)), films])
    names = list(GENRES)
    movies = {
        "item": np.arange(n_films) + 1,
        "title": [f"{title} ({year})" for title, year in zip(_titles(rng, genres[0]), years, strict=True)],
        "genres": ["|".join(dict.fromkeys(names[genre] for genre in pair)) for pair in genres.T],
        "director": [DIRECTORS[director] for director in directors],
    }
    people = {
        "user": np.arange(n_users) + 1,
        "age": rng.integers(18, 75, n_users),
        "favourite_genre": [names[genre] for genre in favourites[0]],
    }
    tags = ratings.select("user", "item", said, "timestamp").filter(rng.random(len(films)) < TAGGED_SHARE)
    return Films(ratings, pl.DataFrame(movies), tags, pl.DataFrame(people))


def _genres(rng: np.random.Generator, count: int) -> Any:
    """A main genre for each, and a second that is often the same."""
    main, other = rng.integers(len(GENRES), size=(2, count))
    return np.stack([main, np.where(rng.random(count) < 0.55, other, main)])


def _affinity(rng: np.random.Generator, favourites: Any, genres: Any, themes: Any, directors: Any) -> Any:
    """Users by films, in standard deviations."""
    n_users, n_films = favourites.shape[1], genres.shape[1]
    for_genres = rng.normal(0, 0.25, (n_users, len(GENRES)))
    for favourite, strength in zip(favourites, (1.0, 0.7), strict=True):
        for_genres[np.arange(n_users), favourite] += strength
    for_themes, for_directors = (rng.normal(0, 0.2, (n_users, len(kinds))) for kinds in (THEMES, DIRECTORS))
    hidden = rng.normal(0, 0.2, (n_users, HIDDEN_STYLES)) @ rng.normal(size=(HIDDEN_STYLES, n_films))
    shown = for_genres[:, genres[0]] + for_genres[:, genres[1]] / 2 + for_themes[:, themes].sum(axis=1)
    affinity = shown + for_directors[:, directors] + hidden
    return (affinity - affinity.mean()) / affinity.std()


def _watch(rng: np.random.Generator, affinity: Any, arrivals: Any, themes: Any) -> tuple[Any, Any, Any, Any]:
    """Everybody picks one film after another: by taste, fame and novelty, and often on the last one's theme."""
    n_users, n_films = affinity.shape
    quality, generosity = rng.normal(size=n_films), rng.normal(0, 0.3, n_users)
    appeal = 1.3 * affinity + 0.5 * quality + rng.normal(0, 0.7, n_films)
    lengths = np.clip(rng.lognormal(3, 0.7, n_users).astype(int), 2, n_films // 4)
    joined, last_theme = rng.uniform(0, 0.8, n_users), np.full(n_users, -1)
    events = []
    for step in range(lengths.max()):
        users = np.flatnonzero(lengths > step)
        now = joined[users] + (1 - joined[users]) * (step + rng.random(len(users))) / lengths[users]
        ages = now[:, None] - arrivals
        pull = appeal[users] + 1.5 * np.exp(-10 * np.abs(ages)) + 1.5 * (themes == last_theme[users, None])
        films = np.where(ages >= 0, pull + rng.gumbel(size=pull.shape), -np.inf).argmax(axis=1)
        appeal[users, films], last_theme[users] = -np.inf, themes[films]
        liking = 2.8 + 0.55 * affinity[users, films] + 0.35 * quality[films] + generosity[users]
        stars = np.clip(np.round(2 * rng.normal(liking, 0.5)) / 2, 0.5, 5)
        events.append((users, films, stars, (START + SPAN * now).astype(np.int64)))
    users, films, stars, moments = map(np.concatenate, zip(*events, strict=True))
    order = np.lexsort((moments, users))
    return users[order], films[order], stars[order], moments[order]


def _titles(rng: np.random.Generator, genres: Any) -> list[str]:
    """A title that keeps coming up becomes a sequel."""
    vocabularies, uses, titles = list(GENRES.values()), Counter[str](), []
    for genre in genres:
        title = min((_title(rng, vocabularies[genre]) for _ in range(3)), key=uses.__getitem__)
        uses[title] += 1
        titles.append(title if uses[title] == 1 else f"{title} {uses[title]}")
    return titles


def _title(rng: np.random.Generator, words: Words) -> str:
    noun, other = rng.choice(words.nouns, 2, replace=False)
    pattern = str(rng.choice(list(TITLES), p=list(TITLES.values())))
    return pattern.format(
        adjective=rng.choice(words.adjectives), noun=noun, other=other, place=rng.choice(words.places)
    )
