"""Ordinary days in a hospital, from the source to the metrics."""

import math

import pytest

from tests.small import SmallSite, make_rows

OVERALL = {"scope": "overall"}


def changed(rows, first_day, per_day=14, **values):
    return rows[: first_day * per_day] + [row | values for row in rows[first_day * per_day :]]


def test_empty_and_constant_columns_leave_the_score_as_it_was(tmp_path):
    rows = make_rows(75) + make_rows(15, start=75, shifted=True)
    rows = [row | {"patient_age": None} if index % 9 == 0 else row for index, row in enumerate(rows)]
    extra = {"modality": "DX", "kvp": 120, "rows": None, "manufacturer": None, "pred_mass": None, "pred_edema": 0}
    plain = SmallSite(tmp_path / "plain", rows).catch_up()
    padded = SmallSite(tmp_path / "padded", [row | extra for row in rows]).catch_up()
    assert max(plain.scores().values()) > 10
    assert padded.scores() == pytest.approx(plain.scores(), abs=1e-3)


def test_a_renamed_exam_code_warns_and_does_not_page(tmp_path):
    site = SmallSite(tmp_path, changed(make_rows(110), 75, exam_code="NEW")).catch_up()
    assert site.metric("mmc_component_drifted", **OVERALL, component="exam_code") == 1
    assert 10 < site.metric("mmc_component_score", **OVERALL, component="exam_code") < math.inf
    assert site.metric("mmc_component_contribution", **OVERALL, component="exam_code") <= 4
    assert not site.events("drift_opened")


@pytest.mark.parametrize(("field", "before", "after"), [("modality", "DX", "CR"), ("kvp", 120, 90)])
def test_a_constant_field_that_changes_gets_a_large_finite_score(tmp_path, field, before, after):
    rows = changed(changed(make_rows(80), 0, **{field: before}), 72, **{field: after})
    site = SmallSite(tmp_path, rows).catch_up()
    assert 10 < site.metric("mmc_component_score", **OVERALL, component=field) < 100
    assert site.metric("mmc_component_drifted", **OVERALL, component=field) == 1


def test_a_field_that_goes_dark_has_no_value_and_shows_in_missing_fields(tmp_path):
    site = SmallSite(tmp_path, changed(make_rows(105), 72, patient_age=None)).catch_up()
    assert site.metric("mmc_component_has_value", **OVERALL, component="patient_age") == 0
    assert site.metric("mmc_component_score", **OVERALL, component="patient_age") is None
    assert site.metric("mmc_component_drifted", **OVERALL, component="missing_fields") == 1
    assert site.metric("mmc_plus", **OVERALL) < 10


def test_a_field_or_finding_that_starts_to_arrive_is_reported_and_not_used(tmp_path):
    site = SmallSite(tmp_path, changed(make_rows(85), 72, kvp=110, pred_mass=0.3)).catch_up()
    assert site.metric("mmc_component_unused_info", component="kvp") == 1
    assert site.metric("mmc_unused_finding_info", finding="mass") == 1
    assert site.metric("mmc_component_drifted", **OVERALL, component="missing_fields") == 1
    assert abs(site.metric("mmc_component_score", **OVERALL, component="predictions")) < 3


def test_one_mistyped_number_moves_nothing(tmp_path):
    rows = make_rows(75)
    rows = [row | {"kvp": 100 + index % 21} for index, row in enumerate(rows)]
    rows[-1]["kvp"] = 120_000
    assert SmallSite(tmp_path, rows).catch_up().metric("mmc_component_score", **OVERALL, component="kvp") < 5


def test_labels_of_one_class_give_no_auroc_for_that_finding_alone(tmp_path):
    rows = [
        row | {"pred_mass": row["pred_effusion"] / 2, "label_mass": row["label_effusion"]} for row in make_rows(102)
    ]
    site = SmallSite(tmp_path, changed(rows, 70, label_mass=0)).catch_up()
    assert site.metric("mmc_performance", **OVERALL, finding="mass", measure="auroc") is None
    assert site.metric("mmc_performance", **OVERALL, finding="effusion", measure="auroc") > 0.9


@pytest.mark.parametrize(("answer", "flag"), [(False, "mmc_results_stuck"), (None, "mmc_results_missing")])
def test_a_yes_no_model_that_breaks_is_flagged_within_a_week(tmp_path, answer, flag):
    rows = [row | {"pred_effusion": row["pred_effusion"] > 0.75} for row in make_rows(97, per_day=30)]
    assert 0.05 < sum(row["pred_effusion"] for row in rows) / len(rows) < 0.1
    site = SmallSite(tmp_path, changed(rows, 90, per_day=30, pred_effusion=answer))
    assert site.catch_up(90).metric(flag) == 0
    assert site.metric("mmc_performance", **OVERALL, finding="effusion", measure="specificity") > 0.9
    assert site.catch_up(97).metric(flag) == 1


def test_a_model_that_stops_answering_one_finding_is_flagged(tmp_path):
    rows = [row | {"pred_mass": row["pred_effusion"] / 2} for row in make_rows(77)]
    assert SmallSite(tmp_path, changed(rows, 72, pred_mass=None)).catch_up().metric("mmc_results_missing") == 1


def test_a_new_model_version_is_shown(tmp_path):
    site = SmallSite(tmp_path, changed(changed(make_rows(75), 0, model_version="1.1"), 73, model_version="1.10"))
    assert site.catch_up(73).metric("mmc_model_version_changed") == 0
    assert site.catch_up().metric("mmc_model_version_changed") == 1
    assert site.metric("mmc_model_version_info", model_version="1.10") == 1


def test_the_gate_rejects_unfamiliar_embeddings_and_counts_each_image_once(tmp_path):
    rows = make_rows(90, dimensions=32)
    site = SmallSite(tmp_path, rows, draws=2).catch_up()
    assert site.metric("mmc_sketch_rejection_reference_ratio", **OVERALL) == pytest.approx(0.02, abs=0.002)
    assert site.metric("mmc_sketch_rejections_high", **OVERALL) == 0
    assert site.metric("mmc_embedding_cosine_similarity", **OVERALL) > 0.99
    rejected = site.metric("mmc_sketch_rejections_total", **OVERALL)
    assert rejected == sum(row["verdict"] == "rejected" for row in site.table("images", None))

    site.write(rows[:-42] + [row | {"embedding": [-x for x in row["embedding"]]} for row in rows[-42:]])
    assert site.catch_up().metric("mmc_sketch_rejections_high", **OVERALL) == 1
    assert {row["verdict"] for row in site.table("images", None)[-42:]} == {"rejected"}
    assert site.metric("mmc_sketch_rejections_total", **OVERALL) == rejected
    assert site.metric("mmc_sketch_images_total", **OVERALL) == len(rows)

    site.edit("m", sketch_threshold=0.999).catch_up()
    assert site.metric("mmc_sketch_rejection_ratio", **OVERALL) == 1
