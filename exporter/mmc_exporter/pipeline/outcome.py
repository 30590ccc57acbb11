"""How a pass went. `serve` imports this, and nothing of the pass itself."""

import logging
from dataclasses import dataclass
from datetime import datetime

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    finished_at: datetime
    error: str | None = None
    source_up: bool | None = None  # None if the pass never asked it
    behind: bool = False  # a day has ended of which the source holds nothing yet
    summary: str = ""

    def log(self, model: str) -> None:
        if self.error is None:
            log.info("%s: %s", model, self.summary)
        else:
            log.error("%s", self.error if self.error.startswith("models.") else f"{model}: {self.error}")
