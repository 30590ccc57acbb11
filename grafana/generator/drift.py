"""The overview and the drill-down: the same questions, of the whole site and of one point of care."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from . import panels as p
from .accuracy import at_a_glance
from .frame import PLACE_ROW, Rows, prometheus_board
from .panels import Column, Line, Panel
from .promql import DAY, MODEL, PLACE, PLACES, SITE, noon, now, over_time, state_now, state_over_time

MMC_PLUS = (
    "How far the latest window of images is from the reference period. It is near 0 when nothing has changed. "
    "Drift opens at the threshold, and closes under 0.8 of it."
)
GROUPS = (
    "Where the change is. Metadata: patients, scanners and their settings. Predictions: the model's answers. "
    "Appearance: what the pictures look like."
)
CONTRIBUTIONS = "How many points each component added to MMC+. The row that changed first is the likeliest cause."
CONTRIBUTION_STEPS = (0.5, 1.5, 3.0)
GROUP_STYLES = {"metadata": (p.ORANGE, p.DASHED), "predictions": (p.BLUE, ()), "appearance": (p.PURPLE, p.DOTTED)}


def score_lines(score: str, lower: str, upper: str, outlook: str, threshold: str) -> list[Line]:
    return [
        Line("MMC+", score, width=3),
        *p.band("Band", lower, upper),
        Line("Outlook", outlook, p.ORANGE, p.DOTTED),
        Line("Threshold", threshold, p.VERMILION, p.DASHED),
    ]


def overview() -> Dashboard:
    def each(name: str) -> str:
        return now(f"{name}{{{PLACES}}}", "point_of_care")

    places = p.listing(
        "Every point of care",
        "Each room or unit against its own reference, the worst first. Click a name for its details. Drift in one "
        "place suggests its equipment; drift in many suggests the patients, or a change for the whole site.",
        {"point_of_care": "Point of care"},
        [
            Column("Status", state_now(PLACES, "point_of_care"), words=p.STATES),
            Column("MMC+", each("mmc_plus")),
            Column("Outlook", each("mmc_plus_outlook")),
            Column("Drift since", noon(each("mmc_drift_start_timestamp_seconds")), p.DATE, None),
            Column("Images in the window", each("mmc_window_images"), decimals=0),
        ],
        by="Status",
    )
    days = p.states(
        "Points of care over time",
        "When each place was in drift. No score means that it had too few images, or no reference.",
        state_over_time(PLACES, "point_of_care"),
        "{{point_of_care}}",
        p.STATES,
    )
    contributions = over_time(f"mmc_component_contribution{{{SITE}}}", "component")
    components = p.timeline("Components over time", CONTRIBUTIONS, contributions, "{{component}}")
    rows: Rows = {
        "Is the model still right?": at_a_glance(),
        "Whole site": _standing(SITE),
        "Where": [p.link_to_place(places), days],
        "What changed": [*_causes(SITE), p.levels(components, *CONTRIBUTION_STEPS)],
    }
    return prometheus_board("mmc-overview", "Drift overview", "Has the model's data changed, where, and how?", rows)


def point_of_care() -> Dashboard:
    compared = p.graph(
        "This place and the whole site",
        "If only this place rose, ask what changed there. If both rose together, start from the overview.",
        [
            Line("This place", over_time(f"mmc_plus{{{PLACE}}}")),
            Line("Whole site", over_time(f"mmc_plus{{{SITE}}}"), p.GREY, p.DASHED),
        ],
    )
    rows = {PLACE_ROW: _standing(PLACE), "What changed: $point_of_care": [*_causes(PLACE), compared.span(24)]}
    return prometheus_board("mmc-point-of-care", "Point of care", "One room or unit, against its own reference.", rows)


def _standing(scope: str) -> list[Panel]:
    names = ("mmc_plus", "mmc_plus_lower_bound", "mmc_plus_upper_bound", "mmc_plus_outlook")
    selectors = [*(f"{name}{{{scope}}}" for name in names), f"mmc_plus_threshold{{{MODEL}}}"]
    return [
        p.figure(
            "Status",
            "Drift: MMC+ reached the threshold, so tell the model's clinical owner. Rising: it will if the last week "
            "persists. No score: too few images. Out of date, or No value: see Exporter health.",
            state_now(scope),
            words=p.STATES,
        ),
        p.figure("MMC+", MMC_PLUS, now(selectors[0])).decimals(1),
        p.figure("Outlook", "What MMC+ will read if the last week persists.", now(selectors[3])).decimals(1),
        p.figure(
            "Drift since",
            "The day on which MMC+ reached the threshold. The change itself began earlier.",
            noon(now(f"mmc_drift_start_timestamp_seconds{{{scope}}}")),
            p.DATE,
        ).no_value("-"),
        p.figure(
            "Scores describe",
            "The last day in the window. It is normally yesterday.",
            noon(f"{now(DAY)} - 24 * 3600"),
            p.DATE,
        ),
        p.figure(
            "Model version",
            "The version that answered on that day, if the source records it.",
            now(f"mmc_model_version_info{{{MODEL}}}", "model_version"),
            "string",
            name="{{model_version}}",
        ),
        p.graph(
            "MMC+ over time",
            f"{MMC_PLUS} The band is its uncertainty. A day's score is drawn on the day after, when it became known. "
            "A gap is a day with no score.",
            score_lines(*map(over_time, selectors)),
        )
        .decimals(1)
        .span(24)
        .height(11),
    ]


def _causes(scope: str) -> list[Panel]:
    def each(figure: str) -> str:
        return now(f"mmc_component_{figure}{{{scope}}}", "component, group")

    groups = [
        Line(group.capitalize(), over_time(f'mmc_group_score{{{scope}, group="{group}"}}'), *style)
        for group, style in GROUP_STYLES.items()
    ]
    return [
        p.listing(
            "Top components",
            "What moved, the largest first. A score is in units of ordinary day-to-day variation, and an effect size "
            "of 0.2 or more matters. `mmc-exporter explain` says how each one moved.",
            {"component": "Component", "group": "Group"},
            [
                Column("Adds to MMC+", each("contribution"), decimals=2),
                Column("Score", each("score")),
                Column("Effect size", each("effect_size"), decimals=2),
                Column("Drifted by itself", each("drifted"), words=p.ALARM),
            ],
            by="Adds to MMC+",
        ),
        p.graph("Groups", GROUPS, groups).decimals(1),
        p.graph(
            "Images in the window",
            "How many images each score rests on. A steady fall means that images have stopped arriving.",
            [Line("Images", over_time(f"mmc_window_images{{{scope}}}"))],
        ).min(0),
    ]
