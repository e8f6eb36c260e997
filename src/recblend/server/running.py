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

from recblend.data.dataset import Dataset
from recblend.errors import RecblendError, RecblendWarning, SettingError
from recblend.kernels.pool import usable_cores
from recblend.recommender import Recommender
from recblend.retraining.versions import Versions
from recblend.server.access import check_access
from recblend.server.connections import TimeLimitedProtocol
from recblend.server.health import shared_flag
from recblend.server.lineage import default_store, store_of
from recblend.server.logs import LOGGING, log
from recblend.server.options import Options
from recblend.server.retraining import retraining_every
from recblend.server.snapshots import LAST_GOOD_CONFIG, Snapshot, private_folder
from recblend.server.store import Store, StoreDownError
from recblend.server.store.database import hide_like
from recblend.server.training import deleted_users

GRACE = 20  # seconds for requests under way to finish
SWITCH_INTERVAL = 0.0001  # seconds
GC_THRESHOLDS = 5000, 50, 100
LARGEST_KEPT = 30_000_000  # bytes


def serve(options: Options, on_ready: Callable[[str, str], None] = lambda store, url: None) -> None:
    """Returns after Ctrl-C or SIGTERM. The port takes connections only once a worker is ready to answer."""
    if sys.platform == "win32":
        raise RecblendError("Serving needs Linux or macOS. On Windows, run it in WSL or in a container.")
    check_access(options.host, options.key)
    logging.config.dictConfig(LOGGING)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), private_folder() as folder, _bound(options.host, options.port) as listener:
        if options.workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)
        from recblend.server.metrics import SWAPS  # It reads that variable on import.

        snapshot, address = Snapshot(options.model, folder), options.store or default_store(options.model)
        name, identity = _prepare_store(options, snapshot.data)
        announce = partial(on_ready, name)
        threading.Thread(target=_when_listening, args=(listener.getsockname(), announce), daemon=True).start()

        with (
            snapshot.following(partial(_check_successor, options, identity), lambda: SWAPS.labels("refused").inc()),
            retraining_every(options.retrain_every, options.model, address),
        ):
            _run_workers(options, snapshot.path, listener)


def _check_successor(options: Options, identity: str, live: Recommender, new: Recommender) -> None:
    """Raises if the server is to go on with the live model."""
    if new.data.mark is not None and new.data.mark.store != identity and not options.other_store:
        raise SettingError("The new model was trained with another store than this server's.")
    deleted: list[str] = []
    with suppress(StoreDownError):
        deleted = deleted_users(options.store or default_store(options.model))
    if problems := Versions(options.model).admit(live, new, deleted):
        raise SettingError(" ".join(problem.message for problem in problems))


def _prepare_store(options: Options, data: Dataset) -> tuple[str, str]:
    """Makes or upgrades the store before any worker starts. Returns its name and identity."""
    try:
        if not options.other_store:
            store_of(options.model, data, options.store)
        with closing(Store(options.store or default_store(options.model))) as store:
            if store.file:
                hide_like(store.file, options.model)
            return store.name, store.identity()
    except StoreDownError as error:
        raise SettingError(f"{error} Name another with --store.") from error


def _run_workers(options: Options, model: Path, listener: socket.socket) -> None:
    config = uvicorn.Config(
        partial(_worker, options, model, shared_flag() if options.workers > 1 else None),
        factory=True,
        workers=options.workers,
        lifespan="on",
        http=TimeLimitedProtocol,
        ws="none",
        log_config=LOGGING,
        access_log=False,  # Paths hold users' ids.
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=options.keep_alive,
        timeout_graceful_shutdown=GRACE,
        timeout_worker_healthcheck=120,  # Compiling holds the interpreter's lock.
    )
    if options.workers == 1:
        uvicorn.Server(config).run([listener])
        return
    supervisor = _Supervisor(config, [listener])
    supervisor.run()
    if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        raise RecblendError("A worker could not start. The log above says why.")


class _Supervisor(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        # uvicorn holds both ends of a worker's pipe. If the worker died during a check, it would wait out the timeout.
        for worker in self.processes:
            worker.child_conn.close()
        super().keep_subprocess_alive()


def _worker(options: Options, model: Path, writes_fail: Any) -> Any:
    from recblend.server.app import application
    from recblend.server.service import Service

    warnings.simplefilter("ignore", RecblendWarning)  # They concern one request each, and would flood the log.
    parent = multiprocessing.parent_process()
    try:
        if parent is not None:
            threading.Thread(target=_stop_with, args=(parent,), daemon=True).start()
        store, cores = Store(options.store or default_store(options.model)), max(usable_cores() // options.workers, 1)
        service = Service(model, store, cores, options.config, writes_fail, model.with_name(LAST_GOOD_CONFIG))
        app = application(service, options.key, options.model)
    except Exception as error:
        if parent is None:
            raise
        log.error("%s", error, exc_info=not isinstance(error, RecblendError))
        sys.exit(STARTUP_FAILURE)
    # The collector would pause requests to walk through all that the libraries have loaded.
    gc.collect()
    gc.freeze()
    gc.set_threshold(*GC_THRESHOLDS)  # Many short pauses, where a command prefers a few long ones.
    # glibc keeps up to twice the largest block that was freed. Else each batch would fault its scores' pages in anew.
    np.empty(LARGEST_KEPT, np.uint8)
    # By default a request waits 5 ms for Python's lock, each time that it needs it, while a thread takes in a feed.
    sys.setswitchinterval(SWITCH_INTERVAL)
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
