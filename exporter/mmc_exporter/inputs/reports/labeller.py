"""What every labeller of reports offers, and the choice of one."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from mmc_exporter.config.reports import ReportsConfig
from mmc_exporter.domain.outputs import Output
from mmc_exporter.inputs.reports.endpoint import EndpointLabeller
from mmc_exporter.inputs.reports.rules import RulesLabeller


class Labeller(Protocol):
    @property
    def fingerprint(self) -> str:
        """Text that changes whenever the labeller's answers might."""

    @property
    def findings(self) -> tuple[str, ...]:
        """Those of the model's findings that it can label."""

    @property
    def failure(self) -> str | None:
        """Why `label` last gave None, in one line that is safe to log."""

    def label(self, texts: Sequence[str]) -> list[Mapping[str, float] | None]:
        """Each report's labels, by the model's own names of its findings, with values as in `Images.labels`.

        A finding whose label is empty is left out, so `{}` is a report that gives no label. None is a failure, to be
        retried by a new labeller: one whose server is down gives None at once from then on.
        """


def labeller_for(config: ReportsConfig, outputs: Sequence[Output]) -> Labeller:
    """The labeller that a model's `reports` section asks for."""
    return EndpointLabeller(config, outputs) if config.labeller == "endpoint" else RulesLabeller(config, outputs)
