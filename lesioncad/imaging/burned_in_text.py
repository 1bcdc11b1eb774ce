"""Detection of text in an image's pixels, and of scanned documents."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage as ndi
from scipy.sparse.csgraph import connected_components

from lesioncad.errors import UnsupportedInputError
from lesioncad.imaging.image import Box

SCANNED_DOCUMENT_MESSAGE = "This image is a scanned document or a page of text, not a mammogram. Choose a mammogram."

# Fractions of the image's intensity range.
_MIN_EDGE_STEP = 0.2
_STROKE_CONTRASTS = (0.14, 0.25, 0.45)
_MAX_PEAK_DIFFERENCE = 0.1

_MIN_PEAK_TO_THRESHOLD = 1.6
_MIN_CONTRAST_TO_NOISE = 6
_TILE_SAMPLES = 16
_MIN_EDGES_PER_TILE = 5
_MAX_STROKE_PIXELS = 15
_MIN_GLYPH_PIXELS = 6
_MAX_GLYPH_PIXELS = 12 * _MAX_STROKE_PIXELS  # a taller shape with such thin strokes is tissue
_MIN_GLYPH_COUNT = 4
_MAX_GLYPH_FILL = 0.7  # of the bounding box; a disk, such as a calcification, fills 0.79
_MAX_COMPARED_GLYPHS = 2000


def find_text_boxes(pixels: np.ndarray) -> list[Box]:
    """Return the [row, column] box of each horizontal or vertical line of bright or dark text in a 2D array.

    A line is at least `_MIN_GLYPH_COUNT` adjacent sharp, thin shapes of similar size and intensity on one baseline.
    Boxes include a margin for descenders and punctuation, and can overlap.
    """
    sample = pixels[::2, ::2].astype(np.float32)
    intensity_range = float(np.ptp(sample))
    boxes: list[Box] = []
    for rows, columns in _find_edge_regions(sample, _MIN_EDGE_STEP * intensity_range):
        block = pixels[rows, columns].astype(np.float32) / intensity_range
        for top, left, bottom, right in (*_find_bright_lines(block), *_find_bright_lines(-block)):
            row_slice = slice(max(0, rows.start + top), rows.start + bottom)
            boxes.append((row_slice, slice(max(0, columns.start + left), columns.start + right)))
    return boxes


def check_is_not_document(pixels: np.ndarray) -> None:
    """Raise UnsupportedInputError if text covers more of the 2D array than solid foreground, such as a breast, does."""
    step = 1 + max(pixels.shape) // 512
    sample = pixels[::step, ::step].astype(np.float32)
    foreground = np.abs(sample - np.median(sample)) > 0.08 * np.ptp(sample)
    solid_fraction = ndi.minimum_filter(foreground, 9).mean()
    if solid_fraction < 0.1:
        is_text = np.zeros(pixels.shape, bool)
        for box in find_text_boxes(pixels):
            is_text[box] = True
        if is_text.mean() > solid_fraction:
            raise UnsupportedInputError(SCANNED_DOCUMENT_MESSAGE)


def _find_edge_regions(sample: np.ndarray, min_step: float) -> Iterator[Box]:
    """Yield the full-resolution boxes in which `sample`, every second pixel, has steps in all four directions."""
    shape = (len(sample) // _TILE_SAMPLES + 1, sample.shape[1] // _TILE_SAMPLES + 1)
    is_candidate = np.ones(shape, bool)
    for axis in (0, 1):
        steps = np.diff(sample, axis=axis)
        for is_edge in (steps > min_step, steps < -min_step):
            rows, columns = np.unravel_index(np.flatnonzero(is_edge), steps.shape)
            tiles = rows // _TILE_SAMPLES * shape[1] + columns // _TILE_SAMPLES
            counts = np.bincount(tiles, minlength=is_candidate.size).reshape(shape)
            is_candidate &= ndi.maximum_filter(counts, 3) >= _MIN_EDGES_PER_TILE
    for box in ndi.find_objects(ndi.label(ndi.maximum_filter(is_candidate, 3))[0]):
        yield tuple(slice(2 * _TILE_SAMPLES * axis.start, 2 * _TILE_SAMPLES * axis.stop) for axis in box)


def _find_bright_lines(block: np.ndarray) -> Iterator[list[int]]:
    """Yield (top, left, bottom, right) of each line of text that is brighter than its background."""
    contrast = ndi.white_tophat(block, _MAX_STROKE_PIXELS + 2)
    for threshold in _STROKE_CONTRASTS:
        labels, _ = ndi.label(contrast > threshold, np.ones((3, 3)))
        glyphs = []
        boxes = ndi.find_objects(labels)
        for label in np.unique(labels[contrast > _MIN_PEAK_TO_THRESHOLD * threshold]):
            rows, columns = boxes[label - 1]
            if max(rows.stop - rows.start, columns.stop - columns.start) >= _MIN_GLYPH_PIXELS:
                mask = labels[rows, columns] == label
                peak = block[rows, columns][mask].max()
                glyphs.append((rows.start, columns.start, rows.stop, columns.stop, mask.mean(), peak))
        for start in range(0, len(glyphs), _MAX_COMPARED_GLYPHS):  # in raster order, so that neighbors stay together
            batch = np.array(glyphs[start : start + _MAX_COMPARED_GLYPHS])
            vertical_lines = [line[[1, 0, 3, 2]] for line in _group_into_lines(batch[:, [1, 0, 3, 2, 4, 5]])]
            for top, left, bottom, right in (*_group_into_lines(batch), *vertical_lines):
                if _exceeds_noise(contrast[top:bottom, left:right], threshold):
                    yield _pad_line(top, left, bottom, right)


def _exceeds_noise(contrast: np.ndarray, threshold: float) -> bool:
    """Return whether the strokes, where `contrast` exceeds `threshold`, are distinct from the texture between them."""
    is_stroke = contrast > threshold
    background = contrast[~ndi.maximum_filter(is_stroke, 3)]
    noise = background.mean() if background.size else np.median(contrast[~is_stroke])
    return bool(np.quantile(contrast[is_stroke], 0.75) > _MIN_CONTRAST_TO_NOISE * noise)


def _pad_line(top: int, left: int, bottom: int, right: int) -> list[int]:
    """Extend a line's bounds over descenders, and over words that have too little contrast to be found."""
    glyph_size = min(bottom - top, right - left)
    margins = glyph_size * np.array([0.4, 6] if right - left > bottom - top else [6, 0.4])
    return np.rint(np.append(-margins, margins) + np.array([top, left, bottom, right])).astype(int).tolist()


def _group_into_lines(glyphs: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the bounds of each horizontal line. `glyphs` is (N, 6): top, left, bottom, right, fill and peak."""
    height = glyphs[:, 2] - glyphs[:, 0]
    glyphs = glyphs[(height >= _MIN_GLYPH_PIXELS) & (height <= _MAX_GLYPH_PIXELS)]
    top, left, bottom, right, fill, peak = glyphs.T
    height = bottom - top
    pair_height = np.maximum.outer(height, height)
    gap = np.maximum.outer(left, left) - np.minimum.outer(right, right)
    is_similar = np.minimum.outer(height, height) >= 0.6 * pair_height
    is_similar &= np.abs(np.subtract.outer(peak, peak)) <= _MAX_PEAK_DIFFERENCE
    is_adjacent = is_similar & (gap > -0.2 * pair_height) & (gap < 1.2 * pair_height)
    # Rotated or mirrored text has its baseline at the top.
    for baseline in (bottom, top):
        is_linked = is_adjacent & (np.abs(np.subtract.outer(baseline, baseline)) <= 0.1 * pair_height + 0.5)
        _, line_labels = connected_components(is_linked, directed=False)
        for line_label in np.flatnonzero(np.bincount(line_labels) >= _MIN_GLYPH_COUNT):
            in_line = line_labels == line_label
            if np.median(fill[in_line]) <= _MAX_GLYPH_FILL:
                yield np.append(glyphs[in_line, :2].min(axis=0), glyphs[in_line, 2:4].max(axis=0)).astype(int)
