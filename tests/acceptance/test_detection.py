"""The monitor pages when it should, and only then."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chisquare, ks_2samp

from benchmarks.detection import rivals, tables
from benchmarks.detection.cache import Cache
from benchmarks.detection.replay import Replayer
from benchmarks.detection.streams import DEVELOPMENT, TROUBLES, Hospital
from benchmarks.detection.study import Study
from benchmarks.detection.trials import (
    Quiet,
    Trial,
    false_alarms,
    follow,
    paged,
    site_years,
    targets,
    watch,
)
from benchmarks.storeless import run_here


def test_a_small_site_is_quiet_until_an_incident_which_is_named_and_warned_of_before_it_pages():
    hospital = Hospital(7, seed=0, strength=1, quiet_days=37)
    stream = hospital.quiet()
    replayer = Replayer(stream, run_here)
    quiet = watch(replayer, stream)
    assert false_alarms([quiet]) == (0, 0)

    trials = []
    for kind in (
        "new scanner",
        "flipped photometric",
        "new model version",
        "stuck model",
        "noisy images",
        "dead field",
    ):
        stream = hospital.troubled(kind)
        trials.append(follow(replayer, replace(stream, watched=stream.watched[:12]), kind, quiet))
    assert [trial.kind for trial in trials if not trial.named] == []
    assert paged(trials) and all(trial.warned_early() for trial in paged(trials))


@pytest.mark.parametrize(("named", "met"), [(10, False), (44, False), (45, True)])
def test_the_targets_are_missed_unless_nine_incidents_in_ten_are_named(named, met):
    quiet = [Quiet("", dict.fromkeys(range(365), frozenset()), Counter(), 0)]
    first = {"MMCOutlookHigh": 2, "MMCDriftDetected": 9}
    trials = [
        Trial(site="", kind=kind, abrupt=True, first=first, named=2 if number < named else None)
        for number, kind in enumerate(list(TROUBLES) * 5)
    ]
    assert all(target.met for target in targets(quiet, trials)) == met


def test_the_original_mmcs_statistics_are_scipys():
    reference, window = (np.random.default_rng(size).poisson(1.5, size).clip(max=3) for size in (900, 200))
    assert rivals.ks(np.sort(reference), window) == pytest.approx(ks_2samp(reference, window).statistic)
    expected = np.bincount(reference) * 200 / 900
    assert 200 * rivals.chi_square(reference, window) == pytest.approx(chisquare(np.bincount(window), expected)[0])


@pytest.mark.full
def test_twenty_site_years_and_fifty_incidents_meet_the_targets(backups):
    study = Study(Cache(backups / "detection.db"))
    for hospital in DEVELOPMENT:
        study.add_hospital(hospital)
    print(tables.targets(study), tables.details(study), sep="\n")
    assert (site_years(study.quiet), len(study.trials)) == (20, 50)
    assert [target for target in targets(study.quiet, study.trials) if not target.met] == []
