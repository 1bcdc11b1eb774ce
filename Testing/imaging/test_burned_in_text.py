"""Text in an image's pixels reaches neither the analysis nor the report, and scanned documents are rejected."""

import base64
import io

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont
import pytest

from lesioncad import Finding, Image, read_mammogram
from lesioncad.errors import UnsupportedInputError
from lesioncad.export.ct_key_images import render_ct_key_images
from lesioncad.export.mammogram_key_images import MammogramKeyImages
from lesioncad.imaging.burned_in_text import find_text_boxes
from lesioncad.mammo.breast import find_breast
from Testing.imaging.writers import create_mammogram_dataset, save_dataset

MATRIX = np.diag([-0.2, -0.2, 1, 1])


@pytest.fixture(scope="module")
def pixels(sample_mammogram):
    """The sample mammogram at 0.2 mm and 8 bits."""
    return (sample_mammogram.array[0, ::4, ::4] >> 8).astype(np.uint8)


def render_text(shape, position, text="Doe, Jane 1950", size=22):
    """Return the text's opacity from 0 to 1. `position` is the (row, column) of its center."""
    canvas = PIL.Image.new("L", shape[::-1])
    PIL.ImageDraw.Draw(canvas).text(position[::-1], text, 255, PIL.ImageFont.load_default(size), anchor="mm")
    return np.array(canvas) / 255


def blend(pixels, opacity, intensity=255):
    return np.rint(pixels * (1 - opacity) + intensity * opacity).astype(pixels.dtype)


def find_position_near_skin(pixels):
    depth_mm = find_breast(Image(pixels[None], MATRIX)).depth_mm.array[0]
    row = len(depth_mm) // 2
    return 5 * row, 5 * int(np.flatnonzero(depth_mm[row] > 15)[-1])


def render_page():
    lines = "\n".join(f"Patient Jane Doe, examination {index}: no change since the last visit." for index in range(20))
    page = blend(np.full((1100, 850), 240, np.uint8), render_text((1100, 850), (500, 425), lines), intensity=20)
    return (page + np.random.default_rng(0).integers(0, 8, page.shape)).astype(np.uint8)


@pytest.mark.parametrize("quarter_turns", range(4))
@pytest.mark.parametrize(("size", "intensity"), [(14, 255), (22, 255), (22, 0), (22, 220), (40, 255)])
def test_text_on_the_breast_is_found(pixels, size, intensity, quarter_turns):
    opacity = np.rot90(render_text(pixels.shape, find_position_near_skin(pixels), size=size), quarter_turns)
    for box in find_text_boxes(blend(np.rot90(pixels, quarter_turns), opacity, intensity)):
        opacity[box] = 0
    assert not opacity.any()


def test_row_of_round_calcifications_is_not_text(pixels):
    row, column = find_position_near_skin(pixels)
    rows, columns = np.indices(pixels.shape)
    opacity = sum(np.hypot(rows - row, columns - column + 14 * index) < 4.5 for index in range(6))
    assert not any(opacity[box].any() for box in find_text_boxes(blend(pixels, opacity)))


@pytest.mark.parametrize(("height", "is_text"), [(100, True), (300, False)])
def test_thin_shapes_far_taller_than_their_strokes_are_not_text(height, is_text):
    """A steep window breaks gland into such shapes, and their box would cover the whole breast."""
    rows, columns = np.indices((400, 500))
    zigzags = (columns - np.abs(rows % 40 - 20)) % 60 < 6
    pixels = 200 * (zigzags & (rows >= 50) & (rows < 50 + height) & (columns >= 60) & (columns < 420))
    assert bool(find_text_boxes(pixels)) == is_text


def test_breast_mask_excludes_text(pixels):
    row, column = find_position_near_skin(pixels)
    mammogram = Image(blend(pixels, render_text(pixels.shape, (row, column)))[None], MATRIX)
    assert not find_breast(mammogram).mask.array[0, row // 5, column // 5]


def test_report_overview_blanks_text(pixels):
    opacity = render_text(pixels.shape, find_position_near_skin(pixels))
    url = MammogramKeyImages(Image(blend(pixels, opacity)[None], MATRIX)).render_overview([]).url
    overview = PIL.Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).convert("L")
    assert np.array(overview.resize(pixels.shape[::-1]))[opacity > 0.5].max() < 20


@pytest.mark.parametrize("is_inverted", [False, True])
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".dcm"])
def test_scanned_page_is_rejected(tmp_path, suffix, is_inverted):
    page, path = 255 - render_page() if is_inverted else render_page(), tmp_path / f"page{suffix}"
    if suffix == ".dcm":
        save_dataset(path, create_mammogram_dataset(page, Modality="OT"))
    else:
        PIL.Image.fromarray(page).save(path)
    with pytest.raises(UnsupportedInputError, match="scanned document"):
        read_mammogram(path, 0.2)


def test_dicom_that_declares_a_scanned_document_is_rejected(film, tmp_path):
    with pytest.raises(UnsupportedInputError, match="scanned document"):
        read_mammogram(save_dataset(tmp_path / "page.dcm", create_mammogram_dataset(film, ConversionType="SD")))


def test_ct_locator_blanks_text_outside_the_body(sample_ct):
    ct = sample_ct.to_canonical().crop(np.s_[80:90, :, :])
    array = np.maximum(ct.array, 4000 * render_text(ct.array.shape[1:], (20, 120)) - 1024).astype(np.int16)
    mask = np.zeros(array.shape, bool)
    mask[4:7, 250:260, 250:260] = True
    ct = ct.with_array(array)
    url = render_ct_key_images(ct, Finding.from_mask("node", 1.0, ct, ct.with_array(mask)))[0].url
    locator = np.array(PIL.Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).convert("L"))
    assert locator[:24].max() < 20 < locator[140:180, 140:180].mean()
