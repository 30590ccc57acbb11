"""Real decoder processes on good, odd and damaged files."""

import errno
import io
import logging
import multiprocessing
import os
import signal
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import get_args

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from mmc_exporter.config import ImagesConfig
from mmc_exporter.domain.fields import STANDARD_FIELDS, field_named
from mmc_exporter.encoders.files import read_files
from mmc_exporter.errors import ExporterError
from mmc_exporter.inputs.pixels import decoder, decoder_pool
from mmc_exporter.inputs.pixels.decoder_pool import DecodeRequest, UnreadableReason, decode_files
from mmc_exporter.inputs.pixels.pictures import render
from tests.dicom_files import write_dicom

# Its first and last rows hold the 1st and 99th percentile, so its picture is itself.
PIXELS = np.vstack([[0] * 32, np.random.default_rng(0).integers(0, 256, (30, 32)), [255] * 32]).astype(np.uint8)
WIDE = PIXELS.astype(np.uint16)


def decode(path, size=32, fields=STANDARD_FIELDS):
    (result,) = decode_files(path.parent, [path.name], fields, size)
    assert result.unreadable in (None, *get_args(UnreadableReason))
    return result


def edit(path, **tags):
    dataset = pydicom.dcmread(path)
    for keyword, value in tags.items():
        setattr(dataset.file_meta if keyword == "TransferSyntaxUID" else dataset, keyword, value)
    dataset.save_as(path)
    return path


def reversing_lut():
    item = Dataset()
    item.add_new("LUTDescriptor", "US", [256, 100, 16])
    item.add_new("LUTData", "US", list(range(2550, -1, -10)))
    return [item]


def palette():
    tags = {f"{colour}PaletteColorLookupTableDescriptor": [256, 0, 16] for colour in ("Red", "Green", "Blue")}
    table = (np.arange(255, -1, -1) * 257).astype("<u2").tobytes()
    return tags | {name.replace("Descriptor", "Data"): table for name in tags}


WAYS = {
    "MONOCHROME1": (255 - PIXELS, {"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": "INVERSE"}),
    "12 bits with an overlay in the spare bits": (WIDE * 16, {"BitsStored": 12}),
    "signed": (PIXELS.astype(np.int16) * 8 - 1024, {"RescaleSlope": 2, "RescaleIntercept": -5}),
    "a negative slope": (255 - WIDE, {"RescaleSlope": -1, "RescaleIntercept": 0}),
    "a modality LUT": (355 - WIDE, {"ModalityLUTSequence": reversing_lut()}),
    "a narrow window": (PIXELS, {"WindowCenter": 10, "WindowWidth": 2}),
    "a palette": (255 - PIXELS, {"PhotometricInterpretation": "PALETTE COLOR", **palette()}),
    "RGB": (np.dstack([PIXELS] * 3), {}),
    "YBR": (np.dstack([PIXELS, *[np.full_like(PIXELS, 128)] * 2]), {"PhotometricInterpretation": "YBR_FULL"}),
    "the middle frame": (np.stack([PIXELS.T, PIXELS, PIXELS.T]), {"TransferSyntaxUID": uid.RLELossless}),
    "deflated": (PIXELS, {"TransferSyntaxUID": uid.DeflatedExplicitVRLittleEndian}),
    "JPEG-LS": (WIDE * 257, {"TransferSyntaxUID": uid.JPEGLSLossless}),
    "JPEG 2000": (WIDE * 4, {"TransferSyntaxUID": uid.JPEG2000Lossless, "BitsStored": 10}),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_store_a_picture_in_dicom_gives_that_picture(tmp_path, way):
    pixels, tags = WAYS[way]
    path = write_dicom(tmp_path / "a", pixels, **tags)
    if "overlay" in way:
        edit(path, PixelData=(pixels | (WIDE.T % 2 << 15)).astype("<u2").tobytes())
    assert (np.atleast_3d(decode(path).picture) == PIXELS[..., None]).all()


def test_dicom_without_preamble_or_meta_is_read(tmp_path):
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a", PIXELS, KVP=80))
    dataset.preamble = None
    del dataset.file_meta
    pydicom.dcmwrite(tmp_path / "a", dataset, implicit_vr=True, little_endian=True)
    result = decode(tmp_path / "a")
    assert np.array_equal(result.picture, PIXELS) and result.header["kvp"] == 80


@pytest.mark.parametrize("way", ["L", "RGBA", "LA", "P", "16 bits", "JPEG", "turned by EXIF"])
def test_png_and_jpeg_give_the_picture_whatever_the_file_is_called(tmp_path, way):
    image, options = Image.fromarray(PIXELS), {"format": "PNG"}
    if way == "16 bits":
        image = Image.fromarray(WIDE * 257)
    elif way == "JPEG":
        options = {"format": "JPEG", "quality": 100}
    elif way == "turned by EXIF":
        image, options["exif"] = image.rotate(180), Image.Exif()
        options["exif"][274] = 3
    else:
        image = image.convert(way)
    image.save(tmp_path / "a.dcm", **options)
    result = decode(tmp_path / "a.dcm")
    assert np.abs(np.atleast_3d(result.picture).astype(int) - PIXELS[..., None]).max() <= (2 if way == "JPEG" else 0)
    assert result.header == {"rows": 32, "columns": 32}


def test_a_large_jpeg_2000_frame_with_no_lower_resolution_is_decoded_at_full_size(tmp_path):
    pixels = np.kron(WIDE * 257, np.ones((33, 33), np.uint16))
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "JPEG2000", no_jp2=True, num_resolutions=1)
    path = write_dicom(tmp_path / "a", pixels)
    edit(path, TransferSyntaxUID=uid.JPEG2000Lossless, PixelData=encapsulate([stream.getvalue()]))
    assert np.array_equal(decode(path).picture, render(pixels, 32))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"PixelSpacing": [0.15, 0.2], "ImagerPixelSpacing": [0.3, 0.3]}, {"pixel_spacing": 0.15}),
        ({"PixelSpacing": [0, 0], "ImagerPixelSpacing": [0.3, 0.3]}, {"pixel_spacing": 0.3}),
        ({"Exposure": 3, "XRayTubeCurrentInuA": 2500}, {"exposure_uas": 3000, "xray_tube_current": 2.5}),
        ({"Exposure": 3, "ExposureInuAs": 3200, "XRayTubeCurrent": 9}, {"exposure_uas": 3200, "xray_tube_current": 9}),
        ({"KVP": 0, "Exposure": "", "PatientSex": ""}, {}),
        ({"KVP": [120, 80], "PatientAge": "018M"}, {"kvp": 120, "patient_age": 1.5}),
        ({"PatientAge": "42"}, {"patient_age": 42}),
        ({"PatientAge": "097Y"}, {"patient_age": 90}),
        ({"PatientBirthDate": "19800311", "StudyDate": "20200310"}, {"patient_age": 39}),
        ({"PatientBirthDate": "20180811", "StudyDate": "20200310"}, {"patient_age": 1.5}),
        ({"PatientAge": "045D"}, {"patient_age": 1 / 12}),
        ({"PatientAge": "999Y"}, {}),
        ({"PatientBirthDate": "19000101", "StudyDate": "20200310"}, {}),
        ({"ViewPosition": "PA ", "PatientPosition": "HFS"}, {"view_position": "PA"}),
        ({"SoftwareVersions": ["1.0", "b"], "PatientName": "Smith", "PatientID": "7"}, {"software_versions": "1.0\\b"}),
    ],
)
def test_a_header_gives_the_fields_asked_for_and_no_others(tmp_path, tags, expected):
    fields = {name: field_named(name) for name in (*STANDARD_FIELDS, "software_versions", "patient_name", "ward")}
    always = {"modality": "CR", "photometric_interpretation": "MONOCHROME2", "bits_stored": "8"}
    header = decode(write_dicom(tmp_path / "a", PIXELS, **tags), None, fields).header
    assert header == always | {"rows": 32, "columns": 32} | expected


def test_a_malformed_value_or_character_set_costs_nothing_else_and_is_never_printed(tmp_path, capfd, caplog):
    caplog.set_level(logging.DEBUG)
    path = write_dicom(tmp_path / "a", PIXELS, KVP="125.25", Manufacturer="Acme", SpecificCharacterSet="ISO_IR 100")
    path.write_bytes(path.read_bytes().replace(b"125.25", b"Smith ").replace(b"ISO_IR 100", b"ISO_IR 999"))
    caplog.clear()
    result = decode(path)
    assert result.header["manufacturer"] == "Acme" and "kvp" not in result.header
    assert np.array_equal(result.picture, PIXELS)
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")


@pytest.mark.parametrize("kind", [uid.ExplicitVRLittleEndian, uid.JPEG2000Lossless, "PNG", "JPEG"])
def test_a_file_cut_anywhere_is_refused_and_never_gives_a_cut_value(tmp_path, kind):
    if kind in ("PNG", "JPEG"):
        Image.fromarray(PIXELS).save(tmp_path / "whole", kind)
    else:
        write_dicom(tmp_path / "whole", PIXELS, TransferSyntaxUID=kind, KVP="120")
    whole = (tmp_path / "whole").read_bytes()
    cuts = [*range(0, len(whole) - 30, 11), whole.find(b"120 ") % 800 + 2]
    for cut in cuts:
        (tmp_path / str(cut)).write_bytes(whole[:cut])
    results = decode_files(tmp_path, list(map(str, cuts)), STANDARD_FIELDS, 32)
    reasons = [result.unreadable for result in results]
    # A cut exactly between two elements or chunks leaves no sign that more was to come.
    assert set(reasons) <= {"truncated", "no_pixels", "undecodable"} and reasons.count("truncated") > 0.9 * len(cuts)
    assert {result.header.get("kvp", 120) for result in results} == {120}


def test_each_bad_file_gets_its_reason_and_the_rest_are_read(tmp_path):
    root = tmp_path / "share"
    good = write_dicom(root / "sub" / "good", PIXELS)
    outside = write_dicom(tmp_path / "share-2" / "a", PIXELS)
    (root / "escape").symlink_to(outside)
    (root / "alias").symlink_to(good)
    (root / "loop").symlink_to(root / "loop")
    (root / "text").write_text("hello")
    os.mkfifo(root / "pipe")
    write_dicom(root / "report", PIXELS, PixelData=None)
    write_dicom(root / "giant", PIXELS, Rows=9000, Columns=9000)
    os.truncate(write_dicom(root / "heavy", PIXELS), 2**30 + 1)
    Image.new("1", (9000, 9000)).save(root / "giant.png")
    for name, syntax in ("garbled", uid.JPEG2000), ("video", uid.MPEG2MPML):
        edit(write_dicom(root / name, PIXELS), TransferSyntaxUID=syntax, PixelData=encapsulate([b"nonsense"]))
    expected = {
        None: ["sub/good", "sub\\good", "sub/../sub/good", str(good), "alias"],
        "missing": ["absent", "sub", "", "pipe", "loop", "text/a", "a\0b", "x" * 5000],
        "outside_root": ["../share-2/a", "..\\share-2\\a", str(outside), "escape", "../absent"],
        "unsupported": ["text", "video"],
        "no_pixels": ["report"],
        "oversized": ["giant", "giant.png", "heavy"],
        "undecodable": ["garbled"],
    }
    reasons = {path: reason for reason, paths in expected.items() for path in paths}
    results = dict(zip(reasons, decode_files(root, list(reasons), STANDARD_FIELDS, 32), strict=True))
    assert {path: result.unreadable for path, result in results.items()} == reasons
    assert all((result.picture is None) == bool(result.unreadable) for result in results.values())
    assert results["garbled"].header["modality"] == results["heavy"].header["modality"] == "CR"


def test_a_file_that_arrives_later_is_read_then(tmp_path):
    write_dicom(tmp_path / "other", PIXELS)
    assert decode(tmp_path / "late").unreadable == "missing"
    assert np.array_equal(decode(write_dicom(tmp_path / "late", PIXELS)).picture, PIXELS)


FAULTY_DECODER = """
import os, sys, time
from mmc_exporter.inputs.pixels import decoder
from mmc_exporter.inputs.pixels import formats
picture, locate = formats.dicom_picture, decoder._locate
def faulty_picture(data, size):
    if b"ABORT" in data: print("Smith", file=sys.stderr); os.abort()
    while b"SPIN" in data: pass
    if b"SLEEP" in data: time.sleep(60)
    return picture(data, size)
formats.dicom_picture = faulty_picture
decoder._locate = lambda root, name: time.sleep(60) if name == "stuck" else locate(root, name)
decoder.serve(decoder.Connection(int(sys.argv[1])))
"""


@pytest.fixture
def faulty_decoders(monkeypatch):
    decoder_pool.stop_decoders()
    monkeypatch.setattr(decoder_pool, "_PROGRAM", ["-c", FAULTY_DECODER])
    yield
    decoder_pool.stop_decoders()


def test_a_file_that_crashes_or_spins_the_decoder_marks_only_itself(tmp_path, faulty_decoders, monkeypatch, capfd):
    monkeypatch.setattr(decoder_pool, "CPU_SECONDS", 0.5)
    names = ["good", "ABORT", "good", "SPIN", "good"]
    for name in names:
        write_dicom(tmp_path / name, PIXELS, Manufacturer=name)
    results = decode_files(tmp_path, names, STANDARD_FIELDS, 32)
    assert [result.unreadable for result in results] == [None, "crashed", None, "timed_out", None]
    assert [result.header["manufacturer"] for result in results] == names
    assert capfd.readouterr().err == ""


def test_a_silent_decoder_is_the_files_fault_and_a_silent_share_is_an_outage(tmp_path, faulty_decoders, monkeypatch):
    def impatiently(path):
        decode(write_dicom(tmp_path / "good", PIXELS))  # starts a decoder at the usual patience
        with monkeypatch.context() as patch:
            patch.setattr(decoder_pool, "WAIT_SECONDS", 1.5)
            return decode(path)

    assert impatiently(write_dicom(tmp_path / "a", PIXELS, Manufacturer="SLEEP")).unreadable == "timed_out"
    with pytest.raises(ExporterError, match="gave no answer"):
        impatiently(tmp_path / "stuck")


def test_a_decoder_that_cannot_start_is_an_outage_and_no_files_fault(tmp_path, faulty_decoders, monkeypatch):
    monkeypatch.setattr(decoder_pool, "_PROGRAM", ["-c", "raise ImportError"])
    with pytest.raises(ExporterError, match="decoder does not start"):
        decode(write_dicom(tmp_path / "a", PIXELS))


def test_decoders_are_reused_and_one_that_was_killed_costs_no_file(tmp_path):
    path = write_dicom(tmp_path / "a", PIXELS)
    decode(path)
    process = decoder_pool._idle[-1].process
    decode(path)
    assert decoder_pool._idle[-1].process is process
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert np.array_equal(decode(path).picture, PIXELS)


@pytest.mark.parametrize(("folder", "message"), [("", "is empty"), ("absent", "No such file")])
def test_an_unmounted_share_is_an_outage(tmp_path, folder, message):
    with pytest.raises(ExporterError, match=message) as failure:
        decode(tmp_path / folder / "smith.dcm")
    assert "smith" not in str(failure.value)


@pytest.mark.parametrize("number", [errno.EIO, errno.ESTALE, errno.EACCES])
def test_a_read_error_inside_a_header_is_an_outage_unless_it_is_about_that_file(tmp_path, monkeypatch, number):
    class Failing(io.FileIO):
        def readinto(self, buffer):
            if self.tell():
                raise OSError(number, "failed", self.name)
            return super().readinto(buffer)

    write_dicom(tmp_path / "smith", PIXELS, ImageComments="x" * 10_000, TextValue="x" * 300_000)
    monkeypatch.setattr(decoder.io, "FileIO", Failing)
    (reply,) = decoder.replies(DecodeRequest(root=tmp_path, path="smith", fields={}, size=32, cpu_seconds=60))
    if number == errno.EACCES:
        assert reply.unreadable == "forbidden"
    else:
        assert isinstance(reply, ExporterError) and os.strerror(number) in str(reply) and "smith" not in str(reply)


def read_headers_as_a_daemon(root):
    multiprocessing.current_process().daemon = True  # as in a Dask worker
    results = read_files(ImagesConfig(root=root, encoder="none"), ["a", "b"], {"kvp": field_named("kvp")}, embed=True)
    return results, "torch" in sys.modules


def test_encoder_none_reads_headers_without_torch_even_in_a_daemon_process(tmp_path):
    write_dicom(tmp_path / "a", PIXELS, KVP=70)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        results, has_torch = pool.submit(read_headers_as_a_daemon, tmp_path).result()
    assert [(r.header, r.embedding, r.unreadable) for r in results] == [
        ({"kvp": 70}, None, None),
        ({}, None, "missing"),
    ]
    assert not has_torch


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.RLELossless, uid.JPEGLSLossless])
def test_random_damage_to_a_file_is_never_an_outage(tmp_path, syntax):
    whole = np.fromfile(write_dicom(tmp_path / "whole", PIXELS, TransferSyntaxUID=syntax, KVP=80), np.uint8)
    rng = np.random.default_rng(0)
    for number in range(60):
        damaged = whole.copy()
        damaged[rng.integers(128, 700, 3)] = rng.integers(0, 256, 3)
        damaged.tofile(tmp_path / str(number))
    results = decode_files(tmp_path, list(map(str, range(60))), STANDARD_FIELDS, 32)
    assert all((result.unreadable in get_args(UnreadableReason)) != (result.picture is not None) for result in results)
    assert 0 < sum(result.picture is None for result in results) < 60
