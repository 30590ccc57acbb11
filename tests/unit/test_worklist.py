"""Reading a worklist as spreadsheets save it."""

from dataclasses import replace
from datetime import date

import pytest

from mmc_exporter.domain.outputs import Output
from mmc_exporter.review.records import Review
from mmc_exporter.review.worklist import Cases, WorklistError, read_rows

DAY = date(2024, 1, 1)
REVIEW = Review(
    name="BCDFGHJK",
    model="m",
    output=Output(finding="ich"),
    point_of_care="",
    first=DAY,
    last=DAY,
    images=9,
    size=4,
    seed=0,
)
IDS = {1: "000123", 2: "12345678901234567890", 3: "=é-1", 4: "1.2.3"}
PLAIN = """case,image_id,day,finding,truth
BCDFGHJK-001,000123,2024-01-01,ich,1
BCDFGHJK-002,12345678901234567890,2024-01-01,ich,0
BCDFGHJK-003,'=é-1,2024-01-01,ich,1
BCDFGHJK-004,1.2.3,2024-01-01,ich,
"""
HEADER, *LINES = PLAIN.splitlines(keepends=True)


def truths(content, review=REVIEW):
    return Cases(review, IDS).truths(read_rows(content if isinstance(content, bytes) else content.encode()))


SAVED = {
    "plain": PLAIN,
    "BOM and CRLF": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "all quoted": "".join('"' + line.replace(",", '";"') + '"\n' for line in PLAIN.splitlines()),
    "old Mac": PLAIN.replace("\n", "\r"),
    "Unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": PLAIN.encode("cp1252"),
    "semicolons": "sep=;\n" + PLAIN.replace(",", ";").replace(";1\n", ";1,0\n"),
    "title and empty rows": "Review, for Dr A\n\n" + PLAIN + ",,,,\n\n",
    "spaces and capitals": PLAIN.replace(",", " , ").replace("image_id", "Image ID").replace("truth", "TRUTH"),
    "words": HEADER + LINES[0].replace(",1\n", ",Yes\n") + LINES[1].replace(",0\n", ",FALSE\n") + LINES[2],
    "uncertain": PLAIN.replace("ich,\n", "ich,uncertain\n"),
    "sorted": HEADER + "".join(reversed(LINES)),
    "joined": HEADER + LINES[0] + LINES[1] + HEADER + LINES[1] + LINES[2] + LINES[0].replace(",1\n", ",\n"),
    "ids mangled": PLAIN.replace("000123", "123").replace(IDS[2], "1.23457E+19").replace("1.2.3", "01/02/2003"),
    "regrouped": PLAIN.replace(IDS[2], '"12,345,678,901,234,567,890"').replace("1.2.3", "1-Feb-03"),
    "15 digits": PLAIN.replace(IDS[2], "12345678901234500000"),
    "codes alone": 'truth,note,case\n1,"two\nlines",BCDFGHJK-001\n0,,bcdfghjk-002\n1.0,,BCDFGHJK-003\n',
    "ids alone": f"image_id,truth\n123,1\n{IDS[2]},0\n=é-1,1\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_each_way_of_saving_gives_the_same_truths(form):
    assert truths(SAVED[form]) == [1, 0, 1, None]


REFUSED = {
    "line 3 of the file: its truth cannot be read. Give 0 or 1": PLAIN.replace(",0\n", ",Mr Smith\n"),
    "line 2 of the file: its truth cannot be read": PLAIN.replace(",1\n", ",0.5\n"),
    "line 6 of the file: line 3 has another truth": PLAIN + LINES[1].replace(",0\n", ",1\n"),
    "line 5 of the file: it is of review ZZZZZZZZ": PLAIN.replace("BCDFGHJK-004", "ZZZZZZZZ-004"),
    "line 5 of the file: review BCDFGHJK has no case 5": PLAIN.replace("-004", "-005"),
    "line 2 of the file: its image_id is not that of its case": PLAIN.replace("000123", "1.2.3"),
    "line 5 of the file: its image_id is not that of its case": PLAIN.replace("1.2.3", "Mr Smith"),
    "line 3 of the file: its image_id is not that of its case": PLAIN.replace(IDS[2], "999"),
    "line 2 of the file: its finding is not ich": PLAIN.replace("ich", "effusion"),
    "line 3 of the file: its image_id is not on the list": "image_id,truth\n123,1\n1.23457E+19,0\n",
    "line 6 of the file: it has a truth, but neither": PLAIN + ",,,,1\n",
    "line 5 of the file: it has more cells": PLAIN.replace("ich,\n", "ich,,1\n"),
    "line 2 of the file: it cannot be split": PLAIN.replace(",ich,1", ',"ich,1', 1),
    "line 1 of the file: there are two columns called truth": PLAIN.replace("day", "Truth"),
    "no truth is filled in": HEADER + LINES[3],
    "no header with truth": PLAIN.replace("truth", "answer"),
    "no header": "",
    "save it as CSV": b"PK\x03\x04\x14\x00",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_wrong_file_is_refused_with_its_line_and_none_of_its_cells(message):
    with pytest.raises(WorklistError, match=message) as refusal:
        truths(REFUSED[message])
    assert "Smith" not in str(refusal.value)


@pytest.mark.parametrize(
    ("output", "cells", "right"),
    [
        (Output(finding="ich", kind="class", values=tuple("ABCD")), ("c", "A"), [2, 0]),
        (Output(finding="ich", kind="number", unit="months"), ("132,5", "96 months"), [132.5, 96]),
    ],
)
def test_a_truth_is_of_its_outputs_kind(output, cells, right):
    content = "case;truth\nBCDFGHJK-001;{}\nBCDFGHJK-002;{}\n".format(*cells)
    assert truths(content, replace(REVIEW, output=output)) == [*right, None, None]
