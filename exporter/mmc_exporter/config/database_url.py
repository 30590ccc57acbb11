"""A database's address, whose text form hides its password."""

import re
from pathlib import Path
from urllib.parse import unquote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

_EXPECTED = "expected a URL such as postgresql://user@host:5432/database"
_SEVERAL_HOSTS = re.compile(r"(postgres[\w+]*://(?:[^@]*@)?)(?=[^/?]*:)([^/?@]*,[^/?@]*)([/?][^@]*)?")
_HOST_AND_PORT = re.compile(r"(?:\[([^\]]+)\]|([^:\[\]]+))(?::([0-9]*))?")


class DatabaseUrl:
    """A PostgreSQL URL, a `sqlite:///` URL, or the path of a SQLite file. A relative path starts at `folder`."""

    def __init__(self, text: "str | Path | URL", folder: Path = Path()) -> None:
        url = text if isinstance(text, URL) else _parse(str(text).strip())
        several = _SEVERAL_HOSTS.fullmatch(str(text).strip())
        self._hosts = several[2] if several else None  # as they were typed
        if url.get_backend_name() in ("postgres", "postgresql"):
            self.url = url.set(drivername="postgresql+psycopg")
        elif url.get_backend_name() != "sqlite":
            raise ValueError(f"only PostgreSQL and SQLite are supported; {_EXPECTED}")
        elif url.database in (None, "", ":memory:"):
            raise ValueError("a SQLite store needs a file, as in sqlite:///mmc.db")
        else:
            self.url = url.set(database=str((folder / Path(str(url.database)).expanduser()).absolute()))

    @property
    def is_sqlite(self) -> bool:
        return self.url.get_backend_name() == "sqlite"

    def __str__(self) -> str:
        secret_keys = [key for key in self.url.query if any(word in key.lower() for word in ("pass", "secret", "pwd"))]
        shown = self.url.difference_update_query(secret_keys).set(drivername=self.url.get_backend_name())
        if self._hosts:
            shown = shown.difference_update_query(["host", "port"]).set(host="\0")
            return shown.render_as_string(hide_password=True).replace("\0", self._hosts)
        return str(self.url.database) if self.is_sqlite else shown.render_as_string(hide_password=True)

    def __repr__(self) -> str:
        return f"DatabaseUrl({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DatabaseUrl) and self.url == other.url

    def __hash__(self) -> int:
        return hash(self.url)


def _parse(text: str) -> URL:
    if "://" not in text:
        # A mistyped URL must not become the name of a new, empty store, with the password in it.
        if not text or "=" in text or text.lower().startswith(("postgres:", "postgresql:")) or _has_login(text):
            raise ValueError(_EXPECTED)
        return URL.create("sqlite", database=text)
    several = _SEVERAL_HOSTS.fullmatch(text)
    try:
        url = make_url(several[1] + (several[3] or "") if several else text)
    except (ArgumentError, ValueError):
        raise ValueError(f"{_EXPECTED}, with any @ in the password written as %40") from None
    # After a bare @ in a password, the rest of it would be taken for the host, and shown.
    stray_at = "@" in text.partition("://")[2].partition(":")[2].partition("@")[2]
    if url.get_backend_name() != "sqlite" and (stray_at or "password=" in f"{url.username}{url.password}"):
        raise ValueError("the URL has an @ too many. Write one that is part of the password as %40")
    return url.update_query_dict(_hosts_as_options(several[2])) if several else url


def _hosts_as_options(hosts: str) -> dict[str, str]:
    """libpq's `h1:5432,h2:5433` as its options `host` and `port`, the only form of it that SQLAlchemy takes."""
    found = [match for host in hosts.split(",") if (match := _HOST_AND_PORT.fullmatch(host))]
    if len(found) <= hosts.count(","):
        raise ValueError("expected several hosts as in postgresql://user@host1:5432,host2:5432/database")
    return {
        "host": ",".join(unquote(match[1] or match[2]) for match in found),
        "port": ",".join(match[3] or "5432" for match in found),
    }


def _has_login(text: str) -> bool:
    return ":" in text.partition("@")[0] and "@" in text
