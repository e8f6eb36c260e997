"""The base of everything that a model file can hold.

A record is a frozen dataclass of numbers, text, arrays, Polars tables, tuples and other records. Its annotations
say how its arrays fit together, so that saving, checking and growing them is written once:

    factors: Annotated[Floats, "items factors"]    # two axes; axes of one name have one length
    head: Annotated[Ints, "head -> items"]         # one axis, whose values are positions on the axis `items`
    slots: Annotated[Ints, "items -> head?"]       # the same, and -1 stands for none

`items` means the same in a whole model; other names hold within one record.

Files hold neither class names nor attribute names: each record has an entry in `storage/schema`, which gives its
stored names. A field that is added needs a default that means what older files meant.

A user's own class needs no entry. If it is renamed or moved, it keeps its name in files with
`class New(Scorer, saved_as="old.module.Old")`.
"""

from dataclasses import dataclass, fields
from typing import Annotated, Any, ClassVar, get_args, get_origin, get_type_hints


class Record:
    user_classes: ClassVar[dict[str, type[Record]]] = {}
    saved_as: ClassVar[str]  # empty for recblend's own classes
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls, saved_as: str = "") -> None:
        if cls.__module__.startswith("recblend."):
            cls.saved_as = ""
        else:
            cls.saved_as = saved_as or f"{cls.__module__}.{cls.__qualname__}"
            Record.user_classes[cls.saved_as] = cls

    def is_sound(self) -> bool:
        """Whether whatever the annotations cannot say holds. Asked of each record read from a file."""
        return True


@dataclass(frozen=True)
class Layout:
    """What a field's annotation says."""

    type: Any
    axes: tuple[str, ...] = ()
    points_to: str = ""
    may_be_none: bool = False


_layouts: dict[type, dict[str, Layout]] = {}


def layouts(kind: type[Record]) -> dict[str, Layout]:
    if kind not in _layouts:
        hints = get_type_hints(kind, include_extras=True)
        _layouts[kind] = {field.name: _layout(hints[field.name]) for field in fields(kind) if field.init}
    return _layouts[kind]


def _layout(hint: Any) -> Layout:
    if get_origin(hint) is not Annotated:
        return Layout(hint)
    base, note = get_args(hint)
    axes, _, target = note.partition(" -> ")
    return Layout(base, tuple(axes.split()), target.rstrip("?"), target.endswith("?"))
