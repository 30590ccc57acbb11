"""Every query of every dashboard, on a Prometheus and a PostgreSQL that hold the demo."""

import re
import time
from datetime import date, timedelta
from types import SimpleNamespace

import psycopg
import pytest

from mmc_exporter.config import DatabaseUrl
from mmc_exporter.serve.metrics.backfill import OWN_LABELS
from mmc_exporter.store import Store
from tests import dashboards, monitoring
from tests.dashboards import BOARDS, DAY, GRAFANA, HOUR, label_values, panels, promql, target, variables
from tests.services import execute, wait_for

MODELS = ("chest-xray", "effusion-dicom", "head-ct")
LIVE = [uid for uid in BOARDS if uid != "mmc-history"]
DOCS = (GRAFANA.parent / "docs/dashboards.md").read_text()
DAYS = 21
NOT_IN_THE_DEMO = ("class_finding", "number_finding", "mmc_performance_target")  # test_accuracy_dashboard.py has them


@pytest.fixture(scope="module")
def site(demo_site):
    return demo_site()


@pytest.fixture(scope="module")
def stack(site, tmp_path_factory):
    """The demo's last weeks as blocks, and then scrapes. `now` is a moment at which the exporter was up."""
    folder = tmp_path_factory.mktemp("prometheus")
    since = date.today() - timedelta(DAYS)
    dashboards.backfill(site, folder, "--since", since, "--label", "job=mmc-exporter", "--label", "instance=old-pod")
    with site.serve() as exporter, monitoring.prometheus(folder, exporter.url) as prometheus:
        wait_for(lambda: len(prometheus.query('mmc_plus{scope="overall", instance!="old-pod"}')) == len(MODELS), 60)
        now = int(time.time()) + 1
        wait_for(lambda: time.time() > now)
        exporter.stop()
        yield SimpleNamespace(prometheus=prometheus, now=now)


def choices(prometheus, uid):
    """Each model with each of its points of care, or with none if it has none."""
    queries = variables(uid)
    assert label_values(prometheus, queries.pop("model")) == list(MODELS)
    for model in MODELS:
        offered = {name: label_values(prometheus, query, model=model) for name, query in queries.items()}
        for place in offered["point_of_care"] or [""]:
            first = {name: values[0] if values else "" for name, values in offered.items()}
            yield first | {"model": model, "point_of_care": place}


@pytest.mark.parametrize("uid", LIVE)
def test_every_prometheus_query_returns_data_and_a_line_is_one_line(stack, uid):
    prometheus, now, chosen = stack.prometheus, stack.now, list(choices(stack.prometheus, uid))
    # Scores must be drawn from the backfill alone. Health has only scrapes.
    period = (now - HOUR, now, 60) if uid == "mmc-health" else (now - DAYS * DAY, now - DAY, 12 * HOUR)

    def answer(query, values):
        expression = promql(query["expr"], **values)
        if query.get("instant"):
            return prometheus.query(expression, time=now)
        return prometheus.query_range(expression, *period)

    empty = []
    for panel in panels(uid):
        for query in panel["targets"]:
            found = next(filter(None, (answer(query, values) for values in chosen)), [])
            if not found and not any(name in query["expr"] for name in NOT_IN_THE_DEMO):
                empty.append((panel["title"], query["refId"]))
            assert not any({"job", "instance"} & set(series["metric"]) for series in found)
            if panel["type"] in ("timeseries", "stat"):
                assert len(found) <= 1, panel["title"]
    assert empty == []
    for marks in BOARDS[uid]["annotations"]["list"]:
        query = promql(marks["expr"], 6 * HOUR, model=MODELS[0])
        assert prometheus.query_range(query, now - (DAYS + 2) * DAY, now, 6 * HOUR), marks["name"]


def test_the_line_runs_from_the_backfill_into_the_scrapes_without_a_gap(stack, site):
    if site.export("scores", "--model", MODELS[0])[-1]["day"] < str(date.today() - timedelta(2)):
        pytest.skip("the demo in MMC_TEST_CACHE is days old")
    query, end = promql(target("mmc-overview", "MMC+ over time"), model=MODELS[0]), stack.now
    (series,) = stack.prometheus.query_range(query, end - 7 * DAY, end, HOUR)
    assert len(series["values"]) == 7 * 24 + 1


def test_backfilled_series_have_the_labels_of_scraped_ones_and_leave_the_last_three_hours(stack):
    def series(selector, start, end):
        found = stack.prometheus.query(f"last_over_time({selector}[{start - end}s])", time=stack.now - end)
        return {frozenset((s["metric"] | {"instance": ""}).items()) for s in found}

    old, live = '{instance="old-pod"}', '{job="mmc-exporter", instance!="old-pod"}'
    assert not series(old, 3 * HOUR, 0)
    (newest,) = stack.prometheus.query(f"max(last_over_time(mmc_window_end_timestamp_seconds{old}[{DAYS}d]))")
    backfilled = series(old, int(stack.now - float(newest["value"][1])) + HOUR, 0)
    assert len(backfilled) > 100
    assert {name for labels in backfilled for name, _ in labels} <= OWN_LABELS | {"__name__", "job", "instance"}

    def shapes(found):
        return {(dict(labels)["__name__"], frozenset(dict(labels))) for labels in found}

    assert shapes(backfilled) <= shapes(series(live, 60, 0))


@pytest.fixture(scope="module")
def reader(site, postgres):
    """Turns an owner's URL into that of the role which the docs make. A role outlives databases, so it is dropped."""
    urls = {site.url}

    def as_reader(url):
        urls.add(url)
        return url.replace(f"{postgres.user}:{postgres.password}", "mmc_dashboards:CHOOSE-ONE")

    execute(site.url, re.search(r"```sql\n(CREATE ROLE.*?)```", DOCS, re.DOTALL)[1])
    yield as_reader
    for url in urls:
        execute(url, "DROP OWNED BY mmc_dashboards")
    execute(site.url, "DROP ROLE mmc_dashboards")


def test_every_sql_query_returns_data_to_the_read_only_role_and_no_identifier(site, reader):
    def rows(query, **values):
        return execute(reader(site.url), dashboards.sql(query, time.time() - 365 * DAY, time.time() + 60, **values))

    queries, model = variables("mmc-history"), MODELS[0]
    assert sorted(rows(queries["model"])) == [(name,) for name in MODELS]
    busiest = "SELECT point_of_care FROM scores WHERE model = %s AND point_of_care <> '' ORDER BY images DESC LIMIT 1"
    ((place,),) = execute(site.url, busiest, [model])
    assert (place,) in rows(queries["point_of_care"], model=model)
    for panel in panels("mmc-history"):
        found = rows(panel["targets"][0]["rawSql"], model=model, point_of_care=place)
        assert found, panel["title"]
        if panel["type"] != "table":
            assert all(any(value is not None for value in column) for column in zip(*found, strict=True))
    for marks in BOARDS["mmc-history"]["annotations"]["list"]:
        assert rows(marks["target"]["rawSql"], model=model), marks["name"]

    views = re.findall(r"^\| `(history_\w+)`", DOCS, re.MULTILINE)
    text = "".join(row for view in views for (row,) in execute(reader(site.url), f"SELECT v::text FROM {view} v"))
    secret = "SELECT min(image_id) FROM images GROUP BY model UNION SELECT min(image_path) FROM files"
    assert not [name for (name,) in execute(site.url, secret) if name in text]


@pytest.mark.parametrize("role_came", ["after the store", "before the store"])
def test_the_role_reads_the_documented_views_and_nothing_else(site, reader, new_database, role_came):
    url = site.url
    if role_came == "before the store":
        url = new_database()
        Store.create(DatabaseUrl(url))
    documented = dict(re.findall(r"^\| `(history_\w+)` \|[^|]*\|(.*)\|$", DOCS, re.MULTILINE))
    relations = execute(url, "SELECT table_name FROM information_schema.tables WHERE table_schema = 'public'")
    assert {"images", "verdicts", "files", *documented} <= {name for (name,) in relations}
    with psycopg.connect(reader(url), autocommit=True) as connection:
        for (name,) in relations:
            if name in documented:
                columns = connection.execute(f"SELECT * FROM {name} LIMIT 0").description
                assert [column.name for column in columns] == re.findall(r"`(\w+)`", documented[name])
            else:
                with pytest.raises(psycopg.errors.InsufficientPrivilege):
                    connection.execute(f"SELECT FROM {name} LIMIT 0")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            connection.execute("DELETE FROM history_calibrations")
