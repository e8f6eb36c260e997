"""Where a data set's tables came from, so that a model can be trained on later exports of them."""

from dataclasses import dataclass
from typing import Any

from recblend.record import Record


@dataclass(frozen=True)
class Origin(Record):
    """Absolute paths, patterns and database URLs, without passwords."""

    interactions: tuple[str, ...]
    items: tuple[str, ...]
    user_features: tuple[str, ...]
    liked: float | None

    def arguments(self) -> dict[str, Any]:
        """For `load`."""
        tables = {name: list(getattr(self, name)) or None for name in ("interactions", "items", "user_features")}
        return tables | {"liked": self.liked}
