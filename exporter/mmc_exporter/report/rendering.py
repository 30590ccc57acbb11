"""HTML from the templates. Every value is escaped."""

import re

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from mmc_exporter import __version__
from mmc_exporter.detectors.mmc_plus.components import component_title
from mmc_exporter.domain.outputs import rounded
from mmc_exporter.domain.verdict import Verdict, VerdictLevel
from mmc_exporter.explain.notices import finding_title
from mmc_exporter.explain.small_counts import Share, count
from mmc_exporter.report import review_text

_UNBROKEN = re.compile(r"\d{4}-\d\d-\d\d|[\d.,]+%? → (?:over |under )?[\d.,]*\d%?")
_VERDICT_STYLES = {
    VerdictLevel.NEEDS_ACTION: "critical",
    VerdictLevel.NOT_WATCHED: "unknown",
    VerdictLevel.WORTH_A_LOOK: "warning",
    VerdictLevel.FINE: "ok",
}


def _prose(text: object) -> Markup:
    """Escaped text in which no line breaks inside a date or a change."""
    return Markup(_UNBROKEN.sub(r'<span class="day">\g<0></span>', str(escape(text))))


def _decimals(value: float | None, places: int = 1) -> str:
    return "–" if value is None else f"{value:z.{places}f}".replace("-", "−")


def _verdict_badge(verdict: Verdict) -> dict[str, str]:
    return {"level": _VERDICT_STYLES[verdict.level], "label": verdict.level.capitalize()}


def templates_of(package: str) -> Environment:
    """A package's `templates` folder, over the parts that the report and the pages share."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("mmc_exporter.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "decimals": _decimals,
        "prose": _prose,
        "figure": rounded,
        "images": count,
        "plain": component_title,
        "finding": finding_title,
        "review_figures": review_text.figures,
        "review_notes": review_text.notes,
        "as_badge": _verdict_badge,
    }
    environment.tests["share"] = lambda value: isinstance(value, Share)
    environment.globals["version"] = __version__
    return environment
