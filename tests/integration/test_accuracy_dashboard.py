"""The panels on accuracy, on a real Prometheus and PostgreSQL, for a site with more kinds of output than the demo."""

import re
import time
from datetime import datetime

import pytest

from tests import monitoring
from tests.dashboards import label_values, panels, promql, sql, target, variables
from tests.mixed import DAYS, mixed_site
from tests.services import execute, wait_for
from tests.small import ZONE, day

pytestmark = pytest.mark.full
BOARD = "mmc-performance"


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgres):
    url = postgres.new_database()
    site = mixed_site(tmp_path_factory.mktemp("site"), url)
    site.url = url
    return site


@pytest.fixture(scope="module")
def prometheus(site, tmp_path_factory):
    """It has scraped the site."""
    folder = tmp_path_factory.mktemp("prometheus")
    with site.serve() as exporter, monitoring.prometheus(folder, exporter.url) as server:
        wait_for(lambda: server.query("mmc_performance"), 60)
        yield server


def table(prometheus, title):
    """A table's rows as Grafana joins them: by finding and measure, each with its labels and columns."""
    [panel, *_] = [panel for panel in panels(BOARD) if panel["title"] == title]
    names, rows = panel["transformations"][1]["options"]["renameByName"], {}
    for query in panel["targets"]:
        for series in prometheus.query(promql(query["expr"], model="m")):
            row = rows.setdefault((series["metric"]["finding"], series["metric"]["measure"]), {})
            row |= series["metric"] | {names[f"Value #{query['refId']}"]: float(series["value"][1])}
    return rows


def as_day(milliseconds):
    return datetime.fromtimestamp(milliseconds / 1000, ZONE).date()


def test_every_query_has_data_and_a_line_is_one_line(prometheus):
    offered = {name: label_values(prometheus, query, model="m") for name, query in variables(BOARD).items()}
    assert (offered["class_finding"], offered["number_finding"]) == (["density"], ["bone_age"])
    chosen, now = {name: values[0] for name, values in offered.items()}, int(time.time()) + 1
    for panel in panels(BOARD):
        for query in panel["targets"]:
            expression = promql(query["expr"], **chosen)
            found = prometheus.query(expression, time=now)
            assert len(found) == 1 or (found and panel["type"] == "table"), (panel["title"], query["refId"])


def test_the_newest_figures_have_their_unit_target_and_days(prometheus):
    rows = table(prometheus, "Newest figures")
    age, found = rows["bone_age", "mae"], rows["ich", "sensitivity"]
    assert (age["unit"], age["Target"], age["Finding dropped"], age["Labelled images"]) == ("months", 9, 0, 230)
    assert (as_day(age["First day"]), as_day(age["Last day"])) == (day(67), day(89))
    assert found["Value"] < 0.5 < 0.85 < found["Reference"] and found["Finding dropped"] == 1
    assert as_day(found["Last day"]) == day(DAYS - 1) and "Target" not in found
    [(fallen, fall)] = table(prometheus, "What has dropped").items()
    assert fallen == ("ich", "sensitivity") and fall["Since it fell"] < 0.5 < fall["Should be"]


@pytest.mark.parametrize("uid", [BOARD, "mmc-overview"])
def test_the_answers_at_a_glance(prometheus, uid):
    def shown(title):
        [panel] = [panel for panel in panels(uid) if panel["title"] == title]
        [series] = prometheus.query(promql(target(uid, title), model="m"))
        words = [mapping["options"] for mapping in panel["fieldConfig"]["defaults"]["mappings"]]
        return words[0][series["value"][1]]["text"] if words else as_day(float(series["value"][1]))

    assert (shown("Verdict"), shown("Performance dropped")) == ("Needs action", "Yes")
    assert shown("Accuracy is known up to") == day(89)
    assert shown("Labels come from") == "Reports, by a program's rules"


def test_the_history_has_each_months_last_measures_with_their_days(site):
    query = sql(target("mmc-history", "Measures against labels"), 0, time.time(), model="m")
    rows = {row[:3]: row[5:] for row in execute(site.url, query)}
    assert rows["2024-03-31", "bone_age", "mae"] == (290, "2024-03-02", "2024-03-30")
    assert ("2024-03-30", "bone_age", "mae") not in rows and ("2024-05-29", "density", "agreement") in rows


def test_a_backfill_has_what_the_lines_need(site):
    written = site.run("export", "openmetrics", "--since", day(DAYS - 1)).stdout
    for panel in panels(BOARD):
        for query in panel["targets"] if panel["type"] == "timeseries" else ():
            name = re.findall(r"mmc_\w+", query["expr"])[-2]  # the last is the day's, which every query has
            measure = "".join(re.findall(r'measure="\w+"', query["expr"])[:1])
            assert re.search(rf"(?m)^{name}\{{.*{measure}", written), (panel["title"], name, measure)
