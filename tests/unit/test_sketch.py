import io

import numpy as np
import pytest
from datasketch import MinHash
from scipy.linalg import fractional_matrix_power

from mmc_exporter.detectors.gate import sketch
from mmc_exporter.detectors.gate.sketch import Gate, build_gate, compare_accepted, mean_unit

SIZE = 48


def images(count, seed, shift=0.0):
    """Embeddings as encoders give them: a large common offset, and few directions that matter."""
    spread = np.geomspace(1, 0.02, SIZE)
    return (np.random.default_rng(seed).normal(size=(count, SIZE)) * spread + 0.5 + shift).astype(np.float32)


def build(embeddings, days=None, seed=0):
    count = len(embeddings)
    days = 737_000 + np.arange(count) % 60 if days is None else days
    return build_gate(embeddings, days, np.arange(count, dtype=np.uint64), seed)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.fixture(scope="module")
def reference():
    return images(600, seed=1)


@pytest.fixture(scope="module")
def gate(reference):
    return build(reference)[0]


def test_similarities_equal_those_of_datasketch_used_one_image_at_a_time(reference, gate):
    library, new = unit(reference[gate.rows].astype(float)), unit(images(12, seed=2).astype(float))
    covariance = np.cov(library.T)
    whitening = fractional_matrix_power(covariance + 3 * np.trace(covariance) / SIZE * np.eye(SIZE), -0.5)

    def minhashes(embeddings):
        sets = gate.sketcher.sets(gate.sketcher.whiten(embeddings)).tolist()
        return MinHash.bulk([[m.to_bytes(2, "little") for m in members] for members in sets], num_perm=256, seed=0)

    known, expected = minhashes(library), []
    for image, minhash in zip(unit(new @ whitening), minhashes(new), strict=True):
        nearest = np.argsort([-minhash.jaccard(other) for other in known], kind="stable")[:50]
        expected.append(np.sort(unit(library[nearest] @ whitening) @ image)[-5:].mean())
    assert gate.similarities(new) == pytest.approx(expected, abs=1e-5)


def test_a_set_holds_128_signed_directions_so_opposite_images_share_none(gate):
    whitened = gate.sketcher.whiten(images(1, seed=3))
    (one,), (opposite,) = gate.sketcher.sets(whitened), gate.sketcher.sets(-whitened)
    assert len(set(one)) == 128
    assert set(one ^ 1) == set(opposite)


def test_about_two_in_a_hundred_new_clean_images_are_rejected_and_most_shifted_ones(gate):
    assert 0.005 < np.mean(gate.similarities(images(3000, seed=4)) < gate.threshold) < 0.04
    shift = np.where(np.arange(SIZE) % 2, 0.4, -0.4)
    assert np.mean(gate.similarities(images(200, seed=5, shift=shift)) < gate.threshold) > 0.95


def test_serial_films_of_one_stay_do_not_vouch_for_each_other():
    patients = images(120, seed=6)
    films = np.repeat(patients, 6, axis=0) + np.random.default_rng(7).normal(0, 1e-3, (720, SIZE)).astype(np.float32)
    gate, held_out = build(films, days=np.arange(720) // 12)
    assert held_out.max() < 0.999 < gate.similarities(films).min()
    assert np.mean(gate.similarities(images(1000, seed=8)) < gate.threshold) < 0.06


def test_an_image_scores_the_same_to_the_last_bit_in_any_batch(gate):
    new = images(700, seed=9)
    together = gate.similarities(new)
    assert [gate.similarities(row[None])[0] for row in new[:40]] == together[:40].tolist()
    assert np.array_equal(gate.similarities(np.asfortranarray(new[::-1]))[::-1], together)
    assert gate.similarities(new[:0]).shape == (0,)


def test_row_order_changes_nothing_even_where_the_library_is_a_sample(reference, monkeypatch):
    monkeypatch.setattr(sketch, "LIBRARY_SIZE", 200)
    days, keys = np.arange(600) % 60, np.arange(600, dtype=np.uint64) * np.uint64(2**50)
    order = np.random.default_rng(0).permutation(600)
    first, first_held_out = build_gate(reference, days, keys, seed=5)
    second, second_held_out = build_gate(reference[order], days[order], keys[order], seed=5)
    assert len(first.rows) == 200
    assert first.threshold == second.threshold
    assert np.array_equal(first_held_out[order], second_held_out)
    assert set(build_gate(reference, days, keys, seed=6)[0].rows) != set(first.rows)


def test_a_saved_gate_gives_the_same_similarities_and_refuses_other_embeddings(reference, gate):
    file = io.BytesIO()
    np.savez(file, **gate.to_arrays())
    arrays = np.load(io.BytesIO(file.getvalue()), allow_pickle=False)
    restored, new = Gate.from_arrays(arrays, reference), images(30, seed=10)
    assert (arrays["scheme"], arrays["seed"], arrays["permutations"]) == ("affine32", 0, 256)
    assert restored.threshold == gate.threshold
    assert np.array_equal(restored.similarities(new), gate.similarities(new))
    with pytest.raises(ValueError, match="not the embeddings"):
        Gate.from_arrays(arrays, reference[::-1])


def test_a_zero_vector_is_rejected_with_similarity_zero(gate):
    assert gate.similarities(np.zeros((1, SIZE), np.float32)).tolist() == [0]
    assert gate.threshold > 0


@pytest.mark.parametrize("value", [0, 0.3])
def test_a_reference_of_one_repeated_vector_accepts_that_vector(value):
    same = np.full((250, SIZE), value, np.float32)
    gate, held_out = build(same)
    assert np.isfinite(held_out).all()
    assert gate.similarities(same[:1])[0] >= gate.threshold


def test_a_reference_whose_embeddings_all_fall_on_one_day_still_calibrates(reference):
    gate, _ = build(reference, days=np.zeros(600, int))
    assert 0.002 < np.mean(gate.similarities(images(2000, seed=11)) < gate.threshold) < 0.04


def test_ks_and_cosine_match_values_worked_by_hand():
    reference_mean = mean_unit(np.array([[5.0, 0], [0, 0.1]]))
    statistic, p_value, cosine = compare_accepted(
        np.array([0.1, 0.2]), np.array([[2.0, 0], [7, 0]]), np.array([0.3, 0.4, 0.5]), reference_mean
    )
    assert reference_mean.tolist() == [0.5, 0.5]
    # Two of the ten orders of five values keep the samples wholly apart.
    assert (statistic, p_value, cosine) == pytest.approx((1, 2 / 10, 0.5**0.5))


def test_a_window_with_no_accepted_image_has_no_measures():
    with pytest.raises(ValueError, match="no accepted images"):
        compare_accepted(np.empty(0), np.empty((0, 2)), np.ones(3), np.ones(2))
