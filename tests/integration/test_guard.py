"""Nothing stored is lost without a person's word, and every refusal has a way forward."""

import random
import re
import shlex
import shutil

import psycopg
import pytest

from mmc_exporter.store import images
from mmc_exporter.store.integrity import faults
from tests.integration.test_pass import everything
from tests.small import SmallSite, day, make_rows

A_DAY = 10
WHO = ("--by", "Dr Lee", "--reason", "the mirror was rebuilt")


def rows_until(end, start=0, seed=0):
    """A site that drifts from day 72, with serial ids from 0."""
    rows = [
        row
        for index in range(start, end)
        for row in make_rows(1, A_DAY, start=index, seed=seed, shifted=index >= 72, dimensions=2)
    ]
    return [row | {"image_id": str(number)} for number, row in enumerate(rows)]


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    site = SmallSite(tmp_path_factory.mktemp("guarded"), rows_until(90), draws=1).catch_up()
    assert site.metric("mmc_drift_active", scope="overall") == 1
    return site


@pytest.fixture
def site(scored, tmp_path):
    shutil.copytree(scored.folder, tmp_path, dirs_exist_ok=True)
    return SmallSite(tmp_path, rows_until(90), draws=1)


def stored(site):
    with site.store.read() as connection:
        return images.current_rows(connection, "m", day(-5000), day(5000))


def index_of(row):
    return int(row["image_id"]) // A_DAY


def follow(site, error, option):
    """Run the command with this option that the error names."""
    [command] = re.findall(f"`mmc-exporter ([^`]*{option})`", error)
    site.command(*shlex.split(command), *WHO)
    assert f"Dr Lee ran a pass with {option}" in site.command("audit", "log")


def use_mirror(site, url):
    """Copy the site's rows into PostgreSQL, and read them from there."""
    names = list(site.rows[0])
    types = {"acquired_at": "timestamp", "embedding": "float8[]"}
    with psycopg.connect(url) as connection:
        connection.execute("DROP TABLE IF EXISTS studies")
        columns = ", ".join(f"{name} {types.get(name, 'text')}" for name in names)
        connection.execute(f"CREATE TABLE studies ({columns})")
        with connection.cursor().copy("COPY studies FROM STDIN") as copy:
            for row in site.rows:
                copy.write_row([row[name] for name in names])
    site.edit("m", source={"url": url, "table": "studies"})


@pytest.fixture(params=[pytest.param("file", marks=pytest.mark.full), "mirror"])
def write(request, site):
    def write(rows):
        site.write(rows)
        if request.param == "mirror":
            use_mirror(site, request.getfixturevalue("database_url"))

    return write


def test_stray_rows_make_no_day_due_until_the_feed_resumes(site, write):
    before, end = everything(site), site.metric("mmc_window_end_timestamp_seconds")
    strays = [site.rows[0] | {"image_id": f"x{n}", "acquired_at": f"{day(n)} 10:00:00"} for n in (100, 116, 117)]
    write(site.rows + strays)
    assert site.attempt(120).behind
    assert everything(site) == before
    assert site.metric("mmc_window_end_timestamp_seconds") == end
    assert site.metric("mmc_source_problem_rows", problem="stray_time") == 3
    assert f"to {day(89)}." in site.command("check")
    write(site.rows + make_rows(1, A_DAY, start=118, dimensions=2))
    assert max(site.catch_up(120).scores()) == 118


def test_a_stray_row_does_not_end_the_collecting_of_a_reference(tmp_path):
    rows = make_rows(40)
    site = SmallSite(tmp_path, [*rows, rows[0] | {"image_id": "x", "acquired_at": f"{day(75)} 10:00:00"}])
    assert "collecting" in site.attempt(80).summary
    assert site.metric("mmc_window_images") == 30 * 14


def test_a_purge_with_survivors_keeps_the_stored_rows_and_follows_isolated_deletions(site, write):
    before, holds = stored(site), random.Random(0)
    deleted = {"700", "750", "850"}
    rows = [row for row in rows_until(91) if int(row["image_id"]) >= 62 * A_DAY + 7 or holds.random() < 0.06]
    ancient = rows[0] | {"image_id": "old", "acquired_at": "2019-05-01 10:00:00"}
    write([ancient, *(row for row in rows if row["image_id"] not in deleted)])
    for options in ({}, {"since": day(-2000)}, {"since": day(5), "until": day(20)}, {"accept_changes": True}):
        after = stored(site.catch_up(**options))
        assert before.keys() - after.keys() == deleted
    assert max(site.scores()) == 90
    assert not site.events("confirmed")


def test_a_source_that_holds_only_days_after_the_stored_ones_is_purged(site):
    site.write(rows_until(93)[91 * A_DAY :])
    assert len(stored(site.catch_up())) == 92 * A_DAY


def test_days_deleted_on_purpose_go_once_a_person_says_so(site):
    site.write([row for row in site.rows if not 20 <= index_of(row) < 35])
    error = site.attempt(since=day(20)).error
    assert f"--since {day(20)} --accept-changes" in error
    site.command("run", "--since", day(20), "--accept-deletions")
    assert len(stored(site)) == 75 * A_DAY


def test_a_lost_day_is_kept_and_counted(site):
    before = everything(site)
    site.write([row for row in site.rows if index_of(row) != 55])
    assert everything(site.catch_up()) == before
    assert site.metric("mmc_source_problem_rows", problem="vanished_image_id") == A_DAY


@pytest.mark.parametrize(
    "loss",
    [
        None,
        pytest.param({"pred_effusion": None}, marks=pytest.mark.full),
        pytest.param({"pred_effusion": 0.01}, marks=pytest.mark.full),
    ],
)
def test_the_store_is_not_worn_away_over_many_passes(site, loss):
    before, rows, chance = stored(site), site.rows, random.Random(0)
    worn = chance.sample([row["image_id"] for row in rows if 45 <= index_of(row) < 88], 90)
    for count in range(5, 91, 5) if loss and loss["pred_effusion"] else range(4, 21, 4):
        site.write(
            [
                row | loss if row["image_id"] in worn[:count] else row
                for row in rows
                if loss or row["image_id"] not in worn[:count]
            ]
        )
        if site.attempt().error:
            break
    after = stored(site)
    changed = sum(i not in after or after[i].digest != row.digest for i, row in before.items())
    assert 0 < changed <= (0.1 * 46 * A_DAY if loss and loss["pred_effusion"] else 0.03 * 46 * A_DAY)


OTHER = rows_until(90, seed=1)


@pytest.mark.parametrize(
    "column",
    ["pred_effusion", "label_effusion", "patient_age", "embedding", "point_of_care", "acquired_at", "image_id"],
)
def test_a_rewritten_past_is_refused(site, column):
    before = everything(site)
    values = {
        "point_of_care": ["Clinic"] * len(OTHER),
        "acquired_at": [row["acquired_at"][:11] + "23:30:00" for row in OTHER],
        "image_id": [f"other{row['image_id']}" for row in OTHER],
    }.get(column, [row[column] for row in OTHER])
    site.write([row | {column: value} for row, value in zip(site.rows, values, strict=True)])
    assert ("lacks" if column == "image_id" else column) in site.attempt().error
    assert everything(site) == before


@pytest.mark.full
def test_a_rewrite_of_only_the_window_of_a_room_with_a_warning_is_refused(tmp_path):
    site = SmallSite(tmp_path, [row | {"point_of_care": None} for row in make_rows(85, 70)], draws=1)
    room = [row | {"point_of_care": "ICU"} for row in make_rows(74, 6, seed=1)]
    rest = site.rows
    site.write(rest + room)
    assert ("MMCPointOfCareSilent", "ICU") in [alert[:2] for alert in site.catch_up().alerts()]
    site.write(rest + [row | {"pred_effusion": 0.5} for row in room])
    assert "in the window of ICU" in site.attempt().error


def test_late_values_new_columns_respelling_and_a_few_corrections_are_followed(site):
    rows = rows_until(92)
    site.write(
        rows[: 90 * A_DAY] + [row | {"pred_effusion": None, "label_effusion": None} for row in rows[90 * A_DAY :]]
    )
    site.catch_up()
    rows = [row | {"kvp": 120, "view_position": row["view_position"].lower()} for row in rows]
    rows = [row | {"pred_effusion": row["pred_effusion"] * (1 + 1e-7)} for row in rows]
    for number in range(800, 880, 10):
        rows[number] |= {"pred_effusion": 0.5, "patient_age": 18}
    site.write(rows)
    after = stored(site.catch_up())
    assert [after["800"].values[name] for name in ("kvp", "patient_age", "pred_effusion")] == [120, 18, 0.5]
    assert {"pred_effusion", "label_effusion"} <= after[rows[-1]["image_id"]].values.keys()


def test_a_rewrite_that_is_right_can_be_accepted(site):
    site.write([row | {"pred_effusion": 0.25} for row in site.rows])
    follow(site, site.attempt().error, "--accept-changes")
    assert stored(site.catch_up())["800"].values["pred_effusion"] == 0.25


def test_the_stored_past_can_be_kept_against_a_rewrite_and_given_up_later(site):
    before = stored(site)
    site.write([row | {"pred_effusion": 0.25} for row in rows_until(92)])
    follow(site, site.attempt().error, "--keep-stored")
    assert stored(site.catch_up(since=day(0))).items() > before.items()
    assert max(site.scores()) == 91
    site.command("run", "--since", day(80), "--accept-changes")
    assert [stored(site.catch_up())[i].values["pred_effusion"] == 0.25 for i in ("799", "800")] == [False, True]


@pytest.mark.parametrize("option", ["--keep-stored", pytest.param("--accept-changes", marks=pytest.mark.full)])
def test_ids_that_restart_are_refused_and_both_ways_forward_keep_the_old_images(site, option):
    before, scores, untouched = stored(site), site.table(), everything(site)
    site.write(rows_until(91, start=90))  # these ids name images of long before the lookback
    error = site.attempt().error
    assert "10 ids of stored images now name images of other days" in error
    assert everything(site) == untouched
    follow(site, error, option)
    site.write(rows_until(94, start=90))
    after = stored(site.catch_up().catch_up())
    assert after.items() > before.items()
    assert len(after) == 94 * A_DAY
    assert after[f"39@{day(93)}"].day == day(93)
    assert site.table()[: len(scores)] == scores
    with site.store.read() as connection:
        assert not list(faults(connection))


def test_one_reused_id_costs_no_stored_image(site):
    rows = rows_until(91)
    site.write([*rows[:-1], rows[-1] | {"image_id": "7"}])
    after = stored(site.catch_up().catch_up())
    assert (after["7"].day, after[f"7@{day(90)}"].day, len(after)) == (day(0), day(90), 91 * A_DAY)


@pytest.mark.parametrize(
    "fields",
    [
        {"exam_code": "ignore", "patient_age": "category", "shift": "category"},
        pytest.param({"point_of_care": "ignore"}, marks=pytest.mark.full),
    ],
)
def test_a_source_that_keeps_30_days_can_change_its_fields(site, tmp_path, fields):
    before = site.table()
    site.write([row | {"shift": "night"} for row in rows_until(91)[61 * A_DAY :]])
    site.edit("m", fields=fields).command("calibrate", "--from", day(0), "--to", day(69), *WHO)
    assert site.catch_up().table()[: len(before)] == before
    assert site.metric("mmc_window_images", scope="overall") == 30 * A_DAY
    assert site.metric("mmc_drift_active", scope="overall") == 1
    watched = {row["component"] for row in site.table("components") if row["day"] == str(day(90))}
    assert watched & fields.keys() == {"patient_age"} & fields.keys()
    assert {
        row["point_of_care"] for row in site.table(scope=None) if row["day"] == str(day(90)) and row["mmc_plus"]
    } == ({""} if "point_of_care" in fields else {"", "Ward", "Emergency"})
    assert len(stored(site)) == 91 * A_DAY
    assert not site.alerts("MMCPointOfCareSilent")
    assert "missing_fields" not in [subject for _, _, subject, *_ in site.alerts()]
    assert "intact" in site.command("audit", "verify", "--day", day(90))
    site.command("explain")
    site.command("report", "--output", tmp_path / "report.html")


def test_stored_text_that_is_no_number_is_not_converted(site):
    before = stored(site)
    site.write([row | {"exam_code": "7"} for row in rows_until(92)[90 * A_DAY :]])
    site.edit("m", fields={"exam_code": "number"})
    assert "are not numbers" in site.command("calibrate", "--from", day(0), "--to", day(69), *WHO, status=1)
    assert stored(site.edit("m", fields={}).catch_up()).items() > before.items()
