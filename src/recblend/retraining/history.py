"""What has happened to a model file: a line of JSON for each model that went live, was refused or failed to train."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from recblend.errors import RecblendError
from recblend.retraining.checks import Check, Problem
from recblend.storage.atomic import replacing

# "found" is the model that was there at first, and "replace" a file that something else put in its place.
Action = Literal["found", "replace", "retrain", "promote", "rollback"]
# "pending" stands in the file only while the model is being replaced.
Outcome = Literal["live", "refused", "failed", "unchanged", "pending"]

MOST_ENTRIES = 200  # of those that went live, and again of the others


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Entry:
    action: Action
    version: str | None  # None where no model was made
    outcome: Outcome
    notes: Sequence[str] = ()
    failed_checks: Sequence[Check] = ()
    time: str = field(default_factory=_now)

    @classmethod
    def of(
        cls, action: Action, version: str | None, outcome: Outcome, problems: Sequence[Problem], *notes: str
    ) -> Entry:
        checks = list(dict.fromkeys(problem.check for problem in problems))
        return cls(action, version, outcome, [*notes, *(problem.message for problem in problems)], checks)


def read_history(path: Path) -> list[Entry]:
    try:
        return [Entry(**json.loads(line)) for line in path.read_text("utf-8").splitlines()]
    except FileNotFoundError:
        return []
    except (OSError, ValueError, TypeError) as error:
        raise RecblendError(f"Cannot read {path}: {error}. Repair it, or delete it to begin a new history.") from error


def write_history(entries: list[Entry], path: Path) -> None:
    went_live = [place for place, entry in enumerate(entries) if entry.outcome == "live"]
    others = [place for place, entry in enumerate(entries) if entry.outcome != "live"]
    with replacing(path) as file:
        for place in sorted(went_live[-MOST_ENTRIES:] + others[-MOST_ENTRIES:]):
            file.write(json.dumps(asdict(entries[place])).encode() + b"\n")


def lineage(entries: list[Entry]) -> list[str]:
    """The live version last, after those that it succeeded. A rollback takes off those that it went back past."""
    versions: list[str] = []
    for entry in entries:
        if entry.outcome == "live" and entry.version is not None:
            if entry.action == "rollback" and entry.version in versions:
                versions = versions[: versions.index(entry.version)]
            versions = [*(one for one in versions if one != entry.version), entry.version]
    return versions
