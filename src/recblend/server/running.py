"""Starts the processes of a server, and stops them."""

import gc
import logging.config
import multiprocessing
import os
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from recblend.errors import RecblendError, RecblendWarning, SettingError
from recblend.kernels.pool import usable_cores
from recblend.server.access import check_access
from recblend.server.logs import LOGGING, log
from recblend.server.snapshots import Snapshot, private_folder
from recblend.server.store import Store, StoreDownError
from recblend.server.wire import PairingProtocol

GRACE = 20  # seconds for requests under way to finish
LARGEST_KEPT = 30_000_000  # bytes


def serve(
    model: Path,
    host: str = "127.0.0.1",
    port: int = 8000,
    store: str | None = None,
    key: str | None = None,
    workers: int = 1,
    on_ready: Callable[[str, str], None] = lambda store, url: None,
) -> None:
    """Returns after Ctrl-C or SIGTERM. The port takes connections only once a worker is ready to answer."""
    if sys.platform == "win32":
        raise RecblendError("Serving needs Linux or macOS. On Windows, run it in WSL or in a container.")
    check_access(host, key)
    logging.config.dictConfig(LOGGING)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), private_folder() as folder, _bound(host, port) as listener:
        if workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)
        from recblend.server.metrics import SWAPS  # It reads that variable on import.

        snapshot, address = Snapshot(model, folder), store or f"{model}.sqlite"
        announce = partial(on_ready, _prepared(address))
        config = uvicorn.Config(
            partial(_worker, snapshot.path, address, key, max(usable_cores() // workers, 1)),
            factory=True,
            workers=workers,
            lifespan="on",
            http=PairingProtocol,
            ws="none",
            log_config=LOGGING,
            access_log=False,  # Paths hold users' ids.
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=GRACE,
            timeout_worker_healthcheck=120,  # Compiling holds the interpreter's lock.
        )
        threading.Thread(target=_when_listening, args=(listener.getsockname(), announce), daemon=True).start()
        with snapshot.following(lambda: SWAPS.labels("refused").inc()):
            if workers == 1:
                uvicorn.Server(config).run([listener])
            else:
                supervisor = Multiprocess(config, [listener])
                supervisor.run()
                if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
                    raise RecblendError("A worker could not start. The log above says why.")


def _prepared(address: str) -> str:
    """Makes or upgrades the store before any worker starts, and gives its name."""
    try:
        with closing(Store(address)) as store:
            return store.name
    except StoreDownError as error:
        raise SettingError(f"{error} Name another with --store.") from error


def _worker(model: Path, store: str, key: str | None, cores: int) -> Any:
    from recblend.server.app import application
    from recblend.server.service import Service

    warnings.simplefilter("ignore", RecblendWarning)  # They concern one request each, and would flood the log.
    parent = multiprocessing.parent_process()
    try:
        if parent is not None:
            threading.Thread(target=_stop_with, args=(parent,), daemon=True).start()
        app = application(Service(model, Store(store), cores), key)
    except Exception as error:
        if parent is None:
            raise
        log.error("%s", error, exc_info=not isinstance(error, RecblendError))
        sys.exit(STARTUP_FAILURE)
    # The collector would pause requests to walk through all that the libraries have loaded.
    gc.collect()
    gc.freeze()
    # glibc keeps up to twice the largest block that was freed. Else each batch would fault its scores' pages in anew.
    np.empty(LARGEST_KEPT, np.uint8)
    return app


def _stop_with(parent: multiprocessing.process.BaseProcess) -> None:
    """A worker that outlived a killed parent would hold the port, and never see a new model."""
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _bound(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise SettingError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port or --host."
        ) from error
    return listener


def _when_listening(address: tuple[Any, ...], announce: Callable[[str], None]) -> None:
    host, port = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address[0], address[0]), address[1]
    while True:
        with suppress(OSError), socket.create_connection((host, port), 1):
            break
        threading.Event().wait(0.05)
    announce(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
