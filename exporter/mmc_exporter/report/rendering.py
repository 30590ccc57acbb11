"""HTML from the templates. Every value is escaped."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from mmc_exporter import __version__
from mmc_exporter.explain.differences import figure, title
from mmc_exporter.explain.notices import finding_title
from mmc_exporter.explain.small_counts import Share, count

_UNBROKEN = re.compile(r"\d{4}-\d\d-\d\d|[\d.,]+%? → (?:over |under )?[\d.,]*\d%?")


def _prose(text: object) -> Markup:
    """Escaped text in which no line breaks inside a date or a change."""
    return Markup(_UNBROKEN.sub(r'<span class="day">\g<0></span>', str(escape(text))))


def _decimals(value: float | None, places: int = 1) -> str:
    return "–" if value is None else f"{value:z.{places}f}".replace("-", "−")


_templates = Environment(
    loader=PackageLoader("mmc_exporter.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "decimals": _decimals,
    "prose": _prose,
    "figure": figure,
    "images": count,
    "plain": title,
    "finding": finding_title,
}
_templates.tests["share"] = lambda value: isinstance(value, Share)
_templates.globals["version"] = __version__


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)
