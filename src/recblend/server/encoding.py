"""JSON. orjson is quicker, but has no build for some versions of Python."""

from functools import partial

try:
    import orjson

    dumps, loads = partial(orjson.dumps, default=str), orjson.loads
except ImportError:
    import pydantic_core

    dumps, loads = partial(pydantic_core.to_json, fallback=str, inf_nan_mode="null"), pydantic_core.from_json  # type: ignore[assignment]
