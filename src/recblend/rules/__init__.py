"""The business's rules, applied after any scorer: filters, boosts, pins, caps and diversity."""

from recblend.rules.config import Config, PlacementSpec
from recblend.rules.rules import Rules

__all__ = ["Config", "PlacementSpec", "Rules"]
