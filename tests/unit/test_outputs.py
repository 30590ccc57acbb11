"""MMC+ when outputs have error codes, gaps or different units, and when a number has placeholders."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from scipy.special import expit

from benchmarks.storeless import run_here
from mmc_exporter.detectors.mmc_plus.calibration import Method
from mmc_exporter.detectors.mmc_plus.first_release import fits_differently, reads_differently
from mmc_exporter.detectors.mmc_plus.score import ScopeWindows, score_windows
from mmc_exporter.detectors.reference import calibrate_reference
from mmc_exporter.domain.outputs import Output
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.explain.differences import differences
from tests.arrays import images

DAYS = np.repeat(np.arange(1, 91), 12)
LATE = DAYS > 60
RANDOM = np.random.default_rng(0)
SIGNS = RANDOM.normal(size=len(DAYS))
A, B = (SIGNS + RANDOM.normal(-1, 1, len(DAYS)) for _ in range(2))
EXPOSURE = RANDOM.normal(2500, 300, len(DAYS)).round()
CHANCE = RANDOM.random((2, len(DAYS)))


class Site:
    """Calibrated on the first 60 days. The last 30 can then be scored with other values."""

    def __init__(self, outputs=None, ranges=None, **numbers):
        declared = {name: Output(finding=name, range=ends) for name, ends in (ranges or {}).items()}
        method = Method(dict.fromkeys(numbers, "number"), draws=2, outputs=declared)
        first = images(outputs, days=DAYS, **numbers).take(~LATE)
        self.reference = calibrate_reference(first, *map(date.fromordinal, (1, 60)), WHOLE_SITE, method, run_here)
        self.calibration = self.reference.calibration_of(WHOLE_SITE)

    def window(self, outputs=None, **numbers):
        return self.reference.screened(images(outputs, days=DAYS, **numbers).take(LATE), [WHOLE_SITE])[WHOLE_SITE]

    def components(self, outputs=None, **numbers):
        wanted = ScopeWindows(
            scope=WHOLE_SITE,
            calibration=self.calibration,
            method=self.reference.method,
            reference=self.reference.images,
            images=self.window(outputs, **numbers),
            days=[90],
        )
        return {entry.component: entry for entry in score_windows([wanted], run_here)[0][90].components}

    def z(self, **outputs):
        return self.components(outputs)["predictions"].score


def coded(values, codes, which=0):
    return np.where(CHANCE[which] < 0.05, np.resize(codes, len(values)), values)


@pytest.fixture(scope="module")
def clean():
    return Site({"a": expit(A), "b": expit(B)})


def test_codes_in_outputs_neither_hide_a_drift_nor_open_one(clean):
    drift = clean.z(a=expit(A + 2), b=expit(B))
    assert drift > 15
    dirty = Site({"a": coded(expit(A), [-999, 2]), "b": coded(expit(B), [99999999], 1)})
    assert dirty.z(a=expit(A + 2), b=expit(B)) == pytest.approx(drift, rel=0.25)
    assert clean.z(a=coded(expit(A + 2), [-1, 9999]), b=expit(B)) == pytest.approx(drift, rel=0.15)
    quiet = clean.components({"a": coded(expit(A), [-1, 9999]), "b": coded(expit(B), [2])})
    assert abs(quiet["predictions"].score) < 2
    assert quiet["missing_fields"].distance == 0


def test_one_wild_answer_that_is_no_code_moves_nothing(clean):
    wild = np.where(np.arange(len(A)) == 1000, 4321.7, expit(A))
    assert clean.z(a=wild, b=expit(B)) == pytest.approx(clean.z(a=expit(A), b=expit(B)), abs=0.7)


def test_probabilities_that_become_percentages_or_logits_are_drift(clean):
    assert min(clean.z(a=(100 * expit(A)).round(), b=expit(B)), clean.z(a=A, b=expit(B))) > 30


@pytest.mark.parametrize("share", [0.3, 0.7, 1])
def test_a_finding_that_goes_dark_is_no_drift_and_hides_none_in_the_others(clean, share):
    dark = np.where(CHANCE[0] < share, np.nan, expit(B))
    quiet = clean.components({"a": expit(A), "b": dark})
    assert abs(quiet["predictions"].score) < 3
    assert quiet["missing_fields"].distance == 0
    assert clean.z(a=expit(A + 2), b=dark) > 0.9 * clean.z(a=expit(A + 2), b=expit(B))


def test_a_finding_that_only_some_images_have_is_watched_and_so_are_the_others():
    some = np.where(CHANCE[0] < 0.4, B, np.nan)
    site = Site({"a": expit(A), "b": expit(some)})
    [outputs] = [usual for usual in site.calibration.components if usual.component.name == "predictions"]
    assert [block.component.findings for block in outputs.blocks] == [("a",), ("b",)]
    assert abs(site.z(a=expit(A), b=expit(some))) < 2
    assert abs(site.z(a=expit(A), b=expit(B))) < 2  # it is now answered on every image
    assert site.z(a=expit(A), b=expit(some + 2)) > 10
    assert site.z(a=np.where(np.isnan(some), expit(A + 3), expit(A)), b=expit(some)) > 10
    assert site.z(a=np.full(len(A), np.nan), b=np.where(CHANCE[0] < 0.05, expit(B), np.nan)) is None
    found = differences(outputs.component, site.reference.images, site.window({"a": expit(A), "b": expit(some + 2)}))
    assert found[0].name == "mean output for b"
    assert found[0].now == pytest.approx(np.nanmean(expit(some + 2)[LATE]), abs=1e-3)


def test_an_outputs_unit_does_not_matter(clean):
    in_percent = Site({"a": expit(A), "b": 100 * expit(B)}, {"b": (0, 100)})
    drift = clean.z(a=expit(A + 2), b=expit(B))
    assert in_percent.z(a=expit(A + 2), b=100 * expit(B)) == pytest.approx(drift, rel=0.01)
    small, large = (Site({"a": expit(A), "b": unit * B}).z(a=expit(A + 2), b=unit * B) for unit in (1, 1000))
    assert small == pytest.approx(large, rel=0.01)
    assert small > 15


def test_placeholders_in_a_number_neither_hide_a_change_nor_make_one_but_a_storm_of_them_shows():
    site, dirty = Site(exposure=EXPOSURE), Site(exposure=coded(EXPOSURE, [99999999, -1, 0]))
    for each in (site, dirty):
        for factor in (1.3, 2, 1000):
            assert each.components(exposure=coded(EXPOSURE * factor, [9999]))["exposure"].drifted
        for later in (EXPOSURE, coded(EXPOSURE, [9999, -1, 50000])):
            quiet = each.components(exposure=later)
            assert abs(quiet["exposure"].score) < 2
            assert quiet["missing_fields"].distance == 0
    assert site.components(exposure=np.where(CHANCE[0] < 0.6, 9999, EXPOSURE))["missing_fields"].drifted


def test_placeholders_leave_a_constant_number_constant():
    kvp = np.full(len(DAYS), 120.0)
    site = Site(kvp=coded(kvp, [999, -1]), exposure=EXPOSURE)
    assert site.calibration.component("kvp").usual == (120,)
    assert site.components(kvp=coded(kvp, [9999]), exposure=EXPOSURE)["kvp"].distance == 0
    assert site.components(kvp=np.where(CHANCE[0] < 0.05, 60, kvp), exposure=EXPOSURE)["kvp"].distance > 0.1


def test_a_few_values_in_another_unit_in_the_reference_do_not_blind_the_field():
    site = Site(exposure=np.where(CHANCE[0] < 0.03, EXPOSURE * 1000 + 7, EXPOSURE))
    assert site.components(exposure=2 * EXPOSURE)["exposure"].drifted


def test_an_old_calibration_is_outdated_only_by_what_is_now_fitted_or_read_otherwise(clean):
    assert not fits_differently(clean.reference)
    assert not reads_differently(clean.reference, images({"a": expit(A + 2), "b": expit(B)}, days=DAYS))
    for odd in (-999, np.nan, 4321.7):
        assert reads_differently(clean.reference, images({"a": np.r_[odd, expit(A[1:])], "b": expit(B)}, days=DAYS))
    ages = Site(age=EXPOSURE / 47).reference
    rounded = replace(ages.images, numbers={"age": np.floor(ages.images.numbers["age"])})
    assert (fits_differently(ages), fits_differently(replace(ages, images=rounded))) == (False, True)
