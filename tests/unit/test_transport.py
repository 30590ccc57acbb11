import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from benchmarks.storeless import empty_the_solvers_caches
from mmc_exporter.transport import costs
from mmc_exporter.transport.simd import FLOOR
from mmc_exporter.transport.solver import ExactTransport, Transport, exact_distance


def clusters(rng, n, d, apart):
    return rng.normal(size=(n, d)) + apart * rng.normal(size=(4, d))[rng.integers(4, size=n)]


def one_outlier(rng, n, d):
    points = rng.normal(size=(n, d))
    points[rng.integers(n, size=3)] *= 1e7
    return points


ORDINARY = {
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "skewed outputs": lambda rng, n, d: 1 / (1 + np.exp(6 - 2 * rng.normal(size=(n, 1)) - rng.normal(size=(n, d)))),
    "low rank": lambda rng, n, d: rng.normal(size=(n, 3)) @ rng.normal(size=(3, d)),
    "clusters": lambda rng, n, d: clusters(rng, n, d, 3),
    "constant columns": lambda rng, n, d: np.where(np.arange(d) < d // 2 + 1, rng.normal(size=(n, d)), 7e4),
    "large offset": lambda rng, n, d: rng.normal(size=(n, d)) + 1e4,
    "tiny": lambda rng, n, d: rng.normal(size=(n, d)) * 1e-36,
    "huge": lambda rng, n, d: rng.normal(size=(n, d)) * 1e36,
}
AWKWARD = {
    "ties": lambda rng, n, d: rng.integers(4, size=(n, d)),
    "yes or no": lambda rng, n, d: rng.random((n, d)) < 0.5 / d,
    "duplicates": lambda rng, n, d: rng.normal(size=(n // 4, d))[rng.integers(n // 4, size=n)],
    "half one point": lambda rng, n, d: rng.normal(size=(n, d)) * (rng.random((n, 1)) < 0.5),
    "signed zeros": lambda rng, n, d: rng.normal(size=(n, d)) * 0.0,
    "near copies": lambda rng, n, d: clusters(rng, n, d, 1e6) / 1e6,
    "clusters far apart": lambda rng, n, d: clusters(rng, n, d, 1e3),
    "a line": lambda rng, n, d: rng.normal(size=(n, 1)) * rng.normal(size=d),
    "outliers": one_outlier,
    "saturated outputs": lambda rng, n, d: 1 / (1 + np.exp(30 - 15 * rng.normal(size=(n, d)))),
}
SHAPES = ORDINARY | AWKWARD


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with threadpool_limits(1):
        yield


def by_scipy(a, b):
    cost = cdist(a, b)
    return cost[linear_sum_assignment(cost)].mean()


def sample(shape, seed, n, d, drift=0.0):
    """A reference of 3n points and a stream of 2n, which is shifted by `drift` standard deviations."""
    points = SHAPES[shape](np.random.default_rng(seed), 5 * n, d).astype(np.float64)
    points[3 * n :] += drift * points.std(axis=0)
    points = points.astype(np.float32)
    return points[: 3 * n], points[3 * n :]


def draws(reference, window, m, count):
    orders = [np.random.default_rng(draw).permutation(len(reference)) for draw in range(count)]
    u, v = (np.array([order[start::2][:m] for order in orders]) for start in (0, 1))
    w = np.array([np.random.default_rng(draw).permutation(len(window))[:m] for draw in range(count)])
    return window, u, v, w


def assert_exact(solver, reference, window, m, count=2, checked=(0, -1)):
    arguments = _, u, v, w = draws(reference, window, m, count)
    across, within = solver.distances(*arguments)
    for draw in checked:
        assert across[draw] == pytest.approx(by_scipy(reference[u[draw]], window[w[draw]]), rel=1e-5, abs=0)
        assert within[draw] == pytest.approx(by_scipy(reference[u[draw]], reference[v[draw]]), rel=1e-5, abs=0)


@pytest.fixture(autouse=True)
def nothing_remembered():
    empty_the_solvers_caches()


@pytest.fixture
def without_pot(monkeypatch):
    monkeypatch.setattr("mmc_exporter.transport.solver.exact_distance", lambda *_: pytest.fail("the auction gave up"))


@pytest.mark.parametrize("solver", [Transport, ExactTransport])
def test_two_points_cross_over_when_that_is_shorter(solver):
    reference = np.array([[0, 0], [10, 0], [0, 1], [10, 3]], np.float32)
    window = np.array([[13, 4], [0, -2]], np.float32)
    across, within = solver(reference).distances(window, *np.array([[[0, 1]], [[2, 3]], [[0, 1]]]))
    assert across == pytest.approx([(2 + 5) / 2])
    assert within == pytest.approx([(1 + 3) / 2])


def test_counts_weigh_the_points():
    a, b = np.array([[0.0, 0], [3, 4]]), np.zeros((1, 2))
    assert exact_distance(a, b, np.array([3, 1]), np.array([4])) == pytest.approx(5 / 4)


@pytest.mark.parametrize("shape", SHAPES)
@settings(derandomize=True, deadline=None, max_examples=20, database=None)
@given(
    seed=st.integers(0, 2**32),
    m=st.sampled_from([1, 33, 50, 64, 65, 130, 200, 260]),
    d=st.sampled_from([1, 2, 3, 9, 16, 17, 96]),
    drift=st.sampled_from([0, 0.3, 5]),
    count=st.sampled_from([1, 6]),
)
def test_distances_agree_with_an_independent_solver(shape, seed, m, d, drift, count):
    reference, stream = sample(shape, seed, m, d, drift)
    assert_exact(Transport(reference), reference, stream[: m + m // 10], m, count, checked=[-1])


@pytest.mark.parametrize("shape", SHAPES)
def test_pot_agrees_with_an_independent_solver(shape):
    reference, stream = sample(shape, 0, 80, 20, 0.3)
    assert_exact(ExactTransport(reference), reference, stream, 80)


@pytest.mark.parametrize("drift", [0, 1])
@pytest.mark.parametrize(
    ("shape", "d"), [(shape, d) for shape in ORDINARY for d in (9, 14 if shape == "skewed outputs" else 1024)]
)
def test_ordinary_data_never_needs_pot(without_pot, shape, drift, d):
    reference, stream = sample(shape, 1, 250, d, drift)
    assert_exact(Transport(reference), reference, stream[:250], 250, checked=[-1])


@pytest.mark.parametrize("d", [3, 40, 1024])
@pytest.mark.parametrize("count", [1, 20])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_auction_is_never_told_a_cost_above_the_true_one(shape, count, d):
    reference, stream = sample(shape, 2, 70, d, 0.3)
    source, rows, columns = costs.Costs(reference), np.arange(70), np.arange(70, 140)
    for points in (source.reference, source.points(stream), source.points(stream * np.float32(1e-3))):
        codes = source.codes(points, rows, columns, count)[:, :70]
        bounds = FLOOR * (2.0 ** (codes >> 12) * (1 + (codes & 0xFFF) / 4096) - 1)
        assert (bounds <= cdist(points.vectors[rows], reference[columns]) / source.unit).all()


@pytest.mark.parametrize("d", [9, 48])
@pytest.mark.parametrize("shape", ["skewed outputs", "clusters", "duplicates"])
def test_a_run_of_windows_stays_exact_whatever_came_before(shape, d):
    reference, stream = sample(shape, 3, 200, d, 0.5)
    both = np.concatenate([reference, stream])
    solver = Transport(reference)
    # Into the reference's end and out of it, growing, shrinking, repeated, and far back.
    for start, n in [(300, 150), (500, 150), (520, 160), (600, 155), (605, 155), (605, 155), (600, 400), (0, 60)]:
        assert_exact(solver, reference, both[start : start + n], min(n, 200), count=20)


def test_a_key_that_comes_back_with_another_vector_counts_as_that_vector():
    reference, stream = sample("normal", 4, 100, 48)
    solver, window = Transport(reference), stream[:100]
    assert_exact(solver, reference, window, 100, count=20)
    window[::10] += 3
    assert_exact(solver, reference, window, 100, count=20)


def test_references_too_large_for_tables_give_the_same_distances(monkeypatch):
    monkeypatch.setattr(costs, "_REFERENCE_TABLE_CELLS", 0)
    monkeypatch.setattr(costs, "_WINDOW_TABLE_CELLS", 0)
    reference, stream = sample("clusters", 5, 600, 32)
    assert_exact(Transport(reference), reference, stream, 600, count=6, checked=[-1])


def test_tables_of_several_blocks_give_the_same_distances(without_pot):
    reference, stream = sample("clusters", 5, 600, 32)
    assert_exact(Transport(reference), reference, stream[:600], 600, count=6, checked=[-1])


@pytest.mark.parametrize("d", [1, 9, 48])
def test_identical_sets_are_exactly_zero_apart(d):
    points, _ = sample("normal", 6, 100, d)
    rows = np.arange(300)[None]
    across, within = Transport(np.concatenate([points, points])).distances(points[::-1], rows, rows + 300, rows)
    assert across[0] == within[0] == 0


def test_thousands_of_yes_or_no_answers_move_by_their_share():
    reference = np.zeros((10_000, 2), np.float32)
    reference[:500, 0] = reference[5000:5400, 0] = 1
    rows = np.arange(5000)[None]
    across, within = Transport(reference).distances(np.zeros((5000, 2), np.float32), rows, rows + 5000, rows)
    assert (across[0], within[0]) == pytest.approx((500 / 5000, 100 / 5000))


def test_an_output_and_its_complement_are_solved_by_sorting(without_pot, monkeypatch):
    reference, stream = (np.hstack([p, 1 - p]) for p in sample("skewed outputs", 6, 200, 1, 0.3))
    solver = Transport(reference)
    with monkeypatch.context() as patch:
        patch.setattr("mmc_exporter.transport.solver.auction", lambda *_: pytest.fail("not sorted"))
        assert_exact(solver, reference, stream, 200)
    stream[::5, 1] += 0.01  # off the line, where sorting is no longer right
    assert_exact(solver, reference, stream, 200)


def test_blank_images_in_a_window_need_no_pot(without_pot):
    reference, stream = sample("clusters", 6, 400, 256)
    stream[::4] = 0
    assert_exact(Transport(reference), reference, stream, 400, checked=[-1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("before", "after"), [("tiny", "huge"), ("huge", "tiny"), ("skewed outputs", "large offset")])
def test_a_window_on_another_scale_than_the_reference_stays_exact(before, after):
    (reference, _), (_, stream) = sample(before, 6, 200, 9), sample(after, 6, 200, 9)
    assert_exact(Transport(reference), reference, stream[:200], 200)


def test_threads_with_one_reference_get_the_results_of_one_thread():
    reference, stream = sample("clusters", 7, 200, 48)
    arguments = draws(reference, stream, 200, 20)
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: Transport(reference).distances(*arguments), range(4)))
    empty_the_solvers_caches()
    for result in results:
        np.testing.assert_allclose(result, Transport(reference).distances(*arguments), rtol=1e-5)


def test_a_vector_that_is_not_finite_is_refused():
    reference, stream = sample("normal", 8, 50, 4)
    stream[3, 1] = np.nan
    with pytest.raises(ValueError, match="finite"):
        Transport(reference).distances(*draws(reference, stream, 50, 1))


def test_pot_is_imported_only_when_needed_and_without_torch():
    script = """
import sys, numpy
from mmc_exporter.transport.solver import exact_distance
assert "ot" not in sys.modules
exact_distance(numpy.eye(2), numpy.ones((2, 2)))
assert "ot" in sys.modules and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.full
@pytest.mark.parametrize(("shape", "d"), [("skewed outputs", 9), ("clusters", 1024)])
def test_the_papers_size_agrees_with_pot(shape, d):
    reference, stream = sample(shape, 9, 4870, d, 0.3)
    solver = Transport(reference)
    solver.distances(*draws(reference, stream[:4850], 4850, 20))
    window, u, v, w = draws(reference, stream[160:5030], 4870, 20)
    expected = ExactTransport(reference).distances(window, u[:1], v[:1], w[:1])
    np.testing.assert_allclose(np.array(solver.distances(window, u, v, w))[:, :1], expected, rtol=1e-5)
