"""From decoded pixels to the small 8-bit picture that an encoder sees."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

# Part of an encoder's identity. Change it with anything that changes a picture, so that old and new never mix.
RENDERING = "half-1024 percentile-1-99 square-bicubic grain-difference-3x2"

HALVE_ABOVE = 1024
GRAIN_FLOOR = 3  # of 255: the grain of an ordinary radiograph is mostly under this
GRAIN_GAIN = 2

Picture = NDArray[np.uint8]  # (size, size) if grey, else (size, size, 3)


def is_large(rows: int, columns: int) -> bool:
    return min(rows, columns) > HALVE_ABOVE


def render(pixels: np.ndarray, size: int, *, invert: bool = False, halved: bool = False) -> Picture:
    """Scale the 1st to 99th percentile to 8 bits, and the whole image, borders included, to a square.

    `pixels` is (rows, columns) or (rows, columns, 3). `halved` says that its decoder has already halved it.
    """
    if pixels.dtype.kind == "f":
        pixels = np.nan_to_num(pixels, nan=0, posinf=0, neginf=0)
    planes = [pixels] if pixels.ndim == 2 else list(np.moveaxis(pixels, 2, 0))
    if is_large(*pixels.shape[:2]) and not halved:
        planes = [_halve(_halve(plane).T).T for plane in planes]
    values = np.array(planes, np.float32, order="C")
    low, high = _intensity_range(values)
    if high > low:
        values -= high if invert else low
        values *= (-255 if invert else 255) / (high - low)
        np.clip(values, 0, 255, out=values)
    else:
        values[:] = 0
    small = np.stack([_shrink(plane, size) for plane in values], axis=-1)
    picture = np.rint(np.clip(small, 0, 255)).astype(np.uint8)
    return picture[..., 0] if pixels.ndim == 2 else picture


def _halve(plane: np.ndarray) -> NDArray[np.float32]:
    """Halve the rows with the low-pass filter of lossless JPEG 2000, (−1, 2, 6, 2, −1) / 8.

    JPEG 2000 decodes about three times faster at half size. With its filter, other files give that same picture.
    """
    rows = len(plane)
    padded = np.pad(plane, ((2, 2), (0, 0)), mode="reflect")
    total = np.multiply(padded[2 : rows + 2 : 2], 3, dtype=np.float32)
    total += padded[1 : rows + 1 : 2]
    total += padded[3 : rows + 3 : 2]
    total *= 2
    total -= padded[0:rows:2]
    total -= padded[4 : rows + 4 : 2]
    total /= 8
    return total


def _intensity_range(planes: NDArray[np.float32]) -> tuple[float, float]:
    step = max(1, min(planes.shape[1:]) // 400)
    lows, highs = np.percentile(planes[:, ::step, ::step], [1, 99], axis=(1, 2))
    if highs.max() > lows.min():
        return float(lows.min()), float(highs.max())
    return float(planes.min()), float(planes.max())  # nearly blank, as a bone scan or a mask may be


def _shrink(plane: NDArray[np.float32], size: int) -> NDArray[np.float32]:
    smooth = np.asarray(Image.fromarray(plane).resize((size, size), Image.Resampling.BICUBIC))
    return smooth + _grain(plane, size) if min(plane.shape) > size else smooth


def _grain(plane: NDArray[np.float32], size: int) -> NDArray[np.float32]:
    """The fine noise that scaling down averages away, to add back since an encoder would otherwise never see it.

    For each output pixel, this is the second difference both down and across at one input pixel. It keeps white noise
    at its strength, and is 0 on smooth shading and on level or upright lines, so anatomy adds little.
    """
    rows, columns = (np.clip((2 * np.arange(size) + 1) * n // (2 * size), 1, n - 2) for n in plane.shape)
    around = np.stack([plane[np.ix_(rows + down, columns + across)] for down in (-1, 0, 1) for across in (-1, 0, 1)], 2)
    residual = (around * np.array([1, -2, 1, -2, 4, -2, 1, -2, 1], np.float32)).sum(axis=2) / 6
    return GRAIN_GAIN * (residual - np.clip(residual, -GRAIN_FLOOR, GRAIN_FLOOR))
