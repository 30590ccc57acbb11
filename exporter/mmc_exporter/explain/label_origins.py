"""Saying that labels were made by a program, and by which."""

from collections.abc import Mapping

from mmc_exporter.config.reports import ReportsConfig
from mmc_exporter.domain.outputs import Output
from mmc_exporter.explain.notices import listed
from mmc_exporter.store.report_labels import Origins


def made_by_a_program(reports: ReportsConfig | None, origins: Mapping[str, Origins]) -> str | None:
    """The caution for figures that rest on labels from reports, or None if none does.

    `origins` is empty where the labels cannot be counted, since their images are pruned or the store is down.
    """
    from_reports = {finding: counts for finding, counts in origins.items() if counts.report}
    if not from_reports and (origins or reports is None):
        return None
    names = [Output(finding=f).name_in_words + (" (in part)" if n.source else "") for f, n in from_reports.items()]
    if len(names) == len(origins) and not any(counts.source for counts in origins.values()):
        labels = "The labels" if origins else "Labels that the site did not give itself"
    else:
        labels = f"The labels of {listed(names)}"
    return (
        f"{labels} were made by a program from the radiologists' reports: {_labeller(reports)}. "
        "A report can be wrong or misread, so a difference from a label is not always the model's error."
    )


def _labeller(reports: ReportsConfig | None) -> str:
    if reports is None:
        return "a labeller that is no longer in the config"
    return "the built-in rules" if reports.labeller == "rules" else f"the language model {reports.model}"
