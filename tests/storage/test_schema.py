import inspect
import pkgutil
from collections import Counter
from dataclasses import is_dataclass
from importlib import import_module

import pytest

import recblend
from recblend.record import Record
from recblend.storage import schema

INTERFACES = "__main__", "cli", "cluster", "report", "server"


def descendants(kind):
    return {kind}.union(*map(descendants, kind.__subclasses__()))


@pytest.mark.parametrize("name", schema.entries())
def test_an_entry_names_a_class_and_all_its_fields(name):
    kind = schema.class_named(name)
    assert schema.stored_name(kind) == name
    assert list(schema.stored_fields(kind)) == schema.entries()[name]["fields"]


def test_every_record_has_an_entry():
    for module in pkgutil.walk_packages(recblend.__path__, "recblend."):
        if module.name.split(".")[1] not in INTERFACES:
            import_module(module.name)
    ours = [kind for kind in descendants(Record) if kind.__module__.startswith("recblend.")]
    concrete = [
        kind for kind in ours if is_dataclass(kind) and kind.__dataclass_fields__ and not inspect.isabstract(kind)
    ]
    assert len(concrete) > 40
    assert [kind for kind in concrete if schema.stored_name(kind) is None] == []


def test_no_two_entries_have_one_name():
    counts = Counter(name for table in schema.tables() for name in table)
    assert [name for name, count in counts.items() if count > 1] == []
