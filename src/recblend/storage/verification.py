"""The verification cache: which large model files have passed their checks, so that the next load can skip them.

A file counts as the same while its inode, size, times and checksum are, much as in git's index.
"""

import os
from contextlib import suppress
from pathlib import Path

SMALLEST = 2**25  # bytes; a smaller file is checked in a few milliseconds
MOST_REMEMBERED = 1024


def is_verified(status: os.stat_result, checksum: bytes) -> bool:
    with suppress(OSError):
        return status.st_size >= SMALLEST and _entry(status).read_bytes() == _identity(status, checksum)
    return False


def remember_verified(status: os.stat_result, checksum: bytes) -> None:
    """Where the cache cannot be written, the file is checked each time."""
    if status.st_size >= SMALLEST:
        with suppress(OSError):
            _entry(status).parent.mkdir(parents=True, exist_ok=True)
            _entry(status).write_bytes(_identity(status, checksum))


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("recblend")


def _entry(status: os.stat_result) -> Path:
    return cache_folder() / "checked" / str(status.st_ino % MOST_REMEMBERED)


def _identity(status: os.stat_result, checksum: bytes) -> bytes:
    file = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return repr((*file, checksum.hex())).encode()
