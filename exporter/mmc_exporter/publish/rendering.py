"""HTML from the templates. Every value is escaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from mmc_exporter import __version__
from mmc_exporter.analysis.changes import figure, title
from mmc_exporter.analysis.disclosure import Share, count
from mmc_exporter.analysis.notices import finding_title


def _decimals(value: float | None, places: int = 1) -> str:
    return "–" if value is None else f"{round(value, places) + 0:.{places}f}".replace("-", "−")


_templates = Environment(
    loader=PackageLoader("mmc_exporter.publish"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "decimals": _decimals,
    "figure": figure,
    "images": count,
    "plain": title,
    "finding": finding_title,
}
_templates.tests["share"] = lambda value: isinstance(value, Share)
_templates.globals["version"] = __version__


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)
