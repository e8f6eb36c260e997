"""The facade: the only layer that translates between the user's ids and positions."""

from recblend.recommender.facade import Recommender, train
from recblend.recommender.request import Context, Request
from recblend.recommender.response import Response

__all__ = ["Context", "Recommender", "Request", "Response", "train"]
