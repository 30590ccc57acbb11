"""Short read-only transactions on a mirror, and what their failures mean."""

import math
import os
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.pq import Format

from mmc_exporter.config import DatabaseUrl
from mmc_exporter.errors import ExporterError, SourceDownError

RETRY_PAUSES_SECONDS = (0.2, 1.0, 5.0)
_STANDBY_CONFLICTS = ("40001", "40P01")
_CONNECT_SECONDS = 15
_GRACE_SECONDS = 1  # for the server's own time-out to speak first

_CONNECT_FAILURES = {
    "password authentication failed|SASL authentication": "the user or password was refused. Check them",
    "no password supplied": "it asks for a password. Give one in the URL, PGPASSWORD or ~/.pgpass",
    "pg_hba": "its pg_hba.conf does not admit this user from this host. Ask its administrator",
    "does not exist|no such database": "it has no such database or role. Check the URL",
    "session is|hot standby mode": "no host is of the kind that target_session_attrs asks for. Check the URL",
    "timeout": "it did not answer in time. Check the host, the port and any firewall",
    "resolve|translate host": "the host's name is unknown. Check the URL",
    "invalid .*(option|value)": "the URL has an option that PostgreSQL does not accept. Check what follows its ?",
    "SSL|certificate": "TLS could not be set up. Check sslmode and the certificates",
    "too many|slots": "it has no free connection. Try again later",
}
_NAMING_MISTAKES = {
    "42P01": "there is no such table or view",
    "42703": "there is no such column",
    "42702": "a column's name is ambiguous",
    "42883": "no function or operator takes these types (:from and :to are dates)",
    "42601": "there is a syntax error",
}


@dataclass(frozen=True)
class QueryResult:
    columns: list[tuple[str, int]]  # each one's name and type oid
    rows: list[tuple[Any, ...]]


class _TolerantText(Loader):
    """Reads text as UTF-8, with a replacement mark for each byte that is not."""

    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        return str(data, "utf-8", "replace")


@dataclass(frozen=True)
class Mirror:
    """Runs read-only statements on a PostgreSQL mirror.

    Each statement gets its own connection, so none idles, and no state outlives it on a pooled server.
    """

    url: DatabaseUrl
    zone: ZoneInfo
    timeout_seconds: float

    def ask(self, statement: str, parameters: tuple[Any, ...] | None = None) -> QueryResult:
        pauses = iter(RETRY_PAUSES_SECONDS)
        while True:
            with closing(self._connect()) as connection, self._deadline(connection) as expired:
                try:
                    return self._transact(connection, statement, parameters)
                except psycopg.Error as error:
                    pause = next(pauses, None) if error.sqlstate in _STANDBY_CONFLICTS else None
                    if pause is None:
                        raise self._translate_error(error, statement, expired.is_set()) from None
            time.sleep(pause)

    def _connect(self) -> psycopg.Connection:
        url = self.url.url
        options: dict[str, Any] = {
            "application_name": "mmc-exporter",
            "connect_timeout": math.ceil(min(self.timeout_seconds, _CONNECT_SECONDS)),
            **url.translate_connect_args(username="user", database="dbname"),
            **{key: ",".join(values) for key, values in url.normalized_query.items()},
            "client_encoding": "utf8",
        }
        try:
            return psycopg.connect(**options, prepare_threshold=None)
        except psycopg.Error as error:
            causes = (cause for pattern, cause in _CONNECT_FAILURES.items() if re.search(pattern, str(error)))
            cause = next(causes, "it is not accepting connections. Check the host and port, and that it is running")
        raise SourceDownError(f"cannot connect to {self.url}: {cause}.")

    def _transact(
        self, connection: psycopg.Connection, statement: str, parameters: tuple[Any, ...] | None
    ) -> QueryResult:
        connection.read_only = True
        settings = {
            "statement_timeout": str(math.ceil(1000 * self.timeout_seconds)),
            "TimeZone": self.zone.key,
            "DateStyle": "ISO",
            "IntervalStyle": "postgres",
            "extra_float_digits": "1",  # the shortest exact spelling, so a float4's 0.143 reads as 0.143
        }
        if connection.info.parameter_status("server_encoding") == "SQL_ASCII":
            # Such a database holds any bytes. Asked for UTF-8, it fails the whole statement on the first that is not.
            settings["client_encoding"] = "SQL_ASCII"
            connection.adapters.register_loader("text", _TolerantText)
        connection.execute(
            "SELECT set_config(name, value, true) FROM unnest(%s::text[], %s::text[]) AS setting(name, value)",
            (list(settings), list(settings.values())),
        )
        cursor = connection.execute(statement.encode(), parameters, binary=True)
        # psycopg would take a SQL_ASCII database's statements and column names for plain ASCII.
        answer = cursor.pgresult
        assert answer is not None
        columns = [
            ((answer.fname(at) or b"").decode(errors="replace"), answer.ftype(at)) for at in range(answer.nfields)
        ]
        result = QueryResult(columns, cursor.fetchall())
        connection.rollback()
        return result

    @contextmanager
    def _deadline(self, connection: psycopg.Connection) -> Iterator[threading.Event]:
        """Cut the connection's socket once the time-out has passed. Yields an event that is set if it was cut.

        This side must do it, since a hung server enforces no statement_timeout.
        """
        expired = threading.Event()
        with socket.socket(fileno=os.dup(connection.fileno())) as duplicate_socket:

            def cut() -> None:
                expired.set()
                with suppress(OSError):
                    duplicate_socket.shutdown(socket.SHUT_RDWR)

            timer = threading.Timer(self.timeout_seconds + _GRACE_SECONDS, cut)
            timer.daemon = True
            timer.start()
            try:
                yield expired
            finally:
                timer.cancel()

    def _translate_error(self, error: psycopg.Error, statement: str, expired: bool) -> ExporterError:
        """The ExporterError for a failed statement.

        The server's own words can quote a row, so only its error code is used.
        """
        code = error.sqlstate or ""
        if expired or code == "57014":
            return SourceDownError(
                f"{self.url} cancelled the read, or did not finish it in {self.timeout_seconds:g} s. "
                "Check the server and the index on acquired_at, or raise timeout_seconds."
            )
        if code in _STANDBY_CONFLICTS:
            return SourceDownError(
                f"{self.url} kept cancelling the read, as a standby does while it replays changes. "
                "Raise its max_standby_streaming_delay, or turn on hot_standby_feedback."
            )
        named = f"{type(error).__name__}, SQLSTATE {code}"
        if not code or code[:2] in ("08", "53", "57", "58") or code == "55P03":
            detail = f" ({named})" if code else ""
            return SourceDownError(f"{self.url} broke off the read{detail}. Check the server, and try again.")
        if code == "42501":
            return ExporterError("permission denied. Grant this role USAGE on the schema and SELECT on the view.")
        if code == "25006":
            return ExporterError("the query tries to write, and the mirror is only ever read. Give a plain SELECT.")
        if code in _NAMING_MISTAKES:
            position = int(error.diag.statement_position or len(statement) + 1) - 1
            word = re.match(r'"?[^\W\d][\w."]*', statement[position:])
            place = f" at {word[0]}" if word else ""
            return ExporterError(f"in the query, {_NAMING_MISTAKES[code]}{place}. Try the query in psql.")
        return ExporterError(
            f"the view or query failed ({named}). Run it in psql for the details, which may quote a patient's data."
        )
