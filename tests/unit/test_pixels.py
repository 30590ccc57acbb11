import io

import numpy as np
import pytest
from PIL import Image

from mmc_exporter.inputs.pixels.pictures import render


def chest(side):
    """Smooth shading with a sharp-edged marker in a corner."""
    rows, columns = np.mgrid[:side, :side] / side
    pixels = 1000 + 2000 * rows + 300 * np.sin(9 * columns)
    pixels[: side // 8, : side // 8] = 3300
    return pixels


def test_the_1st_to_99th_percentile_spans_the_8_bits():
    pixels = np.arange(10_000).reshape(100, 100)
    expected = np.clip((pixels - 99.99) / (9899.01 - 99.99), 0, 1) * 255
    assert np.abs(render(pixels, 100) - expected).max() <= 0.501
    assert np.abs(render(pixels, 100, invert=True) - (255 - expected)).max() <= 0.501


def test_the_borders_are_kept():
    picture = render(chest(800)[:, :400], 64)
    assert picture.shape == (64, 64) and picture[0, 0] == 255 and picture[0, -1] < 30


@pytest.mark.parametrize("value", [0, 7, np.nan, np.inf])
def test_a_blank_image_is_black(value):
    assert not render(np.full((50, 50), value), 16).any()


def test_a_nearly_blank_image_keeps_its_one_spot():
    pixels = np.zeros((100, 100), np.uint8)
    pixels[50:54, 50:54] = 9
    assert np.array_equal(render(pixels, 100), (pixels > 0) * 255)


def test_one_pixel_is_enough():
    assert render(np.ones((1, 1, 3), np.uint8), 8).shape == (8, 8, 3)


def test_halving_gives_what_a_jpeg_2000_decoder_gives_at_half_size():
    pixels = (8 * chest(1101) + np.random.default_rng(0).normal(0, 500, (1101, 1101))).astype(np.uint16)[:, :1030]
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "JPEG2000")
    half = Image.open(stream)
    half.reduce = 1
    half.load()
    assert np.abs(render(np.asarray(half), 224, halved=True).astype(int) - render(pixels, 224)).max() <= 1


def test_noise_in_a_full_size_image_outlasts_scaling_down_but_ordinary_grain_does_not():
    clean, noise = chest(2048), np.random.default_rng(0).standard_normal((2048, 2048))

    def added(grey_levels):
        return np.std(render(clean + noise * grey_levels * 2300 / 255, 224).astype(int) - render(clean, 224))

    assert added(20) > 15  # averaging alone would leave 2
    assert added(1.5) < 0.6


def test_a_collimators_edge_and_a_wire_are_not_taken_for_noise():
    pixels = np.zeros((900, 900), np.uint8)
    pixels[:302], pixels[604] = 255, 255
    plain = np.asarray(Image.fromarray(pixels.astype(np.float32)).resize((224, 224), Image.Resampling.BICUBIC))
    assert np.abs(render(pixels, 224) - np.clip(plain, 0, 255)).max() <= 0.501
