"""Mammograms in PNG, TIFF, JPEG, PGM or BMP files."""

from pathlib import Path

import numpy as np
import PIL.Image
from PIL.ImageFile import ImageFile
from scipy import ndimage as ndi

from lesioncad.errors import CorruptFileError, LimitExceededError, UnsupportedInputError
from lesioncad.imaging.limits import MAX_MAMMOGRAM_PIXELS, check_mammogram_size
from lesioncad.imaging.reader_utils import to_itk_path, translate_decoder_errors

RASTER_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".pgm", ".bmp")
_FORMATS = ("PNG", "TIFF", "JPEG", "PPM", "BMP")
_TILE_PIXELS = 4


def read_raster_image(path: Path) -> np.ndarray:
    """Return the file's grayscale values as [row, column], at their full bit depth."""
    with translate_decoder_errors(path), _open_image(path) as raster:
        check_mammogram_size(raster.height, raster.width)
        if _count_pages(raster) > 1:
            raise UnsupportedInputError(
                f"{path.name} holds several images, as tomosynthesis does. Save one 2D view alone."
            )
        is_16_bit_color = raster.mode in ("RGB", "RGBA") and ";16" in str(raster.tile[0].args)
        if raster.tile[0].codec_name == "ppm" and raster.mode in ("L", "I"):
            # Pillow would rescale a 10- or 12-bit PGM pixel by pixel, in Python.
            raster.tile = [raster.tile[0]._replace(codec_name="raw", args="L" if raster.mode == "L" else "I;16B")]
        raster.load()
        if is_16_bit_color and raster.format != "BMP":  # Pillow keeps only the upper 8 bits of these
            import SimpleITK as sitk  # it is slow to import

            return to_grayscale(
                sitk.GetArrayFromImage(sitk.ReadImage(to_itk_path(path), imageIO=f"{raster.format}ImageIO"))
            )
        is_array_mode = raster.mode.startswith(("L", "I", "F", "RGB")) and raster.mode != "LAB"
        return to_grayscale(np.array(raster if is_array_mode else raster.convert("RGB")))


def is_dpi_spacing(path: Path, pixel_mm: float) -> bool:
    """Return whether `pixel_mm` is the size that the file's DPI implies."""
    with translate_decoder_errors(path), _open_image(path) as raster:
        dots_per_inch = float(raster.info.get("dpi", (0,))[0])
    return bool(np.isclose(dots_per_inch * pixel_mm, 25.4, rtol=1e-3))


def to_grayscale(pixels: np.ndarray) -> np.ndarray:
    """Reduce `pixels`, [row, column] with up to 4 optional channels, to 2D. Fully transparent pixels become 0."""
    if pixels.ndim == 2:
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    channels = pixels.shape[2]
    values = pixels[..., 0]
    if channels >= 3 and not all(np.array_equal(values, pixels[..., channel]) for channel in (1, 2)):
        values = pixels[..., :3].mean(axis=2, dtype=np.float32).round().astype(pixels.dtype)
    if channels in (2, 4) and pixels[..., -1].any():
        values = values * (pixels[..., -1] > 0)
    return np.ascontiguousarray(values)


def is_inverted(pixels: np.ndarray) -> bool:
    """Return whether the background, which fills corners and is the smoothest region, is the brightest too.

    A raster file has no polarity attribute, and converters often ignore MONOCHROME1.
    """
    step = max(1, min(pixels.shape) // 256)
    sample = pixels[::step, ::step].astype(np.float32)
    rows, columns = (size // _TILE_PIXELS for size in sample.shape)
    if min(rows, columns) < 8:
        return False
    tiles = sample[: rows * _TILE_PIXELS, : columns * _TILE_PIXELS].reshape(rows, _TILE_PIXELS, columns, _TILE_PIXELS)
    tile_means, tile_ranges = tiles.mean(axis=(1, 3)), np.ptp(tiles, axis=(1, 3))
    low, high = np.quantile(tile_means, [0.01, 0.99])
    smooth = tile_ranges <= 0.02 * (high - low)
    bright, dark = tile_means > high - 0.15 * (high - low), tile_means < low + 0.25 * (high - low)
    if _has_white_padding(smooth & bright, smooth & dark):
        return False
    # Corners are background even in a tight crop, where an implant or a white frame can have the larger area.
    inner = np.ix_(*((tile_means < high - 0.05 * (high - low)).mean(axis) > 0.05 for axis in (1, 0)))
    corner_majority = _count_corners(bright[inner]) - _count_corners(dark[inner])
    if corner_majority <= -2 or (corner_majority >= 2 and _count_corners((smooth & bright)[inner])):
        return corner_majority > 0
    return bool((smooth & bright).mean() > max(0.15, 2 * (smooth & dark).mean()))


def _has_white_padding(white: np.ndarray, black: np.ndarray) -> bool:
    """Return whether `white` fills all corners and borders `black`, as the padding of a rotated film does."""
    shared_border = black & ndi.binary_dilation(white, iterations=2)
    fills_corners = white[[0, 0, -1, -1], [0, -1, 0, -1]].all()
    return bool(fills_corners and black.mean() > 0.1 and shared_border.sum() > min(black.shape) / 2)


def _count_corners(mask: np.ndarray) -> int:
    """Return how many of the four corner squares of the 2D `mask` are mostly true."""
    side = max(1, min(mask.shape) // 12)
    return sum(
        2 * int(mask[::row_step, ::column_step][:side, :side].sum()) > side**2
        for row_step in (1, -1)
        for column_step in (1, -1)
    )


def _open_image(path: Path) -> ImageFile:
    try:
        return PIL.Image.open(path, formats=_FORMATS)
    except PIL.Image.DecompressionBombError:
        raise LimitExceededError(
            f"{path.name} exceeds the limit of {MAX_MAMMOGRAM_PIXELS // 10**6} megapixels. Crop it or scale it down."
        ) from None
    except PIL.UnidentifiedImageError:
        cause = "corrupt or not a mammogram file" if path.stat().st_size else "empty"
        raise CorruptFileError(f"{path.name} is {cause}. Choose a DICOM, PNG, TIFF, JPEG or PGM file.") from None


def _count_pages(raster: PIL.Image.Image) -> int:
    """Return 1, or 2 for any multi-page file. A second page of another size is a thumbnail, and is not counted."""
    size = raster.size
    if getattr(raster, "n_frames", 1) == 1:
        return 1
    raster.seek(1)
    pages = 2 if raster.size == size else 1
    raster.seek(0)
    return pages
