import inspect
import pkgutil
from collections import Counter
from dataclasses import dataclass, is_dataclass
from importlib import import_module

import numpy as np
import pytest

import recblend
from recblend.arrays import Doubles
from recblend.data.clock import Clock
from recblend.record import Record
from recblend.storage import schema
from recblend.storage.model_file import read_model, write_model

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
    ours = [
        kind
        for kind in descendants(Record) - {Record}
        if not kind.saved_as and kind.__name__ in vars(inspect.getmodule(kind))
    ]
    concrete = [
        kind for kind in ours if is_dataclass(kind) and kind.__dataclass_fields__ and not inspect.isabstract(kind)
    ]
    assert len(concrete) > 40
    assert [kind for kind in concrete if schema.stored_name(kind) is None] == []


def test_no_two_entries_have_one_name():
    counts = Counter(name for table in schema.tables() for name in table)
    assert [name for name, count in counts.items() if count > 1] == []


def test_a_renamed_class_and_field_open_the_same_file(tmp_path, monkeypatch):
    write_model(Clock(np.arange(3.0)), 0, tmp_path / "file")

    @dataclass(frozen=True)
    class Timeline(Record):
        __module__, __qualname__ = "recblend.data.clock", "Timeline"
        moments: Doubles

    entry = {"class": "data.clock:Timeline", "fields": ["ticks"], "attributes": {"ticks": "moments"}}
    monkeypatch.setattr("recblend.data.clock.Timeline", Timeline, raising=False)
    monkeypatch.setitem(schema.entries(), "clock", entry)
    monkeypatch.setitem(schema._names_by_class(), "recblend.data.clock:Timeline", "clock")
    assert read_model(tmp_path / "file", Timeline).moments.tolist() == [0, 1, 2]
