"""The categories whose values mean yes and no. Only in those are `false`, `f`, `no` and `0` one value.

Elsewhere they differ: a hospital can have a room 0 and a room F.
"""

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.domain.codes import MISSING, category_code
from mmc_exporter.domain.columns import MODEL_VERSION
from mmc_exporter.domain.fields import STANDARD_FIELDS

YES, NO = category_code("t"), category_code("f")
RARE_SHARE = 0.01

_MEANINGS = {
    **{category_code(word): YES for word in ("true", "t", "yes", "1")},
    **{category_code(word): NO for word in ("false", "f", "no", "0")},
}


def meaning_code(code: int) -> int:
    """The code that all the words for yes, or all those for no, share. Any other value keeps its own."""
    return _MEANINGS.get(code, code)


def value_code(field: str, value: object) -> int:
    """The code of a value of this field, in arrays."""
    standard = STANDARD_FIELDS.get(field)
    return meaning_code(category_code(value)) if standard and standard.yes_or_no else category_code(value)


def is_yes_or_no(field: str, reference: NDArray[np.uint64]) -> bool:
    """Whether a field is a yes-or-no one. For a site's own field, the codes of its reference decide.

    It is if they have as many words for yes as for no, or one word alone, and at most one other value, like "unknown".
    """
    if field in STANDARD_FIELDS or field == MODEL_VERSION:
        return field != MODEL_VERSION and STANDARD_FIELDS[field].yes_or_no
    codes, counts = np.unique(reference[reference != MISSING], return_counts=True)
    meanings = list(map(meaning_code, codes[counts >= RARE_SHARE * counts.sum()].tolist()))
    yes, no = meanings.count(YES), meanings.count(NO)
    others = len(meanings) - yes - no
    return (yes == no > 0 and others <= 1) or (yes + no, others) == (1, 0)


def by_meaning(codes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """`meaning_code` of each code."""
    distinct, places = np.unique(codes, return_inverse=True)
    return np.array(list(map(meaning_code, distinct.tolist())), np.uint64)[places]
