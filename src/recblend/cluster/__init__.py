"""Training, batch recommendation, folds and trials on a Dask cluster."""

from recblend.cluster.facade import Cluster

__all__ = ["Cluster"]
