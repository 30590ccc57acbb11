"""The built-in labeller, which needs no model and no network."""

import hashlib
import re
from collections.abc import Mapping, Sequence

from mmc_exporter.config.reports import ReportsConfig
from mmc_exporter.domain.outputs import Output

_HAEMORRHAGE = ["hemorrhage", "haemorrhage"]
_PHRASES = {"pneumothorax": ["pneumothorax"], "effusion": ["effusion"], "ich": _HAEMORRHAGE}


class RulesLabeller:
    failure = None

    def __init__(self, config: ReportsConfig, outputs: Sequence[Output]) -> None:
        known = _PHRASES | {name: finding.phrases for name, finding in config.findings.items()}
        self._phrases = {output.finding: known[output.finding] for output in outputs if output.finding in known}
        self.findings = tuple(self._phrases)
        self.fingerprint = hashlib.sha256(repr((self._phrases, config.uncertain)).encode()).hexdigest()

    def label(self, texts: Sequence[str]) -> list[Mapping[str, float] | None]:
        return [self._label(text.lower()) if text.strip() else {} for text in texts]

    def _label(self, text: str) -> dict[str, float]:
        affirmed = " ".join(re.split(r"\bno\b", sentence)[0] for sentence in text.split("."))
        return {name: float(any(phrase in affirmed for phrase in phrases)) for name, phrases in self._phrases.items()}
