"""Reaches a Dask scheduler, or starts one that only this machine can reach."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from recblend.errors import RecblendError, SettingError, import_extra
from recblend.kernels import pool

LOCAL = "local"
LOOPBACK = "127.0.0.1"
THREADS_A_LOCAL_WORKER = 4
SECONDS_TO_CONNECT = 10
SECONDS_FOR_A_WORKER = 60


@contextmanager
def connected(address: Any) -> Iterator[Any]:
    """A client with at least one worker. One that was given stays open."""
    distributed = import_extra("distributed", "cluster")
    if isinstance(address, distributed.Client):
        yield _checked(address)
    elif address == LOCAL:
        with _local_cluster() as cluster, distributed.Client(cluster, set_as_default=False) as client:
            yield client
    else:
        # Dask would log a traceback for a lost scheduler, beside our one message.
        with distributed.utils.silence_logging_cmgr(logging.CRITICAL), _client_of(address) as client:
            yield _checked(client)


@contextmanager
def _local_cluster() -> Iterator[Any]:
    """Processes with a named host: Dask finds the address of any other kind by routing towards a public one."""
    import dask
    from distributed import LocalCluster

    cores = pool.thread_count()
    workers = min(cores, max(2, cores // THREADS_A_LOCAL_WORKER))
    # Dask would set these variables in this process too, and its allocator setting slows the kernels.
    with dask.config.set({"distributed.nanny.pre-spawn-environ": {}, "distributed.worker.profile.enabled": False}):
        cluster = LocalCluster(
            host=LOOPBACK,
            n_workers=workers,
            threads_per_worker=cores // workers,
            processes=True,
            dashboard_address=None,
            # With no dashboard a scheduler still listens for HTTP, by default on every interface.
            scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
            silence_logs=logging.CRITICAL,
        )
    with cluster:
        yield cluster


def _client_of(address: Any) -> Any:
    from distributed import Client

    if not isinstance(address, str) or not address.rpartition(":")[2].isdecimal() or ":" not in address:
        raise SettingError(f"A cluster is 'local' or a scheduler's address, such as tcp://HOST:8786, not {address!r}.")
    try:
        return Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise RecblendError(
            f"Cannot reach a Dask scheduler at {address} ({str(error).rstrip('.')}). "
            "Start one with 'dask scheduler', or use the cluster 'local'."
        ) from error


def _checked(client: Any) -> Any:
    try:
        client.wait_for_workers(1, SECONDS_FOR_A_WORKER)
    except TimeoutError as error:
        raise RecblendError("The scheduler has no workers. Start some with 'dask worker ADDRESS'.") from error
    ours = version("recblend")
    for worker, theirs in client.run(version, "recblend", on_error="return").items():
        if theirs != ours:
            found = f"recblend {theirs}" if isinstance(theirs, str) else "no recblend"
            raise RecblendError(f'The worker {worker} has {found}. Install "recblend[cluster]=={ours}" on each.')
    return client
