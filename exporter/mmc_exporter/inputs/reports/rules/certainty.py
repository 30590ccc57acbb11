"""Whether a sentence affirms, hedges or denies a finding that it mentions."""

from mmc_exporter.inputs.reports.rules import cues
from mmc_exporter.inputs.reports.rules.cues import AND, COLON, COMMA, END, OR, VERB, VERSUS
from mmc_exporter.inputs.reports.rules.phrases import word_set

# Of several mentions, the highest counts. The first two say nothing about today's images: "rule out pneumothorax" is
# ASKED, and "no new hemorrhage" or "healed fracture" is SILENT. IMPLIED is present by an indirect sign alone.
ASKED, SILENT, ABSENT, IMPLIED, UNCERTAIN, PRESENT = range(6)

_REACH = 60  # words. It keeps the work linear in a text without full stops
_FORWARD = {cues.NO: ABSENT, cues.NO_OTHER: SILENT, cues.ASKED: ASKED}
_BACKWARD = {cues.GONE: ABSENT, cues.UNSURE: UNCERTAIN, cues.QUOTED: SILENT}
_PASSED = (cues.NEUTRAL, cues.TO_SUGGEST, cues.THE)
_NO_ALTERNATIVE = word_set("/ scar scarring")  # "and/or", and two names for one shadow
_YES = ("yes", "positive", "new", "large")
_ANSWERS = _FORWARD | _BACKWARD | {cues.MAYBE: UNCERTAIN}
# Words that make an item a statement of its own: "no pneumothorax, small effusion" is no list of absent things.
_AFFIRMS = word_set(
    """stable unchanged persistent persists persist remains remain again mild minimal improved improving which likely
    probable probably consistent compatible"""
)
_DESCRIBES = _AFFIRMS | word_set(
    """small moderate tiny trace severe marked extensive slight left right bilateral bibasilar basilar a an
    the increased increasing decreased decreasing worsening residual patchy some possible possibly questionable mildly
    moderately markedly only just situ place tip present"""
)
# These often describe absent things too, so they make no statement in a list of three: "no infarct, new mass, bleed".
_OFTEN_DENIED = word_set("new large")

Marks = list[str | None]


def certainty(words: list[str], marks: Marks, start: int, end: int) -> int:
    """How the sentence stands to the mention in `words[start:end]`. `marks` is from `cues.mark`."""
    after = _after(words, marks, start, end)
    if after is not None and ":" in words[end : end + 4] and ":" in words[max(0, start - 4) : start]:
        return after  # in "effusion: no pneumothorax: yes", what comes before is another field's answer
    before = _before(words, marks, start)
    return before if after is None else min(before, after)


def is_alternative(words: list[str], start: int, end: int) -> bool:
    """Whether the mention is one side of a plain "or", as in "skin fold or pneumothorax"."""
    if "or" not in words[max(0, start - 1) : end + 1]:
        return False
    sides = (words[max(0, start - 2) : start][::-1], words[end : end + 2])
    return any(side[:1] == ["or"] and _NO_ALTERNATIVE.isdisjoint(side) for side in sides)


def _before(words: list[str], marks: Marks, start: int) -> int:
    """What the cues to the left say. A denial outweighs a hedge, as in "no opacity suspicious for pneumonia"."""
    found = PRESENT
    in_list = False
    passed: set[str] = set()
    for place in range(start)[:-_REACH:-1]:
        kind = marks[place]
        if kind is None:
            continue
        if kind is cues.NO or kind is cues.NO_OTHER:
            return _FORWARD[kind]
        if kind is END or kind in _BACKWARD or (kind is VERB and in_list):
            break
        if kind is COMMA or kind is AND:
            if cues.TO_SUGGEST not in passed and _starts_statement(words, marks, place + 1, start):
                break
            in_list = True
        elif kind is cues.ASKED and VERB not in passed:
            found = ASKED
        elif (kind is cues.MAYBE or kind is VERSUS) and found == PRESENT:
            found = UNCERTAIN
        elif not passed and start - place < 6:
            if kind is cues.OLD:
                return SILENT
            if kind is cues.THE:
                break  # "no mass effect from the hematoma" takes the hematoma for granted
        passed.add(kind)
    return found


def _starts_statement(words: list[str], marks: Marks, first: int, mention: int) -> bool:
    """Whether the words after a comma or "and" are a new statement, and not the next item of a list."""
    describes, in_item = False, True
    for place, kind in enumerate(marks[first : first + _REACH], first):
        if kind is OR:
            return False
        if kind is END or kind is cues.NO:
            break
        if kind is COMMA or kind is AND:
            in_item = False
        elif in_item:
            word = words[place]
            if word in _AFFIRMS or kind in (cues.MAYBE, cues.UNSURE) or (kind is VERB and place < mention):
                return True
            if word in _DESCRIBES:
                describes = True
            elif word in _OFTEN_DENIED and not describes:
                describes = marks[max(0, mention - _REACH) : mention].count(COMMA) < 2
    return describes


def _after(words: list[str], marks: Marks, start: int, end: int) -> int | None:
    """What the cues to the right say, as in "has resolved", "cannot be excluded" or ": none"."""
    joint: str | None = None
    joint_at, has_verb = 0, False
    for place, kind in enumerate(marks[end : end + _REACH], end):
        if kind is None or kind in _PASSED:
            continue
        if kind in _BACKWARD:
            between = words[joint_at + 1 : place + 1] if joint else []
            return _BACKWARD[kind] if _shares_verb(joint, between) else None
        if kind is VERSUS:
            return None if joint or has_verb or place > end + 3 else UNCERTAIN
        if kind is COLON:
            return _answer(words, marks, place + 1) if not has_verb and place < end + 4 else None
        if kind is VERB:
            has_verb = has_verb or joint is None
        elif kind is COMMA or kind is AND or kind is OR:
            if has_verb and kind is not COMMA:
                return None
            if words[place] != ")":
                joint, joint_at = kind, place
            elif words[joint_at] == "(":
                joint = None
        else:
            return None
    return None


def _shares_verb(joint: str | None, between: list[str]) -> bool:
    """Whether a cue reaches back over a joint: it does in "edema and effusions have resolved" and "edema, now gone"."""
    if joint is None or joint is OR:
        return True
    if joint is AND:
        return len(between) > 1 and {"is", "has", "was"}.isdisjoint(between)
    return {"which", "has", "have", "is", "are", "now", "since", "been", "completely"}.issuperset(between[:-1])


def _answer(words: list[str], marks: Marks, first: int) -> int:
    """What a template's field says, as in "Pneumothorax: none"."""
    first += words[first : first + 1] == [","]  # a dash or a bullet
    if first >= len(words) or words[first : first + 3] == ["n", "/", "a"]:
        return ASKED
    if words[first] in ("normal", "unremarkable", "clear", "patent", "0", "false", "n"):
        return ABSENT
    if words[first] == "not" and words[first + 1 : first + 2] in (["assessed"], ["evaluated"]):
        return UNCERTAIN
    for place in range(first, min(len(words), first + 6)):
        word, kind = words[place], marks[place]
        if kind and kind in _ANSWERS and (place == first or word != "without"):
            return _ANSWERS[kind]
        if word not in ("the", "there") and (word in _DESCRIBES or word in _YES or kind in (END, COMMA, COLON)):
            break
    return PRESENT
