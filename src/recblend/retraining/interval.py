"""Reads a length of time such as `6h`."""

import re

from recblend.errors import SettingError

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def parse_interval(text: str) -> float:
    """In seconds."""
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw])", text.strip())
    if found is None or (seconds := float(found[1]) * SECONDS[found[2]]) < 1:
        raise SettingError(f"An interval is at least 1s, and has a unit, as in 30m, 6h, 1d or 1w. {text!r} is not one.")
    return seconds
