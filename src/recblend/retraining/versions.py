"""The kept versions of a model file and their history, in the folder MODEL.versions.

The model file itself says which version is live, and is only ever replaced by renaming. Each step before that leaves
it as it was, so a kill at any moment leaves a model that loads.
"""

import filecmp
import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from recblend.errors import ModelFileError, RecblendError, SettingError
from recblend.recommender import Recommender
from recblend.retraining.checks import Problem, data_problems
from recblend.retraining.history import Entry, lineage, read_history, write_history
from recblend.storage.atomic import PathLike, replacing
from recblend.storage.model_file import version_in, write_model

MOST_KEPT = 5


class Versions:
    def __init__(self, model: PathLike) -> None:
        self.model = Path(model)
        self.folder = Path(f"{model}.versions")
        self._history_file = self.folder / "history.jsonl"

    def history(self) -> list[Entry]:
        """Oldest first."""
        entries = read_history(self._history_file)
        if entries and entries[-1].outcome == "pending":
            last = entries.pop()
            if last.version == self._version_in_file():
                entries.append(replace(last, outcome="live"))
        return entries

    def kept(self) -> list[str]:
        return [path.stem for path in self.folder.glob("*.recblend")]

    def live_file(self) -> Path:
        """The model file or, if a server has refused what it now holds, the copy of the version that stayed live."""
        with _warning_only():
            entries = self.history()
            if (versions := lineage(entries)) and _is_refused(self._version_in_file(), entries):
                return self._copy_of(versions[-1])
        return self.model

    def record(self, *attempts: Entry) -> None:
        """Brings the history up to date with the model file, and adds attempts that left that as it was."""
        with self._changing() as entries:
            entries.extend(attempts)

    def install(self, new: Recommender, entry: Entry, succeeding: str) -> None:
        """Makes `new` the live model, unless that is no longer the version that it was compared with."""
        with self._changing() as entries:
            if lineage(entries)[-1:] != [succeeding]:
                raise RecblendError(f"{self.model} was replaced in the meantime, and stays as it is. Try again.")
            self._keep(new)
            self._make_live(entry, entries)

    def roll_back(self, version: str | None = None) -> Entry:
        """To a kept version. By default, to the one before the live one, or to the live one if its file is spoilt."""
        if not self._history_file.exists():
            raise SettingError(f"{self.model} has no earlier version: there is no history in {self.folder}.")
        with self._changing() as entries:
            current = self._version_in_file()
            earlier = [one for one in lineage(entries) if one != current and one in self.kept()]
            if version is None and not earlier:
                raise SettingError(f"{self.model} has no earlier version. 'recblend versions' shows its history.")
            if version is not None and version not in self.kept():
                raise SettingError(f"The version {version!r} is not kept. These are: {', '.join(self.kept())}.")
            target = version or earlier[-1]
            Recommender.load(self._copy_of(target))  # A damaged copy must not take the place of a sound model.
            self._make_live(Entry("rollback", target, "live"), entries)
            return entries[-1]

    def admit(self, live: Recommender, new: Recommender, deleted_users: Iterable[Any] = ()) -> list[Problem]:
        """For a server that has found `new` in the model file: why it should go on with `live`, if it should."""
        entries = []
        with _warning_only():
            entries = self.history()
        was_live = any(one.version == new.version and one.outcome == "live" for one in entries)
        problems = [] if was_live else data_problems(live.data, new.data, deleted_users)
        with _warning_only():
            if not was_live:
                self._record_replacement(live, new, problems)
            elif lineage(entries)[-1] != new.version:  # An earlier version was copied back by hand.
                self.record()
        return problems

    @contextmanager
    def training_alone(self) -> Iterator[None]:
        with self._locked("training.lock", wait=False):
            yield

    def _record_replacement(self, live: Recommender, new: Recommender, problems: list[Problem]) -> None:
        entry = Entry.of("replace", new.version, "refused" if problems else "live", problems)
        with self._locked("history.lock"):
            entries = self.history()
            if not entries or (entries[-1].version, entries[-1].outcome) != (entry.version, entry.outcome):
                # Of several servers that share the folder, only the first gets here.
                if lineage(entries)[-1:] != [live.version]:
                    entries.append(Entry("found", live.version, "live"))
                for model in [live] if problems else [live, new]:
                    if model.version not in self.kept():
                        self._keep(model)
                self._finish([*entries, entry])

    @contextmanager
    def _changing(self) -> Iterator[list[Entry]]:
        """The history, to add to. Whatever model the file holds is kept first, so that there is a way back to it."""
        with self._locked("history.lock"):
            entries, current = self.history(), self._version_in_file()
            if current is not None and not _is_refused(current, entries):
                if current not in self.kept() or not filecmp.cmp(self.model, self._copy_of(current), shallow=False):
                    self._copy(self.model, self._copy_of(current))
                if lineage(entries)[-1:] != [current]:
                    entries.append(Entry("replace" if lineage(entries) else "found", current, "live"))
            yield entries
            self._finish(entries)

    def _make_live(self, entry: Entry, entries: list[Entry]) -> None:
        """The entry comes first, because a server that sees the new file looks for it."""
        assert entry.version is not None
        write_history([*entries, replace(entry, outcome="pending")], self._history_file)
        self._copy(self._copy_of(entry.version), self.model)
        entries.append(entry)

    def _finish(self, entries: list[Entry]) -> None:
        write_history(entries, self._history_file)
        latest = dict.fromkeys(entry.version for entry in reversed(entries) if entry.outcome == "live")
        for version in set(self.kept()) - set(list(latest)[:MOST_KEPT]):
            self._copy_of(version).unlink()
        for draft in self.folder.glob(".recblend-*.part"):  # left by a kill
            draft.unlink()

    def _keep(self, model: Recommender) -> None:
        write_model(model, model.data.n_items, self._copy_of(model.version), like=self.model)

    def _copy(self, source: Path, target: Path) -> None:
        """Never a hard link, through which `cp` over the model file would reach the kept version too."""
        with replacing(target, like=source) as file, source.open("rb") as original:
            shutil.copyfileobj(original, file)

    def _copy_of(self, version: str) -> Path:
        if not version.isalnum():
            raise ModelFileError(f"{version!r} is not a model's version.")
        return self.folder / f"{version}.recblend"

    def _version_in_file(self) -> str | None:
        try:
            return version_in(self.model)
        except ModelFileError:
            return None

    @contextmanager
    def _locked(self, name: str, wait: bool = True) -> Iterator[None]:
        """The system frees the lock when its process dies."""
        try:
            self.folder.mkdir(exist_ok=True)
            held = FileLock(self.folder / name).acquire(blocking=wait)
        except Timeout:
            raise RecblendError(f"Another process is retraining {self.model}. Try again when it is done.") from None
        except OSError as error:
            raise RecblendError(f"Cannot keep versions in {self.folder}: {error.strerror or error}.") from error
        with held:
            yield


def _is_refused(version: str | None, entries: list[Entry]) -> bool:
    verdicts = [one for one in entries if one.version == version and (one.outcome == "live" or one.action == "replace")]
    return bool(verdicts) and verdicts[-1].outcome == "refused"


@contextmanager
def _warning_only() -> Iterator[None]:
    """A server still starts, checks and swaps if its model lies in a read-only folder."""
    try:
        yield
    except (RecblendError, OSError) as error:
        logging.getLogger("recblend.server").warning("Going on without the history of models: %s", error)
