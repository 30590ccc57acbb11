"""The monitor pages when it should, and only then."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chisquare, ks_2samp

from benchmarks.detection import rivals, tables
from benchmarks.detection.cache import Cache
from benchmarks.detection.monitor import Alert, Monitor
from benchmarks.detection.streams import HELD_OUT, TROUBLES, Hospital
from benchmarks.detection.study import Study
from benchmarks.detection.trials import (
    LEAST_EARLY,
    MOST_FALSE_WARNINGS,
    Quiet,
    false_alarms,
    follow,
    paged,
    site_years,
    watch,
)
from mmc_exporter.detectors.mmc_plus.distances import run_here


def test_a_small_site_is_quiet_until_an_incident_which_is_named_and_warned_of_before_it_pages():
    hospital = Hospital(7, seed=0, strength=1, quiet_days=37)
    stream = hospital.quiet()
    monitor = Monitor.measuring(stream, run_here)
    quiet = watch(monitor, stream)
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
        trials.append(follow(monitor, replace(stream, watched=stream.watched[:12]), kind, quiet))
    assert [trial.kind for trial in trials if not trial.named] == []
    assert paged(trials) and all(trial.early for trial in paged(trials))


def test_an_alert_counts_once_for_as_long_as_it_stays_open():
    page, warning = Alert("drift"), Alert("drifted", subject="kvp")
    assert false_alarms([Quiet("", {1: {warning}, 2: {warning, page}, 3: {page}, 4: {warning}}, 0)]) == (1, 2)


def test_the_original_mmcs_statistics_are_scipys():
    reference, window = (np.random.default_rng(size).poisson(1.5, size).clip(max=3) for size in (900, 200))
    assert rivals.ks(np.sort(reference), window) == pytest.approx(ks_2samp(reference, window).statistic)
    expected = np.bincount(reference) * 200 / 900
    assert 200 * rivals.chi_square(reference, window) == pytest.approx(chisquare(np.bincount(window), expected)[0])


@pytest.mark.full
def test_twenty_site_years_and_fifty_incidents_meet_the_targets(tmp_path):
    study = Study(Cache(tmp_path / "results.db"))
    for hospital in HELD_OUT:
        study.add_hospital(hospital)
    print(tables.details(study))
    years, (pages, warnings) = site_years(study.quiet), false_alarms(study.quiet)
    assert (years, pages) == (20, 0)
    assert warnings <= MOST_FALSE_WARNINGS * years
    assert {trial.kind for trial in study.trials if trial.named} == set(TROUBLES)
    assert np.mean([trial.early for trial in paged(study.trials)]) >= LEAST_EARLY
