"""The method against figures worked out by hand, by SciPy and POT, and by a literal reading of the equations."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import expit
from scipy.stats import pearsonr, wasserstein_distance
from sklearn.metrics import roc_auc_score

from benchmarks.storeless import run_here
from mmc_exporter.detectors.mmc_plus import draws, univariate
from mmc_exporter.detectors.mmc_plus.calibration import ComponentCalibration, Method, calibrate
from mmc_exporter.detectors.mmc_plus.components import Component
from mmc_exporter.detectors.mmc_plus.distances import Distance
from mmc_exporter.detectors.mmc_plus.score import ScopeWindows, WindowScore, combine, score_windows
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.scope import WHOLE_SITE


def one_draw(u, v, w, ordered):
    levels, ranks = np.unique(np.concatenate([u, v, w]), return_inverse=True)
    size = len(u)
    rows = np.arange(size)[None]
    gaps = np.diff(levels, append=levels[-1]).astype(float)
    found = univariate.distances(ranks[: 2 * size], ranks[2 * size :], gaps, ordered, rows, rows + size, rows)
    return found[0][0], found[1][0]


def test_hellinger_is_as_worked_out_by_hand():
    # Shares (¾, ¼, 0) against (¼, ¼, ½): √(½ ((√¾ − ½)² + ½)) = 0.56302
    assert one_draw([0, 0, 0, 1], [3, 3, 3, 3], [0, 1, 2, 2], False) == pytest.approx((0.56302, 1), abs=1e-5)


@given(st.lists(st.tuples(*[st.floats(-1e6, 1e6) | st.integers(0, 3)] * 3), min_size=1, max_size=40))
def test_the_distance_of_numbers_is_scipys(triples):
    u, v, w = np.array(triples, float).T
    assert one_draw(u, v, w, True) == pytest.approx((wasserstein_distance(u, w), wasserstein_distance(u, v)), abs=1e-6)


def test_effect_size_pools_the_values_that_are_rare_in_both():
    assert univariate.pooled_hellinger(np.array([995, 5, 0]), np.array([995, 0, 5])) == 0


@given(st.integers(4, 200), st.data())
def test_u_and_v_are_disjoint_and_avoid_the_window(count, data):
    excluded = np.zeros(count, bool)
    excluded[data.draw(st.lists(st.integers(0, count - 1), max_size=count - 2))] = True
    size = data.draw(st.integers(1, int((~excluded).sum()) // 2))
    order = draws.permutations(np.arange(count, dtype=np.uint64), draws.salts("test", 3))
    for u, v in zip(*draws.disjoint_pairs(order, excluded, size), strict=True):
        assert len({*u, *v}) == 2 * size
        assert not excluded[[*u, *v]].any()


def test_every_image_is_as_likely_to_be_drawn():
    chosen = draws.subsets(np.arange(100, dtype=np.uint64), draws.salts("test", 4000), 25)
    assert np.bincount(chosen.ravel()) == pytest.approx(1000, abs=4.5 * math.sqrt(750))


def test_the_draws_are_the_same_in_every_release():
    # SplitMix64's first output for the seed 0, from its authors' reference code.
    assert draws.priorities(np.array([0x9E3779B97F4A7C15], np.uint64), np.zeros(1, np.uint64)) == 0xE220A8397B1DCDAF


def calibrated(name, group="metadata", importance=1.0, constant=False):
    return ComponentCalibration(
        component=Component(name=name, group=group, kind="category", constant=constant),
        typical_images=400,
        cap=400,
        mean=0.01,
        deviation=0.02,
        shuffled_mean=0.03,
        shuffled_deviation=0.01,
        importance=importance,
    )


def distance(images, mean, lower, upper, effect_size):
    return Distance(images=images, mean=mean, lower=lower, upper=upper, effect_size=effect_size)


def test_a_score_is_as_worked_out_by_hand():
    usual = [
        calibrated("a", importance=0.6),
        calibrated("b", importance=0.2),
        calibrated("c", importance=0.4, constant=True),
    ]
    usual += [calibrated("predictions", "predictions"), calibrated("appearance", "appearance")]
    whole = [
        distance(400, 0.09, 0.05, 0.41, 0.1),  # z = (0.09 − 0.01) / 0.02 = 4, from 2 to 20; weight 0.75 / 2
        distance(400, 0.01, 0.01, 0.01, 0.0),  # z = 0
        distance(400, 0.81, 0.81, 0.81, 0.9),  # z = 40; weight 0.5 / 2, so 10, which is cut to 4
        distance(100, 0.04 + 6 * math.sqrt(7e-4), 0.04, 0.04 + 8 * math.sqrt(7e-4), None),  # s = 2, z = 6
        None,
    ]
    recent = [None, None, None, distance(100, 0.44, 0.3, 0.5, None), None]  # z = (0.44 − 0.04) / 0.02
    score = combine(usual, whole, recent, WindowScore(status="scored", images=400))
    assert (score.mmc_plus, score.lower, score.upper) == pytest.approx((1.5 + 4 + 3, 0.75 + 4, 4 + 4 + 4))
    assert (score.metadata, score.predictions, score.appearance) == pytest.approx((11, 6, None))
    assert score.outlook == pytest.approx(20)
    assert [c.component for c in score.components if c.drifted] == ["c", "predictions"]


def test_a_busy_sites_unit_grows_with_its_size():
    assert ComponentCalibration(
        component=Component(name="a", group="metadata", kind="category"),
        typical_images=20_000,
        cap=5000,
        mean=0,
        deviation=0.01,
        shuffled_mean=0,
        shuffled_deviation=0.02,
    ).unit == pytest.approx(0.04)


def hellinger(a, b):
    p, q = Counter(a.tolist()), Counter(b.tolist())
    return math.sqrt(sum((math.sqrt(p[k] / len(a)) - math.sqrt(q[k] / len(b))) ** 2 for k in p | q) / 2)


def assignment(a, b):
    costs = cdist(a, b)
    return costs[linear_sum_assignment(costs)].mean()


def test_a_whole_score_equals_a_literal_reading_of_the_method():
    """Only the order of the draws is shared with the product."""
    random = np.random.default_rng(1)
    days = np.sort(random.integers(0, 100, 620))
    days = days[(days < 70) | (random.random(620) < 0.95)]
    late, count = days >= 70, len(days)
    keys = random.integers(1, 2**63, count).astype(np.uint64)
    view = (random.random(count) < 0.3 + 0.3 * late).astype(np.uint64) + 1
    age = random.normal(50 + 8 * late, 10)
    truth = (random.random((count, 2)) < 0.4).astype(np.float32)
    outputs = expit(truth + random.normal(0.5 * late[:, None], 1, (count, 2))).astype(np.float32)

    def psi(name, values, distance, window, cap):
        pool = [i for i in np.flatnonzero(~late) if i not in window]
        size, excess = min(len(window), len(pool) // 2, cap), []
        for number in range(3):
            u_rank, w_rank = (
                draws.priorities(keys, draws.salts(f"0/0/{name}/{side}", 3))[number] for side in ("reference", "window")
            )
            order = sorted(pool, key=u_rank.__getitem__)
            u, v, w = values[order[:size]], values[order[-size:]], values[sorted(window, key=w_rank.__getitem__)[:size]]
            excess.append(max(0, distance(u, w) - distance(u, v)))
        return np.array([np.mean(excess), min(excess), max(excess)])

    windows = [set(np.flatnonzero((days > end - 30) & (days <= end))) for end in range(29, 70)]
    assert min(map(len, windows)) >= 150
    typical = np.median([len(window) for window in windows])
    cap = int(((~late).sum() - typical) / 2)
    aurocs = [roc_auc_score(truth[sorted(window)].ravel(), outputs[sorted(window)].ravel()) for window in windows]
    today = set(np.flatnonzero(late))
    s = math.sqrt(typical / len(today))
    assert s > 1

    z, alpha = {}, {}
    for name, values, distance, shuffles in [
        ("view", view, hellinger, 400),
        ("age", age, wasserstein_distance, 400),
        ("predictions", outputs, assignment, 100),
    ]:
        own = [psi(name, values, distance, window, cap)[0] for window in windows]
        chance = []
        for number in range(shuffles):
            rank = draws.priorities(keys[~late], draws.salts(f"0/0/{name}/shuffle {number}", 1))[0]
            chance.append(psi(name, values, distance, set(np.argsort(rank)[: round(typical)]), cap)[0])
        eta, eta0 = np.std(own, ddof=1), np.std(chance, ddof=1)
        centre = np.mean(own) + np.mean(chance) * (s - 1)
        z[name] = (psi(name, values, distance, today, cap) - centre) / math.sqrt(
            max(eta, eta0) ** 2 + eta0**2 * (s**2 - 1)
        )
        alpha[name] = abs(pearsonr(own, aurocs)[0])
    fields = sum(np.minimum(4, alpha[n] / (alpha["view"] + alpha["age"]) / 2 * z[n]) for n in ("view", "age"))
    expected = fields + z["predictions"] / 2

    images = Images.from_columns(
        keys=keys,
        days=days,
        fields={"view": list(map(str, view)), "age": age},
        predictions=dict(zip("ab", outputs.T, strict=True)),
        labels=dict(zip("ab", truth.T, strict=True)),
    )
    method, reference = Method({"view": "category", "age": "number"}, draws=3), images.take(~late)
    calibration = calibrate(reference, 0, 69, [WHOLE_SITE], method, {}, run_here)[WHOLE_SITE]
    wanted = ScopeWindows(
        scope=WHOLE_SITE, calibration=calibration, method=method, reference=reference, images=images, days=[99]
    )
    score = score_windows([wanted], run_here)[0][99]
    assert expected[0] > 3
    assert (score.mmc_plus, score.lower, score.upper) == pytest.approx(tuple(expected), abs=0.005)
