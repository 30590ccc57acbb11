"""The 64-bit codes that stand for texts in arrays."""

from hashlib import blake2b

from mmc_exporter.domain.values import category_key

MISSING = 0  # the code of a category that has no value


def code_of(text: str) -> int:
    """A stable stand-in for a text, the same in every process and release."""
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little")


def category_code(value: object) -> int:
    """The code that all spellings of one category value share."""
    return MISSING if value is None else code_of(category_key(str(value)))
