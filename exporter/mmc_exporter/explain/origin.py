"""Where a change across the whole site comes from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from mmc_exporter.domain.columns import POINT_OF_CARE
from mmc_exporter.domain.scope import Scope
from mmc_exporter.explain.notices import listed
from mmc_exporter.explain.ranking import MOSTLY, MOVED_SCORE, RankedComponent
from mmc_exporter.store.scores import Score

WORTH_NAMING = 0.15  # a point of care's share of a change


@dataclass(frozen=True)
class Origin:
    """Whether the leading change lies in the mix of points of care or inside them, and in which."""

    kind: Literal["mix", "within", "both"]
    points_of_care: tuple[str, ...]
    text: str


def find_origin(ranked: Sequence[RankedComponent], points_of_care: Sequence[Score]) -> Origin | None:
    moved = [one for one in ranked if one.moved]
    if not moved or not points_of_care:
        return None
    own = next((m for m in moved if m.component != POINT_OF_CARE and not m.follows_mix), None)
    inside = _carriers(own, points_of_care) if own else {}
    where = f"inside {listed(list(inside.values()))}" if inside else ""
    mix = "the mix of points of care has changed"
    if moved[0].component == POINT_OF_CARE:
        if own and inside:
            return Origin("both", tuple(inside), f"{mix.capitalize()}. Also changed, {where}: {own.title.lower()}.")
        steady = (
            ", and no point of care shows a clear change of its own"
            if any(p.components for p in points_of_care)
            else ""
        )
        return Origin("mix", (), f"{mix.capitalize()}{steady}.")
    lead = moved[0]
    if (lead.mix or 0) >= MOSTLY:
        return Origin("mix", (), f"It is mostly because {mix}, not anything inside them.")
    if not inside:
        return Origin("within", (), "It is spread over many points of care.") if lead.within else None
    if (lead.mix or 0) >= WORTH_NAMING:
        return Origin("both", tuple(inside), f"The change is {where}. Another {lead.mix:.0%} is because {mix}.")
    if lead.mix is None and any(one.component == POINT_OF_CARE for one in moved):
        return Origin("both", tuple(inside), f"The change is {where}, and {mix} too.")
    not_mix = ", not in the mix of points of care" if lead.mix is not None else ""
    return Origin("within", tuple(inside), f"The change is {where}{not_mix}.")


def scopes_where_moved(ranked: RankedComponent, points_of_care: Sequence[Score]) -> list[Scope]:
    """The points of care whose own score of this component has moved, the furthest first."""
    own = {
        score.scope: entry.score or 0
        for score in points_of_care
        for entry in score.components
        if entry.component == ranked.component and (entry.drifted or (entry.score or 0) >= MOVED_SCORE)
    }
    return sorted(own, key=lambda scope: -own[scope])


def _carriers(ranked: RankedComponent, points_of_care: Sequence[Score]) -> dict[str, str]:
    """The points of care that carry a change, each with its words. Without the images, their own scores tell."""
    if ranked.mix is not None:
        return {name: f"{name} ({part:.0%} of it)" for name, part in ranked.within if part >= WORTH_NAMING}
    return {scope.name: scope.name for scope in scopes_where_moved(ranked, points_of_care)}
