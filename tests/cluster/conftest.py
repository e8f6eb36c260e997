import pytest
from samples import sample_frames

import recblend as rb


@pytest.fixture(scope="session")
def cluster():
    """A scheduler and two worker processes, all on 127.0.0.1 and with no dashboard."""
    pytest.importorskip("distributed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("recblend.kernels.pool.thread_count", lambda: 2)
        started = rb.Cluster("local")
    with started:
        yield started


@pytest.fixture(scope="session")
def frames():
    events, items, users = sample_frames(n_users=1200, n_items=200, seed=3)
    return events.sample(fraction=1, shuffle=True, seed=0), items, users


@pytest.fixture(scope="session")
def data(frames):
    return rb.load(*frames)


@pytest.fixture(scope="session")
def folder(frames, tmp_path_factory):
    """Parts of uneven size, with every user's rows spread over them."""
    path = tmp_path_factory.mktemp("events")
    for number, (start, length) in enumerate([(0, 9000), (9000, 0), (9000, 40), (9040, None)]):
        frames[0].slice(start, length).write_parquet(path / f"{number}.parquet")
    (path / "_SUCCESS").touch()
    return path
