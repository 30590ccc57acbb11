"""Labels that arrive after their days are no longer read in full."""

from datetime import UTC, datetime

import pytest

from mmc_exporter.inputs.tables import Source
from tests.labelled import BOTH_STORES, DAYS, PER_DAY, READ_IN_FULL, LabelledSite, index_of, labelled_rows, truths
from tests.small import day, during

ROWS = labelled_rows()
UNLABELLED = during(ROWS, range(DAYS), label_effusion=None)


@BOTH_STORES
def test_late_labels_are_stored_within_the_lookback_and_change_nothing_else(tmp_path, store_url):
    site = LabelledSite(tmp_path, UNLABELLED, store_url, label_lookback_days=55).catch_up()
    scores, before = site.scores(), datetime.now(UTC)
    assert site.state.labels_arrived == {}

    newcomer = ROWS[20 * PER_DAY] | {"image_id": "not stored"}
    site.after([*during(ROWS, range(60), patient_age=5, pred_effusion=0.5), newcomer])

    assert site.labels() == truths(ROWS, "source", range(14, DAYS))
    assert site.labels(as_of=before) == {}
    assert site.scores() == scores
    assert site.state.labels_arrived == {"effusion": day(DAYS - 1)}
    assert str(day(30)) in {row["day"] for row in site.table("performance") if row["value"]}
    sizes = site.sizes()
    assert site.catch_up().sizes() == sizes


@pytest.mark.full
def test_old_labels_follow_a_few_corrections_and_outlast_a_loss_or_a_rewrite(tmp_path):
    site = LabelledSite(tmp_path, ROWS).catch_up()
    emptied, corrected, *others = ROWS
    rows = [corrected | {"label_effusion": 1 - corrected["label_effusion"]}, *others]
    site.after([emptied | {"label_effusion": None}, *rows])
    assert site.labels() == truths(rows, "source")

    site.after(during(rows, range(10, 20), label_effusion=None))
    assert site.metric("mmc_source_problem_rows", problem="vanished_label_effusion") == 10 * PER_DAY
    flipped = [row | {"label_effusion": 1 - row["label_effusion"]} if index_of(row) < 20 else row for row in rows]
    site.after(flipped)
    assert site.state.problems == {"rewritten_label_effusion": 20 * PER_DAY - 1}
    assert site.labels() == truths(rows, "source")

    site.catch_up(accept_changes=True)
    assert site.labels() == truths(flipped, "source")
    assert "199 labels" in site.events("confirmed")[-1].details["finding"]


@pytest.mark.full
def test_a_label_column_that_vanishes_loses_no_label_however_few(tmp_path):
    rows = [row | {"label_effusion": row["label_effusion"] if n % 90 == 0 else None} for n, row in enumerate(ROWS)]
    site = LabelledSite(tmp_path, [row | {"label_other": 0} for row in rows]).catch_up()
    labels = site.labels()
    site.after([{name: row[name] for name in row if name != "label_effusion"} | {"label_other": 0} for row in rows])
    assert len(labels) == 8
    assert site.labels() == labels


@pytest.mark.full
def test_a_late_label_reaches_the_right_one_of_the_images_that_share_an_id(tmp_path):
    site = LabelledSite(tmp_path, UNLABELLED[: 50 * PER_DAY]).catch_up()
    first, twice = ROWS[0], ROWS[1]
    reusing = ROWS[50 * PER_DAY] | {"image_id": first["image_id"], "label_effusion": None}
    site.after([*UNLABELLED, reusing])

    late = [
        first | {"label_effusion": 0},
        reusing | {"label_effusion": 1},
        twice | {"label_effusion": 1},
        twice | {"label_effusion": None},
        twice | {"label_effusion": 0, "acquired_at": f"{day(0)} 00:30:00"},
    ]
    site.after([*UNLABELLED[2:], *late])

    assert site.labels() == {
        first["image_id"]: ("0", "source"),
        f"{first['image_id']}@{day(50)}": ("1", "source"),
        twice["image_id"]: ("1", "source"),
    }


@pytest.mark.parametrize("boundary", ["pruned_before", pytest.param("final_through", marks=pytest.mark.full)])
def test_pruned_and_final_days_are_not_read(tmp_path, monkeypatch, boundary):
    site = LabelledSite(tmp_path, UNLABELLED[: 55 * PER_DAY])
    if boundary == "pruned_before":
        site.edit(keep_images_days=20).catch_up().edit(keep_images_days=None).after(UNLABELLED)
    else:
        site.catch_up().after(UNLABELLED[: 50 * PER_DAY] + UNLABELLED[55 * PER_DAY :], keep_stored=True)
    first = {"pruned_before": 34, "final_through": 55}[boundary]
    asked, read = [], Source.read_labels
    monkeypatch.setattr(Source, "read_labels", lambda *given, **what: asked.append(given[1:]) or read(*given, **what))

    assert site.after(ROWS).labels() == truths(ROWS, "source", range(first, DAYS))
    assert (min(asked)[0], max(asked)[1]) == (day(first), day(READ_IN_FULL[0] - 1))


def test_a_site_without_labels_reads_nothing_more(tmp_path, monkeypatch):
    monkeypatch.delattr(Source, "read_labels")
    rows = [
        {name: row[name] for name in row if name != "label_effusion"} | {"report_text": "Effusion."} for row in ROWS
    ]
    assert LabelledSite(tmp_path, rows).catch_up().catch_up().labels() == {}


def test_the_export_writes_each_kind_of_label_in_its_own_words(tmp_path):
    row = {"image_id": "=1+1", "acquired_at": f"{day(0)} 08:00", "pred_density": "B", "label_density": "c"}
    row |= {"pred_age": 100, "label_age": 138.5, "pred_effusion": 0.3, "label_effusion": "yes"}
    outputs = {"density": {"type": "class", "values": list("ABCD")}, "age": {"type": "number", "unit": "months"}}
    site = LabelledSite(tmp_path, [row], outputs=outputs).catch_up(today=1)
    assert site.command("export", "labels").splitlines() == [
        "model,day,image_id,finding,label,origin",
        "m,2024-01-01,'=1+1,age,138.5,source",
        "m,2024-01-01,'=1+1,density,C,source",
        "m,2024-01-01,'=1+1,effusion,1,source",
    ]
