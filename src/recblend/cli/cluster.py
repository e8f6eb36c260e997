"""The option that moves a command's work to Dask."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from recblend.cluster import Cluster

Address = Annotated[
    str | None,
    Option("--cluster", metavar="ADDRESS|local", help="Run on this Dask scheduler, or on processes of this machine."),
]


@contextmanager
def on_cluster(address: str | None, threads: int | None) -> Iterator[Cluster | None]:
    if address is None:
        yield None
        return
    from recblend.cluster import Cluster

    with Cluster(address, threads=threads) as cluster:
        yield cluster
