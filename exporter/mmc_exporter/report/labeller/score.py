"""Running a labeller over reports that a site has labelled itself."""

import logging
from itertools import islice

from mmc_exporter.config.reports import ReportsConfig
from mmc_exporter.errors import ExporterError
from mmc_exporter.inputs.reports.labeller import labeller_for
from mmc_exporter.inputs.tables.labelled_reports import LabelledReports
from mmc_exporter.progress import progress
from mmc_exporter.report.labeller.tally import Tally

log = logging.getLogger(__name__)

ROWS_AT_A_TIME = 128


def score_labeller(config: ReportsConfig, reports: LabelledReports) -> Tally:
    """Label every row that has both a report and a label. Raises if that leaves nothing to score."""
    labeller = labeller_for(config, reports.outputs)
    known = set(labeller.findings)
    tally = Tally(
        outputs=[output for output in reports.outputs if output.finding in known],
        unknown=[output.finding for output in reports.outputs if output.finding not in known],
    )
    if not known:
        raise ExporterError(
            f"the labeller does not know {', '.join(tally.unknown)}. Declare a class or a number under `outputs`, "
            "and give any other finding its `phrases`, or its `same_as`, under reports.findings."
        )
    with progress("labelling", reports.size) as advance:
        while rows := list(islice(reports.rows, ROWS_AT_A_TIME)):
            both = [(text, truths) for text, truths in rows if text and not known.isdisjoint(truths)]
            for (_, truths), labels in zip(both, labeller.label([text for text, _ in both]), strict=True):
                tally.add(truths, labels)
            advance(len(rows))
    for output in tally.outputs:
        if count := reports.problems[f"unreadable_{output.label_column}"]:
            advice = output.expected_label + " Declare a class or a number under `outputs`." * output.is_yes_or_no
            log.warning("column %s: %d values cannot be read, and are left out. %s", output.label_column, count, advice)
    if not tally.reports:
        raise ExporterError("no row has both a report and a label, so there is nothing to score.")
    if tally.failed == tally.reports:
        raise ExporterError(f"no report could be labelled: {labeller.failure}")
    if tally.failed:
        log.error("%d reports could not be labelled, and are left out: %s", tally.failed, labeller.failure)
    return tally
