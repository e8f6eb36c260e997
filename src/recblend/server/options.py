"""How a server is to run."""

from dataclasses import dataclass, field
from pathlib import Path

KEEP_ALIVE = 75  # seconds; longer than the 60 for which common proxies keep an idle connection


@dataclass(frozen=True)
class Options:
    model: Path
    host: str = "127.0.0.1"
    port: int = 8000
    store: str | None = field(default=None, repr=False)  # by default a file beside the model
    key: str | None = field(default=None, repr=False)
    workers: int = 1
    config: Path | None = None
    retrain_every: float | None = None  # seconds
    keep_alive: int = KEEP_ALIVE
    other_store: bool = False  # whether the model may have been trained with another store
