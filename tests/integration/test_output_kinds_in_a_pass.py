"""From `check`'s lines to a working monitor, and editing `outputs` afterwards."""

import csv
import io
import textwrap

import numpy as np
import pytest
import yaml

from tests.small import SmallSite, day

SETTINGS = {"draws": 2, "window_days": 10, "lookback_days": 5, "reference": {"from": day(0), "to": day(39)}}
WHY = ("--by", "Ann", "--reason", "outputs")


def rows_of(days, names="ABCD", shifted_from=999, labelled=True):
    random, rows = np.random.default_rng(0), []
    for index in range(days):
        for number in range(20):
            grade, months = random.choice(4, p=[0.4, 0.3, 0.2, 0.1]), random.normal(120, 30)
            row = {"image_id": f"{index}.{number}", "acquired_at": f"{day(index)} {number:02}:00"}
            row |= {"pred_density": names[3 if index >= shifted_from and number % 2 else grade]}
            row |= {"pred_bone_age": f"{months:.1f}".replace(".", ",")}
            rows.append(row | ({"label_density": names[grade], "label_bone_age": round(months)} if labelled else {}))
    return rows


def printed_outputs(shown):
    lines = shown[shown.index("    outputs:") :].split("\n\n")[0]
    return yaml.safe_load(textwrap.dedent(lines))["outputs"]


def density_labels(site):
    rows = csv.DictReader(io.StringIO(site.command("export", "labels")))
    return {row["image_id"]: row["label"] for row in rows if row["finding"] == "density"}


def test_the_lines_that_check_prints_make_a_monitor_that_explains_a_class(tmp_path):
    site = SmallSite(tmp_path, rows_of(52, shifted_from=42), **SETTINGS)
    assert "`mmc-exporter check` prints the lines to add" in site.attempt().error
    outputs = printed_outputs(site.command("check", status=1))
    assert outputs == {
        "bone_age": {"type": "number"},
        "density": {"type": "class", "values": ["A", "B", "C", "D"], "ordered": True},
    }
    site.edit("m", outputs=outputs)
    assert "outputs:" not in site.command("check")
    assert site.catch_up().alerts("MMCDriftDetected")
    assert "predictions: density D 10% → 50%, density C 24% → under 6%" in site.command("explain")


def test_numbered_classes_are_never_silently_read_as_a_score(tmp_path, caplog):
    rows = [{k: v for k, v in row.items() if "bone_age" not in k} for row in rows_of(40, names="0123")]
    site = SmallSite(tmp_path, rows, **SETTINGS)
    assert "label_density: these are labels of a class, so its 0 and 1 do not mean" in site.attempt().error
    site.write([row | {"label_density": None} for row in rows])
    site.catch_up()
    assert "pred_density has classes that `outputs` does not declare" in caplog.text


@pytest.mark.full
def test_a_column_that_was_stored_as_a_score_becomes_a_class_although_the_source_is_purged(tmp_path):
    rows = rows_of(54, names="1234", labelled=False)
    site = SmallSite(tmp_path, rows[: 50 * 20], **SETTINGS).catch_up()
    before, outputs = site.scores(), printed_outputs(site.command("check"))
    site.edit("m", outputs=outputs).write(rows[20 * 20 :])
    assert "outputs changed since calibration 1" in site.attempt().error
    site.command("calibrate", "--from", day(0), "--to", day(39), *WHY)
    after = site.catch_up().scores()
    assert before.items() < after.items()
    declared = SmallSite(tmp_path / "declared from the start", rows, outputs=outputs, **SETTINGS).catch_up().scores()
    assert [after[index] for index in range(50, 54)] == pytest.approx([declared[index] for index in range(50, 54)])
    site.command("audit", "verify", "--day", day(49))


@pytest.mark.parametrize("restored", [False, pytest.param(True, marks=pytest.mark.full)])
def test_stored_classes_keep_their_names_through_any_edit(tmp_path, restored):
    def declare(values):
        return {"density": {"type": "class", "values": list(values)}, "bone_age": {"type": "number"}}

    rows = rows_of(62)
    site = SmallSite(tmp_path, rows[: 60 * 20], outputs=declare("ABCD"), **SETTINGS).catch_up()
    labels = density_labels(site)
    assert labels == {row["image_id"]: row["label_density"] for row in site.rows}

    site.edit("m", outputs=declare("WXYZ"))
    assert "cannot be read" in site.command("calibrate", "--from", day(20), "--to", day(59), *WHY, status=1)
    site.edit("m", outputs=declare("EDCB"))  # a calibration that fails, but only after the rows have been converted
    site.command("calibrate", "--from", day(58), "--to", day(59), *WHY, status=1)
    assert density_labels(site) == {image_id: label for image_id, label in labels.items() if label != "A"}

    site.edit("m", outputs=declare("ABCD" if restored else "DCBA"))
    if not restored:
        site.command("calibrate", "--from", day(20), "--to", day(59), *WHY)
    assert density_labels(site.catch_up()) == labels
    site.write(rows)
    assert site.catch_up().alerts() == []
