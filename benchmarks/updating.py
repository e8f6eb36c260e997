"""What `update` keeps of the gain from training again: `python -m benchmarks.updating FOLDER`.

`auto` trains on the first 70% of a log, takes in the next 10%, and is marked on the 10% after that.
"""

import argparse
from pathlib import Path

import numpy as np

import recblend as rb
from benchmarks.public import print_marks, public_data
from recblend.data.splits import Cut
from recblend.scoring.quality import Hits, Questions

K = 10
LIVE = "movietweetings-100k", "online-retail"  # Too few of MovieLens's users come back.


def marks_on(data: rb.Dataset) -> dict[str, float]:
    times = data.histories.times
    trained, updated, end = np.quantile(times, [0.7, 0.8, 0.9])
    old, now = rb.train(data.without(times > trained), split="future"), data.without(times > updated)
    asked = Questions.of(Cut(now, now.histories, data.histories.where((times > updated) & (times <= end))))
    rivals = {
        "`auto`, given only each user's own new events": old,
        "`auto`, updated": old.with_data(now),
        "`auto`, trained again": rb.train(now, split="future"),
        "`trending`, updated": rb.train(now, "trending"),
    }
    return {
        name: float(Hits.of(rec.lists(asked.queries, K).items, asked.relevant).ndcg(K).mean())
        for name, rec in rivals.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.updating", description=__doc__)
    parser.add_argument("folder", type=Path, help=f"holds the folders {', '.join(LIVE)}")
    folder = parser.parse_args().folder
    print_marks(f"NDCG@{K}", {name: marks_on(public_data(folder, name)) for name in LIVE})


if __name__ == "__main__":
    main()
