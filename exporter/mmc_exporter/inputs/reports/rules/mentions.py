"""Where a sentence mentions a finding: by a phrase, or by a sign at the right place."""

from collections.abc import Iterable
from itertools import filterfalse

from mmc_exporter.inputs.reports.rules import cues
from mmc_exporter.inputs.reports.rules.certainty import IMPLIED, PRESENT, UNCERTAIN, Marks, certainty, is_alternative
from mmc_exporter.inputs.reports.rules.findings import Wording
from mmc_exporter.inputs.reports.rules.phrases import Phrases, spell_out, word_set

_PHRASE, _SIGN, _IGNORE, _PLACE, _ELSEWHERE, _HINT = range(6)  # the roles of words, as in `Wording`
_REACH = 16  # the most words between a sign and its place
_JOINTS = frozenset(("and", "or", ",", "/", "to"))
_FILLERS = word_set("the pulmonary left right both bilateral small trace size silhouette first second upper lower")
_PREPOSITIONS = word_set("at of in within with through involving along over overlying without")
_AFTER_A_PLACE = _JOINTS | _PREPOSITIONS | word_set("; ) vertebra vertebral body space spaces")
_INJURIES = word_set("swelling laceration lacerations stranding")  # "scalp swelling with a hematoma" is one injury

_REMEMBERED = 50_000  # sentences


class _Search:
    """One wording of one of the model's findings, with its places ready to be found."""

    def __init__(self, finding: str, wording: Wording) -> None:
        self.finding, self.wording = finding, wording
        self.places = Phrases(
            {_ELSEWHERE: wording.elsewhere, _PLACE: wording.places, _SIGN: wording.signs, _HINT: wording.hints}
        )
        self.wrong_place_words = frozenset(max(words, key=len) for words in spell_out(wording.elsewhere))


class Mentions:
    """Finds the mentions of a model's findings. Each finding is read as if the others were not there."""

    def __init__(self) -> None:
        self._names = Phrases[tuple[int, _Search]]({})
        self._key_words: set[str] = set()  # a word of each phrase and sign, so that most sentences can be skipped
        # Reports repeat their template's sentences, so each is read once. A hash stands for it, and no text is kept.
        self._said: dict[int, list[tuple[str, int]]] = {}

    def add(self, finding: str, wording: Wording, phrases: Iterable[list[str]], ignore: Iterable[list[str]]) -> None:
        """Look for a built-in wording, with a site's own phrases, and report it under the model's name `finding`."""
        search = _Search(finding, wording)
        for role, found in (
            (_PHRASE, [*spell_out(wording.phrases), *phrases]),
            (_SIGN, [*spell_out(wording.signs)]),
            (_IGNORE, [*spell_out(wording.ignore), *ignore]),
        ):
            for words in found:
                self._names.add(words, (role, search))
                if role != _IGNORE and self._key_words.isdisjoint(words):
                    self._key_words.add(max(words, key=len))

    def read(self, sentences: list[list[str]]) -> dict[str, int]:
        """For each finding that the sentences mention, the highest certainty of its mentions."""
        if len(self._said) > _REMEMBERED:
            self._said.clear()
        highest: dict[str, int] = {}
        for words in filterfalse(self._key_words.isdisjoint, sentences):
            key = hash(tuple(words))
            if (said := self._said.get(key)) is None:
                said = self._said[key] = self._read_sentence(words)
            for finding, found in said:
                if finding not in highest or found > highest[finding]:
                    highest[finding] = found
        return highest

    def _read_sentence(self, words: list[str]) -> list[tuple[str, int]]:
        named, ignored = [], set()
        for start, end, meanings in self._names.find(words):
            for role, search in meanings:
                if role == _IGNORE:
                    ignored |= {(search, place) for place in range(start, end)}
                else:
                    named.append((role, search, start, end))
        marks = cues.mark(words) if named else []
        mentions = []
        for role, search, start, end in named:
            if ignored and (search, end - 1) in ignored:
                continue
            if role == _PHRASE or _is_in_place(search, words, marks, start, end):
                found = certainty(words, marks, start, end)
                if found == PRESENT and not search.wording.is_appearance and is_alternative(words, start, end):
                    found = UNCERTAIN
                elif found == PRESENT and search.wording.is_indirect:
                    found = IMPLIED
                mentions.append((search.finding, found))
        return mentions


def _is_in_place(search: _Search, words: list[str], marks: Marks, start: int, end: int) -> bool:
    """Whether the sign in `words[start:end]` is at one of its finding's places.

    In order, a sign belongs to the place just before it ("rib fracture"), just after it ("fracture of C2"), further
    before it ("the heart is enlarged"), or further after it ("fracture and subluxation of C5").
    """
    first, needs_place = max(0, start - _REACH), search.wording.needs_place
    around = words[first : end + _REACH]
    if not needs_place and search.wrong_place_words.isdisjoint(around):
        return True
    roles: dict[int, int] = {}
    latest = taken = 0
    for begins, ends, meanings in search.places.find(around):
        if begins >= taken or begins == latest:
            for place in range(first + begins, first + ends):
                roles[place] = meanings[0]
            latest, taken = begins, ends
    left, left_is_near = _nearest(roles, words, marks, range(start - 1, first - 1, -1))
    if left_is_near:
        return bool(left)
    right, right_is_near = _nearest(roles, words, marks, range(end, min(len(words), end + _REACH)))
    if left is None and right is None:
        return not needs_place or _HINT in roles.values()
    return bool(right if right_is_near or left is None else left)


def _nearest(roles: dict[int, int], words: list[str], marks: Marks, path: range) -> tuple[bool | None, bool]:
    """Whether the first place along the path is a right one, and whether it is in the sign's own phrase."""
    near, leftward = True, path.step < 0
    for place in path:
        role, kind = roles.get(place), marks[place]
        if role in (_PLACE, _ELSEWHERE):
            return role == _PLACE or _is_listed(roles, words, range(place, path.stop, path.step)), near
        if kind is cues.END and words[place] != "there" and not (leftward and words[place - 1] in _INJURIES):
            break
        if not near and words[place] == "normal" and words[place + 1 : place + 2] not in (["or"], ["to"]):
            break
        if not leftward and kind in (cues.NO, cues.NO_OTHER, cues.COMMA) and words[place - 1] not in _FILLERS:
            break
        if role == _SIGN or words[place] in _JOINTS or (leftward and (kind or words[place] in _PREPOSITIONS)):
            near = False
    return None, False


def _is_listed(roles: dict[int, int], words: list[str], path: range) -> bool:
    """Whether a right place is listed with the wrong one that starts the path: "pleural and pericardial effusions"."""
    joined = False
    for place in path:
        if roles.get(place) == _PLACE:
            if path.step > 0:  # but not "fracture of a rib and C5 spondylosis"
                following = words[place + 1] if place + 1 < len(words) else ","
                return joined and (place + 1 in roles or following in _FILLERS or following in _AFTER_A_PLACE)
            return joined and _PREPOSITIONS.isdisjoint(words[max(0, place - 2) : place])
        if words[place] in _JOINTS:
            joined = True
        elif roles.get(place) != _ELSEWHERE and words[place] not in _FILLERS:
            break
    return False
