"""Models as TOML. A table names its `model` and gives settings; a hybrid's members are tables too."""

import os
import tomllib
from pathlib import Path
from typing import Any, get_args, get_origin

from recblend.errors import LimitError, SettingError
from recblend.record import layouts
from recblend.scoring.protocol import MAX_NESTING, Member, Model
from recblend.storage.atomic import PathLike, replacing
from recblend.storage.names import model_class

type ModelLike = Model | PathLike


def read_spec(source: ModelLike) -> Model:
    """A model from its name or its TOML file."""
    if isinstance(source, Model):
        return source
    if not isinstance(source, str | os.PathLike):
        raise SettingError(f"A model is a name, a TOML file or an object such as ALS(), not {source!r}.")
    if Path(source).suffix.lower() != ".toml":
        return model_class(os.fspath(source))()
    try:
        return model_of(tomllib.loads(Path(source).read_text("utf-8-sig")))
    except OSError as error:
        raise SettingError(f"Cannot read {source}: {error.strerror}.") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise SettingError(f"{source} is not valid TOML in UTF-8: {error}.") from error
    except (SettingError, LimitError) as error:
        raise type(error)(f"{source}: {error}") from error


def write_spec(model: Model, path: PathLike) -> None:
    import tomli_w

    with replacing(path) as file:
        tomli_w.dump(spec_of(model), file)


def spec_of(model: Model) -> dict[str, Any]:
    settings = {key: getattr(model, key) for key in layouts(type(model))}
    return {"model": model.name} | {key: _plain(value) for key, value in settings.items() if value is not None}


def model_of(spec: Any, depth: int = 1) -> Model:
    if depth > MAX_NESTING:
        raise LimitError(f"Hybrids can be nested {MAX_NESTING} deep at most.")
    table = {"model": spec} if isinstance(spec, str) else spec
    if not isinstance(table, dict) or "model" not in table:
        raise SettingError('Each table needs a line that names its model, such as: model = "als"')
    kind = model_class(table["model"])
    known = layouts(kind)
    given = {key.replace("-", "_"): value for key, value in table.items() if key != "model"}
    if unknown := [key for key in given if key not in known]:
        raise SettingError(f"{kind.name} has no setting '{unknown[0]}'. It has: {', '.join(known) or 'none'}.")
    return kind(**{key: _typed(value, known[key].type, key, depth) for key, value in given.items()})


def _plain(value: Any) -> Any:
    if isinstance(value, Member):
        return {"model": value.model.name, "weight": value.weight} | spec_of(value.model)
    if isinstance(value, Model):
        return spec_of(value)
    return [_plain(one) for one in value] if isinstance(value, tuple | list) else value


def _typed(value: Any, hint: Any, key: str, depth: int) -> Any:
    if get_origin(hint) is tuple:
        if not isinstance(value, list):
            raise SettingError(f"{key} must be a list, not {value!r}.")
        return tuple(_typed(one, get_args(hint)[0], key, depth) for one in value)
    if hint is Member:
        table = dict(value) if isinstance(value, dict) else {"model": value}
        weight = table.pop("weight", 1.0)
        return Member(model_of(table, depth + 1), weight)
    return model_of(value, depth + 1) if Model in (hint, *get_args(hint)) else value
