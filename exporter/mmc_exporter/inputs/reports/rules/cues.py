"""The words that deny a finding, hedge it, or end the reach of those that do."""

from mmc_exporter.inputs.reports.rules.phrases import Phrases, word_set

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
GONE_IF_LAST = "gone if last"  # a tube that is "withdrawn 2 cm" is still there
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
TO_SUGGEST = "to suggest"
THE = "the"
NEUTRAL = "neutral"  # it holds a cue's word, but is none: "consistent with", "year old"

_SEEN = (
    "seen|identified|visualized|visualised|visible|present|evident|demonstrated|appreciated|detected|noted|apparent"
    "|observed|found|shown|confirmed|suspected|appreciable|detectable|discernible|redemonstrated|reproduced|in_place"
)
_EXCLUDED = "excluded|ruled_out"
_WHOLLY = "[entirely|completely|definitely|definitively|totally|fully|confidently|reliably]"

_PATTERNS = {
    NO: """
        without|neither|nor|not|nothing|never|denies|denied|deny|denying; w / o; no longer [any];
        negative|neg for; free|clear|devoid of; free from; are|and clear airspace|focal;
        low suspicion for; ruled out for; rules out; excludes;
        absence|lack|resolution|removal|clearing|clearance|discontinuation|explantation|extraction of;
        recanalization|recanalisation of; not due|related|secondary to;
        fail|fails|failed to; rather than; instead of; mimic|mimics|mimicking|simulating|simulates;
        no evidence of|for; or evidence of; no [significant] [interval] change or;
        not consistent|compatible with; not suggestive|typical|suspicious|concerning of|for""",
    NO_OTHER: "no|without [evidence_of] new|other|additional|further",
    MAYBE: f"""
        possibly|perhaps|maybe|may|might|could|question|query|questionably|suspect|potentially|potential;
        may|might|could|possibly [also] [be] due|related|secondary to;
        may or may not; either a|an; can represent|reflect; can be seen in|with; possibility|suggestion of;
        suspicious|concerning|worrisome|concern|suspicion|equivocal|indeterminate for|of; indistinguishable from;
        nondiagnostic|non_diagnostic|differential|ddx|considerations|consider|whether|alternatively;
        inadequate for [the]; more likely than; favored|favoured over;
        cannot|can_not|unable_to|difficult_to|not|impossible_to|not_possible_to {_WHOLLY} exclude|rule_out;
        correlate|correlation [clinically] for; uncertain|unclear|not_clear if""",
    ASKED: """
        history|hx of; h / o; r / o; rule out; to exclude; if|should|recommend; if there is|are; in case of;
        evaluate|evaluation|evaluated|assess|assessment|eval|screening|monitor|look|check|treated|treatment for;
        evaluation|assessment|detection|risk of; risk|adequate|quality for; sensitive|insensitive|sensitivity for|to;
        reviewed|performed|obtained|timed|optimized|optimised for; report described|stated|mentioned|said;
        critical results|findings [,] such_as|include;
        normal|negative [ct|study|scan|exam|examination|radiograph|result] does_not|cannot exclude|rule_out""",
    OLD: "old|healed|remote; sequela|sequelae of; site of [the|a] earlier|prior|previous|former",
    GONE: f"""
        not|no_longer [clearly|definitely|definitively|currently|convincingly|well|again] {_SEEN};
        cannot|can_not be {_SEEN}; nil|excluded|disappeared|recanalized|recanalised; been taken out; is|are gone|out;
        since [been] resolved|removed; not a feature;
        is|was|represents|reflects|likely|probably [actually|in_fact] [a|an] skin_fold|artifact|artefact|artifactual""",
    UNSURE: f"""
        cannot|can_not|could_not {_WHOLLY} be [{_EXCLUDED}]; cannot|can_not|could_not be {_WHOLLY} {_EXCLUDED};
        not {_WHOLLY} {_EXCLUDED}|excludable; is|are|would_be difficult|impossible|hard to {_WHOLLY} exclude|rule_out;
        may|might|could [also] be {_SEEN}|considered; should|must be {_EXCLUDED}|considered; if present|any;
        is|are|remains [also] a possibility|consideration; are [both|also] considerations|possibilities;
        in the differential; may|might|could be obscured|missed|hidden;
        can|could|may [also] have this appearance""",
    QUOTED: "should [have] read|say|state|said|stated; was reported|described in error",
    GONE_IF_LAST: "withdrawn|pulled",
    NO_OR_GONE: "no [evidence]; none|resolved|removed|absent|negative|cleared|discontinued|unlikely; ruled out",
    MAYBE_OR_UNSURE: """possible|questionable|questioned|suspected|equivocal|indeterminate|doubtful|uncertain|?;
        less likely""",
    VERSUS: "versus|vs",
    END: f"""
        but|however|although|though|except|whereas|while|yet|otherwise|despite|besides|because|where;
        with|after|following|shows|demonstrates|reveals; since [may]; status post; s / p; in the setting|presence of;
        due|secondary|related to the|this|these|known;
        apart|aside from; other than; there is|are|has|have|was|were|remains; positive for; not only; gram negative;
        not [significantly|substantially|appreciably] changed|improved|increased|decreased|worsened;
        change|increase|decrease|improvement|difference|reduction in; progression|worsening|expansion|extension of;
        no|without [significant|appreciable] [interval] change|increase|decrease|improvement;
        not [yet|completely|fully|entirely] [been] resolved|removed|cleared; be removed; no longer as;
        partially|partly|nearly|almost|largely|mostly|incompletely|near [completely|entirely] resolved|cleared;
        partially|not recanalized|recanalised; partial|no|without|failed recanalization|recanalisation;
        further evaluation|characterization of; follow_up|followup of; kink|kinking in|of;
        recommend|consider retracting|advancing|repositioning|withdrawing|retraction|advancement|removal;
        partial|incomplete|near|nearly|almost|some|slight|further|no|without [complete] [interval] resolution|clearing;
        document|ensure|confirm|assess|until|for|to [complete] resolution|clearing; tip [is] not;
        not previously; not {_SEEN} previously|before|earlier;
        not [well] {_SEEN} on|in [the] prior|previous|comparison|earlier|lateral""",
    COMMA: ",|(|)",
    AND: "and",
    OR: "or; and / or",
    COLON: ":",
    VERB: "is|are|was|were|has|have|appears|appear|remains|remain|persists|persist",
    TO_SUGGEST: "to suggest|indicate",
    NEUTRAL: """
        consistent|compatible with; in keeping with; as well as; along with; such as;
        previously resolved; in|of|dated may;
        year|years|month|months|day|days old; versus|vs scar|scarring; scar|scarring versus|vs""",
    THE: """from|to|for|around|within|surrounding|along|by|near|associated_with|into the|this|these|known;
        of|for his|her; from; caused by; due|secondary|related to""",
}

_CUES = Phrases(_PATTERNS)
_CUES.add([";"], END)

_STARTS_NO_FINDING = word_set(
    """, ; : ( ) and or but with in on at by from since as to for of after following when compared given however today
    now completely entirely bilaterally previously there the leaving ?"""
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
            elif words[start] in ("none", "removed"):
                kind = NO if leads and not start else GONE
            elif words[start] == "no":
                kind = NO if end < len(words) and words[end] not in ",;)" else GONE
            else:
                kind = NO if leads and marks[start - 1] is not VERB and words[start - 1] != "been" else GONE
        elif kind is GONE_IF_LAST:
            kind = GONE if end == len(words) else NEUTRAL
        marks[start], latest, taken = kind, start, end
    return marks
