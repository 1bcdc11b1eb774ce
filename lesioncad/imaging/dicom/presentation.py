"""Conversion of a mammogram's stored values to presentation values, in which dense tissue is bright."""

from contextlib import suppress

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi
from scipy.special import expit

from lesioncad.imaging.dicom.headers import get_float, get_padding_range, get_sequence, get_string
from lesioncad.imaging.raster_formats import to_grayscale

_MAX_UINT16 = 65535
_MIN_LEVEL_COUNT = 32


def is_for_processing(header: Dataset) -> bool:
    return "PROCESSING" in get_string(header, "PresentationIntentType") or get_string(header, "SOPClassUID").endswith(
        ".1.2.1"
    )


def apply_presentation(stored: np.ndarray, header: Dataset) -> tuple[np.ndarray, list[str]]:
    """Return the presentation values of one frame `stored`, which are non-negative, and notes on the conversion.

    A linear window is not applied, because it could only clip dense tissue.
    """
    if get_string(header, "PhotometricInterpretation") == "PALETTE COLOR":
        stored = apply_color_lut(stored, header)
    if stored.ndim == 3:
        return to_grayscale(stored), []
    if stored.itemsize > 2 or stored.dtype.kind == "f":
        return (stored.max() - stored if _is_inverted(header) else stored - stored.min()).astype(np.float32), []
    # All steps are pointwise, so they are combined into one lookup table.
    bits = int(get_float(header, "BitsStored"))
    min_level = -(2 ** (bits - 1)) if stored.dtype.kind == "i" else 0
    levels = np.arange(min_level, min_level + 2**bits)
    low, high = get_padding_range(header) or (1, 0)
    is_padding = (levels >= low) & (levels <= high)
    sample = stored[::4, ::4].astype(np.int64).ravel() - min_level
    sample = sample if is_padding[sample].all() else sample[~is_padding[sample]]
    lut, notes = _build_lut(levels, sample, header)
    lut[is_padding] = lut[sample].min()
    if min_level == 0 and np.array_equal(lut, levels):
        return stored, notes
    return np.roll(lut, min_level).astype(np.uint16)[stored], notes


def _build_lut(levels: np.ndarray, sample: np.ndarray, header: Dataset) -> tuple[np.ndarray, list[str]]:
    """Return the presentation value of each of `levels`, and notes. `sample` indexes `levels` for some pixels."""
    lut = levels - levels[0]
    if is_for_processing(header) and get_string(header, "PixelIntensityRelationship") != "LOG":
        counts = (
            lut[::-1]
            if get_float(header, "PixelIntensityRelationshipSign", _get_default_intensity_sign(header)) < 0
            else lut
        )
        # Lead markers and dead pixels have zero counts, which would dominate the logarithm's range.
        floor = np.quantile(np.append(counts[sample][counts[sample] > 0], counts.max()), 0.0005)
        attenuation = -np.log(np.clip(counts, floor, max(floor, counts[sample].max())))
        return _rescale_to_uint16(attenuation), ["A raw (FOR PROCESSING) image: its logarithm was taken."]
    notes = []
    voi_lut = _compute_voi_lut(levels, header)
    if voi_lut is not None and np.unique(_rescale_to_uint16(voi_lut)[np.unique(sample)]).size >= _MIN_LEVEL_COUNT:
        lut = _rescale_to_uint16(voi_lut)
        notes.append("The file's VOI LUT or sigmoid window was applied.")
    elif get_float(header, "RescaleSlope", 1) < 0:
        lut = lut[::-1].copy()
    return (lut.max() - lut if _is_inverted(header) else lut), notes


def _is_inverted(header: Dataset) -> bool:
    """Return whether low values are displayed bright. If both attributes say so, the image is inverted once."""
    shape = get_string(header, "PresentationLUTShape")
    return get_string(header, "PhotometricInterpretation") == "MONOCHROME1" or shape == "INVERSE"


def _get_default_intensity_sign(header: Dataset) -> int:
    """Return the implied PixelIntensityRelationshipSign: inverted raw data increases with exposure."""
    return 1 if _is_inverted(header) else -1


def _compute_voi_lut(levels: np.ndarray, header: Dataset) -> np.ndarray | None:
    """Return the output of the VOI LUT, sigmoid window or modality LUT for each of `levels`, or None without one."""
    has_sigmoid = get_string(header, "VOILUTFunction") == "SIGMOID"
    width, center = (get_float(header, "WindowWidth"), get_float(header, "WindowCenter")) if has_sigmoid else (0, 0)
    rescaled = levels * get_float(header, "RescaleSlope", 1) + get_float(header, "RescaleIntercept")
    with suppress(Exception):  # the image is usable without a corrupt LUT
        values = apply_modality_lut(levels, header) if get_sequence(header, "ModalityLUTSequence") else rescaled
        if tables := get_sequence(header, "VOILUTSequence"):
            tables[0].LUTDescriptor = [*tables[0].LUTDescriptor[:2], 16]  # pydicom cannot index a long 8-bit table
            return apply_voi(np.rint(values).astype(np.int64), header).astype(float)
        if width > 0:
            return expit(4 * (values - center) / width)
        if get_sequence(header, "ModalityLUTSequence"):
            return values.astype(float)
    return None


def _rescale_to_uint16(values: np.ndarray) -> np.ndarray:
    return np.rint((values - values.min()) * (_MAX_UINT16 / (np.ptp(values) or 1))).astype(np.int64)
