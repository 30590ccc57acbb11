"""The built-in labeller on public reports: python -m benchmarks.labeller [--held-out] [DATA_FOLDER]

A hash puts each report in one of five parts. Three are for development, one is for validation, and one is held out.
Do not read the held-out part, and do not score it while you work on the rules.
"""

import argparse
import csv
import gzip
import hashlib
import tarfile
import textwrap
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from benchmarks.detection.tables import table
from mmc_exporter.config.reports import FindingConfig, ReportsConfig
from mmc_exporter.domain.outputs import Output
from mmc_exporter.inputs.reports.labeller import labeller_for

PARTS = ("held out", "validation", "development", "development", "development")

# A finding is present if one of the report's MeSH codes starts with the first text and holds the second.
CODES = {
    "atelectasis": [("pulmonary atelectasis", "")],
    "cardiomegaly": [("cardiomegaly", ""), ("cardiac shadow", "enlarged"), ("heart", "enlarged")],
    "edema": [("pulmonary edema", "")],
    "lung_opacity": [(start, "") for start in ("opacity", "airspace disease", "infiltrate", "consolidation")],
    "pleural_effusion": [("pleural effusion", "")],
    "pleural_other": [("thickening", "pleura")],
    "pneumonia": [("pneumonia", "")],
    "pneumothorax": [(start, "") for start in ("pneumothorax", "hydropneumothorax", "hemopneumothorax")],
    "support_devices": [
        (start, "")
        for start in ("catheters, indwelling", "tube, inserted", "implanted medical device", "medical device", "stents")
    ],
}


@dataclass(frozen=True)
class Report:
    text: str
    present: frozenset[str]


def part_of(name: str) -> str:
    return PARTS[int(hashlib.sha256(name.encode()).hexdigest(), 16) % len(PARTS)]


def open_i(data: Path, part: str) -> list[Report]:
    """One part of the Open-i reports, with all their sections. The other parts' files are not parsed."""
    with tarfile.open(data / "open-i-reports.tar.xz") as archive:
        files = (file for file in archive if file.isfile() and part_of(PurePosixPath(file.name).name) == part)
        return [_report(ElementTree.parse(archive.extractfile(file))) for file in files]


def _report(tree: ElementTree.ElementTree) -> Report:
    codes = [(code.text or "").strip().lower() for code in tree.iterfind(".//MeSH/major")]
    return Report(
        "\n".join(f"{section.get('Label')}: {section.text or ''}" for section in tree.iter("AbstractText")),
        frozenset(
            finding
            for finding, pairs in CODES.items()
            if any(code.startswith(start) and word in code for code in codes for start, word in pairs)
        ),
    )


def wrapped(text: str) -> str:
    return "\n".join(textwrap.fill(line, 70) for line in text.splitlines())


def score_reports(reports: Sequence[Report], shape: Callable[[str], str] = str) -> dict[str, Counter]:
    """By finding and for "all", the count of each pair of truth and label. A hedge or an empty label counts as 0."""
    labeller = labeller_for(ReportsConfig(uncertain="negative"), [Output(finding=finding) for finding in CODES])
    labels = labeller.label([shape(report.text) for report in reports])
    counts = {
        finding: Counter((finding in r.present, got.get(finding) == 1) for r, got in zip(reports, labels, strict=True))
        for finding in CODES
    }
    return counts | {"all": sum(counts.values(), Counter())}


def negex(data: Path, part: str) -> list[dict[str, str]]:
    """One part of the NegEx rows. The kit repeats sentences, so the hash is of the sentence."""
    with gzip.open(data / "negex-sentences.csv.gz", "rt") as file:
        return [row for row in csv.DictReader(file) if part_of(" ".join(row["report_text"].lower().split())) == part]


def is_negated(row: dict[str, str]) -> bool:
    """Whether the concept is labelled 0 when a site gives it as the phrase of a new finding."""
    config = ReportsConfig(findings={"concept": FindingConfig(phrases=[row["concept"]])})
    return labeller_for(config, [Output(finding="concept")]).label([row["report_text"]])[0].get("concept") == 0


def score_negation(rows: Sequence[dict[str, str]]) -> Counter:
    return Counter((row["negated"] == "1", is_negated(row)) for row in rows)


def f1(counts: Counter) -> float:
    hits = 2 * counts[True, True]
    return hits / max(1, hits + counts[True, False] + counts[False, True])


def accuracy(counts: Counter) -> float:
    return (counts[True, True] + counts[False, False]) / counts.total()


def reports_a_second(texts: Sequence[str]) -> float:
    """How many reports a new labeller reads in a second of CPU."""
    labeller = labeller_for(ReportsConfig(), [Output(finding=finding) for finding in CODES])
    start = time.process_time()
    labeller.label(texts)
    return len(texts) / (time.process_time() - start)


def longer(reports: Sequence[Report], joined: int) -> list[str]:
    """Wrapped reports of a hospital's length, each made of the findings and impressions of several."""
    bodies = [report.text.partition("FINDINGS:")[2].replace("IMPRESSION:", "") for report in reports]
    groups = (bodies[first : first + joined] for first in range(0, len(bodies) - joined + 1, joined))
    return [wrapped("INDICATION: Cough.\nFINDINGS:" + " ".join(group)) for group in groups]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"))
    parser.add_argument("--held-out", action="store_true", help="score the held-out part too")
    arguments = parser.parse_args()
    for part in ("development", "validation", *["held out"] * arguments.held_out):
        reports, rows = open_i(arguments.data, part), negex(arguments.data, part)
        plain, at_70 = score_reports(reports), score_reports(reports, wrapped)
        print(f"## {part}: {len(reports)} reports\n")
        figures = (
            (name, c[True, True], c[True, False], c[False, True], f"{f1(c):.3f}", f"{f1(at_70[name]):.3f}")
            for name, c in plain.items()
        )
        print(table(("Finding", "Found", "Missed", "False", "F1", "F1, wrapped"), figures))
        counts = score_negation(rows)
        negated = counts[True, True] + counts[True, False]
        print(f"NegEx, {len(rows)} rows, {negated} negated: accuracy {accuracy(counts):.3f}, F1 {f1(counts):.3f}\n")
    reports = open_i(arguments.data, "development")
    for texts in ([report.text for report in reports], longer(reports, 3), longer(reports, 6)):
        length = sum(map(len, texts)) / len(texts)
        print(f"{length:,.0f} characters a report: {reports_a_second(texts):,.0f} reports a CPU-second")


if __name__ == "__main__":
    main()
