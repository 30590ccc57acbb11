"""Breast density, as the BI-RADS category a to d that a report gives."""

import re
from collections.abc import Sequence

from mmc_exporter.inputs.reports.rules.phrases import word_set, words_of

_CODES = {code: place for codes in ("a b c d", "1 2 3 4", "i ii iii iv") for place, code in enumerate(codes.split())}
_DESCRIPTION = re.compile(
    r"\b(?:((?:entirely|predominantly|predominately|mostly|largely|completely) fat(?:ty)?|fatty (?:breasts?|replaced)"
    r"|comp(?:ri|o)sed of fatty|less than 25 ?% glandular"
    r"|(?:breasts? (?:is|are)|(?:density|composition) (?::|is)) fatty)"
    r"|(scattered (?:\w+ ){0,3}?fibro ?glandular|scattered areas of density|2[56] to 50 ?% glandular"
    r"|(?:density|composition) (?::|is) scattered)"
    r"|(heterogen\w{3,6} (?:dense|density|fibroglandular)|(?:density|composition) (?::|is) heterogene?ous"
    r"|5[01] to 75 ?% glandular)"
    r"|(extremely dense|extreme (?:density|fibroglandular)|than 75 ?% glandular))\b"
)
_FILLER = r"(?: (?:[:,(]|is|of|acr|bi ?rads|category|cat|type|grade|class|pattern|score|assessment)){0,6}"
_CODE = re.compile(
    # A bare "BI-RADS 2" is the assessment, "density is a ..." is an article, and "density 3 cm" is a size.
    rf"\b(?:(?:(?:^|(?<=breast )|(?<=rads )|(?<=acr )|(?<=tissue )|(?<=[,;(] )|(?<=mammographic )|(?<=parenchymal ))"
    rf"(?:density|composition|pattern)){_FILLER}|density (?:category|type|grade)(?: :)?|density(?= [b-d]\b)"
    r"|acr(?: type)?(?: :)?"
    rf"|(?:bi ?rads|acr|breasts? (?:is|are)){_FILLER}(?= [a-d]\b)|(?:category|type)(?= [a-d] (?:breast|density)))"
    r" (?!(?<!category )(?<!type )a (?!breast|density|bi ?rads|almost)[a-z])"
    r"([a-d1-4]|i{1,3}|iv)\b(?![.%]| (?:[cm]m|x|o clock|to \d))"
)
_NOT_TODAY = re.compile(r"\b(?:not|no longer|previously|prior|from|was|were) (?:\w+ ){0,2}$")
_LEAFLET = re.compile(r"^(?:\S+ ){0,3}(?:if|women|patients|people)\b|\b(?:women|patients|people) (?:with|who)\b")
# "Extremely dense tissue may hide a mass" counts only in a report that states no density.
_WARNING = re.compile(r"dense (?:breast )?(?:breasts|tissue|parenchyma) (?:may|can|lowers?|reduces?|limits?)\b")
_KEY_WORDS = word_set("density densities composition dense fatty fat fibroglandular glandular pattern acr rads birads")
_NAMES = ("fat", "scatter", "heterogen", "extreme")


def read_density(sentences: list[list[str]]) -> int | None:
    """The category from 0 to 3. If the breasts differ it is the denser one's, as BI-RADS asks."""
    stated: set[int] = set()
    warned_of: set[int] = set()
    for words in sentences:
        if _KEY_WORDS.isdisjoint(words) or _LEAFLET.search(text := " ".join(words)):
            continue
        if len(here := _categories(text)) > 2:  # a legend, which may be in brackets after the answer
            here = _categories(text.partition("(")[0])
        if len(here) < 3:
            (warned_of if _WARNING.search(text) else stated).update(here)
    found = stated or warned_of
    return max(found) if 0 < len(found) < 3 else None


def _categories(text: str) -> set[int]:
    described = {(match.lastindex or 0) - 1 for match in _DESCRIPTION.finditer(text) if _is_today(text, match)}
    return described | {_CODES[match[1]] for match in _CODE.finditer(text) if _is_today(text, match)}


def _is_today(text: str, match: re.Match[str]) -> bool:
    return not _NOT_TODAY.search(text[max(0, match.start() - 40) : match.start()])


def density_places(values: Sequence[str]) -> list[int] | None:
    """For each category from a to d, its place among an output's values. None if they are no scale of density."""
    named = [words_of(value) for value in values]
    if len(values) == 2:
        dense = ["".join(words) in ("dense", "high", "cd", "c/d", "yes") for words in named]
        return [dense.index(False)] * 2 + [dense.index(True)] * 2 if sum(dense) == 1 else None
    if len(values) != 4:
        return None
    categories = [_category(words) for words in named]
    return [categories.index(n) for n in range(4)] if set(categories) == {0, 1, 2, 3} else [0, 1, 2, 3]


def _category(words: list[str]) -> int | None:
    described = [n for n, start in enumerate(_NAMES) if any(word.startswith(start) for word in words)]
    return next(iter(described or [_CODES[word] for word in words if word in _CODES]), None)
