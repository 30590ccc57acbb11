"""Which line breaks end a statement, and which only wrap one."""

import re

from mmc_exporter.inputs.reports.rules.phrases import word_set
from mmc_exporter.inputs.reports.rules.sections import HEADINGS, PARAGRAPH

_CONJUNCTIONS = word_set("or nor and of versus vs")
_NEVER_LAST = _CONJUNCTIONS | word_set(
    """no not without with for to the an in on at by from as is are was were be been has have had may might could can
    cannot any than but if there represent suggest does do within through over now question"""
)
_NEVER_FIRST = _CONJUNCTIONS | word_set(
    """is are was were has have had be been may might could can cannot not to for with in on at by from than which that
    appear appears remain remains seen identified noted present removed excluded"""
)
_ADJECTIVES = word_set(
    """acute focal large small definite obvious overt significant pleural pulmonary intracranial subdural epidural
    subarachnoid intraparenchymal cervical cardiac airspace alveolar interstitial pericardial possible visible gross
    appreciable residual displaced central segmental suspicious scalp chronological skeletal standard heterogeneously
    extremely axial mildly radiographic convincing sizable"""
)
_USUALLY_FIRST = word_set("there no mild moderate small large stable unchanged persistent")
_BULLET = re.compile(r"(?:[-*>]+|\(?\d\d?[.)]|\(?[a-z]\))(?:\s|$|(?<=[-*.)])(?=[A-Za-z]))")
_FIELD = re.compile(r"[\w/]+(?: [\w/&]+){0,3} ?:")
# In capitals before ordinary text, these are headings even without a colon.
_CAPITAL_HEADINGS = ("INDICATION ", "HISTORY ", "TECHNIQUE ", "FINDINGS ", "IMPRESSION ", "ADDENDUM ")
_LEADS_A_LIST = ("of:", "for:", "following:", "no:", "without:")


def unwrap(text: str) -> str:
    """The text with a line break only where a statement ends, and PARAGRAPH on a line of its own for a blank line."""
    for heading in _CAPITAL_HEADINGS:
        if heading in text:
            text = re.sub(heading + r" *(?!of )(?=[A-Z]?[a-z])", heading + ": ", text)
    text = text.replace("\t", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    lines = [line.strip() for line in text.splitlines()]
    width = max(map(len, lines), default=0)
    # Prose has full stops, and so its lines may be wrapped. A list without any has one statement a line.
    full = min(0.8 * width, 55) if "." in text and width > 24 else 60
    joined: list[str] = []
    previous, blank, in_list = "", False, False
    for line in lines:
        if not line:
            blank = True
            continue
        bullet = _BULLET.match(line)
        if bullet and previous and (in_list or previous.lower().endswith(_LEADS_A_LIST)):
            joint, line, in_list = " or ", line[bullet.end() :].rstrip("."), True
        elif previous and _runs_on(previous, line, full, apart=blank or bullet is not None):
            joint = " "
        else:
            joint, in_list = f"\n{PARAGRAPH}\n" if blank else "\n", False
            if bullet and line[0] in "-*>":
                line = line[bullet.end() :]
            if _is_heading(line):
                line += ":"
        joined += (joint, line)
        previous, blank = line, False
    return "".join(joined)


def _is_heading(line: str) -> bool:
    return len(line) < 40 and line.strip("*#=_- ").lower() in HEADINGS


def _runs_on(line: str, following: str, full: float, *, apart: bool) -> bool:
    """Whether a statement continues on the following line. A line is full if its next word would pass `full`."""
    end = line[-1]
    if end in ".!":
        return line[-4:].lower() == " vs."
    start, _, last = line.lower().rpartition(" ")
    first = following.partition(" ")[0]
    if end == ":":
        return not (_FIELD.match(following) or _is_heading(following))
    if last in _CONJUNCTIONS or end in ",/":
        return True
    is_full = len(line) + len(first) + 2 > full
    if apart or (last == "no" and start.endswith(":") and (not is_full or _FIELD.match(following))):
        return False
    if ":" in following and last not in _NEVER_LAST and last not in _ADJECTIVES and _FIELD.match(following):
        return False
    if end in "?-":
        return True
    if first[0].isupper() and first[1:].islower() and not line.istitle():
        return last in _NEVER_LAST and first not in ("There", "The", "No")
    first = first.lower().rstrip(".,")
    if last in _NEVER_LAST or last in _ADJECTIVES or first in _NEVER_FIRST or start.endswith("previously"):
        return True
    if first in _USUALLY_FIRST and not last.endswith(("ly", "ing")) and last not in ("a", "new", "left", "right"):
        return False
    return is_full
