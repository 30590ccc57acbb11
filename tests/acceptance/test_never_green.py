"""Whatever information a site in trouble loses, no alert closes, its verdict does not improve, and no image is lost."""

import shutil
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from mmc_exporter.domain.verdict import VerdictLevel
from mmc_exporter.explain.verdict import verdict_on
from mmc_exporter.store import images
from mmc_exporter.store.status import model_status
from tests.small import REFERENCE_DAYS, SmallSite, day, make_rows

A_DAY, ONSET, TODAY, LAST = 18, REFERENCE_DAYS, 104, 146
FOLLOWED_SHARE = 0.03  # of the images, which a pass takes for isolated deletions
ROOMS = ("Emergency", "Ward", "Emergency", "Ward", "ICU", "Ward")  # the ICU is too small for a score of its own
COLUMNS = ("pred_effusion", "pred_mass", "label_effusion", "embedding", "point_of_care", "view_position", "patient_age")


def hospital(trouble):
    """Rows up to the last day. The trouble begins after the reference, and never ends."""
    calm, ill = (make_rows(LAST, A_DAY, shifted=shifted, dimensions=3) for shifted in (False, True))
    random, rows = np.random.default_rng(0), []
    for index, (row, shifted) in enumerate(zip(calm, ill, strict=True)):
        room = ROOMS[index % len(ROOMS)]
        row |= {"point_of_care": room, "pred_mass": round(random.random(), 4), "model_version": "1.4"}
        if index >= ONSET * A_DAY:
            row |= trouble(row, shifted, random)
        rows.append(row)
    return rows


def other_patients(row, shifted, random):
    return shifted | {"point_of_care": row["point_of_care"]} if random.random() < 0.3 else {}


def other_pictures(row, shifted, random):
    return {"embedding": [value + 0.55 for value in row["embedding"]]}


def one_finding_wrong(row, shifted, random):
    return {"pred_effusion": round(1 - row["pred_effusion"], 4)}


def small_room_only(row, shifted, random):
    return {"embedding": [value + 3 for value in row["embedding"]]} if row["point_of_care"] == "ICU" else {}


def broken_in_parts(row, shifted, random):
    if row["point_of_care"] == "ICU":
        return {"pred_effusion": None, "pred_mass": None}
    stuck = {"pred_effusion": 0.137, "pred_mass": 0.5} if random.random() < 0.3 else {}
    return other_pictures(row, shifted, random) | stuck | {"model_version": random.choice(["1.4", "2.0"]).item()}


TROUBLES = (other_patients, other_pictures, one_finding_wrong, small_room_only, broken_in_parts)


@dataclass(frozen=True)
class Mishap:
    """From one day to another, some of the rows lose one column, or are lost."""

    first: int
    days: int
    share: float
    room: str | None
    column: str | None

    def befall(self, rows):
        random = np.random.default_rng(self.first)
        first, last = str(day(self.first)), str(day(self.first + self.days))
        for row in rows:
            hit = first <= row["acquired_at"] < last and self.room in (None, row["point_of_care"])
            if not hit or random.random() >= self.share:
                yield row
            elif self.column:
                yield row | {self.column: None}


mishaps = st.lists(
    st.builds(
        Mishap,
        first=st.sampled_from([TODAY, TODAY, TODAY + 9, TODAY - 25, 0]),
        days=st.sampled_from([LAST, LAST, 20, 3]),
        share=st.sampled_from([1, 1, 0.9, 0.6, 0.3]),
        room=st.sampled_from([None, None, *sorted(set(ROOMS))]),
        column=st.sampled_from([None, None, None, *COLUMNS]),
    ),
    min_size=1,
    max_size=3,
)


@pytest.fixture(scope="module")
def in_trouble(tmp_path_factory):
    """Makes a copy of a site that has been scored up to today. Also gives its alerts that last if nothing is lost."""

    def copy(site):
        twin = SmallSite(tmp_path_factory.mktemp("copy"), site.rows, draws=1)
        shutil.copy(site.folder / "mmc.db", twin.folder)
        return twin

    @cache
    def scored(trouble):
        site = SmallSite(tmp_path_factory.mktemp("site"), hospital(trouble), draws=1).catch_up(TODAY)
        return site, never_closed(site) & never_closed(copy(site).catch_up(LAST))

    return lambda trouble: (copy(scored(trouble)[0]), scored(trouble)[1])


def never_closed(site):
    """The open alerts, but for those that have closed since today and opened again."""
    alerts = site.alerts()
    return {a[:3] for a in alerts if a[4] is None} - {a[:3] for a in alerts if a[4] and a[4] >= TODAY}


def standing(site):
    """The verdict's rank, with the worst first, and the stored images' ids."""
    with site.store.read() as connection:
        verdict = verdict_on(model_status(connection, site.config, "m").evaluation)
        return list(VerdictLevel).index(verdict.level), set(images.current_rows(connection, "m", day(0), day(LAST)))


def live_through(site, lasting, mishaps):
    rows = site.rows
    for mishap in mishaps:
        rows = list(mishap.befall(rows))
    site.write(rows)
    verdict, stored = standing(site)
    assert "MMCDriftDetected" in {alert[0] for alert in lasting}
    for today in (TODAY + 12, LAST):
        site.attempt(today)  # a refusal is as good an ending as any
        verdict_now, stored_now = standing(site)
        assert lasting <= never_closed(site)
        assert verdict_now <= verdict
        assert len(stored - stored_now) <= FOLLOWED_SHARE * len(stored)


@settings(max_examples=6, phases=[Phase.generate])  # to shrink a failure would take minutes
@given(mishaps)
def test_a_few_mishaps(in_trouble, mishaps):
    live_through(*in_trouble(other_patients), mishaps)


@pytest.mark.full
@settings(max_examples=100, phases=[Phase.generate])
@given(st.sampled_from(TROUBLES), mishaps)
def test_many_mishaps(in_trouble, trouble, mishaps):
    live_through(*in_trouble(trouble), mishaps)
