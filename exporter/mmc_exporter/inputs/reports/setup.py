"""Whether a model's reports can be labelled, in the words that `check` and the pass both use."""

from collections.abc import Sequence

from mmc_exporter.config import ModelConfig
from mmc_exporter.domain.columns import REPORT_TEXT
from mmc_exporter.inputs.reports.labeller import Labeller, labeller_for
from mmc_exporter.inputs.tables import Layout


def set_up_labeller(model: ModelConfig, layout: Layout, findings: Sequence[str]) -> tuple[Labeller | None, list[str]]:
    """The labeller of these findings, unless it would have nothing to do, and what the site should know."""
    assert model.reports is not None
    if layout.report_column is None:
        return None, [f"`reports` is set, but the source has no column {REPORT_TEXT}. Add it, or remove `reports`."]
    if not findings:
        return None, ["`reports` is set, but no pred_<finding> column says which findings to look for."]
    labeller = labeller_for(model.reports, [model.output(finding) for finding in findings])
    remarks = []
    answered = [output.finding for output in layout.outputs]
    if unknown := [finding for finding in answered if finding not in labeller.findings]:
        remarks.append(
            f"the labeller does not know {', '.join(unknown)}, for which reports give no label. "
            "Give each its `phrases`, or its `same_as`, under reports.findings."
        )
    if strays := [finding for finding in model.reports.findings if finding not in findings]:
        remarks.append(f"reports.findings has {', '.join(strays)}, for which the source has no pred_ column.")
    return labeller if labeller.findings else None, remarks
