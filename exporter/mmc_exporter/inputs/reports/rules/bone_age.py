"""Bone age, told from the other ages in its report: the child's own, the standard deviation and the normal range."""

import re

_MONTHS_IN = {"month": 1.0, "mo": 1.0, "m": 1.0, "year": 12.0, "yr": 12.0, "y": 12.0, "week": 12 / 52.1775}
_MONTHS_IN |= {"day": 12 / 365.25}
_OLDEST = 25 * 12
_SPELLED = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty"""
_DIGITS = {word: str(number) for number, word in enumerate(_SPELLED.split())}
_KEY_WORDS = frozenset(("bone", "skeletal", "greulich", "standard", "boneage", "ba", "radiological"))

_REWRITES = (
    (re.compile(r"(?<=\d) (?:and a half|1 / 2|, 5(?= y))"), ".5"),
    (re.compile(r"(?<=\d) (\d\d?) / 12 y[a-z]*"), r" years \1 months"),
    (re.compile(r"years and a half"), "years 6 months"),
    (re.compile(r"(?:\( (?:in )?|in )(months|years)(?: \))? : ([\d.]{1,6})(?![\d.]| [ym])"), r": \2 \1"),
)

_NUMBER = r"\d{1,3}(?:\.\d{1,2})?"
_AGE = (
    rf"(?:{_NUMBER} ?(?:years?|yrs?|y)(?![a-z])(?: old)?(?:(?: ,)?(?: and)? ?{_NUMBER} ?(?:months?|mos?|mths?|m)\b)?"
    rf"|{_NUMBER} ?(?:months?|mos?|mths?)\b)"
)
_PART = re.compile(rf"({_NUMBER}) ?([ym])?")
_TERM = re.compile(
    r"\b(?:(?P<bone>(?:bone|skeletal|radiological) ?(?:age|maturity|maturation)|standards? (?:of|for)(?! greulich)"
    r"|closely (?:resembl|match|correspond|approximat)\w{0,3}|(?:corresponds?|closest) to"
    r"|ba(?= :)|pyle(?= :))"
    r"|(?P<other>chronolog\w{0,6}|(?:actual|stated|calendar|patient s|patient) age|(?<!of the )patient is"
    r"|deviations?|sd|range"
    r"|(?:delayed|advanced|delay|advance|differs|increased) (?:by|of)|within(?! normal)|ca(?= :)|previously|in(?= \d))"
    rf"|(?:between (?:the )?(?P<low>{_AGE}|{_NUMBER}) and (?:the |that of )?|(?P<from>{_AGE}|{_NUMBER}) (?:to|or) )?"
    rf"(?P<age>{_AGE}))"
)
_SOMEONE_ELSES = re.compile(
    r"\b(?:mean|expected|average|predicted|prior|previous|previously|deviations?|normal range)"
    r"(?: (?!greulich)[\w/]+){0,5} $"
)
_A_DIFFERENCE = re.compile(
    r" (?:behind|ahead|below|above|less|more|older|younger|greater|delayed|advanced|ago|earlier|beyond)\b"
)
_A_STANDARD = re.compile(r"(?: old)?(?: (?:male|female|boy|girl))? (?:standard\b(?! deviation)|bone age$)")
_A_CHILD = re.compile(r"\b(?:this|for an?|in an?) $")


def months_in(unit: str | None) -> float | None:
    """How many months one of an output's units is. None if it is no unit of age."""
    return _MONTHS_IN.get((unit or "").strip().lower().removesuffix("s"))


def read_bone_age(sentences: list[list[str]]) -> float | None:
    """The bone age in months. The last one counts, as the impression comes last. A range gives its middle."""
    found = None
    for words in sentences:
        if not _KEY_WORDS.isdisjoint(words):
            text = " ".join(_DIGITS.get(word, word) for word in words)
            for written, plain in _REWRITES:
                text = written.sub(plain, text)
            age = _bone_age(text)
            found = found if age is None else age
    return found


def _bone_age(text: str) -> float | None:
    """The first age that answers a name of the bone age. Each other name takes the next age for itself."""
    is_asked = is_taken = False
    for term in _TERM.finditer(text):
        before = text[max(0, term.start() - 60) : term.start()]
        if term["bone"]:
            is_taken = bool(_SOMEONE_ELSES.search(before))
            is_asked = not is_taken
        elif term["other"]:
            is_taken = True
        elif is_taken:
            is_taken = False
            is_asked = is_asked and bool(re.match(r"(?: [,)])? (?:is|:)", text[term.end() : term.end() + 6]))
        elif _A_STANDARD.match(text, term.end()) or (is_asked and not _is_another(text, term, before)):
            age = _months(term["age"], 1.0)
            if low := term["low"] or term["from"]:
                age = (age + _months(low, 12.0 if "y" in term["age"] else 1.0)) / 2
            return age if age <= _OLDEST else None
    return None


def _is_another(text: str, age: re.Match[str], before: str) -> bool:
    """Whether an age is a difference, as in "2 years behind", or the child's, as in "for this 9-year-old"."""
    is_child = _A_CHILD.search(before) and not before.endswith(("standard for a ", "standard for an "))
    return bool(is_child or _A_DIFFERENCE.match(text, age.end()) or before.endswith(("delayed ", "advanced ", "± ")))


def _months(age: str, bare_unit: float) -> float:
    return sum(float(number) * _MONTHS_IN.get(unit, bare_unit) for number, unit in _PART.findall(age))
