"""A site's own SQL, prepared for use as a subquery."""

import re
from dataclasses import dataclass
from datetime import date, timedelta

from mmc_exporter.errors import ExporterError

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)
      | \b[eE]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*" | \$(?P<tag>\w*)\$.*?\$(?P=tag)\$ | ::
      | (?P<bound>:(?i:from|to)\b) | (?P<end>;)""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Query:
    """SQL without comments or a closing semicolon."""

    text: str

    @classmethod
    def parse(cls, typed: str) -> "Query":
        text = _TOKEN.sub(lambda token: " " if token["comment"] else token[0], typed).rstrip("; \t\r\n")
        if any(token["end"] for token in _TOKEN.finditer(text)):
            raise ExporterError("query has several statements. Give one SELECT.")
        return cls(text)

    @property
    def takes_range(self) -> bool:
        return any(token["bound"] for token in _TOKEN.finditer(self.text))

    def covering(self, first: date, last: date) -> str:
        """The SQL, with `:from` and `:to` replaced by dates that cover these days.

        A day to spare at each end makes `<`, `<=` and BETWEEN all right, whichever zone the column is in.
        """
        bounds = {":from": first - timedelta(days=1), ":to": last + timedelta(days=2)}
        return _TOKEN.sub(
            lambda token: f"(DATE '{bounds[token[0].lower()]}')" if token["bound"] else token[0], self.text
        )
