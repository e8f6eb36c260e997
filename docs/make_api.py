"""Writes docs/api.md from the docstrings, and the stub that shows type checkers what `recblend` loads lazily."""

import inspect
from annotationlib import Format, call_evaluate_function
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeAliasType, get_origin

import recblend as rb
from recblend.data import aliases
from recblend.scoring.settings import settings_of
from recblend.storage.names import MODELS, model_class
from recblend.storage.specs import ModelLike
from recblend.workflows.evaluating import Compared, Evaluation, ModelsLike
from recblend.workflows.tuning import Tuning

ROOT = Path(__file__).parents[1]
WIDTH = 100
BUILT_BY_USERS = rb.Query, rb.Cluster

# Each class comes with its public members.
SECTIONS: dict[str, dict[Any, str]] = {
    "Reading data": {rb.load: "", rb.Query: "", rb.Reading: "", rb.Dataset: ""},
    "Training and answering": {
        rb.train: "",
        rb.Recommender: "load save recommend recommend_in_batches similar audience predict explain update",
    },
    "Evaluating and tuning": {
        rb.evaluate: "",
        Evaluation: "best verdict advice weaknesses notes value table to_frame segments curves per_user to_dict "
        "to_json report split_tables",
        rb.tune: "",
        Tuning: "model value changes trials save",
    },
    "On a cluster": {rb.Cluster: "train recommend recommend_in_batches audience evaluate tune close"},
    "Extending": {rb.item_feature: "", rb.request_feature: "", rb.Model: "fit", rb.Scorer: "score explain extend"},
}
INTRODUCTION = """\
# Python API

```python
import recblend as rb

rec = rb.train(rb.load("ratings.csv", items="movies.csv"), rb.EASE())
print(rec.recommend(users=[1], k=3))
```

Tables come back as Polars frames. `python docs/make_api.py` writes this page from the docstrings."""


def reference() -> str:
    parts = [INTRODUCTION]
    for title, entries in SECTIONS.items():
        parts.append(f"## {title}")
        for entry, members in entries.items():
            parts += _entry(entry, members.split())
    parts += [*_models(), *_metrics(), *_errors(), *_types()]
    return "\n\n".join(parts) + "\n"


def stub() -> str:
    imports, classes = ["from collections import abc", "from typing import Any", ""], []
    exported = {name: getattr(rb, name) for name in rb.__all__}
    homes = {name: getattr(one, "__module__", None) or one.__package__ for name, one in exported.items()}
    for name in sorted(exported, key=lambda name: (homes[name], name)):
        if _takes_lists(exported[name]):
            imports.append(f"from {homes[name]} import {name} as _{name}")
            classes += _with_lists(exported[name])
        else:
            imports.append(f"from {homes[name]} import {name} as {name}")
    return "\n".join(["# Written by docs/make_api.py.", *imports, "", "__version__: str", *classes, ""])


def _takes_lists(kind: Any) -> bool:
    is_model = isinstance(kind, type) and issubclass(kind, rb.Model)
    return is_model and any(get_origin(one.type) is tuple for one in fields(kind))


def _with_lists(kind: type[rb.Model]) -> Iterator[str]:
    """A model keeps its lists as tuples, so its own annotations would refuse the lists that it takes."""
    yield from ("", f"class {kind.__name__}(_{kind.__name__}):", "    def __init__(", "        self,")
    for one in fields(kind):
        plain = one.type.__name__ if one.type in (int, float, bool) else "Any"
        yield f"        {one.name}: {'abc.Sequence[Any]' if get_origin(one.type) is tuple else plain} = ...,"
    yield "    ) -> None: ..."


def _entry(entry: Any, members: list[str]) -> Iterator[str]:
    name = entry.__name__
    yield f"### `{'rb.' * (name in rb.__all__)}{name}`"
    if inspect.isfunction(entry) or entry in BUILT_BY_USERS:
        yield _signature(name, entry)
    yield _docstring(entry)
    for member in members:
        found = inspect.getattr_static(entry, member)
        yield f"#### `{name}.{member}`"
        if isinstance(found, property):
            yield _code(f"{member}: {inspect.get_annotations(found.fget, format=Format.STRING)['return']}")
        else:
            yield _signature(member, getattr(entry, member))
        yield _docstring(getattr(entry, member))


def _models() -> Iterator[str]:
    yield "## Models"
    yield (
        "Each takes its settings as arguments. [`auto`](auto.md), [Models](models.md), [Ratings](ratings.md),\n"
        "[Content](content.md) and [Hybrids](hybrids.md) explain them."
    )
    rows = ["| class | name | settings and their defaults |", "| --- | --- | --- |"]
    for name in MODELS:
        kind = model_class(name)
        declared = settings_of(kind)
        shown = [f"`{one.name}={one.default!r}`" if one.name in declared else f"`{one.name}`" for one in fields(kind)]
        rows.append(f"| `rb.{kind.__name__}` | `{name}` | {', '.join(shown)} |")
    yield "\n".join(rows)


def _metrics() -> Iterator[str]:
    yield "## `rb.metrics`"
    yield _docstring(rb.metrics)
    for name, function in vars(rb.metrics).items():
        if inspect.isfunction(function) and function.__module__ == rb.metrics.__name__ and name[0] != "_":
            yield from (f"### `{name}`", _signature(name, function), _docstring(function).partition("\n\n>>>")[0])


def _errors() -> Iterator[str]:
    exported = [getattr(rb, name) for name in rb.__all__]
    errors = [one for one in exported if isinstance(one, type) and issubclass(one, Exception)]
    rows = [f"| `rb.{one.__name__}` | `{one.__bases__[0].__name__}` | {_docstring(one)} |" for one in errors]
    yield "## Errors and warnings"
    yield "\n".join(["| class | base | |", "| --- | --- | --- |", *rows])


def _types() -> Iterator[str]:
    found = [one for one in vars(aliases).values() if isinstance(one, TypeAliasType)]
    lines = []
    for alias in (*found, ModelLike, Compared, ModelsLike):
        parameters = "".join(f"[{parameter}]" for parameter in alias.__type_params__)
        value = call_evaluate_function(alias.evaluate_value, Format.STRING)
        lines.append(f"type {alias.__name__}{parameters} = {value}")
    yield "## Types"
    yield _code("\n".join(lines))
    yield "\n".join(f"- `{one.__name__}`: {_docstring(one)}" for one in (aliases.Frame, aliases.SparseMatrix))


def _signature(name: str, function: Any) -> str:
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [
        one.replace(default=_shown(one.default)) for one in signature.parameters.values() if one.name != "self"
    ]
    signature = signature.replace(parameters=parameters)
    if inspect.isclass(function):
        signature = signature.replace(return_annotation=signature.empty)
    return _code(name + signature.format(max_width=WIDTH - len(name), quote_annotation_strings=False))


class _Source(str):
    """Stands in a signature without quotes."""

    __repr__ = str.__str__


def _shown(default: Any) -> Any:
    """For the two defaults whose own repr is no help."""
    if default is map:
        return _Source("map")
    return _Source("Reading()") if isinstance(default, rb.Reading) else default


def _docstring(entry: Any) -> str:
    if not (text := inspect.getdoc(entry)):
        raise ValueError(f"{entry!r} is public, and needs a docstring.")
    return text


def _code(text: str) -> str:
    return f"```py\n{text}\n```"  # The tests run `python` blocks, and these are no programs.


GENERATED = {ROOT / "docs/api.md": reference, ROOT / "src/recblend/__init__.pyi": stub}

if __name__ == "__main__":
    for path, make in GENERATED.items():
        path.write_text(make(), "utf-8")
