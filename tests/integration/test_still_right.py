"""What the page, the report and `explain` say of whether a model is still right, for every kind of output."""

import json
import re

import numpy as np
import pytest

from mmc_exporter.config.reports import ReportsConfig
from mmc_exporter.detectors.performance.measures import Measure
from mmc_exporter.domain.outputs import Output
from mmc_exporter.explain.label_origins import made_by_a_program
from mmc_exporter.explain.measure_words import readings
from mmc_exporter.serve.pages import Pages
from mmc_exporter.serve.server import HttpRequest
from mmc_exporter.serve.snapshot import Snapshot
from mmc_exporter.store import trail
from mmc_exporter.store.report_labels import Origins
from mmc_exporter.store.status import model_status
from tests.integration.test_report import report, summary, text_of
from tests.mixed import DAYS, mixed_site
from tests.small import day

pytestmark = pytest.mark.usefixtures("few_significance_tests")

LAST = day(DAYS - 1)


def page(site, store_up=True, **query):
    with site.store.read() as connection:
        status, head = model_status(connection, site.config, "m"), trail.head(connection)
    snapshot = Snapshot(models=(status,), head=head, store_up=store_up)
    return Pages().respond(HttpRequest("/", query, {}), snapshot, site.config).body.decode()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return mixed_site(tmp_path_factory.mktemp("mixed"))


def rows_of(site, first, last):
    return [row for row in site.rows if str(day(first)) <= row["acquired_at"][:10] <= str(day(last))]


@pytest.mark.parametrize("where", ["page", "page without the store", "report", "explain"])
def test_each_figure_has_its_own_words_unit_and_days(site, where):
    text = {
        "page": lambda: text_of(page(site)),
        "page without the store": lambda: text_of(page(site, store_up=False)),
        "report": lambda: text_of(report(site, "--to", LAST)),
        "explain": lambda: " ".join(site.command("explain").split()),
    }[where]()
    labels = "Labels that the site did not give itself" if "without" in where else "The labels of effusion"
    assert f"{labels} were made by a program from the radiologists' reports: the built-in rules." in text
    text = text.partition("Is the model still right?")[2]
    errors = np.array([row["pred_bone_age"] - row["label_bone_age"] for row in rows_of(site, 67, 89)])
    assert f"Mean error {np.abs(errors).mean():.3g} months" in text
    assert f"Bias +{errors.mean():.3g} months" in text
    assert f"About 240 labelled images, of {day(67)} to {day(89)}. These figures are 60 days old" in text

    latest = rows_of(site, DAYS - 30, DAYS - 1)
    assert f"About 300 labelled images, of {day(DAYS - 30)} to {LAST}." in text
    assert f"Sensitivity {np.mean([row['pred_ich'] for row in latest if row['label_ich']]):.2f}" in text
    # Of 300 images, the rule for small counts gives a share to 5%.
    for name, finding in (("Concordance", "ich"), ("Agreement", "density")):
        same = np.mean([row[f"pred_{finding}"] == row[f"label_{finding}"] for row in latest])
        assert f"{name} {5 * round(20 * same)}%" in text
    assert text.index("Ich") < text.index("Bone age") < text.index("Density")
    assert "target 9 months" in text
    assert "Ich Performance dropped" in text.replace(":", "") and "Density No fall found" in text.replace(":", "")
    assert "It said yes to" in text and re.search(rf"Results up to {LAST}: half within (9\.9|10) minutes", text)


def test_the_json_gives_no_exact_count_or_share(site):
    findings = {f["finding"]: f for f in json.loads(site.command("explain", "--json"))[0]["accuracy"]["findings"]}
    age, agreement = findings["bone_age"], findings["density"]["measures"][0]
    assert (age["labelled_from"], age["labelled_through"], age["images"]) == (str(day(67)), str(day(89)), 240)
    assert agreement["measure"] == "agreement" and agreement["value"]["percent"] % 5 == 0
    assert findings["effusion"]["estimate"]["value"] > 0.9


def test_a_past_days_page_has_that_days_figures(site):
    text = text_of(page(site, model="m", day=str(day(80)), point_of_care="Ward"))
    assert "Is the model still right in Ward?" in text
    assert f"labelled images, of {day(51)} to {day(80)}." in text and "days old" not in text


def test_a_point_of_care_shows_the_whole_sites_page(site):
    assert "Whole site: Against the labels, the model is surely" in text_of(page(site, point_of_care="Ward"))


def test_the_summary_gives_the_newest_figures_with_their_days_and_what_to_decide(site):
    text = summary(site, "--to", LAST)
    assert f"• Bone age, {day(67)} to {day(89)}: Mean error 5." in text and "made by a program" in text
    assert "still worse for ich on the last day" in text and "was not working" not in text


@pytest.mark.parametrize(
    ("name", "value", "reference", "words"),
    [
        ("concordance", 0.93, 0.95, "Concordance 95% (reference 95%)"),
        ("concordance", 0.93, 0.94, "Concordance 95% (reference 94%)"),
        ("concordance", 0.91, 0.95, "Concordance 90% (reference 95%; under its normal range)"),
        ("specificity", 0.976, 0.984, "Specificity 0.98 (reference 0.98)"),
        ("specificity", 0.97, 0.984, "Specificity 0.97 (reference 0.98; under its normal range)"),
    ],
)
def test_no_remark_contradicts_the_rounded_figures_beside_it(name, value, reference, words):
    band = {"band_lower": reference - 0.005, "band_upper": reference + 0.005}
    measure = Measure(finding="ich", measure=name, value=value, labelled=300, **band)
    assert list(map(str, readings(Output(finding="ich"), [measure], {}))) == [words]


@pytest.mark.parametrize("steady", [True, False])
def test_a_missed_target_beside_no_fall_found_says_why_nothing_pages(steady):
    measure = Measure(finding="ich", measure="sensitivity", value=0.84, labelled=300)
    [reading] = readings(Output(finding="ich"), [measure], {"sensitivity": 0.85}, steady=steady)
    assert reading.remark == "misses the target" + steady * ", but the evidence is not yet enough to page"


def test_only_labels_that_came_from_reports_are_said_to():
    endpoint = ReportsConfig(labeller="endpoint", url="http://127.0.0.1:1/v1", model="qwen")
    assert made_by_a_program(endpoint, {"ich": Origins(source=30)}) is None
    assert made_by_a_program(None, {}) is None
    assert made_by_a_program(endpoint, {"ich": Origins(5, 30)}).startswith(
        "The labels of ich (in part) were made by a program from the radiologists' reports: the language model qwen."
    )
    assert "no longer in the config" in made_by_a_program(None, {"ich": Origins(report=30)})
