"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from recblend.errors import SettingError
from recblend.storage.names import MODELS

MODEL_HELP = f"A TOML spec, or one of: {', '.join(MODELS)}."

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file that 'recblend train' wrote.")]
Spec = Annotated[str, Option("--model", metavar="NAME|FILE.toml", help=MODEL_HELP)]
Split = Annotated[
    Literal["random", "next", "future"] | None,
    Option(
        help="How validation data is cut: at random, each user's latest events, or after one moment. "
        "By default 'future' for auto and 'next' for others, where times allow."
    ),
]
Seed = Annotated[int, Option(metavar="N", min=0, help="Seeds every random choice.")]
Threads = Annotated[int | None, Option(metavar="N", min=1, help="Use at most this many threads.")]
K = Annotated[int, Option("-k", metavar="N", help="The length of a list.")]
Where = Annotated[
    list[str] | None,
    Option(metavar="COLUMN=VALUE", help="Only items with this value. Repeat it: any value of one column, all columns."),
]
TableOutput = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write .csv, .jsonl or .parquet. Without it: a table on a terminal, CSV in a pipe.",
    ),
]


def assignments(texts: list[str] | None, option: str) -> list[tuple[str, str]]:
    """The two sides of each `NAME=VALUE`."""
    for text in texts or ():
        if "=" not in text:
            raise SettingError(f"{option} takes NAME=VALUE, not {text!r}.")
    return [(name.strip(), value.strip()) for name, _, value in (text.partition("=") for text in texts or ())]
