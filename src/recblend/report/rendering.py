"""Fills the templates beside this file. Whatever goes in is escaped, so titles and names stay text."""

from functools import cache
from typing import Any

import jinja2

from recblend.evaluation import wording
from recblend.evaluation.results import Results


def rendered(template: str, results: Results, **values: Any) -> str:
    return _templates().get_template(template).render(results=results, wording=wording, **values)


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("recblend.report", "templates")
    return jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
