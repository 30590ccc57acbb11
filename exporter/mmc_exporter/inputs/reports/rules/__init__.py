"""The built-in labeller, which needs no model and no network. Start at `labeller.py`."""

from mmc_exporter.inputs.reports.rules.labeller import RulesLabeller

__all__ = ["RulesLabeller"]
