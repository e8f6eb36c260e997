"""Workers that die, jobs that fail, and clusters that are not there."""

import os
import signal
import socket
import sys

import numpy as np
import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal
from same_lists import assert_same_lists

import recblend as rb

ALS = rb.ALS(factors=8, iterations=4)


def pids(cluster):
    cluster.client.wait_for_workers(2, 120)
    return set(cluster.client.run(os.getpid).values())


def dying(function, marker, calls=1):
    """Kills the first worker that calls it so many times, and no other."""
    made = []

    def call(*arguments, **options):
        result = function(*arguments, **options)
        made.append(None)
        if len(made) >= calls:
            try:
                marker.touch(exist_ok=False)
            except FileExistsError:
                return result
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    return call


@pytest.fixture
def kill_during(cluster, tmp_path):
    """Has one of this cluster's workers killed in the middle of a task, after so many calls of a function."""
    marker, before = tmp_path / "killed", pids(cluster)

    def arm(target, calls):
        def patch(dask_worker):
            from pkgutil import resolve_name

            module, _, name = target.partition(":")
            dask_worker.patch = pytest.MonkeyPatch()
            dask_worker.patch.setattr(resolve_name(module), name, dying(resolve_name(target), marker, calls))

        cluster.client.run(patch)

    yield arm
    assert marker.exists()
    assert len(pids(cluster) & before) == 1
    cluster.client.run(lambda dask_worker: hasattr(dask_worker, "patch") and dask_worker.patch.undo())


@pytest.fixture(autouse=True, scope="module")
def functions_travel_whole():
    """The workers cannot import this file."""
    cloudpickle = pytest.importorskip("cloudpickle")
    cloudpickle.register_pickle_by_value(sys.modules[__name__])


def test_factors_and_lists_agree_after_a_worker_is_killed_midway(cluster, frames, data, folder, kill_during):
    kill_during("recblend.cluster.factors:solve_rows", calls=7)
    ours, theirs = cluster.train(folder, ALS, items=frames[1], user_features=frames[2]), rb.train(data, ALS)
    np.testing.assert_allclose(ours.scorer.factors, theirs.scorer.factors, atol=1e-4)
    assert_same_lists(ours, theirs)


def test_work_meant_for_a_lost_worker_runs_on_another(cluster, kill_during):
    from recblend.cluster.tasks import Tasks

    tasks = Tasks(cluster.client, None)
    kill_during("os:getppid", calls=1)
    cluster.client.submit(lambda: os.getppid()).result(120)
    assert [future.result(120) for future in tasks.each(abs, [-1, -2])] == [1, 2]


def test_links_are_equal_after_a_worker_is_killed_midway(cluster, folder, kill_during):
    kill_during("recblend.cluster.links:strongest_products", calls=5)
    assert_frame_equal(cluster.train(folder, "rp3").recommend(), rb.train(rb.load(folder), "rp3").recommend())


def test_a_worker_killed_while_it_writes_leaves_no_trace(cluster, data, kill_during, tmp_path):
    trained = rb.train(data, "rp3")
    kill_during("os:fsync", calls=1)
    cluster.recommend(trained, tmp_path / "lists")
    assert sorted(path.name for path in (tmp_path / "lists").iterdir()) == [
        f"part-00000{number}.recblend.parquet" for number in range(4)
    ]
    assert_frame_equal(pl.read_parquet(tmp_path / "lists"), trained.recommend())


def test_a_failed_run_leaves_the_earlier_lists_whole(cluster, data, tmp_path, monkeypatch):
    from recblend.cluster import recommending

    def full_disk(folder, recommender, job):
        if job[0] == 2:
            raise OSError(28, "No space left on device")
        (folder / f"part-{job[0]:06}.recblend.parquet").write_bytes(b"PAR1")
        return 1

    trained = rb.train(data, "popular")
    cluster.recommend(trained, tmp_path / "lists", k=2)
    monkeypatch.setattr(recommending, "_part", full_disk)
    with pytest.raises(rb.RecblendError, match="No space left"):
        cluster.recommend(trained, tmp_path / "lists", k=5)
    assert_frame_equal(pl.read_parquet(tmp_path / "lists"), trained.recommend(k=2))


def test_every_socket_of_a_local_cluster_is_on_loopback(cluster):
    def probed():
        """Dask remembers each address that it has asked the system for a route to."""
        from distributed.utils import _get_ip, get_ip

        get_ip("127.0.0.1")
        (known,) = (cell.cell_contents for cell in _get_ip.__closure__ if isinstance(cell.cell_contents, dict))
        return {arguments[0] for arguments in known}

    processes = [psutil.Process(pid) for pid in pids(cluster)]
    ends = [end for process in processes for one in process.net_connections() for end in (one.laddr, one.raddr) if end]
    scheduler = cluster.client.cluster.scheduler
    assert {end.ip for end in ends} == {scheduler.ip, scheduler.http_server.address} == {"127.0.0.1"}
    assert {nanny.ip for nanny in cluster.client.cluster.workers.values()} == {"127.0.0.1"}
    assert probed().union(*cluster.client.run(probed).values()) == {"127.0.0.1"}


def test_a_given_client_stays_open(cluster):
    rb.Cluster(cluster.client).close()
    assert cluster.client.submit(abs, -2).result() == 2


def test_a_wrong_address_is_a_clear_error(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("recblend.cluster.connecting.SECONDS_TO_CONNECT", 0.2)
    with pytest.raises(rb.SettingError, match="'local' or a scheduler's address"):
        rb.Cluster("lokal")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(rb.RecblendError, match="Cannot reach a Dask scheduler"):
            rb.Cluster(f"tcp://127.0.0.1:{deaf.getsockname()[1]}")


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(rb.RecblendError, match=r"recblend\[cluster\]"):
        rb.Cluster("local")
