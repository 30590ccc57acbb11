"""Image quality: the whole site first, then the chosen point of care."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from . import panels as p
from .frame import PLACE_ROW, prometheus_board
from .panels import Column, Line, Panel
from .promql import MODEL, PLACE, PLACES, SITE, now, over_time

REJECTED = (
    "The share of the last week's images that look like nothing in the reference, such as a noisy, turned or "
    "inverted one. `mmc-exporter export images` lists them for a radiographer. It needs embeddings or image files."
)
UNREADABLE = (
    "The share of the last week's files that were missing or could not be decoded. `mmc-exporter export images` "
    "gives each one's reason. It is empty for a model that reads no files."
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


def rate(title: str, description: str, stem: str, scope: str) -> Panel:
    lines = [
        Line("Last week", over_time(f"{stem}_ratio{{{scope}}}")),
        Line("Reference", over_time(f"{stem}_reference_ratio{{{scope}}}"), p.GREY, p.DASHED),
    ]
    return p.graph(title, description, lines, "percentunit").min(0).axis_soft_max(0.05)


def _rates(scope: str) -> list[Panel]:
    return [
        rate("Rejected images", REJECTED, "mmc_sketch_rejection", scope),
        rate("Unreadable files", UNREADABLE, "mmc_images_unreadable", scope),
    ]
