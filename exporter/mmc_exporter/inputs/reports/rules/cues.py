"""The words that deny a finding, hedge it, or end the reach of those that do."""

from mmc_exporter.inputs.reports.rules.phrases import Phrases, spell_out

# Cues that act on what follows them.
NO = "no"
NO_OTHER = "no other"
MAYBE = "maybe"
ASKED = "asked"
OLD = "old"
# Cues that act on what comes before them.
GONE = "gone"
UNSURE = "unsure"
QUOTED = "quoted"
# Cues that act either way. The word that follows decides: "resolved effusion", but "effusion resolved on the left".
NO_OR_GONE = "no or gone"
MAYBE_OR_UNSURE = "maybe or unsure"
# The shape of the sentence.
VERSUS = "versus"
END = "end"
COMMA = "comma"
AND = "and"
OR = "or"
COLON = "colon"
VERB = "verb"
LINK = "link"
THE = "the"

_SEEN = """seen|identified|visualized|visualised|visible|present|evident|demonstrated|appreciated|detected|noted|
    apparent|observed|found|shown|confirmed|suspected|appreciable|detectable|discernible|redemonstrated|in_place"""
_SEEN = "".join(_SEEN.split())
_EXCLUDED = "excluded|ruled_out|excludable"
_WHOLLY = "[entirely|completely|definitely|definitively|totally|fully|confidently|reliably]"

_PATTERNS = {
    NO: f"""
        without|neither|never|denies|denied|deny|denying|not; w / o; negative|neg for; free|clear|devoid of;
        absence|lack|resolution|removal|clearing|clearance|discontinuation|explantation|extraction of;
        fail|fails|failed to; rather than; instead of; ruled out for; rules out; excludes; nor; resolved from;
        mimic|mimics|mimicking|simulating|simulates; no longer [any]; no [evidence|sign|signs] of|for;
        not consistent|compatible with; not suggestive|typical|suspicious|concerning of|for""",
    NO_OTHER: "no|without [evidence_of] new|other|additional|further",
    MAYBE: f"""
        possibly|perhaps|maybe|may|might|could|question|query|questionably|suspect|equivocally|potentially|potential;
        may|might|could [also] be [due|related|secondary] [to]; can represent|reflect; can be seen in|with;
        suspicious|concerning|worrisome|concern|suspicion|equivocal|indeterminate|nondiagnostic for|of;
        non diagnostic for; possibility|suggestion of; differential|ddx|considerations|consider|whether;
        cannot|can_not|unable_to|difficult_to|not|impossible_to {_WHOLLY} exclude|rule_out;
        correlate|correlation [clinically] for; uncertain|unclear|not_clear if""",
    ASKED: """
        history|hx of; h / o; r / o; rule out; to exclude; if|should; recommend; risk of|for; in case of;
        evaluate|evaluation|evaluated|assess|assessment|eval|screening|monitor|look|check for;
        evaluation|assessment|detection of; sensitive|insensitive|sensitivity for|to; treated|treatment for""",
    OLD: "old|healed|remote; sequela|sequelae of",
    GONE: f"""
        not|no_longer [clearly|definitely|definitively|currently|convincingly|well|again] {_SEEN};
        cannot|can_not be {_SEEN}; is|are|was|were|been|now {_EXCLUDED}; none|nil; been taken out; is|are gone|out;
        is|was|represents|reflects [actually|in_fact] [a|an] skin_fold|skinfold|artifact|artefact|artifactual|error""",
    UNSURE: f"""
        cannot|can_not|could_not {_WHOLLY} be {_WHOLLY} {_EXCLUDED}|assessed|evaluated; not {_WHOLLY} {_EXCLUDED};
        is|are difficult|impossible|hard to {_WHOLLY} exclude|rule_out; may|might|could [also] be {_SEEN}|considered;
        is|are|remains [also] a possibility|consideration; in the differential; less likely;
        should|must be {_EXCLUDED}|considered""",
    QUOTED: "should [have] read|say|state|said|stated; protocol|study|workup; is|are recommended|advised",
    NO_OR_GONE: "no [evidence]; resolved|removed|absent|negative|cleared|discontinued|explanted|unlikely; ruled out",
    MAYBE_OR_UNSURE: "possible|questionable|questioned|suspected|equivocal|indeterminate|doubtful|uncertain|?",
    VERSUS: "versus|vs",
    END: f"""
        but|however|although|though|except|whereas|while|yet|otherwise|despite|with|after|following|since|because;
        apart|aside from; other than; besides; there is|are|has|have|was|were|remains; status post; s / p;
        in the setting|presence of; positive for; not only; not [significantly|substantially|appreciably] changed;
        change|increase|decrease|improvement|difference|reduction in; no [significant|appreciable] [interval] change;
        progression|worsening|expansion|extension|improvement of; no [significant] increase|decrease|improvement;
        not [yet|completely|fully|entirely] [been] resolved|removed|cleared; be removed; no longer as;
        partially|partly|nearly|almost|largely|mostly|incompletely|near [completely|entirely] resolved|cleared;
        partial|incomplete|near|nearly|almost|some|slight|further|no|without [complete] [interval] resolution|clearing;
        document|ensure|confirm|assess|until|for|to [complete] resolution|clearing;
        not {_SEEN} previously|before|earlier; not previously; not {_SEEN} on|in [the] prior|previous|comparison|earlier;
        tip [is] not; gram negative; no [significant] interval; not improved|increased|decreased|worsened""",
    COMMA: ",|(|)",
    AND: "and",
    OR: "or; and / or",
    COLON: ":",
    VERB: "is|are|was|were|has|have|appears|appear|remains|remain|persists|persist|shows|demonstrates",
    LINK: """consistent|compatible with; in keeping with; to suggest|indicate; suggesting|suggestive;
        year|years|month|months|day|days old; as well as; along with""",
    THE: "from|to|around|within|surrounding|along|by|near|associated_with|into the|this|these|known",
}

_CUES = Phrases[str]()
for _kind, _patterns in _PATTERNS.items():
    for _words in spell_out(_patterns):
        _CUES.meanings(_words).append(_kind)
_CUES.meanings([";"]).append(END)

_STARTS_NO_FINDING = frozenset(
    """, ; : ( ) and or but with in on at by from since as to for of after following when compared given however today
    now completely entirely bilaterally previously there the leaving ?""".split()
)


def mark(words: list[str]) -> list[str | None]:
    """For each word, the kind of cue that starts there. Of overlapping cues, the first and longest counts."""
    marks: list[str | None] = [None] * len(words)
    latest = taken = 0
    for start, end, kinds in _CUES.find(words):
        if start < taken and start != latest:
            continue
        kind = kinds[0]
        if kind is NO_OR_GONE or kind is MAYBE_OR_UNSURE:
            leads = end < len(words) and words[end] not in _STARTS_NO_FINDING
            if kind is MAYBE_OR_UNSURE:
                kind = MAYBE if leads else UNSURE
            elif words[start] == "no":
                kind = NO if end < len(words) and words[end] not in ",;)" else GONE
            else:
                kind = NO if leads and marks[start - 1] is not VERB and words[start - 1] != "been" else GONE
        marks[start], latest, taken = kind, start, end
    return marks
