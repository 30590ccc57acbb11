import itertools
import json
import re
import subprocess

import pytest
import yaml

from grafana.generator import panels as look
from grafana.generator import promql as states
from grafana.generator.__main__ import files
from grafana.generator.accuracy import VERDICTS
from mmc_exporter.domain.verdict import VerdictLevel
from tests.dashboards import BOARDS, GRAFANA, annotation, panels, promql, target

STATUS, MMC_PLUS = target("mmc-overview", "Status"), target("mmc-overview", "MMC+")
LINE = target("mmc-overview", "MMC+ over time")


def test_the_committed_dashboards_are_what_the_generator_builds():
    committed = {path.name: path.read_text() for path in (GRAFANA / "dashboards").iterdir()}
    assert committed == files(), "run: python -m grafana.generator"


@pytest.mark.parametrize("uid", BOARDS)
def test_every_panel_has_a_description_a_unit_and_a_place_of_its_own(uid):
    cells = []
    for panel in panels(uid):
        assert len(panel["description"]) > 30 and panel["fieldConfig"]["defaults"]["unit"], panel["title"]
        assert "$" not in panel["description"], "a description is Markdown, so it must hold no variable"
        box = panel["gridPos"]
        assert box["x"] + box["w"] <= 24
        cells += itertools.product(range(box["x"], box["x"] + box["w"]), range(box["y"], box["y"] + box["h"]))
    assert len(set(cells)) == len(cells)
    assert len({panel["id"] for panel in BOARDS[uid]["panels"]}) == len(BOARDS[uid]["panels"])


@pytest.mark.parametrize("uid", BOARDS)
def test_variables_data_sources_and_links_all_exist(uid):
    text, declared = json.dumps(BOARDS[uid]), BOARDS[uid]["templating"]["list"]
    assert {"model", "point_of_care"} <= {variable["name"] for variable in declared}
    assert set(re.findall(r"\$\{?([a-z]\w*)", text)) <= {variable["name"] for variable in declared}
    assert set(re.findall(r"/d/([\w-]+)", text)) <= set(BOARDS)
    provisioned = yaml.safe_load((GRAFANA / "provisioning/datasources/mmc.yml").read_text())["datasources"]
    (source,) = [variable for variable in declared if variable["type"] == "datasource"]
    assert (source["current"]["value"], source["query"]) in [(entry["uid"], entry["type"]) for entry in provisioned]
    assert all(p["datasource"] == {"type": source["query"], "uid": f"${{{source['name']}}}"} for p in panels(uid))


@pytest.mark.parametrize("uid", BOARDS)
def test_every_line_has_its_own_colour_from_the_colour_blind_palette(uid):
    palette = {look.BLUE, look.SKY, look.GREEN, look.ORANGE, look.VERMILION, look.PURPLE, look.GREY, "transparent"}
    assert set(re.findall(r'"(?:color|fixedColor|iconColor)": "([^"]*)"', json.dumps(BOARDS[uid]))) <= palette
    for panel in panels(uid):
        if panel["type"] == "timeseries" and "expr" in panel["targets"][0]:
            styled = [override["matcher"]["options"] for override in panel["fieldConfig"]["overrides"]]
            assert styled == [query["legendFormat"] for query in panel["targets"]]


def instance(name, day, **series):
    """One instance's series of model m, a sample a minute. `day` is when its window ended."""
    site = f'{{model="m", scope="overall", instance="{name}"}}'
    found = {f'mmc_window_end_timestamp_seconds{{model="m", instance="{name}"}}': day}
    return found | {metric + site: values for metric, values in series.items()}


@pytest.fixture
def expect(tmp_path):
    def check(series, query, values, labels='{model="m"}'):
        """The query gives these values at these times, where None is no series."""
        cases = [
            {
                "expr": promql(query, model="m"),
                "eval_time": time,
                "exp_samples": [] if value is None else [{"labels": labels, "value": value}],
            }
            for time, value in values.items()
        ]
        inputs = [{"series": name, "values": samples} for name, samples in series.items()]
        tests = {"tests": [{"interval": "1m", "input_series": inputs, "promql_expr_test": cases}]}
        (tmp_path / "test.yml").write_text(yaml.safe_dump(tests))
        done = subprocess.run(["promtool", "test", "rules", tmp_path / "test.yml"], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return check


def test_a_replica_that_is_a_day_behind_is_not_shown(expect):
    series = instance("behind", "100x120", mmc_plus="12x120") | instance("ahead", "200x120", mmc_plus="3x120")
    expect(series, MMC_PLUS, {"2h": 3})
    expect(series, LINE, {"2h": 3})


def test_a_replica_that_is_behind_does_not_fill_an_unscored_day(expect):
    series = instance("behind", "100x120", mmc_plus="12x120") | instance("ahead", "200x120")
    expect(series, MMC_PLUS, {"2h": None})
    expect(series, LINE, {"2h": None})


def test_a_replaced_pod_continues_the_line(expect):
    series = instance("old", "100x60 stale", mmc_plus="12x60 stale") | instance(
        "new", "_x70 100x99", mmc_plus="_x70 12x99"
    )
    expect(series, LINE, {"1h": 12, "65m": 12, "90m": 12, "160m": 12})


def test_an_unscored_day_has_no_current_value_and_is_a_gap(expect):
    series = instance("a", "100x60 200x300", mmc_plus="12x60 stale")
    expect(series, MMC_PLUS, {"1h": 12, "61m": None})
    expect(series, LINE, {"1h": 12, "121m": None, "5h": None})


def test_the_line_bridges_the_hours_after_a_backfill_but_not_a_long_outage(expect):
    series = instance("backfill", "100", mmc_plus="12")
    expect(series, LINE, {"30m": 12, "5h": 12, "7h": None})
    expect(series, MMC_PLUS, {"30m": None})


@pytest.mark.parametrize(
    ("active", "calibrated", "scored", "outlook", "days_old", "state"),
    [
        (0, 1, 1, 0, 2, states.CALM),
        (0, 1, 1, 1, 1, states.RISING),
        (1, 1, 1, 1, 1, states.DRIFT),
        (1, 1, 0, 0, 9, states.DRIFT),
        (0, 1, 0, 0, 1, states.UNSCORED),
        (0, 0, 0, 0, 1, states.UNCALIBRATED),
        (0, 1, 1, 0, 3, states.STALE),
    ],
)
def test_the_status_says_no_drift_only_of_a_fresh_score(expect, active, calibrated, scored, outlook, days_old, state):
    values = {"drift_active": active, "scope_calibrated": calibrated, "window_scored": scored, "outlook_high": outlook}
    series = instance("a", str(-days_old * 86400), **{f"mmc_{name}": str(value) for name, value in values.items()})
    series['mmc_result_delay_seconds{model="m", instance="a"}'] = "0"
    expect(series, STATUS, {"0m": state.code})


@pytest.mark.parametrize(("flags", "shown"), [({"a": 0, "b": 0}, 0), ({"a": 0}, None), ({"a": 1}, 1), ({}, None)])
def test_no_drop_is_said_only_of_a_fresh_day_on_which_every_measured_finding_is_known(expect, flags, shown):
    def of(name, finding):
        return f'mmc_performance_{name}{{model="m", scope="overall", instance="a", finding="{finding}"}}'

    series = instance("a", "100") | {of("images", finding): "50" for finding in ("a", "b", "macro")}
    series |= {of("dropped", finding): str(flag) for finding, flag in flags.items()}
    series['mmc_result_delay_seconds{model="m", instance="a"}'] = "0"
    expect(series, target("mmc-overview", "Performance dropped"), {"0m": shown})
    series |= instance("a", str(-3 * 86400))
    expect(series, target("mmc-overview", "Performance dropped"), {"0m": shown or None})


def test_every_verdict_has_its_words_and_the_worst_has_the_highest_code():
    assert list(VERDICTS) == [level.name.lower() for level in reversed(VerdictLevel)]


def test_a_version_is_marked_when_it_comes_and_comes_back_but_not_after_an_outage(expect):
    def version(name, pod="a"):
        return f'mmc_model_version_info{{model="m", model_version="{name}", instance="{pod}"}}'

    query = annotation("mmc-overview", "Model versions")
    series = {version("1"): "1x600 _x1440 1x600", version("2"): "_x601 1x1439", version("1", "b"): "_x4000 1x600"}
    expect(series, query, {"11h": 1, "12h": None}, '{model_version="2"}')
    expect(series, query, {"35h": 1, "36h": None, "67h": None, "68h": None}, '{model_version="1"}')
