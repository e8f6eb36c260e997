"""Text as the vectors of a pretrained sentence encoder."""

from recblend.arrays import Floats


def embedded(encoder: str, texts: list[str]) -> Floats:
    raise NotImplementedError
