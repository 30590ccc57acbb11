from datetime import date
from random import Random

import pytest

from mmc_exporter.config.reports import ReportsConfig
from mmc_exporter.demo.head_ct import simulate_head_cts
from mmc_exporter.demo.head_ct_reports import write_report
from mmc_exporter.domain.outputs import Output
from mmc_exporter.inputs.reports.labeller import labeller_for

FINDING = "intracranial_haemorrhage"


@pytest.mark.parametrize("has_bleed", [False, True])
def test_the_built_in_labeller_reads_each_report_rightly_or_takes_it_for_a_hedge(has_bleed):
    random = Random(0)
    texts = [write_report(random, has_bleed=has_bleed) for _ in range(300)]
    labels = [found.get(FINDING) for found in labeller_for(ReportsConfig(), [Output(finding=FINDING)]).label(texts)]
    assert set(labels) == {has_bleed, None}
    assert labels.count(None) < 15
    assert len(set(texts)) > 290


def test_a_later_start_only_adds_days_and_the_reports_that_were_still_to_come():
    before, after = (simulate_head_cts(date(2026, 3, 1), days).to_pylist() for days in (6, 10))
    waiting = [row["report_text"] is None for row in before]
    assert any(waiting)
    assert None not in [row["report_text"] for row in after[: len(before)]]
    assert before == [row | {"report_text": None} if late else row for row, late in zip(after, waiting, strict=False)]
