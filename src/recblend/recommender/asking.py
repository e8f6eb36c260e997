"""Filters as flags, for the server."""

from typing import Any

from recblend.arrays import Flags
from recblend.data.dataset import Dataset
from recblend.rules import Rules
from recblend.rules.eligibility import BoundRules


def allowed_items(data: Dataset, only: Any, exclude: Any, where: Any, _: Any) -> Flags | None:
    return BoundRules(Rules.of(only=only, exclude=exclude, where=where), data).allowed(data.available)
