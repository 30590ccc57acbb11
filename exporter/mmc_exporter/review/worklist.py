"""Reading a worklist back, as a spreadsheet saves it. No error quotes a cell, which might identify a patient."""

import csv
import io
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from mmc_exporter.domain.columns import IMAGE_ID, name_key
from mmc_exporter.domain.values import clean_text
from mmc_exporter.errors import ExporterError
from mmc_exporter.review.records import Review

CASE, FINDING, TRUTH = "case", "finding", "truth"
COLUMNS = (CASE, IMAGE_ID, "day", FINDING, TRUTH)
NAME_LETTERS, NAME_LENGTH = "BCDFGHJKLMNPQRSTVWXZ", 8  # no word, number or date can be made of these

_TITLE_ROWS = 50
_CODE = re.compile(rf"([{NAME_LETTERS}]{{{NAME_LENGTH}}})-([0-9]{{3,9}})")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx and .ods files start, and .xls
_DATE = re.compile(r"(\d\d?|\d{4}|[^\W\d_]{3})([-/.: ]+(\d\d?|\d{4}|[^\W\d_]{3})){1,2}|\d{5}")  # or its serial number
_GROUPING = re.compile(r"[.,\s]")
_WHOLE_NUMBER = re.compile(r"0*([0-9]+?)(?:[.,]0+)?")


class WorklistError(ExporterError):
    """Something is wrong with the file, so nothing is recorded."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(f"{f'line {line} of the file: ' if line else ''}{cause} Nothing was recorded.")


@dataclass(frozen=True, kw_only=True, repr=False)
class Row:
    line: int
    code: tuple[str, int] | None  # the review's name and the case's number, from 1
    image_id: str | None
    finding: str | None
    truth: str | None


def name_from(digest: bytes) -> str:
    return "".join(NAME_LETTERS[byte % len(NAME_LETTERS)] for byte in digest[:NAME_LENGTH])


def case_code(review: str, number: int) -> str:
    """A code that comes through any spreadsheet unchanged, as an id such as 0012345678901234567 does not."""
    return f"{review}-{number:03}"


def read_rows(content: bytes) -> list[Row]:
    """The rows under the header, in any order of columns and with any usual separator."""
    if content.startswith(_WORKBOOKS):
        raise WorklistError("the file is a workbook. In the spreadsheet, save it as CSV, and import that.")
    lines = io.StringIO(content.decode(json.detect_encoding(content), errors="replace"), newline="").readlines()
    for (index, line), separator in product(enumerate(lines[:_TITLE_ROWS]), ",;\t|"):
        header = list(map(name_key, line.split(separator)))
        if TRUTH in header and (CASE in header or name_key(IMAGE_ID) in header):
            return list(_rows(_split(lines, index, separator)))
    raise WorklistError(f"the file has no header with {TRUTH} and with {CASE} or {IMAGE_ID}, as `review draw` wrote.")


def _split(lines: list[str], start: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line, counted from 1, and its cells. Unless it is strict, an unclosed quote swallows rows."""
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            yield line, cells
            line = start + reader.line_num + 1
    except csv.Error:
        raise WorklistError("it cannot be split into cells. Look for a stray or unclosed quote.", line) from None


def _rows(lines: Iterator[tuple[int, list[str]]]) -> Iterator[Row]:
    line, cells = next(lines)
    header = list(map(name_key, cells))
    if twice := [name for name in (CASE, IMAGE_ID, TRUTH) if header.count(name_key(name)) > 1]:
        raise WorklistError(f"there are two columns called {twice[0]}. Keep one.", line)
    for line, cells in lines:
        if list(map(name_key, cells)) == header:
            continue  # two readers' files were joined
        if any(cell.strip() for cell in cells[len(header) :]):
            raise WorklistError("it has more cells than the header. Name each column, and quote any separator.", line)
        named = dict(zip(header, cells, strict=False))
        code, image_id, finding = (clean_text(named.get(name_key(name))) for name in (CASE, IMAGE_ID, FINDING))
        truth = named.get(TRUTH, "").strip() or None
        parts = _CODE.fullmatch((code or "").upper())
        if code and not parts and not image_id:
            raise WorklistError(f"its {CASE} is not a code that `review draw` wrote.", line)
        if parts or image_id:
            case = (parts[1], int(parts[2])) if parts else None
            yield Row(line=line, code=case, image_id=image_id, finding=finding, truth=truth)
        elif truth:
            raise WorklistError(f"it has a {TRUTH}, but neither {CASE} nor {IMAGE_ID}.", line)


class Cases:
    """A review's cases, for telling which one a row is about."""

    def __init__(self, review: Review, image_ids: Mapping[int, str]) -> None:
        """`image_ids` are by case number, and lack those that have been erased."""
        self.review, self._image_ids = review, image_ids
        self._exact = {image_id: number for number, image_id in image_ids.items()}
        self._loose = defaultdict(list)
        for number, image_id in image_ids.items():
            self._loose[_loosely(image_id)].append(number)

    def __len__(self) -> int:
        return len(self._image_ids)

    def with_id(self, image_id: str) -> int | None:
        """The case that has this id, or else the only one whose id a spreadsheet could have turned into it."""
        alike = self._loose.get(_loosely(image_id), ())
        return self._exact.get(image_id) or (alike[0] if len(alike) == 1 else None)

    def number_of(self, row: Row) -> int:
        review = self.review
        if row.finding and name_key(row.finding) != name_key(review.output.finding):
            raise WorklistError(f"its {FINDING} is not {review.output.finding}, as in review {review.name}.", row.line)
        if row.code is None:
            if number := self.with_id(row.image_id or ""):
                return number
            raise WorklistError(
                f"its {IMAGE_ID} is not on the list of review {review.name}. If a spreadsheet has changed the id, or "
                f"the image has been pruned, the column {CASE} is needed.",
                row.line,
            )
        name, number = row.code
        if name != review.name:
            raise WorklistError(f"it is of review {name}, not {review.name}. Import one review at a time.", row.line)
        if not 1 <= number <= review.size:
            raise WorklistError(f"review {name} has no case {number}, only 1 to {review.size}.", row.line)
        if row.image_id and number in self._image_ids and not self._could_be(row.image_id, number):
            raise WorklistError(
                f"its {IMAGE_ID} is not that of its {CASE}. If one column was sorted or edited alone, undo that.",
                row.line,
            )
        return number

    def truths(self, rows: Sequence[Row]) -> list[float | None]:
        """The truth of each case, in the worklist's order. A case may be listed twice, if its truths agree."""
        output, found = self.review.output, dict[int, tuple[float, int]]()
        for row in rows:
            number = self.number_of(row)
            try:
                truth = output.parse_label(row.truth)
            except ValueError:
                raise WorklistError(f"its {TRUTH} cannot be read. {output.expected_label}", row.line) from None
            if truth is not None and found.setdefault(number, (truth, row.line))[0] != truth:
                raise WorklistError(f"line {found[number][1]} has another {TRUTH} for that case. Keep one.", row.line)
        if not found:
            raise WorklistError(f"no {TRUTH} is filled in. {output.expected_label}")
        return [found[number][0] if number in found else None for number in range(1, self.review.size + 1)]

    def _could_be(self, cell: str, number: int) -> bool:
        """Whether a cell is the case's id, or what a spreadsheet may have made of it."""
        own = self._image_ids[number]
        if _loosely(cell) == _loosely(own) or _is_rounded(cell, own) or "\ufffd" in cell:
            return True
        regrouped = _GROUPING.sub("", cell) == _GROUPING.sub("", own)
        redated = not own.isdigit() and _DATE.fullmatch(own) and _DATE.fullmatch(cell)
        return bool(regrouped or redated) and cell not in self._exact


def _is_rounded(cell: str, image_id: str) -> bool:
    """A spreadsheet keeps 15 digits of a number, and may show only two, as in 1.2E+19."""
    try:
        shown, whole = float(cell.replace(",", ".")), float(image_id)
    except ValueError:
        return False
    return math.isclose(shown, whole, rel_tol=0.05 if "E+" in cell.upper() else 1e-14)


def _loosely(image_id: str) -> str:
    """An id without what a spreadsheet adds or drops: a leading apostrophe, leading zeros, and a fraction of 0."""
    bare = image_id.removeprefix("'")
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(bare)) else bare
