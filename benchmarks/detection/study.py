"""Puts every method through the same streams."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.detection import rivals, streams
from benchmarks.detection.cache import Cache
from benchmarks.detection.replay import Replayer
from benchmarks.detection.rivals import Rival
from benchmarks.detection.streams import TROUBLES, Hospital, Stream
from benchmarks.detection.trials import Quiet, Trial, follow, watch

# The rivals are slow, so they are asked weekly on a quiet stream, and on these days of an incident.
QUIET_STEP = 7
INCIDENT_DAYS = (1, 3, 7, 14, 21, 30, 45, 60, 80)


@dataclass
class Record:
    """One rival's results."""

    quiet: list[list[bool]] = field(default_factory=list)  # for each stream, week by week
    found: list[tuple[str, int | None]] = field(default_factory=list)  # the incident, and the day of the first alarm


@dataclass
class Study:
    cache: Cache
    peers: Rival | None = None
    quiet: list[Quiet] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    records: dict[str, Record] = field(default_factory=lambda: defaultdict(Record))

    def add_hospital(self, hospital: Hospital) -> None:
        quiet = hospital.quiet()
        troubled = {kind: hospital.troubled(kind) for kind in TROUBLES} if hospital.strength else {}
        self._add(quiet, troubled, hospital.peers)

    def add_nih(self, data: Path) -> None:
        before, after = streams.nih(data)
        self._add(before, {"changed case mix": after}, with_peers=True)

    def _add(self, quiet: Stream, troubled: Mapping[str, Stream], with_peers: bool) -> None:
        replayer = Replayer(quiet, self.cache.run)
        self.quiet.append(watch(replayer, quiet))
        self.trials += [follow(replayer, stream, kind, self.quiet[-1]) for kind, stream in troubled.items()]
        self._compare("mmc", rivals.original_mmc(quiet), quiet, troubled)
        self._compare("mmd", rivals.mmd_test, quiet, troubled)
        if self.peers and with_peers:
            self._compare("peers", self.peers, quiet, troubled)

    def _compare(self, name: str, rival: Rival, quiet: Stream, troubled: Mapping[str, Stream]) -> None:
        def ask(stream: Stream, day: int) -> dict[str, bool]:
            return self.cache.get(f"{name}/{stream.name}/{day}", partial(rival, stream, day))

        weeks = [ask(quiet, day) for day in quiet.watched[QUIET_STEP - 1 :: QUIET_STEP]]
        for method in weeks[0]:
            self.records[method].quiet.append([week[method] for week in weeks])
        for kind, stream in troubled.items():
            first: dict[str, int] = {}
            for number in INCIDENT_DAYS:
                if number <= len(stream.watched) and len(first) < len(weeks[0]):
                    day = stream.watched[number - 1]
                    # An alarm earns nothing if it would have been on anyway. Real data has only its last quiet day.
                    anyway = ask(quiet, min(day, quiet.watched[-1]))
                    first = {m: number for m, alarm in ask(stream, day).items() if alarm and not anyway[m]} | first
            for method in weeks[0]:
                self.records[method].found.append((kind, first.get(method)))
