"""What the page, the report and `explain` say of whether a model is still right, for every kind of output."""

import json

import numpy as np
import pytest

from mmc_exporter.serve.pages import Pages
from mmc_exporter.serve.server import HttpRequest
from mmc_exporter.serve.snapshot import Snapshot
from mmc_exporter.store import trail
from mmc_exporter.store.status import model_status
from tests.integration.test_report import few_significance_tests, report, text_of  # noqa: F401
from tests.mixed import DAYS, mixed_site
from tests.small import day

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
    }[where]().partition("Is the model still right?")[2]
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
    assert "by a program" not in text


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
