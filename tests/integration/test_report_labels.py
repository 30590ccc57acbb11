"""Reports on their way through a pass: each is labelled once, and what cannot be labelled waits."""

import pytest
from sqlalchemy import select

from mmc_exporter.inputs.reports.rules import RulesLabeller
from mmc_exporter.store import report_labels, schema
from mmc_exporter.store.report_labels import Origins
from tests.chat_server import chat_server
from tests.labelled import BOTH_STORES, DAYS, PER_DAY, REFERENCE, LabelledSite, as_reports, labelled_rows, truths
from tests.small import day, during

ROWS = labelled_rows()
REPORTED = as_reports(ROWS)
OPPOSITE = [row | {"label_effusion": 1 - row["label_effusion"]} for row in ROWS]


@pytest.fixture
def asked(monkeypatch):
    """The texts that the built-in labeller is given. With `uncertain: positive`, it says the opposite of each."""
    texts, label, start = [], RulesLabeller.label, RulesLabeller.__init__

    def starting(self, config, outputs):
        start(self, config, outputs)
        self.contrary = config.uncertain == "positive"

    def recording(self, new):
        texts.extend(new)
        if any("crash" in text for text in new):
            raise KeyError(new)
        return [{name: float(value != self.contrary) for name, value in found.items()} for found in label(self, new)]

    monkeypatch.setattr(RulesLabeller, "__init__", starting)
    monkeypatch.setattr(RulesLabeller, "label", recording)
    return texts


@BOTH_STORES
def test_each_report_is_labelled_once_and_the_sites_own_label_wins(tmp_path, store_url, asked):
    own, shared, *others = REPORTED
    rows = [own | {"label_effusion": 1 - ROWS[0]["label_effusion"]}, shared, shared | {"image_id": "lateral"}, *others]
    site = LabelledSite(tmp_path, rows, store_url, reports={}, label_lookback_days=10).catch_up()

    expected = truths(ROWS, "report") | truths(OPPOSITE[:1], "source")
    expected["lateral"] = expected[shared["image_id"]]
    assert site.labels() == expected
    assert sorted(asked) == sorted(row["report_text"] for row in REPORTED)
    with site.store.read() as connection:
        assert report_labels.origins(connection, "m", day(0), day(0)) == {"effusion": Origins(1, PER_DAY)}
    sizes = site.sizes()
    assert sizes["images"] == len(rows)
    asked.clear()
    assert site.catch_up().sizes() == sizes

    changed = as_reports(OPPOSITE)
    rows[3], rows[-1] = changed[2], changed[-1]
    site.after([own | {"label_effusion": None}, *rows[1:], REPORTED[-2] | {"image_id": "late lateral"}])
    assert asked == [changed[-1]["report_text"], changed[2]["report_text"]]
    expected |= truths([ROWS[0], OPPOSITE[2], OPPOSITE[-1]], "report")
    assert site.labels() == expected | {"late lateral": expected[ROWS[-2]["image_id"]]}


def test_history_follows_reports_that_are_switched_on_and_a_new_labeller(tmp_path, asked, caplog):
    site = LabelledSite(tmp_path, REPORTED, label_lookback_days=10).catch_up()
    scores = site.scores()
    assert site.edit("m", reports={}).catch_up().labels() == truths(ROWS, "report")
    assert site.edit("m", reports={"uncertain": "positive"}).catch_up().labels() == truths(OPPOSITE, "report")
    assert (site.scores(), site.sizes()["calibrations"], site.state.problems) == (scores, 1, {})
    auroc = [row for row in site.table("performance") if row["measure"] == "auroc"][-1]
    assert float(auroc["band_upper"]) < 0.5
    assert not site.alerts("MMCPerformanceDropped")
    assert "earlier labeller" not in caplog.text

    site.edit("m", reports={}).after(REPORTED[10 * PER_DAY :])
    assert site.labels() == truths(ROWS, "report") | truths(OPPOSITE, "report", range(10))
    assert "the reference keeps the earlier labeller's labels" in caplog.text


@pytest.mark.full
def test_stored_labels_outlast_their_reports_and_the_setting(tmp_path, caplog):
    site = LabelledSite(tmp_path, REPORTED, reports={}).catch_up()
    sizes = site.sizes()
    site.after(during(REPORTED, range(50, DAYS), report_text=None))
    assert site.state.problems == {"vanished_report_labels": 20 * PER_DAY}
    site.after([{name: row[name] for name in row if name != "report_text"} for row in REPORTED])
    assert "the source has no column report_text" in caplog.text
    assert site.edit("m", reports=None).after(REPORTED).sizes() == sizes

    withdrawn = [REPORTED[0] | {"report_text": "N/A"}, *REPORTED[1:-1], REPORTED[-1] | {"report_text": None}]
    assert site.edit("m", reports={}).after(withdrawn).labels() == truths(ROWS[1:-1], "report")


@pytest.mark.full
def test_a_backlog_is_worked_off_from_the_latest_days_and_the_reference(tmp_path, asked, monkeypatch):
    monkeypatch.setattr("mmc_exporter.pipeline.ingest.reports.monotonic", lambda: len(asked))  # a second for each
    slow = {"minutes_per_pass": 10}
    site = LabelledSite(tmp_path, REPORTED, reports=slow, label_lookback_days=5).catch_up()
    assert site.labels() == truths(ROWS, "report", [*REFERENCE, *range(55, DAYS)])
    assert site.state.problems == {"postponed_report": 10 * PER_DAY}
    assert site.state.scored_through == day(DAYS - 1)
    assert site.catch_up().labels() == truths(ROWS, "report")
    assert len(asked) == len(ROWS)

    # A new labeller gives no label until it can give those of the reference too.
    site.edit("m", reports={"minutes_per_pass": 5, "uncertain": "positive"}).catch_up()
    assert site.labels() == truths(ROWS, "report")
    labels = site.catch_up().labels()
    assert truths(OPPOSITE, "report", REFERENCE).items() <= labels.items() < truths(OPPOSITE, "report").items()


def test_a_failure_leaves_the_label_empty_and_is_retried_whatever_its_age(tmp_path, caplog):
    rows = [
        row | {"report_text": ("No", "Small")[label["label_effusion"]]}
        for row, label in zip(REPORTED, ROWS, strict=True)
    ]
    awkward = rows[50 * PER_DAY] = rows[50 * PER_DAY] | {"report_text": "zqx"}
    answers = {"No": {"effusion": "absent"}, "Small": {"effusion": "present"}}
    with chat_server(lambda report: 400) as server:
        reports = {"labeller": "endpoint", "url": server.url, "model": "any"}
        site = LabelledSite(tmp_path, rows, reports=reports, label_lookback_days=0).catch_up()
        assert site.labels() == {}
        assert site.metric("mmc_source_problem_rows", problem="failed_report") == len(rows)
        assert site.state.scored_through == day(DAYS - 1)

        server.answer = lambda report: 400 if report == "zqx" else answers.get(report, answers["No"])
        assert site.catch_up().labels().keys() == {row["image_id"] for row in rows if row is not awkward}
        server.answer = lambda report: answers["Small"]
        server.reports.clear()
        assert site.catch_up().labels()[awkward["image_id"]] == ("1", "report")
    assert (server.reports, site.state.problems) == (["zqx"], {})
    assert "700 reports could not be labelled" in caplog.text
    assert "zqx" not in caplog.text


def test_a_report_that_crashes_the_labeller_costs_only_its_own_label(tmp_path, asked, caplog):
    site = LabelledSite(tmp_path, [REPORTED[0] | {"report_text": "crash"}, *REPORTED[1:PER_DAY]], reports={})
    assert site.catch_up(today=1).labels() == truths(ROWS[1:PER_DAY], "report")
    assert "unexpected KeyError" in caplog.text
    assert "crash" not in caplog.text


def test_the_store_cannot_tell_which_reports_are_the_same_and_prunes_what_it_keeps(tmp_path):
    site = LabelledSite(tmp_path, during(REPORTED, range(DAYS), report_text="No effusion."), reports={})
    with site.edit(keep_images_days=20).catch_up().store.read() as connection:
        kept = connection.execute(select(schema.report_labels)).all()
    assert min(row.day for row in kept) == day(49)
    assert len({row.checksum for row in kept}) > 0.95 * len(kept)
    assert max(row.checksum for row in kept) < 2**16


def test_check_says_what_reports_would_give(tmp_path):
    site = LabelledSite(
        tmp_path, [row | {"pred_gout": 0.2} for row in during(REPORTED, range(67, DAYS), report_text="")]
    )
    assert "set `reports: {}`" in site.command("check")
    text = site.edit("m", reports={}).command("check")
    positive = sum(row["label_effusion"] for row in ROWS[: 67 * PER_DAY]) / (67 * PER_DAY)
    assert "Reports: on 100% of images; up to 3 days late." in text
    assert f"effusion  100.0% get a label, and {positive:.1%} positive" in text
    assert "the labeller does not know gout" in text
    site.write(ROWS)
    assert "the source has no column report_text" in site.command("check")
    assert "reserved" in site.edit("m", fields={"ReportText": "category"}).command("check", status=1)
