"""Keeps kernels' machine code on disk: one file for each kernel and signature, named by its fingerprint.

numba's own cache looks only at the file that defines a kernel, needs a writable folder even to read, and numbers its
entries through an index that two writers can mix up. Its locator setting mends only the first two, and for every
library in the process. So this replaces it through private interfaces, and pyproject.toml bounds numba's version.
"""

import os
import pickle
import time
import uuid
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from platformdirs import user_cache_path

from recblend.kernels.fingerprint import UnknownValueError, fingerprint
from recblend.progress import compile_watchers

FOLDER_VARIABLE = "RECBLEND_KERNEL_CACHE"
FOLDER = Path(os.environ.get(FOLDER_VARIABLE) or user_cache_path("recblend") / "kernels").absolute()
SUFFIX = ".recblend-kernel"
UNUSED_SECONDS = 30 * 24 * 3600

write_errors: list[OSError] = []  # for a caller whose purpose is to fill the cache


class KernelCache(NullCache):
    """Whatever goes wrong with the folder or a file, the kernel is just compiled again."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        loaded = self._load(sig, target_context)
        if loaded is None:
            for watcher in compile_watchers:
                watcher()
        return loaded

    def _load(self, sig: Any, target_context: Any) -> Any:
        try:
            path = self.path(sig)
            # zlib's checksum turns away a file that a crash or a full disk has damaged.
            stored = zlib.decompress(path.read_bytes())
        except OSError, zlib.error, UnknownValueError:
            return None
        with suppress(OSError):
            os.utime(path)  # Marks it as in use.
        # numba would import its whole compiler and SciPy here: a third of a second. Only the allocator is needed, as
        # long as no kernel hashes (no dict or set). One that calls a reduction of NumPy's, such as `any` or `max`,
        # still loads SciPy, so kernels that answer a request spell those loops out.
        rtsys.initialize(target_context)
        try:
            parts = pickle.loads(stored)
        except ImportError, AttributeError:  # It names a class that has moved since.
            return None
        return CompileResult._rebuild(target_context, *parts)

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # It holds addresses, which mean nothing to another process.
            return
        try:
            _remove_unused()
            _write(self.path(sig), zlib.compress(dumps(cres._reduce()), level=1))
        except UnknownValueError:
            return
        except OSError as error:
            write_errors.append(error.with_traceback(None))

    def path(self, argument_types: Any) -> Path:
        processor = self._kernel.targetctx.codegen().magic_tuple()
        return FOLDER / f"{self._kernel.__name__}-{fingerprint(self._kernel, argument_types, processor)}{SUFFIX}"


def _write(path: Path, content: bytes) -> None:
    """Readers see the whole file or none of it."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    draft = path.with_stem(f"draft-{uuid.uuid4().hex}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@cache
def _remove_unused() -> None:
    """Runs once in a process that adds to the cache."""
    for path in FOLDER.glob(f"*{SUFFIX}"):
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - UNUSED_SECONDS:
                path.unlink()
