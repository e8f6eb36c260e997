"""Opens a file of an earlier format. An `auto` in it is fitted again from the data and settings that it holds."""

import warnings
from functools import partial

from recblend.errors import RecblendWarning
from recblend.kernels.pool import threads
from recblend.record import Record
from recblend.storage import format_1
from recblend.storage.atomic import PathLike
from recblend.storage.checks import check_record
from recblend.storage.container import ContainerReader
from recblend.storage.model_file import blaming_the_file
from recblend.storage.objects import Decoder, unpacked


def read_older[R: Record](container: ContainerReader, path: PathLike, kind: type[R]) -> R:
    with blaming_the_file(container, path):
        container.verify_checksum()
        manifest = container.manifest()
        entries = format_1.converted(manifest["objects"], container.checksum)
        check = partial(check_record, n_items=manifest["items"])
        decoder = Decoder(entries, lambda number: unpacked(entries[number], container.piece), check)
        data = decoder.decode(entries[-1]["fields"]["data"])
        autos = {
            one.scorer: decoder.decode({"object": one.settings}) for one in format_1.old_autos(manifest["objects"])
        }
    if autos:
        warnings.warn(
            f"{path} holds an 'auto' of an earlier release, so it is fitted again.", RecblendWarning, stacklevel=4
        )
    with threads(None):
        decoder.objects |= {number: settings.fit(data) for number, settings in autos.items()}
    with blaming_the_file(container, path):
        root = decoder.root()
        if not isinstance(root, kind):
            raise ValueError("it holds no recommender")
    return root
