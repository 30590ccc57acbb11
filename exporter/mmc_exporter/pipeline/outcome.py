"""How a pass went. `serve` imports this, and nothing of the pass itself."""

import logging
from dataclasses import dataclass, field
from datetime import UTC, datetime

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class PassOutcome:
    finished_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    error: str | None = None
    source_up: bool | None = None  # None if the pass never asked it
    behind: bool = False  # a day has ended of which the source holds nothing yet
    summary: str = ""

    def log(self, model: str) -> None:
        if self.error is None:
            log.info("%s: %s", model, self.summary)
        else:
            log.error("%s", self.error if self.error.startswith("models.") else f"{model}: {self.error}")
