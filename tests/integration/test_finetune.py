import json
import re

import numpy as np
import pytest
import torch
import transformers
from click.testing import CliRunner
from PIL import Image
from safetensors.torch import load_file
from sklearn.metrics import roc_auc_score

from mmc_exporter.cli import main
from mmc_exporter.config import ImagesConfig
from mmc_exporter.encoders.files import read_files
from mmc_exporter.encoders.finetune import figures
from mmc_exporter.encoders.labelled import read_labelled, split_images
from mmc_exporter.errors import ExporterError
from tests.dicom_files import write_dicom
from tests.small_models import LAYERS, save_model, small_vit

QUICK = ["--epochs", "4", "--learning-rate", "3e-3"]


def stripes(upright, rng):
    pixels = np.tile([60, 180], (32, 16)) + rng.normal(0, 20, (32, 32))
    return np.clip(pixels if upright else pixels.T, 0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("stripes"), np.random.default_rng(0)
    for name in "lying", "upright":
        (folder / name).mkdir()
        for number in range(40):
            Image.fromarray(stripes(name == "upright", rng)).save(folder / name / f"smith-{number}.png")
    (folder / "lying" / ".DS_Store").write_text("x")
    (folder / "lying" / "smith.txt").write_text("notes")
    return folder


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    torch.manual_seed(0)
    model = transformers.ViTForImageClassification(transformers.ViTConfig(**LAYERS))
    return save_model(model, tmp_path_factory.mktemp("base"))


def invoke(data, base, output, *options):
    arguments = ["finetune", data, "--encoder", base, "--output", output, *QUICK, *options]
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def refusal(*arguments):
    result = invoke(*arguments)
    assert result.exit_code == 1
    return result.stderr


def run(data, base, output, *options):
    result = invoke(data, base, output, *options)
    assert result.exit_code == 0, result.output
    return result.output, json.loads((output / "finetune.json").read_text())


def test_it_learns_and_writes_an_encoder_that_separates_the_classes(folder, base, tmp_path, caplog):
    text, report = run(folder, base, tmp_path / "new" / "model")
    assert report["images"] == {"train": 56, "validation": 12, "test": 12}
    assert report["unreadable"] == {"unsupported": 1}
    assert re.search(r"Frozen +[01]\.\d{3} +[01]\.\d{3}\nFine-tuned +1.000 +1.000", text)
    assert "smith" not in text + caplog.text + json.dumps(report)
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["model"]

    config = ImagesConfig(root=folder, encoder=str(tmp_path / "new" / "model"))
    files = read_files(config, ["lying/smith-0.png", "upright/smith-0.png"], {}, embed=True)
    head = load_file(tmp_path / "new" / "model" / "head.safetensors")
    lying, upright = (file.embedding @ head["weight"].numpy()[0] + head["bias"].item() for file in files)
    assert lying < -1 and upright > 1


def test_the_encoder_learns_the_classes_and_not_only_its_head(folder, base, tmp_path):
    run(folder, base, tmp_path / "model")
    rng, names = np.random.default_rng(1), [f"{number}.png" for number in range(40)]
    for number, name in enumerate(names):
        Image.fromarray(stripes(number < 20, rng)).save(tmp_path / name)

    def distance_between_classes(encoder):
        files = read_files(ImagesConfig(root=tmp_path, encoder=str(encoder)), names, {}, embed=True)
        upright, lying = np.split(np.stack([file.embedding for file in files]), 2)
        return np.linalg.norm(upright.mean(axis=0) - lying.mean(axis=0))

    assert distance_between_classes(tmp_path / "model") > 2 * distance_between_classes(base)


def test_only_the_last_blocks_change_and_the_seed_settles_the_result(folder, base, tmp_path):
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        run(folder, base, tmp_path / name, "--blocks", 1, "--epochs", 1, "--seed", seed)
    a, b, c = ((tmp_path / name / "model.safetensors").read_bytes() for name in "abc")
    assert a == b != c
    before, after = load_file(base / "model.safetensors"), load_file(tmp_path / "a" / "model.safetensors")
    changed = [name for name, tensor in after.items() if not torch.equal(tensor, before[f"vit.{name}"])]
    assert {re.search(r"\d+", name)[0] for name in changed} == {"2"}


def test_the_test_labels_choose_nothing(folder, base, tmp_path):
    def weights(name, flip):
        rows = [
            f"{kind}/smith-{n}.png,{(kind == 'upright') != (flip and n < 8)},{'test' if n < 8 else 'train'}"
            for kind in ("lying", "upright")
            for n in range(40)
        ]
        (tmp_path / "t.csv").write_text("\n".join(["image_path,label_upright,split", *rows]))
        _, report = run(tmp_path / "t.csv", base, tmp_path / name, "--root", folder)
        return (tmp_path / name / "model.safetensors").read_bytes(), report["tuned"]["auroc"]

    (honest, honest_auroc), (flipped, flipped_auroc) = weights("a", False), weights("b", True)
    assert honest == flipped
    assert (honest_auroc, flipped_auroc) == (1, 0)


def test_dicom_files_of_one_patient_are_never_on_both_sides_of_a_split(base, tmp_path):
    rng = np.random.default_rng(0)
    for number in range(24):
        upright = number % 2
        write_dicom(tmp_path / "data" / str(upright) / str(number), stripes(upright, rng), PatientID=f"P{number // 12}")
    assert "validation set has 0 images" in refusal(tmp_path / "data", base, tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_an_existing_folder_is_left_alone(folder, base, tmp_path):
    before = (small_vit(tmp_path / "model") / "model.safetensors").read_bytes()
    assert "already exists" in refusal(folder, base, tmp_path / "model")
    assert (tmp_path / "model" / "model.safetensors").read_bytes() == before


def test_an_encoder_without_that_many_blocks_or_with_none_is_refused(folder, base, tmp_path):
    assert "has 3 blocks" in refusal(folder, base, tmp_path / "model", "--blocks", 4)
    resnet = transformers.ResNetModel(transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1]))
    assert "cannot be fine-tuned" in refusal(folder, save_model(resnet, tmp_path / "resnet"), tmp_path / "model")


def test_a_drawn_split_keeps_patients_together_and_each_class_in_proportion():
    patients = np.repeat(np.arange(100), 3)
    labels = (patients < 20).astype(np.float32)[:, None]
    splits = split_images(labels, patients.tolist(), [None] * 300, seed=0)
    assert all(len(set(splits[patients == patient])) == 1 for patient in range(100))
    for name, count in ("train", 210), ("validation", 45), ("test", 45):
        assert ((splits == name).sum(), labels[splits == name].mean()) == (count, pytest.approx(0.2))
    with pytest.raises(ExporterError, match="two splits"):
        split_images(labels[:2], ["P", "P"], ["train", "test"], seed=0)


def test_a_table_from_a_spreadsheet_reads_like_a_plain_one(tmp_path):
    rows = ["a\\1.png; Benign;7;Val", "b.png;none;8;", "c.png;;9;", "d.png;cyst;;", ";;;"]
    text = "\r\n".join(["Image Path;Label;PatientID;Split", *rows])
    (tmp_path / "t[1].csv").write_text(text, encoding="utf-8-sig")
    data = read_labelled(tmp_path / "t[1].csv")
    assert (data.outputs, data.exclusive) == (("benign", "cyst", "none"), True)
    assert data.paths == ["a\\1.png", "b.png", "d.png"]
    assert data.labels.tolist() == [[1, 0, 0], [0, 0, 1], [0, 1, 0]]
    assert (data.patients, data.splits) == (["7", "8", None], ["validation", None, None])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\nsmith.png,1", "needs rows with image_path"),
        ("image_path,label\n", "needs rows with image_path"),
        ("image_path,label\nsmith.png,1\nb.png,1", "two or more classes"),
        ("image_path,label_mass\nsmith.png,maybe", "label_mass may hold only 0, 1"),
        ("image_path,label_mass,split\nsmith.png,1,later", "only train, val or test"),
        ("image_path,label_mass\nsmith.png,1\nsmith.png,0", "more than once"),
        ("image_path,label_mass\nsmithé.png,1", "UTF-8"),
    ],
)
def test_a_bad_table_gets_a_message_that_names_no_file_in_it(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text, encoding="latin-1")
    with pytest.raises(ExporterError, match=message) as failure:
        read_labelled(tmp_path / "t.csv")
    assert "smith" not in str(failure.value).replace(str(tmp_path), "")


def test_figures_skip_unknown_labels_and_outputs_of_one_class():
    logits = np.array([[2, 1], [-1, 1], [0.5, 1], [1, -1], [9, 1]], np.float32)
    labels = np.array([[1, 1], [0, 1], [1, 1], [0, 1], [np.nan, 1]], np.float32)
    found = figures(logits, labels, exclusive=False)
    assert (found.accuracy, found.auroc) == pytest.approx((7 / 9, roc_auc_score(labels[:4, 0], logits[:4, 0])))
    assert figures(logits[:4] - 5, np.eye(2)[[0, 1, 0, 0]], exclusive=True).accuracy == 3 / 4
