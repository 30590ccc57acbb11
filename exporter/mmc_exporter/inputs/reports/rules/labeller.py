"""From a report to its labels: plain text, sentences, the sections that count, and then each finding's mentions."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from pathlib import Path

from mmc_exporter.config.reports import FindingConfig, ReportsConfig
from mmc_exporter.domain.findings import known_finding
from mmc_exporter.domain.outputs import Output
from mmc_exporter.inputs.reports.rules.bone_age import months_in, read_bone_age
from mmc_exporter.inputs.reports.rules.certainty import ABSENT, ASKED, IMPLIED, PRESENT, SILENT, UNCERTAIN
from mmc_exporter.inputs.reports.rules.density import density_places, read_density
from mmc_exporter.inputs.reports.rules.findings import WORDINGS, Wording
from mmc_exporter.inputs.reports.rules.language import gives_result, is_english
from mmc_exporter.inputs.reports.rules.lines import unwrap
from mmc_exporter.inputs.reports.rules.mentions import Mentions
from mmc_exporter.inputs.reports.rules.phrases import sentences, words_of
from mmc_exporter.inputs.reports.rules.plain_text import plain_text
from mmc_exporter.inputs.reports.rules.sections import statements

Reader = Callable[[list[list[str]]], float | None]


class RulesLabeller:
    """Labels the model's findings that it knows, or that the site gives phrases for. It keeps no text."""

    failure = None

    def __init__(self, config: ReportsConfig, outputs: Sequence[Output]) -> None:
        self._mentions = Mentions()
        self._present_or_absent: list[str] = []
        self._readers: dict[str, Reader] = {}
        self._site_words: set[str] = set()
        self._dotted: list[str] = []  # the site's phrases that hold a full stop
        self._label_of = {ASKED: 0.0, SILENT: 0.0, ABSENT: 0.0, IMPLIED: 1.0, PRESENT: 1.0}
        self._uncertain = config.uncertain_label
        described = []
        for output in outputs:
            own = config.findings.get(output.finding, FindingConfig())
            known = known_finding(own.same_as or output.finding)
            self._site_words.update(*_forms(own.phrases))
            if output.is_yes_or_no:
                self._add_finding(output.finding, known, own)
            elif reader := _reader(known, output):
                self._readers[output.finding] = _in_own_words(reader, known or "", own)
            described.append((output.finding, known, own.phrases, own.ignore_phrases, output.values, output.unit))
        labelled = {*self._present_or_absent, *self._readers}
        self.findings = tuple(output.finding for output in outputs if output.finding in labelled)
        settings = (config.uncertain, sorted(entry for entry in described if entry[0] in labelled))
        self.fingerprint = hashlib.sha256(_source() + repr(settings).encode()).hexdigest()

    def label(self, texts: Sequence[str]) -> list[Mapping[str, float] | None]:
        return [self._label(text) for text in texts]

    def _add_finding(self, finding: str, known: str | None, own: FindingConfig) -> None:
        wordings = [wording for wording in WORDINGS if wording.finding == known]
        if not wordings and not own.phrases:
            return
        self._present_or_absent.append(finding)
        self._dotted += [phrase.lower() for phrase in (*own.phrases, *own.ignore_phrases) if "." in phrase.strip(".")]
        phrases, ignore = list(_forms(own.phrases)), list(_forms(own.ignore_phrases))
        for wording in wordings or [Wording(finding=finding)]:
            self._mentions.add(finding, wording, phrases, ignore)

    def _label(self, report: str) -> dict[str, float]:
        text = unwrap(plain_text(report)).lower()
        for phrase in self._dotted:  # the full stop in "St. Jude valve" ends no sentence
            text = text.replace(phrase, " ".join(words_of(phrase)))
        parts = statements(sentences(text))
        counted = list(chain(*parts))
        words: set[str] = set().union(*counted)
        if not is_english(words, self._site_words):
            return {}

        certainties = self._mentions.read(parts[0])
        for addendum in parts[1:]:
            certainties |= {name: c for name, c in self._mentions.read(addendum).items() if c >= ABSENT}
        values = {name: v for part in parts for name, read in self._readers.items() if (v := read(part)) is not None}
        if not values and max(certainties.values(), default=ASKED) <= SILENT and not gives_result(counted, words):
            return {}
        if len(counted) == 1:  # a report that says only "history of pneumothorax" leaves it open
            certainties = {name: UNCERTAIN if found == ASKED else found for name, found in certainties.items()}
        for name in self._present_or_absent:
            if (label := self._label_of.get(certainties.get(name, ABSENT), self._uncertain)) is not None:
                values[name] = label
        return values


def _reader(known: str | None, output: Output) -> Reader | None:
    """What reads a class or a number in the output's own terms, if it is one that the rules know."""
    if known == "breast_density" and output.kind == "class" and (places := density_places(output.values)):
        return lambda part: None if (category := read_density(part)) is None else float(places[category])
    if known == "bone_age" and output.kind == "number" and (unit := months_in(output.unit)):
        return lambda part: None if (months := read_bone_age(part)) is None else months / unit
    return None


def _in_own_words(reader: Reader, known: str, own: FindingConfig) -> Reader:
    """A reader that takes a site's phrases for the finding's name, and skips a sentence with a phrase to ignore."""
    if not own.phrases and not own.ignore_phrases:
        return reader
    names, ignore = ([f" {' '.join(words)} " for words in _forms(given)] for given in (own.phrases, own.ignore_phrases))

    def renamed(text: str) -> list[str]:
        name = next((name for name in names if name in text), None)
        return (text.replace(name, f" {known.replace('_', ' ')} ") if name else text).split()

    def read(part: list[list[str]]) -> float | None:
        texts = [f" {' '.join(words)} " for words in part]
        return reader([renamed(text) for text in texts if not any(phrase in text for phrase in ignore)])

    return read


def _forms(phrases: list[str]) -> Iterator[list[str]]:
    """The words of each of a site's phrases, and of its regular plurals."""
    for phrase in phrases:
        *start, last = words_of(plain_text(phrase)) or words_of(phrase)
        for form in (last, last + "s", last + "es", last.removesuffix("y") + "ies"):
            yield [*start, form]


@cache
def _source() -> bytes:
    """The rules' own code, so that a release that changes a rule has every report labelled again."""
    return b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
