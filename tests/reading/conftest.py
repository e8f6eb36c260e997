import warnings

import pytest

import recblend as rb


@pytest.fixture
def write(tmp_path):
    def write(content, name="log.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


@pytest.fixture
def notes():
    """The notes so far, as one text."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield lambda: "\n".join(str(one.message) for one in caught if one.category is rb.RecblendWarning)


@pytest.fixture
def pairs(notes):
    """Loads, and gives the value of each pair of user and item."""

    def pairs(source, **options):
        data = rb.load(source, **options)
        users, items = data.users.values.gather(data.histories.users), data.items.values.gather(data.histories.items)
        return dict(zip(zip(users, items, strict=True), data.histories.values.tolist(), strict=True))

    return pairs
