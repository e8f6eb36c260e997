"""The colour and shape that stand for each model throughout the page."""

from collections.abc import Sequence
from dataclasses import dataclass

# SVG paths from -1 to 1. With colours that are close, or printed in grey, the shape still tells two models apart.
SHAPES = (
    "M-1,0A1,1 0 1 0 1,0A1,1 0 1 0 -1,0Z",
    "M-.85,-.85H.85V.85H-.85Z",
    "M0,-1.1L1.1,.9H-1.1Z",
    "M0,-1.2L1.1,0L0,1.2L-1.1,0Z",
    "M0,1.1L1.1,-.9H-1.1Z",
    "M-1.1,-.4H-.4V-1.1H.4V-.4H1.1V.4H.4V1.1H-.4V.4H-1.1Z",
    "M-.9,-1.1L1.1,0L-.9,1.1Z",
)
FIRST_HUE, GOLDEN_ANGLE = 262, 137.5  # Steps of this angle keep any number of hues apart.
HUES_PER_TONE = 5
BASELINE = "popular"


@dataclass(frozen=True)
class Symbol:
    colour: str  # CSS, for both colour schemes
    shape: str


def symbols_of(models: Sequence[str]) -> dict[str, Symbol]:
    """The baseline is grey."""
    coloured = [model for model in models if model != BASELINE]
    colours = {model: _colour(place) for place, model in enumerate(coloured)} | {BASELINE: "var(--baseline)"}
    return {model: Symbol(colours[model], SHAPES[place % len(SHAPES)]) for place, model in enumerate(models)}


def _colour(place: int) -> str:
    hue = (FIRST_HUE + place * GOLDEN_ANGLE) % 360
    return f"oklch(var(--tone-{place // HUES_PER_TONE % 3}) 0.16 {hue:g})"
