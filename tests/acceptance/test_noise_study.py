"""The second paper's experiments, with the real encoder."""

import numpy as np
import pytest

from benchmarks import noise_kinds
from benchmarks.finetune import FROZEN, class_share, fine_tune
from benchmarks.noise import ENCODER, TARGETS, Study, radiographs
from benchmarks.noise_kinds import embed, gate_for


@pytest.fixture(autouse=True)
def no_earlier_embeddings(monkeypatch, tmp_path):
    monkeypatch.setattr(noise_kinds, "CACHE", tmp_path / "embeddings")


def test_a_small_library_rejects_turned_and_speckled_radiographs_and_accepts_clean_ones(shared_data):
    paths = sorted((shared_data / "nih-images").iterdir())
    paths = [paths[i] for i in np.random.default_rng(0).permutation(len(paths))]
    measure = gate_for(embed(ENCODER, "library", radiographs(paths[:100])), seed=0)
    clean, turned, speckled = (
        measure(embed(ENCODER, "new", radiographs(paths[100:112]), *fault))
        for fault in [("clean", 0), ("turned", 90), ("speckle", 0.05)]
    )
    assert clean.rejected < 0.2 and min(turned.rejected, speckled.rejected) > 0.7
    assert clean.ks < turned.ks and clean.cosine > turned.cosine > speckled.cosine


@pytest.mark.full
def test_over_20_splits_the_gate_rejects_4_percent_of_clean_images_at_most_and_90_of_faulty_ones(shared_data):
    study = Study(shared_data)
    clean, *faulty = (study.measure(*target, sample=False).rejected for target in TARGETS)
    assert clean <= 0.04 and min(faulty) >= 0.9


@pytest.mark.full
def test_fine_tuning_on_breastmnist_parts_the_classes_and_beats_the_auroc_of_resnet_18(shared_data, tmp_path):
    report = fine_tune(shared_data, tmp_path / "model")
    # The frozen encoder reaches that AUROC too, so only the embeddings show that anything was learnt.
    assert class_share(shared_data, str(tmp_path / "model")) > 2 * class_share(shared_data, FROZEN)
    assert report["tuned"]["auroc"] > 0.901
