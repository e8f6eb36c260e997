"""The public data sets that quality is measured on."""

from pathlib import Path

import recblend as rb

# Interactions, and tables of items.
DATA = {
    "ml-latest-small": ("ratings.csv", ["movies.csv", "tags.csv"]),
    "movietweetings-100k": ("ratings.dat", ["movies.dat"]),
    "online-retail": ("transactions.csv.gz", []),
}


def public_data(folder: Path, name: str, events: object = None) -> rb.Dataset:
    """With its own events, unless others are given."""
    log, items = DATA[name]
    return rb.load(folder / name / log if events is None else events, [folder / name / one for one in items] or None)


def print_marks(metric: str, by_data: dict[str, dict[str, float]]) -> None:
    columns = list(by_data.values())
    print(f"| {metric} | {' | '.join(by_data)} |\n|{' --- |' * (1 + len(columns))}")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(f'{marks[name]:.3f}' for marks in columns)} |")
