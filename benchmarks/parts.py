"""What each part of `auto` adds, on each user's latest events: `python -m benchmarks.parts FOLDER`.

A part is taken away by hiding its features from the ranker, which then learns again on the same shortlists.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from recblend.auto.lessons import Lesson
from recblend.auto.teaching import teach
from recblend.auto.traits import Label

import recblend as rb
from benchmarks.public import DATA, print_marks, public_data
from recblend.data.splits import Folds

ORDER = "sequence", "echoes", "ease, lately", "als, lately"
TIME = "popular at the time", "trending", "its age"
PARTS: dict[str, Callable[[Label], bool]] = {
    "`auto`": lambda label: False,
    "without content": lambda label: label[1] == "content",
    "without order": lambda label: label[0] in ORDER,
    "without fashion and age": lambda label: label[0] in TIME,
    "without predicted ratings and likes": lambda label: label[0] in ("predicted rating", "how well it is liked"),
}


def marks_on(data: rb.Dataset) -> dict[str, float]:
    cut, model = Folds("next").cut(data), rb.Auto()
    plan, lessons = model.rehearse(cut.train)
    evidence = model.evidence(plan, cut.train)
    lesson, test = Lesson.joined(lessons.returning), Lesson.of(evidence, cut, most=data.n_users)
    marks = {
        "popularity": test.popular,
        "the best single signal": max((test.ndcg(test.features[:, n]) for n in range(len(evidence.signals))), key=sum),
        "the shortlist's own order": test.ndcg(-np.indices(test.items.shape, np.float32)[1]),
    }
    for name, is_hidden in PARTS.items():
        shown = np.array([not is_hidden(label) for label in evidence.labels], np.float32)[:, None]
        ranker, _ = teach(replace(lesson, features=lesson.features * shown), evidence, data.rng())
        marks[name] = test.ndcg(ranker.score(test.features * shown))
    return {name: float(values.mean()) for name, values in marks.items()}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.parts", description=__doc__)
    parser.add_argument("folder", type=Path, help=f"holds the folders {', '.join(DATA)}")
    folder = parser.parse_args().folder
    print_marks("NDCG@10", {name: marks_on(public_data(folder, name)) for name in DATA})


if __name__ == "__main__":
    main()
