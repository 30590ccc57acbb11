"""The real encoder, and small models of other architectures."""

import json
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pydicom
import pytest
import torch
import transformers
from PIL import Image
from pydicom import uid
from safetensors.torch import load_file, save_file

from mmc_exporter.config import ImagesConfig
from mmc_exporter.encoders import model_folder, vision_model
from mmc_exporter.encoders.files import read_files
from mmc_exporter.encoders.selection import identify
from mmc_exporter.errors import ExporterError
from mmc_exporter.inputs.pixels.decoder_pool import decode_files
from tests.dicom_files import write_dicom
from tests.small_models import LAYERS, save_model, small_vit


def embed(root, names, encoder="facebook/dinov2-small"):
    results = read_files(ImagesConfig(root=root, encoder=str(encoder)), names, {}, embed=True)
    assert [result.unreadable for result in results] == [None] * len(names)
    return np.stack([result.embedding for result in results])


def cosines(rows, other):
    return rows @ other / np.linalg.norm(rows, axis=-1) / np.linalg.norm(other)


@pytest.fixture
def picture(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32), np.uint8)
    pixels[0], pixels[1] = 0, 255  # so that the percentiles change nothing
    Image.fromarray(pixels).save(tmp_path / "a.png")
    return pixels


def radiograph(shared_data, which):
    if which == "448 px":
        return np.asarray(Image.open(min((shared_data / "nih-images").iterdir())).convert("L")) / 255
    pixels = pydicom.dcmread(shared_data / "dicom" / "RG1_J2KI.dcm").pixel_array
    return 1 - pixels / pixels.max()


@pytest.mark.parametrize("which", ["448 px", "full size"])
def test_one_picture_gives_one_embedding_however_it_is_stored(shared_data, tmp_path, which):
    values = radiograph(shared_data, which)
    ways = [
        (16, "MONOCHROME2", uid.ExplicitVRLittleEndian),
        (16, "MONOCHROME1", uid.ImplicitVRLittleEndian),
        (12, "MONOCHROME1", uid.JPEG2000Lossless),
        (12, "MONOCHROME2", uid.JPEGLSLossless),
        (8, "MONOCHROME2", uid.ExplicitVRLittleEndian),
        (8, "MONOCHROME1", uid.RLELossless),
        (8, "MONOCHROME2", uid.JPEG2000Lossless),
    ]
    for number, (bits, interpretation, syntax) in enumerate(ways):
        stored = np.rint((1 - values if interpretation == "MONOCHROME1" else values) * (2**bits - 1))
        write_dicom(
            tmp_path / str(number),
            stored.astype(np.uint8 if bits == 8 else np.uint16),
            BitsStored=bits,
            PhotometricInterpretation=interpretation,
            TransferSyntaxUID=syntax,
        )
    write_dicom(tmp_path / "inverted", np.rint(255 * values).astype(np.uint8), PhotometricInterpretation="MONOCHROME1")
    *same, inverted = embed(tmp_path, [*map(str, range(len(ways))), "inverted"])
    least = 0.998 if vision_model.best_dtype(vision_model.best_device()) == torch.bfloat16 else 0.999
    assert np.min([cosines(np.array(same), one) for one in same]) >= least
    assert cosines(inverted, same[0]) < 0.98


def test_the_default_encoder_gives_the_cls_token_that_transformers_gives(shared_data):
    folder = shared_data / "dicom"
    (file,) = decode_files(folder, ["RG1_J2KI.dcm"], {}, 224)
    path = model_folder.find_model("facebook/dinov2-small").path
    normalised = (file.picture[..., None] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.inference_mode():
        stock = transformers.AutoModel.from_pretrained(path)(torch.tensor(normalised).float().permute(2, 0, 1)[None])
    assert cosines(embed(folder, ["RG1_J2KI.dcm"])[0], stock.last_hidden_state[0, 0].numpy()) > 0.999


def test_every_image_in_the_shared_folder_and_in_pydicom_is_embedded_or_truly_refused(shared_data, tmp_path):
    encoder = str(small_vit(tmp_path / "model"))
    assert len(embed(shared_data / "dicom", [p.name for p in (shared_data / "dicom").glob("*.dcm")], encoder)) == 5

    root = Path(pydicom.__file__).parent / "data"
    paths = [p for p in root.rglob("*") if p.is_file() and (p.suffix == ".dcm" or p.read_bytes()[128:132] == b"DICM")]
    results = read_files(ImagesConfig(root=root, encoder=encoder), list(map(str, paths)), {}, embed=True)
    refused = {path: result.unreadable for path, result in zip(paths, results, strict=True) if result.unreadable}
    assert sum(result.embedding is not None for result in results) == len(paths) - len(refused) >= 100
    for path, reason in refused.items():
        if reason == "no_pixels":
            assert not pydicom.dcmread(path, force=True).get("PixelData"), path.name
    assert {path.name: reason for path, reason in refused.items() if reason != "no_pixels"} == {
        "MR_truncated.dcm": "truncated",
        "rtplan_truncated.dcm": "truncated",
        "JPEG-lossy.dcm": "unsupported",  # 12-bit lossy JPEG, without the jpeg12 extra
        "JPGExtended.dcm": "unsupported",
        "no_meta.dcm": "unsupported",  # a stray byte before the first element
        "JPEG2000-embedded-sequence-delimiter.dcm": "undecodable",  # the delimiter overwrites the codestream's size
        "badVR.dcm": "undecodable",  # its number of frames is "1A"
        "meta_missing_tsyntax.dcm": "undecodable",  # pixel data without rows or columns
        "nested_priv_SQ.dcm": "undecodable",
    }


def test_an_embedding_does_not_depend_on_the_other_files_in_the_call(shared_data):
    names = sorted(path.name for path in (shared_data / "nih-images").iterdir())[:4]
    together = embed(shared_data / "nih-images", names)
    if not torch.cuda.is_available():
        assert np.array_equal(embed(shared_data / "nih-images", names[2:3])[0], together[2])
    assert len(np.unique(together, axis=0)) == 4


def build(kind):
    if kind == "vit classifier":  # its checkpoint has no pooler
        model = transformers.ViTForImageClassification(transformers.ViTConfig(**LAYERS))
        return model, lambda x: model.vit(x).last_hidden_state[:, 0]
    if kind == "masked autoencoder":
        model = transformers.ViTMAEModel(transformers.ViTMAEConfig(**LAYERS))
        unmasked = transformers.ViTMAEModel(transformers.ViTMAEConfig(**LAYERS, mask_ratio=0.0)).eval()
        unmasked.load_state_dict(model.state_dict())
        return model, lambda x: unmasked(x).last_hidden_state[:, 0]
    if kind == "clip":
        text = {**LAYERS, "vocab_size": 9, "bos_token_id": 0, "eos_token_id": 1}
        model = transformers.CLIPModel(transformers.CLIPConfig(vision_config=LAYERS, text_config=text))
        return model, lambda x: model.vision_model(x).last_hidden_state[:, 0]
    if kind == "siglip":
        model = transformers.SiglipVisionModel(transformers.SiglipVisionConfig(**LAYERS))
        return model, lambda x: model(x).pooler_output
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])
    model = transformers.ResNetForImageClassification(config)
    return model, lambda x: model.resnet(x).pooler_output.flatten(1)


@pytest.mark.parametrize("kind", ["vit classifier", "masked autoencoder", "clip", "siglip", "resnet"])
def test_other_architectures_load_from_a_folder(tmp_path, picture, kind):
    torch.manual_seed(0)
    model, features = build(kind)
    folder = save_model(model.eval(), tmp_path / "model")
    with torch.inference_mode():
        expected = features(torch.tensor(picture / 127.5 - 1).float().expand(1, 3, 32, 32))[0].numpy()
    assert cosines(embed(tmp_path, ["a.png"], folder)[0], expected) > 0.999


def test_identity_and_embeddings_follow_the_weights_and_not_the_folder(tmp_path, picture):
    def describe(folder):
        identity = identify(ImagesConfig(root=tmp_path, encoder=str(folder)))
        return identity.weights, identity.preprocessing, embed(tmp_path, ["a.png"], folder).tolist()

    first = describe(small_vit(tmp_path / "one"))
    assert describe(small_vit(tmp_path / "copy")) == first
    weights, preprocessing, embedding = describe(small_vit(tmp_path / "one", seed=1))
    assert (weights != first[0], preprocessing == first[1], embedding != first[2]) == (True, True, True)
    (tmp_path / "copy" / "preprocessor_config.json").write_text('{"size": 32, "image_mean": [0.1, 0.1, 0.1]}')
    assert describe(tmp_path / "copy")[1] != first[1]


def test_sharded_weights_load_and_a_lost_shard_is_named(tmp_path, picture):
    whole, sharded = small_vit(tmp_path / "whole"), small_vit(tmp_path / "sharded", max_shard_size="30KB")
    assert np.array_equal(embed(tmp_path, ["a.png"], sharded), embed(tmp_path, ["a.png"], whole))
    min(sharded.glob("model-*")).unlink()
    with pytest.raises(ExporterError, match="no full set of weight files"):
        embed(tmp_path, ["a.png"], sharded)


def test_pickled_weights_are_refused(tmp_path, picture):
    folder = small_vit(tmp_path / "model")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(ExporterError, match="Pickled weights are never loaded"):
        embed(tmp_path, ["a.png"], folder)


def test_a_model_that_brings_its_own_code_is_refused_without_running_it(tmp_path, picture):
    folder = small_vit(tmp_path / "model")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    auto_map = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": auto_map}))
    with pytest.raises(ExporterError, match="own code is never run"):
        embed(tmp_path, ["a.png"], folder)
    assert not (tmp_path / "ran").exists()


def test_weights_with_a_layer_missing_are_refused_rather_than_filled_at_random(tmp_path, picture):
    file = small_vit(tmp_path / "model") / "model.safetensors"
    save_file({name: t.clone() for name, t in load_file(file).items() if ".1." not in name}, file)
    with pytest.raises(ExporterError, match="do not fill its model"):
        embed(tmp_path, ["a.png"], file.parent)


def test_cached_weights_are_used_with_no_hub_and_no_torch_and_others_fail_clearly(tmp_path, monkeypatch):
    weights = identify(ImagesConfig(root=tmp_path)).weights
    program = (
        "import sys; from mmc_exporter.config import ImagesConfig;"
        "from mmc_exporter.encoders.selection import identify;"
        "print(identify(ImagesConfig(root='.')).weights, 'torch' in sys.modules)"
    )
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == [weights, "False"]
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ExporterError, match=r"cannot be fetched.*name that folder"):
        identify(ImagesConfig(root=tmp_path, encoder="example/not-cached"))


def test_without_torch_the_message_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ExporterError, match=r"mmc-exporter\[images\]"):
        identify(ImagesConfig(root=tmp_path))
