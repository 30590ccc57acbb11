"""Text as sentences of words, and the search for phrases in them.

Reports and phrases go through the same `sentences`, so case, spacing, hyphens and British spelling never matter.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, Generic, TypeVar

from mmc_exporter.domain.findings import american

T = TypeVar("T")

_ABBREVIATION = re.compile(
    r"\.(?:(?<=\b[vd][sr]\.)|(?<=\be\.)g\.|(?<=\bi\.)e\.|(?<=\bapprox\.)|(?<=\b(?:yrs|mos)\.)(?= ?\d)"
    r"|(?<=\b(?:yr|mo)\.)(?= ?\d))"
)
_FULL_STOP = re.compile(r"\.(?:(?!\d)|(?<!\d\.))")
_QUESTION_AND_ANSWER = re.compile(r"\?\s{0,9}(?=(?:yes|no|none|absent|present|negative|positive)\b(?! [a-z]))")
_QUESTION_ENDS = re.compile(r"\?(?<=\w\?)")
_ITEM_NUMBER = re.compile(r"\)(?:(?<=[ (]\d\))|(?<=[ (]\d\d\)))")
_RANGE = re.compile(r"-(?<=\d-) ?(?=\d)")
_DASH = re.compile(r"-(?:-|(?<= -)|(?= ))")
_FRACTURE_SIGN = re.compile(r"#(?:(?= ?(?:of|through|c[1-7])\b)|(?<=\bc[1-7] #))")
_SPACES = str.maketrans(dict.fromkeys('-_*#"[]{}<>+^\\`\t\0', " ") | {"'": " ", "!": "\n", "=": ":", "|": ";"})


def sentences(text: str) -> list[str]:
    """The sentences of lower-case text, with a space around each word and sign. A line break ends a sentence."""
    text = _FULL_STOP.sub("\n", _ABBREVIATION.sub(" ", american(text)))
    if "?" in text:
        text = _QUESTION_ENDS.sub("?\n", _QUESTION_AND_ANSWER.sub(":", text))
    if "#" in text:
        text = _FRACTURE_SIGN.sub(" fracture ", text)
    if ")" in text:
        text = _ITEM_NUMBER.sub("\n", text.replace("(-)", " negative ").replace("(s)", "s"))
    if "-" in text:
        text = _DASH.sub(",", _RANGE.sub(" to ", text.replace(" -ve", " negative")))
    text = text.replace("can't", "cannot").replace("n't", " not").replace("&", " and ").translate(_SPACES)
    for sign in ",:;/?()":
        text = text.replace(sign, f" {sign} ")
    return text.split("\n")


def words_of(text: str) -> list[str]:
    return " ".join(sentences(text.lower())).split()


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def spell_out(patterns: str) -> Iterator[list[str]]:
    """The words of each phrase in a list that is written as `no [interval] change|changes; stable`."""
    for pattern in patterns.split(";"):
        choices = [[*part[1:-1].split("|"), ""] if part[0] == "[" else part.split("|") for part in pattern.split()]
        for parts in product(*choices):
            if words := " ".join(parts).replace("_", " ").split():
                yield words


class Phrases(Generic[T]):
    """Phrases, each with a meaning. They are held as a tree of words, so a search takes linear time."""

    def __init__(self, patterns: Mapping[T, str]) -> None:
        """Start with each meaning's phrases, in the notation of `spell_out`."""
        self._tree: dict[str, Any] = {}
        for meaning, phrases in patterns.items():
            for words in spell_out(phrases):
                self.add(words, meaning)

    def add(self, words: list[str], meaning: T) -> None:
        node = self._tree
        for word in words:
            node = node.setdefault(word, {})
        node.setdefault("", []).append(meaning)

    def find(self, words: list[str]) -> list[tuple[int, int, list[T]]]:
        """The start, end and meanings of every phrase in the words: from left to right, and the shortest first."""
        found, tree, length = [], self._tree, len(words)
        for start, word in enumerate(words):
            if word in tree:
                node, end = tree[word], start + 1
                while True:
                    if "" in node:
                        found.append((start, end, node[""]))
                    if end == length or words[end] not in node:
                        break
                    node, end = node[words[end]], end + 1
        return found
