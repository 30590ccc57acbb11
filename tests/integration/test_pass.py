"""The rules of a pass: due days, late rows, damaged mirrors and frozen calibrations."""

import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from functools import cache

import pytest
from sqlalchemy import select

from benchmarks.storeless import empty_the_solvers_caches
from mmc_exporter.store import schema
from mmc_exporter.store.integrity import faults
from tests.small import SmallSite, day, make_rows

# For a rule whose path through SQLite other tests take too.
sqlite_in_full = pytest.mark.parametrize(
    "store_url", [pytest.param("sqlite", marks=pytest.mark.full), "postgresql"], indirect=True
)


def everything(site):
    with site.store.read() as connection:
        tables = (schema.images, schema.scores, schema.calibrations, schema.performance, schema.verdicts)
        tables += (schema.evaluations,)
        return [connection.execute(select(table).order_by(*table.primary_key)).all() for table in tables]


def shifting(**options):
    return make_rows(80, **options) + make_rows(30, start=80, shifted=True, **options)


def with_embeddings():
    return make_rows(72, per_day=6, dimensions=1)


def test_a_second_pass_changes_no_image_score_alert_or_calibration(tmp_path, store_url):
    site = SmallSite(tmp_path, make_rows(75, dimensions=4), store_url, draws=2).catch_up()
    before = everything(site)
    assert all(before)
    assert everything(site.catch_up()) == before


def test_day_by_day_all_at_once_and_shuffled_rows_give_the_same_scores(tmp_path):
    rows = make_rows(72, dimensions=3) + make_rows(6, start=72, shifted=True, dimensions=3)
    at_once = SmallSite(tmp_path / "once", rows, draws=2).catch_up()
    empty_the_solvers_caches()
    shuffled = SmallSite(tmp_path / "shuffled", random.Random(0).sample(rows, len(rows)), draws=2).catch_up()
    daily = SmallSite(tmp_path / "daily", rows, draws=2)
    for today in range(68, 79):
        daily.write([row for row in rows if row["acquired_at"] < str(day(today))])
        empty_the_solvers_caches()
        daily.catch_up(today)
    assert at_once.alerts() and at_once.alerts() == shuffled.alerts() == daily.alerts()
    for scope in ("", "Ward"):
        assert list(at_once.scores(scope)) == list(range(29, 78))
        assert shuffled.scores(scope) == pytest.approx(at_once.scores(scope), abs=0.01)
        assert daily.scores(scope) == pytest.approx(at_once.scores(scope), abs=0.01)


def test_a_day_is_due_after_the_result_delay_and_once_the_source_reaches_it(tmp_path):
    site = SmallSite(tmp_path, make_rows(80), result_delay_hours=10)
    assert max(site.catch_up(76, hour=9).scores()) == 74
    assert max(site.catch_up(76, hour=10).scores()) == 75
    assert site.attempt(90).behind
    assert max(site.scores()) == 79


def test_a_row_from_the_future_makes_no_day_due(tmp_path):
    rows = make_rows(72)
    site = SmallSite(tmp_path, [*rows, rows[0] | {"image_id": "x", "acquired_at": "2999-01-01 00:00:00"}]).catch_up()
    assert max(site.scores()) == 71
    assert site.metric("mmc_source_problem_rows", problem="future_time") == 1


def test_a_model_exports_only_its_volume_until_its_reference_is_due(tmp_path):
    site = SmallSite(tmp_path, make_rows(80)).catch_up(40)
    assert site.metric("mmc_window_images") == 30 * 14
    assert site.metric("mmc_scope_calibrated") == 0
    assert site.metric("mmc_last_run_success") == 1
    assert "mmc_plus" not in site.metrics()
    assert site.catch_up(70).metric("mmc_plus", scope="overall") is not None


def test_a_late_row_rescores_its_own_windows_and_keeps_the_old_revisions(tmp_path, store_url):
    site = SmallSite(tmp_path, make_rows(110), store_url).catch_up()
    before, then = site.table(scope=None), datetime.now(UTC)
    site.write([*site.rows, make_rows(1, start=75, seed=1)[1]])
    revised = {
        (row["point_of_care"], row["day"]) for row in site.catch_up().table(scope=None) if row["revision"] != "1"
    }
    assert revised == {(scope, str(day(index))) for scope in ("", "Emergency") for index in range(75, 105)}
    assert site.table(scope=None, as_of=then) == before
    assert len(site.events("rescored")) == 30


def test_a_change_beyond_the_lookback_needs_since(tmp_path):
    site = SmallSite(tmp_path, make_rows(100), lookback_days=10).catch_up()
    site.rows[80 * 14]["patient_age"] = 18
    site.write(site.rows)
    assert not site.catch_up().events("rescored")
    assert len(site.catch_up(since=day(80)).events("rescored")) == 20


@sqlite_in_full
def test_a_new_label_changes_auroc_and_not_the_score(tmp_path, store_url):
    site = SmallSite(tmp_path, make_rows(100), store_url).catch_up()
    scores, auroc = site.table(), site.metric("mmc_performance", scope="overall", finding="effusion", measure="auroc")
    site.write(
        [
            row | {"label_effusion": 1 - row["label_effusion"]} if index >= 70 * 14 else row
            for index, row in enumerate(site.rows)
        ]
    )
    assert site.catch_up(accept_changes=True).table() == scores
    labels = {"scope": "overall", "finding": "effusion", "measure": "auroc"}
    assert site.metric("mmc_performance", **labels) == pytest.approx(1 - auroc)
    assert site.metric("mmc_performance_low", **labels) == 1


def test_labels_that_come_after_the_calibration_still_give_a_band(tmp_path):
    rows = make_rows(75)
    site = SmallSite(tmp_path, [row | {"label_effusion": None} for row in rows], lookback_days=80).catch_up()
    assert "mmc_performance" not in site.metrics()
    site.write(rows)
    assert (
        0.7
        < site.catch_up().metric("mmc_performance_band_lower", scope="overall", finding="macro", measure="auroc")
        < 1
    )


def test_an_image_whose_date_is_corrected_counts_once(tmp_path):
    site = SmallSite(tmp_path, make_rows(100), lookback_days=5).catch_up()
    site.rows[75 * 14]["acquired_at"] = f"{day(98)} 12:00:00"
    site.write(site.rows)
    images = {row["day"]: int(row["images"]) for row in site.catch_up().table()}
    assert [images[str(day(index))] for index in (74, 75, 97, 98)] == [420, 419, 419, 420]


def test_duplicates_are_one_image_whatever_their_order(tmp_path):
    rows = make_rows(72)
    poorer = [row | {"view_position": None} for row in rows[-50:]]
    clean = SmallSite(tmp_path / "clean", rows).catch_up()
    for name, both in (("first", poorer + rows), ("last", rows + poorer)):
        site = SmallSite(tmp_path / name, both).catch_up()
        assert site.scores() == clean.scores()
        assert site.metric("mmc_source_problem_rows", problem="duplicate_image_id") == 50


@pytest.fixture(scope="module")
def scored_copy(tmp_path_factory):
    """Makes a copy of a site that is scored only once."""

    @cache
    def scored(rows, draws):
        return SmallSite(tmp_path_factory.mktemp("scored"), rows(), draws=draws).catch_up()

    def copy(rows, draws):
        original = scored(rows, draws)
        site = SmallSite(tmp_path_factory.mktemp("copy"), original.rows, draws=draws)
        with closing(sqlite3.connect(original.folder / "mmc.db")) as store:
            store.execute("VACUUM INTO ?", [str(site.folder / "mmc.db")])
        return site

    return copy


@pytest.mark.parametrize("survivors", [slice(0), slice(None, None, 2), slice(90 * 14)])
def test_a_damaged_mirror_changes_nothing_and_resolves_nothing(scored_copy, survivors):
    site = scored_copy(shifting, draws=5)
    before = everything(site)
    site.write(site.rows[survivors])
    assert "--accept-deletions" in site.attempt().error
    assert everything(site) == before
    assert site.metric("mmc_drift_active", scope="overall") == 1
    assert site.metric("mmc_last_run_success") == 0


@sqlite_in_full
def test_deletions_are_applied_when_few_or_accepted(tmp_path, store_url):
    site = SmallSite(tmp_path, make_rows(80), store_url).catch_up()
    site.write(site.rows[:-3])
    assert site.catch_up().metric("mmc_window_images", scope="overall") == 417
    site.write([row for row in site.rows if row["point_of_care"] == "Ward"])
    assert site.catch_up(accept_changes=True).metric("mmc_window_images", scope="overall") == 209


def test_rows_that_age_out_of_the_mirror_are_kept(tmp_path):
    site = SmallSite(tmp_path, make_rows(100)).catch_up()
    before = everything(site)
    site.write(site.rows[90 * 14 + 5 :])
    assert everything(site.catch_up()) == before


def test_a_calibration_is_frozen_when_its_rows_change(tmp_path):
    site = SmallSite(tmp_path, make_rows(110)).catch_up()
    latest = site.table()[-1]
    site.write(make_rows(70, shifted=True) + site.rows[70 * 14 :])
    assert site.catch_up(since=day(0), accept_changes=True).table()[-1] == latest
    assert len(site.events("calibration")) == 1


def test_an_edit_that_the_calibration_depends_on_stops_the_model_until_it_is_undone(tmp_path):
    site = SmallSite(tmp_path, make_rows(72)).catch_up()
    original, before = site.config_file.read_text(), everything(site)
    edits = {"draws": 6, "seed": 1, "window_days": 20, "fields": {"exam_code": "ignore"}}
    edits["reference"] = {"from": day(1), "to": day(70)}
    for name, value in edits.items():
        error = site.edit("m", **{name: value}).attempt().error
        assert f"{name} changed" in error
        assert "mmc-exporter calibrate" in error
        site.config_file.write_text(original)
    assert "timezone changed" in site.edit(timezone="Europe/Paris").attempt().error
    site.config_file.write_text(original)
    assert everything(site.catch_up()) == before


def test_an_edited_threshold_applies_from_the_latest_day_on(tmp_path):
    site = SmallSite(tmp_path, make_rows(80) + make_rows(8, start=80, shifted=True), threshold=500).catch_up()
    site.edit("m", threshold=2).catch_up()
    assert [(row["threshold"], row["drift_active"]) for row in site.table()[-2:]] == [("500.0", "0"), ("2.0", "1")]


@sqlite_in_full
def test_drift_opens_once_and_stays_open_while_a_room_is_unscored(tmp_path, store_url):
    ward = [row for row in make_rows(50, start=110, shifted=True) if row["point_of_care"] == "Ward"]
    site = SmallSite(tmp_path, shifting() + ward + make_rows(25, start=160), store_url).catch_up(160)
    assert site.metric("mmc_plus", point_of_care="Emergency") is None
    assert site.metric("mmc_window_images", point_of_care="Emergency") == 0
    assert site.metric("mmc_drift_active", point_of_care="Emergency") == 1
    assert site.catch_up().metric("mmc_plus", point_of_care="Emergency") < 3
    crossings = [
        e.kind for e in site.events("drift_opened", "drift_closed") if e.details["point_of_care"] == "Emergency"
    ]
    assert crossings == ["drift_opened", "drift_closed"]
    with site.store.read() as connection:
        assert not list(faults(connection))


def test_a_point_of_care_keeps_its_first_spelling_and_a_rare_one_is_never_named(tmp_path):
    name = '=1+1 "Süd"\\<b>病棟'
    rows = [row | {"point_of_care": name} if row["point_of_care"] == "Ward" else row for row in make_rows(72)]
    rows[-2]["point_of_care"] = name.upper() + " "
    rows[-1]["point_of_care"] = "Mrs Example's room"
    site = SmallSite(tmp_path, rows).catch_up()
    assert site.metric("mmc_window_images", point_of_care=name) == 210
    assert {row["point_of_care"] for row in site.table(scope=None)} == {"", "Emergency", "'" + name}
    assert "Example" not in site.metrics()


def test_an_empty_reference_is_refused_and_can_be_corrected(tmp_path):
    site = SmallSite(tmp_path, make_rows(72), reference={"from": day(-200), "to": day(-100)})
    assert "is empty" in site.attempt().error
    assert site.edit("m", reference={"from": day(0), "to": day(69)}).catch_up().scores()


def test_pruning_removes_old_images_and_keeps_scoring(tmp_path, store_url):
    rows = make_rows(125, dimensions=2)
    site = SmallSite(tmp_path, rows, store_url, lookback_days=5, draws=2).edit(keep_images_days=40).catch_up(121)
    scores = site.scores()
    assert site.catch_up(since=day(0)).scores().items() > scores.items()
    assert site.metric("mmc_sketch_images_total", scope="overall") == len(rows)
    with site.store.read() as connection:
        assert min(connection.scalars(select(schema.images.c.day))) == day(84)
        assert min(connection.scalars(select(schema.verdicts.c.day))) == day(84)
        assert len(connection.scalars(select(schema.embeddings.c.digest)).all()) == 41 * 14
        assert not list(faults(connection))
    assert "pruned" in site.command("audit", "verify", "--day", day(100), status=1)


@pytest.mark.parametrize("zone", ["America/New_York", pytest.param("Europe/Berlin", marks=pytest.mark.full)])
def test_ten_days_of_downtime_and_both_clock_changes_lose_no_image(tmp_path, zone):
    rows = make_rows(315, per_day=6)
    for index, row in enumerate(rows):
        row["acquired_at"] = f"{day(index // 6)} {('00:00', '01:30', '02:30', '03:00', '12:00', '23:59')[index % 6]}"
        del row["point_of_care"], row["pred_effusion"]
    site = SmallSite(tmp_path, rows, draws=1).edit(timezone=zone)
    for today in (70, 71, 91, 92, 300, 301, 307, 308, 318):
        site.catch_up(today)
    assert [(row["images"], row["revision"]) for row in site.table()] == [("180", "1")] * (315 - 29)


@pytest.mark.parametrize("column", ["pred_effusion", "embedding", "view_position", "label_effusion"])
def test_a_column_that_vanishes_or_is_half_reloaded_rewrites_no_history(scored_copy, column):
    site = scored_copy(with_embeddings, draws=1)
    rows, before = site.rows, everything(site)
    site.write([row | {column: None} if index % 2 else row for index, row in enumerate(rows)])
    assert everything(site.catch_up()) == before
    site.write([{name: value for name, value in row.items() if name != column} for row in rows])
    assert everything(site.catch_up()) == before
    assert site.metric("mmc_source_problem_rows", problem=f"vanished_{column}") == 46 * 6
    assert everything(site.catch_up(accept_changes=True)) != before


def test_a_mirror_restored_from_an_older_backup_deletes_nothing(tmp_path):
    site = SmallSite(tmp_path, make_rows(80)).catch_up()
    before = everything(site)
    site.write(site.rows[: 77 * 14])
    assert site.attempt(80).behind
    assert everything(site) == before


def test_damage_to_one_small_room_does_not_end_its_drift(tmp_path):
    room = make_rows(75, 6, seed=1) + make_rows(30, 6, start=75, seed=1, shifted=True)
    rest = [row | {"point_of_care": None} for row in make_rows(105, 60)]
    site = SmallSite(tmp_path, rest + [row | {"point_of_care": "ICU"} for row in room], draws=2).catch_up()
    assert site.metric("mmc_drift_active", point_of_care="ICU") == 1
    before = everything(site)
    site.write(rest)
    assert "in the window of ICU" in site.attempt().error
    site.write(rest + [row | {"point_of_care": None} for row in room])
    assert everything(site.catch_up()) == before
