"""The built-in labeller: a site's settings, the shape of a report, odd input, and the public reports."""

import pickle
import re
import textwrap
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from benchmarks import labeller as benchmark
from mmc_exporter.config import ReportsConfig
from mmc_exporter.domain.findings import KNOWN_FINDINGS
from mmc_exporter.domain.outputs import Output
from mmc_exporter.inputs.reports.labeller import labeller_for

DENSITY = Output(finding="breast_density", kind="class", values=("A", "B", "C", "D"), ordered=True)
BONE_AGE = Output(finding="bone_age", kind="number", unit="months")


def labeller(*outputs, **config):
    named = [Output(finding=output) if isinstance(output, str) else output for output in outputs]
    return labeller_for(ReportsConfig.model_validate(config), named)


def label(text, *outputs, **config):
    return labeller(*outputs, **config).label([text])[0]


EVERYTHING = labeller(*KNOWN_FINDINGS[:-2], DENSITY, BONE_AGE)


def test_every_known_finding_can_be_labelled():
    assert EVERYTHING.findings == KNOWN_FINDINGS


def test_a_finding_is_labelled_under_the_models_own_name_and_an_unknown_one_never():
    names = ("effusions", "ptx", "pulmonary_oedema", "intracranial_haemorrhage", "c_spine_fracture", "hernia")
    assert labeller(*names).findings == names[:-1]
    assert label("Small effusion.", *names) == dict.fromkeys(names[:-1], 0) | {"effusions": 1}


@pytest.mark.parametrize(("uncertain", "expected"), [("missing", {}), ("positive", {"pe": 1}), ("negative", {"pe": 0})])
def test_a_hedge_is_labelled_as_the_site_chooses(uncertain, expected):
    assert label("Possible embolus.", "pe", uncertain=uncertain) == expected
    assert label("Report pending.", "pe", uncertain=uncertain) == {}


def test_an_addendum_overrules_only_what_it_mentions():
    text = "IMPRESSION: Effusion and pneumothorax. ADDENDUM: No pneumothorax."
    assert label(text, "effusion", "pneumothorax") == {"effusion": 1, "pneumothorax": 0}


@pytest.mark.parametrize(
    ("text", "positive"),
    [
        ("Large hiatus hernias.", {"hernia"}),
        ("No effusion or Hiatus-Hernia.", set()),
        ("There is a collapsed lung.", {"air"}),
        ("Small pneumothorax.", {"air"}),
        ("Tension pneumothorax.", {"air", "tension"}),
        ("Stable pneumothorax ex vacuo.", set()),
        ("A St. Jude valve is seen.", {"valve"}),
        ("The lungs are clear, grade a+ (.*).", {"odd"}),
        ("The lungs are clear, grade aaa.", set()),
    ],
)
def test_a_site_maps_names_adds_phrases_and_adds_findings(text, positive):
    findings = {
        "Air": {"same_as": "pneumothorax", "phrases": ["collapsed lung"], "ignore_phrases": ["pneumothorax ex vacuo"]},
        "hernia": {"phrases": ["hiatus hernia"]},
        "tension": {"phrases": ["tension pneumothorax"]},
        "valve": {"phrases": ["St. Jude valve"]},
        "odd": {"phrases": ["grade a+ (.*)"]},
    }
    names = [name.lower() for name in findings]
    assert label(text, *names, findings=findings) == {name: name in positive for name in names}


def test_a_sites_phrase_can_name_a_number():
    findings = {"bone_age": {"phrases": ["TW3 age"], "ignore_phrases": ["carpal"]}}
    assert label("TW3 age is 9 years. Carpal bone age is 8 years.", BONE_AGE, findings=findings) == {"bone_age": 108}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"same_as": "hernia"}, "same_as of x must be one of atelectasis"),
        ({"ignore_phrases": ["old"]}, "does not know x. Give it phrases, or same_as"),
        ({"phrases": [".*"]}, "a phrase needs at least one word"),
    ],
)
def test_a_finding_that_could_never_be_labelled_is_refused(entry, message):
    with pytest.raises(ValidationError, match=message):
        ReportsConfig(findings={"x": entry})


@pytest.mark.parametrize(
    ("values", "place"),
    [
        (("1", "2", "3", "4"), 2),
        (("0", "1", "2", "3"), 2),
        (("D", "C", "B", "A"), 1),
        (("scattered", "heterogeneous", "fatty", "extremely_dense"), 1),
        (("BI-RADS a", "BI-RADS b", "BI-RADS d", "BI-RADS c"), 3),
        (("dense", "non-dense"), 0),
        (("low", "medium", "high"), None),
    ],
)
def test_density_is_given_as_one_of_the_outputs_values(values, place):
    output = Output(finding="density", kind="class", values=values)
    assert label("The breasts are heterogeneously dense.", output).get("density") == place


@pytest.mark.parametrize(("unit", "age"), [("years", 10.5), ("Months", 126), ("days", 3835.125), (None, None)])
def test_bone_age_is_given_in_the_outputs_unit(unit, age):
    output = Output(finding="bone_age", kind="number", unit=unit)
    assert label("Bone age: 10 years 6 months.", output).get("bone_age") == pytest.approx(age)


def test_an_output_of_another_kind_than_its_finding_is_not_labelled():
    assert labeller("density", "bone_age", Output(finding="effusion", kind="number", unit="ml")).findings == ()


def test_the_fingerprint_changes_with_whatever_changes_a_label():
    changed = [
        labeller("pe"),
        labeller("pe", "ich"),
        labeller("pe", uncertain="positive"),
        labeller("pe", findings={"pe": {"phrases": ["clot"]}}),
        labeller("pe", findings={"pe": {"ignore_phrases": ["clot"]}}),
        labeller("pe", findings={"pe": {"same_as": "effusion"}}),
        labeller("pe", BONE_AGE),
        labeller("pe", Output(finding="bone_age", kind="number", unit="years")),
    ]
    assert len({each.fingerprint for each in changed}) == len(changed)
    assert labeller("ich", "pe", "unknown").fingerprint == changed[1].fingerprint


def test_a_labeller_keeps_no_text_and_gives_a_repeated_sentence_the_same_label():
    one = labeller("pneumothorax")
    texts = ["Marker has a pneumothorax.", "Marker has no pneumothorax."]
    assert one.label(texts) == one.label(texts) == [{"pneumothorax": 1}, {"pneumothorax": 0}]
    assert b"marker" not in pickle.dumps(one).lower()


SENTENCES = [
    "There is no focal consolidation, large pleural effusion, or pneumothorax.",
    "The cardiac silhouette is moderately enlarged.",
    "No change in the small right pneumothorax.",
    "The previously seen left basal atelectasis has completely resolved.",
    "Early pneumonia in the right lower lobe cannot be excluded.",
    "The endotracheal tube has been removed, but there is mild pulmonary edema.",
    "No evidence of acute intracranial haemorrhage or large vessel occlusion.",
    "There is a nondisplaced fracture through the left lamina of C6.",
    "Filling defects are present in the right lower lobe segmental arteries.",
    "The breasts are heterogeneously dense, which may obscure small masses.",
    "The bone age is 10 years and 6 months.",
]
REPORTS = st.lists(st.sampled_from(SENTENCES), min_size=2, max_size=6).map(
    lambda said: f"Indication: Known pneumonia. Findings: {' '.join(said[1:])} Impression: {said[0]}"
)


@settings(max_examples=200)
@given(
    report=REPORTS,
    width=st.integers(36, 120),
    case=st.sampled_from([str, str.upper, str.lower]),
    space=st.sampled_from([" ", "  ", "\t", "\u00a0"]),
    line_break=st.sampled_from(["\n", "\r\n", "\r", "  \n    ", "\\.br\\", "<br/>"]),
)
def test_wrapping_case_and_spacing_never_change_a_label(report, width, case, space, line_break):
    reshaped = line_break.join(case(line).replace(" ", space) for line in textwrap.wrap(report, width))
    plain, changed = EVERYTHING.label([report, reshaped])
    assert plain
    assert changed == plain


PIECES = re.findall(r"\w+|\W", " ".join(SENTENCES) + " findings: history addendum none or ? ( ) - / \n \\ < & ½ 气 \0")


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map(" ".join))
def test_any_text_gives_labels_of_the_findings_and_no_error(text):
    labels = EVERYTHING.label([text])[0]
    assert all(value in (0, 1) for name, value in labels.items() if name in KNOWN_FINDINGS[:-2])


@pytest.mark.parametrize(
    "piece",
    [
        "effusion, ",
        "no fracture ",
        "a\n",
        ": ",
        "history: ",
        "<a b=",
        "<!--",
        "\\.",
        "{\\*",
        "1",
        "bone age 1 ",
        "acr ",
    ],
)
def test_a_huge_odd_report_takes_time_in_proportion_to_its_length(piece):
    def seconds(length):
        start = time.process_time()
        EVERYTHING.label([start_of + piece * (length // len(piece)) for start_of in ("", "{\\rtf ")])
        return time.process_time() - start

    assert seconds(16_000) < 20 * seconds(2_000) + 0.05


def test_the_development_part_of_open_i_reaches_the_target_plain_and_wrapped(shared_data):
    reports = benchmark.open_i(shared_data, "development")
    assert benchmark.f1(benchmark.score_reports(reports)["all"]) >= 0.95
    assert benchmark.f1(benchmark.score_reports(reports, benchmark.wrapped)["all"]) >= 0.95


def test_negation_reaches_the_target_on_the_development_part_of_negex(shared_data):
    assert benchmark.f1(benchmark.score_negation(benchmark.negex(shared_data, "development"))) >= 0.94
