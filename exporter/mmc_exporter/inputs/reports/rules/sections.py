"""Which sentences of a report say what the radiologist saw, and which belong to an addendum."""

from dataclasses import dataclass
from itertools import pairwise

from mmc_exporter.inputs.reports.rules.phrases import spell_out, word_set

PARAGRAPH = "\x01"  # stands for a blank line, as a sentence of one word
_FINDINGS, _IMPRESSION, _ORGAN, _HISTORY, _DETAILS, _ADDENDUM, _ORIGINAL, _SIGNATURE = range(8)
_NAMES = {
    _FINDINGS: "findings|finding|observations; findings and|/ impression|conclusion",
    _IMPRESSION: """[final] impression|impressions|conclusion|conclusions|opinion|summary|interpretation|report;
        result|results|comment|comments|assessment|description; wet read;
        critical|other|additional|incidental|following|these|key findings|finding""",
    _ORGAN: """lungs|lung|pleura|heart|mediastinum|bones|brain|devices|lines|tubes; lines and|/ tubes;
        [breast|tissue] density|composition; [estimated] bone|skeletal age""",
    _HISTORY: """[clinical] indication|indications|history|hx|question;
        [past] medical|surgical|patient|relevant|additional history; pmh|symptoms; history of present illness;
        clinical [information|info|details|data|statement|context|notes|concern|diagnosis];
        reason [for] [the|this] [exam|examination|study|request|referral]; [underlying] medical condition;
        signs and|/ symptoms; admitting|referring|order|ordering diagnosis; chief complaint;
        indication|indications for [the] exam|examination|study""",
    _DETAILS: """comparison|comparisons|prior|priors [study|studies|exam|exams|film|films];
        technique|protocol|contrast|procedure|exam|examination|study|views|dose; radiation dose;
        recommendation|recommendations""",
    _SIGNATURE: "[electronically] signed|dictated by; electronically signed; disclaimer",
    _ADDENDUM: "[report] addendum|addenda|amendment|correction; addended|amended|corrected report",
    _ORIGINAL: "original [final] report; end [of] addendum; addendum ends|end",
}
HEADINGS = {" ".join(words): kind for kind, names in _NAMES.items() for words in spell_out(names)}
# These are headings before a colon even when no full stop or line break comes first.
_ANYWHERE = word_set(
    "findings impression conclusion indication indications history reason comparison technique addendum"
)
_NOT_BEFORE_A_HEADING = frozenset(("the", "of", "with", "in", "for", "by", "social"))
_MODALITIES = word_set("ct cta ctpa xr cr dx mr mri mra mg")
_NOT_IN_A_TITLE = word_set(": , is are no shows showed demonstrates demonstrated reveals confirms positive")
# Each sentence of such a field gets its name, or "Scalp: Swelling. Small hematoma." would be a bleed in the brain.
_SOFT_TISSUES = word_set("scalp soft extracranial")
_OPEN_WITHOUT_COLON = ("findings", "impression", "conclusion", "addendum")
_FIRST_WORDS = frozenset(
    (*_OPEN_WITHOUT_COLON, "indication", "clinical", "history", "original", "end", "electronically", PARAGRAPH)
)

_Heading = tuple[int, int, int]  # its start and end in a sentence, and its kind


@dataclass(slots=True)
class _Section:
    kind: int | None  # None before the first heading
    sentences: list[list[str]]
    precedes_findings: bool = False


def statements(sentences: list[str]) -> list[list[list[str]]]:
    """The sentences that count, as words: first those of the report itself, and then those of each addendum."""
    sections = _sections(sentences)
    if (opening := sections[0].sentences) and len(opening) + len(sections) > 2 and _is_title(opening[0]):
        del opening[0]
    has_result = any(section.kind in (_FINDINGS, _IMPRESSION) for section in sections)
    for later, section in pairwise(reversed(sections)):
        section.precedes_findings = later.kind == _FINDINGS or (later.precedes_findings and later.kind != _ADDENDUM)
    parts: list[list[list[str]]] = [[]]
    part = parts[0]
    for section in sections:
        own = section.sentences
        if section.kind == _ADDENDUM:
            parts.append(part := [])
        elif section.kind == _ORIGINAL or (part and not parts[0] and section.kind != _ORGAN):
            part = parts[0]  # an addendum at the top ends where the report begins
        if section.kind in (None, _HISTORY, _DETAILS) and section.precedes_findings:
            # Some templates state the breast density above the findings.
            own = [words for words in own if section.kind != _HISTORY and words[:2] == ["the", "breasts"]]
        elif section.kind == _SIGNATURE and part:
            continue
        elif section.kind in (_HISTORY, _DETAILS):
            own = _unheaded_findings(own, is_history=section.kind == _HISTORY, has_result=has_result)
        part += [words for words in own if words[0] != PARAGRAPH]
    return parts


def _is_title(words: list[str]) -> bool:
    """Whether a sentence only names the study, as "CTA chest for pulmonary embolism" does."""
    return words[0] in _MODALITIES and _NOT_IN_A_TITLE.isdisjoint(words)


def _unheaded_findings(sentences: list[list[str]], *, is_history: bool, has_result: bool) -> list[list[str]]:
    """The findings that follow a section such as the history without a heading of their own.

    Such a section ends with its first sentence. Only a history runs on, if it can: to a blank line, a `Name: value`
    line or the impression.
    """
    first = next((n for n, words in enumerate(sentences) if words[0] != PARAGRAPH), len(sentences))
    rest = sentences[first + 1 :]
    if not is_history or not (has_result or [PARAGRAPH] in rest[:-1]):
        return rest
    return rest[next((n for n, words in enumerate(rest) if words[0] == PARAGRAPH or ":" in words), len(rest)) :]


def _sections(sentences: list[str]) -> list[_Section]:
    sections = [section := _Section(None, [])]
    tissue: list[str] = []
    for sentence in sentences:
        words = sentence.split()
        if not words:
            continue
        if words[0] not in _FIRST_WORDS and ":" not in sentence:
            section.sentences.append(tissue + words if tissue else words)
            continue
        name = words[: words.index(":")] if ":" in words[1:6] else []
        tissue = [] if _SOFT_TISSUES.isdisjoint(name) or words[-1] in ("normal", "unremarkable") else [*name, ":"]
        start = 0
        for first, end, kind in _headings(words):
            if first > start:
                section.sentences.append(words[start:first])
            sections.append(section := _Section(kind, []))
            start = first if kind == _ORGAN else end
        if start < len(words):
            section.sentences.append(words[start:])
    return sections


def _headings(words: list[str]) -> list[_Heading]:
    headings: list[_Heading] = []
    start = 0
    for colon in [n for n, word in enumerate(words) if word == ":"]:
        for first in range(max(start, colon - 4), colon):
            inline = words[colon - 1] in _ANYWHERE and words[first - 1] not in _NOT_BEFORE_A_HEADING
            if (first == start or inline) and (name := " ".join(words[first:colon])) in HEADINGS:
                start = colon + 1
                headings.append((first, start, HEADINGS[name]))
                break
    limit = headings[0][0] if headings else len(words)
    opening = _heading_without_colon(words) if limit else None
    return [opening, *headings] if opening and opening[1] <= limit else headings


def _heading_without_colon(words: list[str]) -> _Heading | None:
    """A heading that starts a sentence, as in `History - cough` or `ADDENDUM by Dr Lee`."""
    if words[0] not in _FIRST_WORDS:
        return None
    for end in range(min(3, len(words)), 0, -1):
        kind = HEADINGS.get(" ".join(words[:end]))
        following = words[end] if end < len(words) else ","
        if kind in (_ORIGINAL, _ADDENDUM, _SIGNATURE):
            return 0, end, kind
        if kind == _HISTORY and following == ",":
            return 0, end, kind
        if kind is not None and end == 1 and words[0] in _OPEN_WITHOUT_COLON:
            # "Findings suggest edema" is no heading, but it is no part of the history either.
            return (0, end, kind) if following == "," else (0, 1, _ORGAN)
    return None
