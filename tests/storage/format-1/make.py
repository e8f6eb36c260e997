"""Made three of these files. It runs only with commit 5cb8d62 installed; never make them with later code.

Beside each model, NAME.json.xz holds the lists that it gave then, and what its users went on to take.
every-model.* came from tests/storage/make_version_1.py of that commit.
"""

import json
import lzma
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import recblend as rb
from recblend.server.changes import Change
from recblend.server.store import Store
from recblend.server.training import load_with_store

HERE = Path(__file__).parent
HOUR, DAY, START = 3600, 86_400, 1_700_000_000
AUTO = rb.Auto(shortlist=60, lists=1500)


def purchases():
    """Users come back for four staples, each at a pace of its own. They buy other items once, by the dozen."""
    rng, rows = np.random.default_rng(0), []
    for user in range(240):
        staples, paces = rng.choice(30, 4, replace=False), rng.uniform(0.2, 0.9, 4)
        others = iter(30 + 4 * rng.permutation(15) + user % 4)
        for day in np.sort(rng.choice(100, 8, replace=False)):
            rows += [(user, item, rng.integers(1, 4), START + DAY * day) for item in staples[rng.random(4) < paces]]
            rows.append((user, next(others), 12, START + DAY * day))
    return pl.DataFrame(rows, schema=["user", "item", "quantity", "timestamp"], orient="row")


def sessions():
    """A session takes four items of one of ten themes, and often the hit of the week."""
    rng, rows = np.random.default_rng(1), []
    themes = [iter(rng.permutation(10)) for _ in range(300)]
    for number, user in enumerate(rng.permutation(900) % 300):
        items = (10 * rng.choice(8, 4, replace=False) + next(themes[user])).tolist()
        items += [100 + number // 150] * (number % 2)
        rows += [(user, item, START + number * HOUR + 60 * n) for n, item in enumerate(items)]
    events = pl.DataFrame(rows, schema=["user", "item", "timestamp"], orient="row")
    return events.unique(["user", "item"], keep="first", maintain_order=True)


def cut(events):
    is_later = pl.col("timestamp") > pl.col("timestamp").quantile(0.8)
    return events.filter(~is_later), events.filter(is_later)


def by_user(frame):
    return dict(frame.group_by("user", maintain_order=True).agg("item").rows())


def keep(name, rec, folder, **facts):
    rec.save(folder / name)
    (HERE / f"{name}.recblend.xz").write_bytes(lzma.compress((folder / name).read_bytes()))
    (HERE / f"{name}.json.xz").write_bytes(lzma.compress(json.dumps(facts).encode()))


def make_repeats(folder):
    earlier, later = cut(purchases())
    rec = rb.train(rb.load(earlier), AUTO, split="future")
    lists = {"new": by_user(rec.recommend(k=10)), "any": by_user(rec.recommend(k=10, include_seen=True))}
    counts = earlier.group_by("item").len().sort("item").rows()
    keep("repeats", rec, folder, later=by_user(later), events_by_item=counts, **lists)


def make_sessions(folder):
    earlier, later = cut(sessions())
    rec = rb.train(rb.load(earlier), AUTO, split="future")
    first_session = later.filter(pl.col("timestamp") < pl.col("timestamp").min().over("user") + HOUR / 2)
    is_begun = pl.int_range(pl.len()).over("user") < 2
    begun, rest = first_session.filter(is_begun), first_session.filter(~is_begun)
    during = {
        user: rec.update(events).recommend([user])["item"].to_list() for (user,), events in begun.group_by("user")
    }
    lists = {"new": by_user(rec.recommend(k=10)), "during": during}
    keep(
        "sessions", rec, folder, later=by_user(later), begun=begun.to_dict(as_series=False), rest=by_user(rest), **lists
    )


def make_store(folder):
    """`auto` twice in a hybrid, once with no share, trained with a store that deleted user 5 and item 31."""
    earlier, later = cut(purchases().drop("quantity").filter(pl.col("item") >= 30))
    posted = [
        Change("event", user=str(user), item=str(item), weight=1.0, time=float(time))
        for user, item, time in earlier.tail(60).rows()
    ]
    with closing(Store(str(folder / "store"))) as store:
        store.append([[*posted, Change("delete user", user="5"), Change("delete item", item="31")]])
        identity, position = store.identity(), store.latest()
    hybrid = rb.Mixed([(rb.Auto(shortlist=11), 0), (AUTO, 3), (rb.EASE(), 1)])
    rec = rb.train(load_with_store(str(folder / "store"), earlier.head(-60)), hybrid)
    keep(
        "store", rec, folder, later=by_user(later), new=by_user(rec.recommend(k=10)), store=identity, position=position
    )


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        for make in make_repeats, make_sessions, make_store:
            make(Path(name))
