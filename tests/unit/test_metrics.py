import re
import subprocess
from pathlib import Path

from mmc_exporter.serve import metrics
from mmc_exporter.serve.metrics.metric import Metric, render

GROUPS = (
    metrics.alerts,
    metrics.drift,
    metrics.components,
    metrics.answers,
    metrics.images,
    metrics.performance,
    metrics.harm,
    metrics.positive_rate,
    metrics.result_times,
    metrics.health,
)


def declared():
    for group in GROUPS:
        for value in vars(group).values():
            members = value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else [value]
            yield from (member for member in members if isinstance(member, Metric))


def test_the_docs_list_exactly_the_metrics_that_exist():
    page = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text()
    assert set(re.findall(r"`(mmc_\w+)`", page)) == {metric.name for metric in declared()}


def test_promtool_has_nothing_to_say_of_any_metric():
    text = render((metric, {"model": 'a "b" \\ 病棟'}, 1) for metric in declared())
    done = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_a_value_that_does_not_exist_has_no_series():
    assert render([(Metric("mmc_x", "X."), {}, None)]) == b""


def test_the_golden_scrape_has_every_metric():
    golden = (Path(__file__).parents[1] / "golden" / "metrics.txt").read_text()
    assert set(re.findall(r"(?m)^mmc_\w+", golden)) == {metric.name for metric in declared()}
