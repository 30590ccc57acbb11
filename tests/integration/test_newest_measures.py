"""Which window's measures are shown when labels come late, and the days that are given with them."""

from dataclasses import replace
from datetime import datetime, time

import pytest
from sklearn.metrics import roc_auc_score

from mmc_exporter.pipeline.scoring.bands import EDITION
from mmc_exporter.store import bands, calibrations, models, newest_measures
from mmc_exporter.store.scores import performance_from
from mmc_exporter.store.status import day_status, every_day
from tests.small import ZONE, SmallSite, day, during, make_rows

SITE = {"scope": "overall"}


def midnight(index):
    return datetime.combine(day(index), time(), ZONE).timestamp()


def with_flag(rows):
    return [row | {"pred_ich": int(row["pred_effusion"] > 0.3), "label_ich": row["label_effusion"]} for row in rows]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """On day 140, effusion's labels are 60 days late. A flag's are on time, but 35 days late in the ward."""
    rows = during(with_flag(make_rows(140, 8)), range(80, 140), label_effusion=None)
    ward = during([row for row in rows if row["point_of_care"] == "Ward"], range(105, 140), label_ich=None)
    rows = ward + [row for row in rows if row["point_of_care"] != "Ward"]
    return SmallSite(tmp_path_factory.mktemp("late"), rows, draws=2).catch_up(140)


def test_late_labels_give_the_newest_well_labelled_window_with_its_days(site):
    effusion = SITE | {"finding": "effusion"}
    # The window of day 86 lacks 7 days of labels, and is the last whose newer half has half as many as its older.
    cases = [row for row in site.rows if str(day(57)) <= row["acquired_at"] < str(day(80))]
    auroc = roc_auc_score([row["label_effusion"] for row in cases], [row["pred_effusion"] for row in cases])
    assert site.metric("mmc_performance", **effusion, measure="auroc") == pytest.approx(auroc)
    assert site.metric("mmc_performance_low", **effusion) == 0
    assert site.metric("mmc_performance_start_timestamp_seconds", **effusion) == midnight(57)
    assert site.metric("mmc_performance_end_timestamp_seconds", **effusion) == midnight(80)
    assert site.metric("mmc_performance_images", **effusion) == len(cases)
    assert site.metric("mmc_labelled_images", **effusion) == 0


def test_the_estimate_stays_the_latest_windows_and_the_export_has_each_windows_own_days(site):
    rows = {(row["day"], row["measure"]): row for row in site.table("performance") if row["finding"] == "effusion"}
    estimate = rows[str(day(139)), "estimated_auroc"]
    assert site.metric("mmc_performance", **SITE, finding="effusion", measure="estimated_auroc") == float(
        estimate["value"]
    )
    assert list(estimate.items())[-2:] == [("labelled_from", ""), ("labelled_through", "")]
    assert list(rows[str(day(90)), "auroc"].values())[-2:] == [str(day(61)), str(day(79))]
    assert (str(day(139)), "auroc") not in rows


def test_each_finding_and_point_of_care_has_its_own_days(site):
    def end(**labels):
        return site.metric("mmc_performance_end_timestamp_seconds", finding="ich", **labels)

    assert end(**SITE) == end(point_of_care="Emergency") == midnight(140)
    assert end(point_of_care="Ward") == midnight(105)


def test_a_backfill_shows_what_a_scrape_would_and_both_let_a_very_old_figure_go(site, monkeypatch):
    monkeypatch.setattr(newest_measures, "OLDEST_DAYS", 50)
    with site.store.read() as connection:
        days = {status.day: status.newest_performance for status in every_day(connection, "m", day(78))}
        for index in (78, 90, 120, 129, 130, 139):
            assert days[day(index)] == day_status(connection, "m", day(index)).newest_performance

    def has_auroc(index):
        return any((m.finding, m.measure) == ("effusion", "auroc") for each in days[day(index)].values() for m in each)

    assert has_auroc(129) and not has_auroc(130)


def test_the_first_releases_rows_do_not_pass_their_last_few_labels_for_a_recent_window(site, monkeypatch):
    def without_days(row):
        found = performance_from(row)
        undated = {"labelled_from": None, "labelled_through": None, "well_labelled": True}
        return replace(found, measures=tuple(replace(measure, **undated) for measure in found.measures))

    monkeypatch.setattr("mmc_exporter.store.scores.performance_from", without_days)
    assert site.metric("mmc_performance_images", **SITE, finding="effusion") == 23 * 8
    assert site.metric("mmc_performance_end_timestamp_seconds", **SITE, finding="effusion") == midnight(87)


@pytest.mark.full
@pytest.mark.parametrize("pruned", [False, True])
def test_bands_of_the_first_release_gain_the_new_measures_and_keep_what_pruned_labels_gave(tmp_path, pruned):
    site = SmallSite(tmp_path, with_flag(make_rows(72, 6)), draws=2).catch_up(72)
    with site.store.write() as connection:
        [calibration] = calibrations.load(connection, "m")
        digest, fitted = bands.latest(connection, calibration)
        old = {scope: replace(own, ranges={"ich/auroc": (0.5, 0.0)}) for scope, own in fitted.items()}
        bands.add(connection, calibration, digest.replace(EDITION, "", 1), old)
        models.update(connection, "m", pruned_before=day(10) if pruned else None)
    lower = {
        name: site.catch_up(72).metric("mmc_performance_band_lower", **SITE, finding="ich", measure=name)
        for name in ("concordance", "auroc")
    }
    assert 0.5 < lower["concordance"] < 1 and (lower["auroc"] == 0.5) is pruned
