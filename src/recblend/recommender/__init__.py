"""The facade: the only layer that translates between the user's ids and positions."""

from recblend.recommender.facade import Recommender, train

__all__ = ["Recommender", "train"]
