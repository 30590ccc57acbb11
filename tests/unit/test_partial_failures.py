"""Part of a model fails. That is one alert, which names the part and stays open while the fault lasts."""

import numpy as np
import pytest

from mmc_exporter.detectors.answers import Answers
from mmc_exporter.detectors.stuck import Stuck
from mmc_exporter.detectors.versions import Versions
from tests.arrays import episodes, evaluate, images

REFERENCE_DAYS, ONSET, REPAIR, DAYS = 40, 45, 75, 90
MISSING, STUCK, VERSION = "MMCResultsMissing", "MMCResultsStuck", "MMCModelVersionChanged"


class Hospital:
    def __init__(self, seed, a_day=40, rooms=(0.2, 0.45, 0.35)):
        self.random = np.random.default_rng(seed)
        self.days = np.repeat(np.arange(1, DAYS + 1), a_day)
        self.rooms = self.random.choice(["ICU", "Emergency", "Ward"], len(self.days), p=rooms)
        self.outputs = {name: self.random.random(len(self.days)) for name in "ab"}
        self.versions = np.full(len(self.days), "1.4", object)
        self.faulty = (self.days >= ONSET) & (self.days < REPAIR)
        self.answer(self.some(0.02), np.nan)

    def some(self, share):
        return self.random.random(len(self.days)) < share

    def answer(self, where, value):
        for column in self.outputs.values():
            column[where] = value

    def alerts(self, kept=slice(None)):
        found = images(self.outputs, None, self.days, self.versions.tolist(), point_of_care=self.rooms.tolist())
        days = range(REFERENCE_DAYS + 1, DAYS + 1)
        return episodes(evaluate([Answers, Stuck, Versions], found.take(kept), REFERENCE_DAYS, days))


def assert_one(alerts, alert, place="", subject="", within=3, ends_within=8):
    [(name, scope, named, opened, closed)] = alerts
    assert (name, scope, named) == (alert, place, subject)
    assert ONSET <= opened < ONSET + within and REPAIR <= closed <= REPAIR + ends_within


@pytest.mark.parametrize("room", ["ICU", "Emergency"])
def test_a_model_that_is_dead_in_one_room_is_that_rooms_page(room):
    hospital = Hospital(0)
    hospital.answer(hospital.faulty & (hospital.rooms == room), np.nan)
    assert_one(hospital.alerts(), MISSING, room)


@pytest.mark.parametrize(("share", "within"), [(1, 1), (0.33, 8)])
def test_results_that_go_missing_everywhere_are_the_sites_page(share, within):
    hospital = Hospital(0)
    hospital.answer(hospital.faulty & hospital.some(share), np.nan)
    assert_one(hospital.alerts(), MISSING, within=within + 1)


def test_a_room_that_stays_dead_after_the_site_is_repaired_gets_its_own_page():
    hospital = Hospital(0)
    hospital.answer(hospital.faulty | (hospital.rooms == "ICU") & (hospital.days >= ONSET), np.nan)
    site, room = hospital.alerts()
    assert (site[1], room[1], room[4]) == ("", "ICU", None) and room[3] == site[4]


def test_a_room_that_the_model_never_served_raises_nothing():
    hospital = Hospital(0)
    hospital.answer(hospital.rooms == "ICU", np.nan)
    assert hospital.alerts() == []


def test_a_finding_for_one_view_is_missing_when_it_has_gone_and_not_when_that_view_grows_rare():
    hospital = Hospital(0)
    hospital.outputs["b"][hospital.some(np.where(hospital.faulty, 0.85, 0.4))] = np.nan
    assert hospital.alerts() == []
    hospital.outputs["b"][hospital.faulty] = np.nan
    assert_one(hospital.alerts(), MISSING, within=8)


@pytest.mark.parametrize(("servers", "within"), [(1, 1), (2, 2), (4, 4), (10, 8)])
def test_one_stuck_server_is_one_page(servers, within):
    hospital = Hospital(servers)
    hospital.answer(hospital.faulty & hospital.some(1 / servers), 0.137)
    assert_one(hospital.alerts(), STUCK, within=within, ends_within=4)


@pytest.mark.parametrize("rooms", [(0.2, 0.45, 0.35), (0.04, 0.6, 0.36)])
def test_a_stuck_server_that_serves_one_room_is_that_rooms_page(rooms):
    hospital = Hospital(0, a_day=100, rooms=rooms)
    hospital.answer(hospital.faulty & (hospital.rooms == "ICU"), 0.137)
    assert_one(hospital.alerts(), STUCK, "ICU", within=7)


def test_a_stuck_answer_that_loses_a_finding_is_not_repaired():
    hospital = Hospital(0)
    hospital.answer(hospital.faulty & hospital.some(0.25), 0.137)
    hospital.outputs["a"][(hospital.days > 60) & hospital.faulty] = np.nan
    assert_one([alert for alert in hospital.alerts() if alert[0] == STUCK], STUCK, within=4, ends_within=30)


def test_coarse_scores_that_drift_to_a_rare_value_are_not_stuck():
    hospital = Hospital(0)
    logits = hospital.random.normal(-1 + 1.6 * hospital.faulty, 1.5)
    hospital.outputs = {"a": np.round(1 / (1 + np.exp(-logits)), 1)}
    before, during = ((hospital.outputs["a"][days] == 1).mean() for days in (~hospital.faulty, hospital.faulty))
    assert before < 0.005 and during > 0.05
    assert hospital.alerts() == []


@pytest.mark.parametrize(("version", "share"), [("2.0", 0.33), ("2.0", 0.08), ("chest-net 2027b", 0.33)])
def test_a_new_version_on_some_results_is_one_warning_that_names_it(version, share):
    hospital = Hospital(0)
    hospital.versions[hospital.faulty & hospital.some(share)] = version
    assert_one(hospital.alerts(), VERSION, subject=version, within=2)


def test_stray_text_in_the_version_column_is_never_named():
    hospital = Hospital(0)
    hospital.versions[np.flatnonzero(hospital.faulty)[:10]] = "Jane Example"
    assert hospital.alerts() == []
    hospital.versions[hospital.faulty] = [f"build {number}" for number in range(hospital.faulty.sum())]
    assert_one(hospital.alerts(), VERSION, within=1)


@pytest.mark.parametrize("fault", [np.nan, 0.137, "2.0"])
def test_a_rooms_fault_does_not_end_when_its_rows_stop_coming(fault):
    hospital = Hospital(0)
    there = (hospital.days >= ONSET) & (hospital.rooms == "ICU")
    if fault == "2.0":
        hospital.versions[there] = fault
    else:
        hospital.answer(there, fault)
    [(*_, closed)] = hospital.alerts(~(there & (hospital.days > 52)))
    assert closed is None


def test_missing_results_are_not_mended_by_a_view_that_drops_their_rows():
    hospital = Hospital(0)
    unanswered = (hospital.days >= ONSET) & hospital.some(0.4)
    hospital.answer(unanswered, np.nan)
    [(*_, closed)] = hospital.alerts(~(unanswered & (hospital.days > 60)))
    assert closed is None


@pytest.mark.parametrize("share", [0.12, 0.2])
def test_a_stuck_server_that_stops_answering_is_not_repaired(share):
    hospital = Hospital(0)
    broken = hospital.faulty & hospital.some(share)
    hospital.answer(broken, 0.137)
    hospital.answer(broken & (hospital.days > 58), np.nan)
    assert_one([alert for alert in hospital.alerts() if alert[0] == STUCK], STUCK, within=6)


def test_two_views_that_take_turns_and_share_no_finding_are_not_one_stuck_run():
    hospital = Hospital(0)
    hospital.outputs = {name: hospital.random.random(len(hospital.days)) for name in "ab"}
    hospital.outputs["a"][::2] = hospital.outputs["b"][1::2] = np.nan
    assert hospital.alerts() == []
