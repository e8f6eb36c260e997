"""Remembers which large model files are sound, so that opening one again does not read it whole.

A file counts as the same while its inode, size, times and checksum are, much as in git's index.
"""

import os
from contextlib import suppress
from pathlib import Path

SMALLEST = 2**25  # bytes; a smaller file is checked in a few milliseconds
MOST_REMEMBERED = 1024


def is_vouched(status: os.stat_result, digest: bytes) -> bool:
    with suppress(OSError):
        return status.st_size >= SMALLEST and _note(status).read_bytes() == _mark(status, digest)
    return False


def vouch(status: os.stat_result, digest: bytes) -> None:
    """Where the cache cannot be written, the file is checked each time."""
    if status.st_size >= SMALLEST:
        with suppress(OSError):
            _note(status).parent.mkdir(parents=True, exist_ok=True)
            _note(status).write_bytes(_mark(status, digest))


def _note(status: os.stat_result) -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("recblend") / "checked" / str(status.st_ino % MOST_REMEMBERED)


def _mark(status: os.stat_result, digest: bytes) -> bytes:
    file = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return repr((*file, digest.hex())).encode()
