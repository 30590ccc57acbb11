"""Image quality and model performance: the whole site first, then the chosen point of care."""

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.models.dashboard import VariableHide, VariableOption

from . import panels as p
from .frame import PLACE_ROW, prometheus_board, variable
from .panels import Column, Line, Panel
from .promql import MODEL, PLACE, PLACES, SITE, chosen, now, over_time

REJECTED = (
    "The share of the last week's images that look like nothing in the reference, such as a noisy, turned or "
    "inverted one. `mmc-exporter export images` lists them for a radiographer. It needs embeddings or image files."
)
UNREADABLE = (
    "The share of the last week's files that were missing or could not be decoded. `mmc-exporter export images` "
    "gives each one's reason. It is empty for a model that reads no files."
)
AUROC = (
    "How well the model tells positive from negative cases: 1 is perfect and 0.5 is a coin toss. The band is what the "
    "reference period makes ordinary. The estimate needs no new labels, but cannot see a model that is confidently "
    "wrong. Macro is the mean over findings, and micro pools them. It needs labels in the source."
)


def images() -> Dashboard:
    def site(name: str) -> str:
        return f"{name}{{{SITE}}}"

    def each(name: str) -> str:
        return now(f"{name}{{{PLACES}}}", "point_of_care")

    def count(title: str, what: str, name: str) -> Panel:
        return p.figure(title, f"Every image that {what}, since monitoring began.", now(site(name)), "locale")

    figures: list[Panel] = [
        p.figure("Too many rejected", REJECTED, now(site("mmc_sketch_rejections_high")), words=p.ALARM),
        p.figure("Too many unreadable", UNREADABLE, now(site("mmc_images_unreadable_high")), words=p.ALARM),
        count("Judged", "was compared with the reference's images", "mmc_sketch_images_total"),
        count("Rejected", "looked like nothing in the reference", "mmc_sketch_rejections_total"),
        count("Unreadable", "had a missing or damaged file at first", "mmc_images_unreadable_total"),
        p.figure(
            "Similarity needed",
            "An image is rejected when its similarity to the reference's images, from 0 to 1, is under this.",
            now(f"mmc_sketch_threshold{{{MODEL}}}"),
        ).decimals(2),
    ]
    accepted = [
        p.graph(
            "Shift among accepted images",
            "The Kolmogorov-Smirnov distance rises from 0 as accepted images grow less like the reference's. "
            "A p-value near 0 says that the distance is more than chance.",
            [
                Line("Distance", over_time(site("mmc_sketch_ks_statistic"))),
                Line("p-value", over_time(site("mmc_sketch_ks_p_value")), p.GREY, p.DOTTED),
            ],
        ).min(0),
        p.graph(
            "Likeness of the average image",
            "The cosine similarity of the average accepted image and the reference's. 1 is the same. Look for a fall.",
            [Line("Cosine similarity", over_time(site("mmc_embedding_cosine_similarity")))],
        ).decimals(4),
    ]
    places = p.listing(
        "Every point of care",
        "The last week's rejected and unreadable images in each place. One high row points to that place's equipment.",
        {"point_of_care": "Point of care"},
        [
            Column("Rejected", each("mmc_sketch_rejection_ratio"), "percentunit"),
            Column("Usually rejected", each("mmc_sketch_rejection_reference_ratio"), "percentunit"),
            Column("Too many rejected", each("mmc_sketch_rejections_high"), words=p.ALARM),
            Column("Unreadable", each("mmc_images_unreadable_ratio"), "percentunit"),
            Column("Too many unreadable", each("mmc_images_unreadable_high"), words=p.ALARM),
        ],
        by="Rejected",
    )
    rows = {"Whole site": [*figures, *_rates(SITE), *accepted, p.link_to_place(places)], PLACE_ROW: _rates(PLACE)}
    return prometheus_board("mmc-images", "Image quality", "Are the images readable, and like the reference's?", rows)


def performance() -> Dashboard:
    answering: list[Panel] = [
        p.figure(
            "Stopped answering",
            "Yes if far more of the last week's images lack a result than is usual. Check the model's service.",
            now(f"mmc_results_missing{{{MODEL}}}"),
            words=p.ALARM,
        ).span(8),
        p.figure(
            "Answers stuck",
            "Yes if the model has given the same answer for longer than chance allows. Check the model's service.",
            now(f"mmc_results_stuck{{{MODEL}}}"),
            words=p.ALARM,
        ).span(8),
        p.figure(
            "Version changed",
            "Yes if the model's version is not the one that the reference ended with. Ask whether that was planned.",
            now(f"mmc_model_version_changed{{{MODEL}}}"),
            words=p.ALARM,
        ).span(8),
        _rate(
            "Images with no result",
            "The share of the last week's images that the model did not answer.",
            "mmc_results_missing",
            MODEL,
        ),
        p.graph(
            "Labelled images",
            "The window's images whose true answer is known. Labels arrive late, and with few of them AUROC is noisy.",
            [Line("Images", over_time(f'mmc_labelled_images{{{SITE}, finding="macro"}}'))],
        ).min(0),
    ]
    flagged = f"{SITE}, {chosen('finding', 'flagged_finding')}"
    rates = p.graph(
        "At the operating point: $flagged_finding",
        "Sensitivity: the share of true cases that were flagged. Specificity: the share of the others that were not. "
        "PPV: the share of flags that were right.",
        [
            Line(name, over_time(f'mmc_performance{{{flagged}, measure="{name.lower()}"}}'), *style)
            for name, style in {
                "Sensitivity": (p.BLUE, ()),
                "Specificity": (p.ORANGE, p.DASHED),
                "PPV": (p.PURPLE, p.DOTTED),
            }.items()
        ],
        "percentunit",
    )
    each = _auroc("AUROC: $finding", f"{SITE}, {chosen('finding')}")
    rows: dict[str, list[Panel]] = {
        "Is the model answering?": answering,
        "Whole site": [
            _measures(SITE),
            each.span(24).repeat("finding").repeat_direction("h").max_per_row(3),
            rates.span(24).repeat("flagged_finding").repeat_direction("h").max_per_row(3),
        ],
        PLACE_ROW: [_measures(PLACE), _auroc("AUROC: macro", f'{PLACE}, finding="macro"').span(24)],
    }
    board = prometheus_board("mmc-performance", "Model performance", "Does the model answer, and how well?", rows)
    for name, measures in (("finding", "auroc|estimated_auroc"), ("flagged_finding", "sensitivity|specificity|ppv")):
        query = f'label_values(mmc_performance{{{SITE}, measure=~"{measures}"}}, finding)'
        findings = variable(name, p.PROMETHEUS, query).multi(True).include_all(True).hide(VariableHide.HIDE_VARIABLE)
        board.with_variable(findings.current(VariableOption(text="All", value="$__all")))
    return board


def _rate(title: str, description: str, stem: str, scope: str) -> Panel:
    lines = [
        Line("Last week", over_time(f"{stem}_ratio{{{scope}}}")),
        Line("Reference", over_time(f"{stem}_reference_ratio{{{scope}}}"), p.GREY, p.DASHED),
    ]
    return p.graph(title, description, lines, "percentunit").min(0).axis_soft_max(0.05)


def _rates(scope: str) -> list[Panel]:
    return [
        _rate("Rejected images", REJECTED, "mmc_sketch_rejection", scope),
        _rate("Unreadable files", UNREADABLE, "mmc_images_unreadable", scope),
    ]


def _auroc(title: str, scope: str) -> Panel:
    def line(name: str, measure: str = "auroc") -> str:
        return over_time(f'mmc_performance{name}{{{scope}, measure="{measure}"}}')

    lines = [
        Line("Measured", line("")),
        Line("Estimated", line("", "estimated_auroc"), p.ORANGE, p.DOTTED),
        *p.band("Band", line("_band_lower"), line("_band_upper")),
    ]
    return p.graph(title, AUROC, lines).decimals(3)


def _measures(scope: str) -> Panel:
    def each(name: str, measure: str = "auroc") -> str:
        return now(f'mmc_performance{name}{{{scope}, measure="{measure}"}}', "finding")

    columns = [
        Column("AUROC", each(""), decimals=3),
        Column("Too low", each("_low"), words=p.ALARM),
        Column("Band, lower", each("_band_lower"), decimals=3),
        Column("Band, upper", each("_band_upper"), decimals=3),
        Column("Estimated", each("", "estimated_auroc"), decimals=3),
        *(Column(name, each("", name.lower()), "percentunit") for name in ("Sensitivity", "Specificity", "PPV")),
        Column("Labelled images", now(f"mmc_labelled_images{{{scope}}}", "finding"), decimals=0),
    ]
    description = f"{AUROC} Too low: under the band by more than few labels explain, so tell the clinical owner."
    return p.listing("Latest window", description, {"finding": "Finding"}, columns, by="Too low")
