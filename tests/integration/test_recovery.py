"""Drift ends when it is seen to have ended, and not when it can no longer be seen."""

import shutil

import pytest

from tests.small import REFERENCE_DAYS, SmallSite, day, during, make_rows

A_DAY, TODAY, LAST = 21, 95, 135
ROOMS = ("Emergency", "Ward", "Theatre")


def rows_with(drifts, distance):
    """Rows up to the last day, whose embeddings have moved wherever `drifts(day, room, index)`."""
    rows = []
    for index, row in enumerate(make_rows(LAST, A_DAY, dimensions=2)):
        number, room = index // A_DAY, ROOMS[index % 3]
        moved = [
            value + distance * (number >= REFERENCE_DAYS and drifts(number, room, index)) for value in row["embedding"]
        ]
        fields = {name: value for name, value in row.items() if "effusion" not in name}
        rows.append(
            fields | {"point_of_care": room, "manufacturer": "Acme" if index % 6 == 2 else "Zenith", "embedding": moved}
        )
    return rows


@pytest.fixture(scope="module")
def lives_on(tmp_path_factory):
    """Takes a site from its drift in some rooms to the last day. `edit` gives each later row, or None to lose it."""
    scored = {}

    def live(rooms, ends, edit):
        rows = rows_with(lambda number, room, _: room in rooms and (number < TODAY or not ends), 3.6 / len(rooms))
        if rooms not in scored:
            scored[rooms] = SmallSite(tmp_path_factory.mktemp("site"), rows, draws=1).catch_up(TODAY)
        later = (edit(row, index) for index, row in enumerate(rows[TODAY * A_DAY :]))
        site = SmallSite(tmp_path_factory.mktemp("copy"), rows[: TODAY * A_DAY] + list(filter(None, later)), draws=1)
        shutil.copy(scored[rooms].folder / "mmc.db", site.folder)
        return site.catch_up(LAST)

    return live


def in_august(row, index):
    return row if index % 20 < 9 else None


def without_theatre(row, index):
    return None if row["point_of_care"] == "Theatre" else row


def theatre_renamed(row, index):
    return row | {"point_of_care": row["point_of_care"].replace("Theatre", "OR 1")}


def without_embeddings(row, index):
    return row | {"embedding": None}


def without_age(row, index):
    return row | {"patient_age": None}


@pytest.mark.parametrize(
    ("rooms", "edit"),
    [(ROOMS, in_august), (ROOMS, without_theatre), (ROOMS, without_age), (("Theatre",), theatre_renamed)],
)
def test_a_true_recovery_closes_the_sites_alert_although_something_else_is_lost(lives_on, rooms, edit):
    [(*_, closed, why)] = lives_on(rooms, True, edit).alerts("MMCDriftDetected")
    assert why == "recovered" and closed <= TODAY + 31


@pytest.mark.parametrize(
    ("rooms", "edit", "because"),
    [
        (ROOMS, without_embeddings, "far fewer images now have a value for embedding"),
        (("Theatre",), without_theatre, "far fewer images now come from where it was found"),
    ],
)
def test_a_score_that_falls_because_its_cause_is_lost_closes_nothing_and_says_why(lives_on, rooms, edit, because):
    site = lives_on(rooms, False, edit)
    assert site.scores()[LAST - 1] < 8 and site.metric("mmc_drift_active", scope="overall") == 1
    assert [alert[4] for alert in site.alerts("MMCDriftDetected")] == [None]
    assert because in " ".join(site.command("explain", "--day", day(LAST - 1)).split())


def test_a_room_in_drift_that_is_renamed_stays_in_drift(lives_on):
    site = lives_on(("Theatre",), False, theatre_renamed)
    assert [(alert[1], alert[4]) for alert in site.alerts("MMCPointOfCareDrift")] == [("Theatre", None)]


@pytest.fixture(scope="module")
def faulty_scanner(tmp_path_factory):
    """A site without rooms, in drift because of a new scanner that has taken over a sixth of its images."""
    rows = during(rows_with(lambda number, room, index: index % 6 == 2, 6), range(LAST), point_of_care=None)
    rows = during(rows, range(REFERENCE_DAYS), manufacturer="Zenith")
    return SmallSite(tmp_path_factory.mktemp("site"), rows, draws=1).catch_up(TODAY)


@pytest.mark.parametrize(
    ("edit", "ends"),
    [
        (lambda row: row | {"embedding": None}, False),
        (lambda row: None, False),
        (lambda row: row | {"manufacturer": "Zenith", "embedding": [x - 6 for x in row["embedding"]]}, True),
    ],
    ids=["its embeddings are lost", "its rows are lost", "it is replaced"],
)
def test_a_scanners_drift_ends_only_when_another_does_its_work(faulty_scanner, tmp_path, edit, ends):
    before, later = faulty_scanner.rows[: TODAY * A_DAY], faulty_scanner.rows[TODAY * A_DAY :]
    later = filter(None, (edit(row) if row["manufacturer"] == "Acme" else row for row in later))
    site = SmallSite(tmp_path, [*before, *later], draws=1)
    shutil.copy(faulty_scanner.folder / "mmc.db", tmp_path)
    assert site.catch_up(LAST).scores()[LAST - 1] < 8
    assert [alert[4] is not None for alert in site.alerts("MMCDriftDetected")] == [ends]
