"""Opens a file of an earlier format. An `auto` in it is fitted again from the data and settings that it holds.

The refitted model is kept in the user's cache folder under the old file's checksum, so that it is fitted only once.
"""

import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from recblend.data.bounds import bounded
from recblend.data.dataset import Dataset
from recblend.errors import RecblendError, RecblendWarning
from recblend.kernels.pool import threads
from recblend.record import Record
from recblend.storage import format_1, verification
from recblend.storage.atomic import PathLike
from recblend.storage.checks import check_record
from recblend.storage.container import ContainerReader
from recblend.storage.format_1_repeats import estimated_log
from recblend.storage.model_file import blaming_the_file, read_model, write_model
from recblend.storage.names import model_class
from recblend.storage.objects import Decoder, unpacked

REFIT_NOTE = "holds an 'auto' of an earlier release, which is fitted again from the data in the file."
MOST_CACHED = 4
REPEATS_STREAM = 130


def read_older[R: Record](container: ContainerReader, path: PathLike, kind: type[R]) -> R:
    with blaming_the_file(container, path):
        container.verify_checksum()
        manifest = container.manifest()
        autos = format_1.old_autos(manifest["objects"])
        entries = format_1.converted(manifest["objects"], container.checksum)
        check = partial(check_record, n_items=manifest["items"])
        decoder = Decoder(entries, lambda number: unpacked(entries[number], container.piece), check)
    if autos:
        warnings.warn(f"{path} {REFIT_NOTE} 'recblend upgrade' saves the result.", RecblendWarning, stacklevel=4)
        with suppress(RecblendError):
            return read_model(cached_refit(container.checksum), kind)
        _refit(autos, decoder, container, path)
    with blaming_the_file(container, path):
        root = decoder.root()
        if not isinstance(root, kind):
            raise ValueError("it holds no recommender")
    if autos:
        _keep_refit(root, manifest["items"], cached_refit(container.checksum))
    return root


def _refit(autos: list[format_1.OldAuto], decoder: Decoder, container: ContainerReader, path: PathLike) -> None:
    """Gives the decoder new scorers in place of the old ones, which it therefore never builds."""
    with blaming_the_file(container, path):
        data_position = decoder.entries[-1]["fields"]["data"]["object"]
        data = _with_repeats(decoder.object_at(data_position), autos, decoder)
        models = [model_class("auto")() if one.settings is None else decoder.object_at(one.settings) for one in autos]
    decoder.objects[data_position] = data
    with threads(None):
        for auto, model in zip(autos, models, strict=True):
            decoder.objects[auto.position] = model.fit(bounded(data))


def _with_repeats(data: Dataset, autos: list[format_1.OldAuto], decoder: Decoder) -> Dataset:
    repeats = next((auto.repeats for auto in autos if auto.repeats), None)
    if repeats is None:
        return data
    portions, loyalty = decoder.decode(repeats["portions"]), decoder.decode(repeats["loyalty"])
    return replace(data, log=estimated_log(data.histories, portions, loyalty, data.rng(REPEATS_STREAM)))


def cached_refit(checksum: bytes) -> Path:
    return verification.cache_folder() / "refitted" / f"{checksum.hex()}.recblend"


def _keep_refit(root: Record, n_items: int, path: Path) -> None:
    """Where the cache cannot be written, each load fits again."""
    with suppress(OSError, RecblendError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds users' histories.
        write_model(root, n_items, path)
        for older in sorted(path.parent.glob("*.recblend"), key=lambda one: one.stat().st_mtime)[:-MOST_CACHED]:
            older.unlink()
