import pytest
from samples import sample_frames


@pytest.fixture(scope="session")
def log():
    """Ratings in the order of time, with their catalogue."""
    events, items, _ = sample_frames(n_users=400, n_items=80, most_events=30)
    return events.sort("timestamp", maintain_order=True), items
