from dataclasses import replace
from datetime import date, timedelta
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from scipy.stats import chi2_contingency, ks_2samp, ttest_ind
from sklearn.metrics import roc_auc_score

from mmc_exporter.demo.exams import FINDINGS
from mmc_exporter.demo.hospital import REFERENCE_DAYS, SimulatedSite, demo_site, simulate
from mmc_exporter.demo.incidents import CAUSES, POINTS_OF_CARE, Incident
from mmc_exporter.domain.fields import STANDARD_FIELDS, field_named

SITE = SimulatedSite(first_day=date(2024, 1, 1), days=28, images_per_day=200, dimensions=16, seed=3)


@cache
def rows(*incidents, site=SITE, **changes):
    return pa.concat_tables(simulate(replace(site, incidents=site.incidents + incidents, **changes)))


def day_index(table):
    days = table["acquired_at"].to_numpy().astype("datetime64[D]")
    return (days - days[0]).astype(int)


def at(table, point_of_care):
    return table.filter(pc.field("point_of_care") == point_of_care)


def judged(table, finding):
    pair = table.select([f"label_{finding}", f"pred_{finding}"]).drop_null()
    return pair[0].to_numpy(), pair[1].to_numpy()


def values(table, component):
    """One row for each image that has the component."""
    if component == "appearance":
        return np.stack(table["embedding"].to_numpy())
    if component == "predictions":
        return np.column_stack(table.select([f"pred_{name}" for name in FINDINGS]).drop_null().columns)
    if component == "missing_fields":
        return table["kvp"].is_null().to_numpy() + 2 * table["pred_edema"].is_null().to_numpy()
    return table[component].drop_null().to_numpy()


def differs(first, second, component):
    a, b = values(first, component), values(second, component)
    if a.ndim == 2:
        return ttest_ind(a, b, equal_var=False).pvalue.min() < 1e-6
    if field_named(component).kind == "number":
        return ks_2samp(a, b).pvalue < 1e-6
    return chi2_contingency([[np.sum(x == value) for value in {*a, *b}] for x in (a, b)]).pvalue < 1e-6


def test_rows_have_every_column_of_a_source_and_unique_ids():
    table = rows()
    per_finding = {f"{prefix}_{name}" for prefix in ("pred", "label") for name in FINDINGS}
    others = {"image_id", "acquired_at", "model_version", "embedding"}
    assert set(table.column_names) == {*STANDARD_FIELDS, *per_finding, *others}
    assert len(per_finding) == 18
    assert table["embedding"].type == pa.list_(pa.float32())
    assert values(table, "appearance").shape == (len(table), 16)
    assert len(table["image_id"].unique()) == len(table) == pytest.approx(28 * 200, rel=0.04)
    assert "embedding" not in rows(dimensions=0).column_names


def test_tables_hold_whole_days_in_order_and_stay_small():
    tables = list(simulate(replace(SITE, images_per_day=1000, dimensions=0)))
    days = [table["acquired_at"].to_numpy().astype("datetime64[D]") for table in tables]
    assert len(tables) > 2
    assert max(map(len, tables)) < 10_000
    assert sum(len(set(chunk)) for chunk in days) == 28
    assert (np.diff(np.concatenate(days)) >= np.timedelta64(0)).all()


def test_a_day_depends_on_the_seed_and_not_on_the_date_or_the_length_of_the_run():
    steady = [name for name in rows().column_names if name != "acquired_at" and not name.startswith("label_")]
    longer = rows(days=60, first_day=date(2031, 5, 7))
    assert longer.slice(0, len(rows())).select(steady).equals(rows().select(steady))
    assert rows(seed=4)["kvp"][:100] != rows()["kvp"][:100]


def test_an_incident_leaves_other_days_and_other_points_of_care_exactly_as_they_were():
    def split(table):
        days = day_index(table)
        inside = (days >= 10) & (days < 15) & (table["point_of_care"].to_numpy() == "Emergency")
        return table.filter(inside), table.filter(~inside)

    hit, rest = split(rows(Incident("case_mix", 10, 15, point_of_care="Emergency")))
    assert rest.equals(split(rows())[1])
    assert differs(hit, split(rows())[0], "view_position")


@pytest.mark.parametrize("kind", [kind for kind, causes in CAUSES.items() if causes])
def test_an_incident_moves_each_of_its_causes_and_chance_does_not(kind):
    changed = rows(Incident(kind, 0, point_of_care="Emergency" if kind == "closure" else None, strength=0.8))
    for component in CAUSES[kind]:
        if (kind, component) != ("dead_field", "kvp"):  # those that are left read as before
            assert differs(changed, rows(seed=4), component), component
        assert not differs(rows(), rows(seed=4), component), component


@pytest.mark.parametrize(
    ("kind", "prefixes"),
    [
        ("renamed_exam_code", ("exam_code",)),
        ("dead_field", ("kvp",)),
        ("stuck_model", ("pred_",)),
        ("new_model_version", ("pred_", "model_version")),
        ("no_results", ("pred_", "model_version")),
        ("noisy_images", ("pred_", "embedding")),
    ],
)
def test_an_incident_changes_nothing_that_it_does_not_cause(kind, prefixes):
    changed = rows(Incident(kind, 0))
    for name in changed.column_names:
        assert changed[name].equals(rows()[name]) != name.startswith(prefixes), name


def test_a_ramp_reaches_its_strength_on_its_last_day():
    table = rows(Incident("dead_field", 4, ramp_days=10))
    share = np.bincount(day_index(table), table["kvp"].is_null().to_numpy()) / np.bincount(day_index(table))
    assert share[:4].max() == 0
    assert share[8] == pytest.approx(0.5, abs=0.1)
    assert share[12] < share[13] == share[-1] == 1


def test_volume_is_a_factor_and_a_closed_site_has_no_rows():
    assert len(rows(Incident("volume", 0, strength=0.2))) == pytest.approx(28 * 40, rel=0.1)
    assert len(rows(Incident("closure", 0))) == 0


def test_an_incident_at_an_unknown_place_is_refused():
    with pytest.raises(ValueError, match="'ER' is not a point of care"):
        Incident("closure", 0, point_of_care="ER")


def test_weekends_are_quiet_and_winters_are_busy():
    outpatients = np.bincount(day_index(at(rows(), "Outpatient"))).reshape(4, 7)
    assert outpatients[:, 5:].max() < outpatients[:, :5].min() / 2
    quarters = np.bincount((day_index(rows(days=364, images_per_day=50, seasons=1, dimensions=0)) + 45) // 91)
    assert 1.1 < quarters[1] / quarters[3] < 1.3


@pytest.mark.parametrize("finding", FINDINGS)
def test_the_model_is_good_and_calibrated_until_the_images_change(finding):
    labels, outputs = judged(rows(days=60), finding)
    assert 0.8 < roc_auc_score(labels, outputs) < 0.92
    for half in (outputs < 0.3, outputs >= 0.3):
        assert outputs[half].mean() == pytest.approx(labels[half].mean(), abs=0.06)
    noisy = judged(rows(Incident("noisy_images", 0), days=60), finding)
    assert roc_auc_score(*noisy) < roc_auc_score(labels, outputs) - 0.03


def test_labels_are_partial_and_sparse_in_the_last_days():
    labelled, days = rows()["label_edema"].is_valid().to_numpy(), day_index(rows())
    assert labelled[days < 10].mean() == pytest.approx(0.8, abs=0.04)
    assert labelled[days == 27].mean() < 0.3


def test_the_small_demo_can_score_every_point_of_care_but_the_closed_one():
    site = demo_site("small", date(2026, 3, 1))
    table = rows(site=site)
    assert pc.max(table["acquired_at"]).as_py().date() == date(2026, 3, 1)
    for name in POINTS_OF_CARE:
        daily = np.bincount(day_index(table)[table["point_of_care"].to_numpy() == name], minlength=site.days)
        scored = np.convolve(daily, np.ones(30), "valid") >= 150
        assert scored[:REFERENCE_DAYS].all() and scored[-5:].all()
        assert scored.all() == (name != "Operating Room")


def test_the_paper_demo_has_the_size_of_the_papers_study():
    site = demo_site("paper", date(2026, 3, 1))
    days = day_index(rows(site=site, dimensions=0))
    assert (np.sum(days < REFERENCE_DAYS), np.sum(days >= REFERENCE_DAYS)) == (14_936, 78_181)
    assert site.first_day + timedelta(REFERENCE_DAYS + 547) == date(2026, 3, 1)
    assert site.dimensions == 1024
