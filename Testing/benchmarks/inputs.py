"""Benchmark images of any size, resampled from the samples."""

import numpy as np
import PIL.Image

import lesioncad
from lesioncad import samples
from Testing.imaging.writers import save_volume

COHORT_PIXEL_MM = 0.2


def create_ct(slice_count=600):
    """Resample the 512 x 512 sample chest CT to `slice_count` slices over the same length."""
    source = lesioncad.read_ct(samples.sample_ct())
    last_index = len(source.array) - 1
    array = np.empty((slice_count, *source.array.shape[1:]), np.int16)
    for plane, position in zip(array, np.linspace(0, last_index, slice_count), strict=True):
        lower_index = min(int(position), last_index - 1)
        fraction = np.float32(position - lower_index)
        plane[:] = (1 - fraction) * source.array[lower_index] + fraction * source.array[lower_index + 1]
    return lesioncad.Image(array, source.ijk_to_ras @ np.diag([1, 1, last_index / (slice_count - 1), 1]))


def create_mammogram(row_count=4096, column_count=3328):
    """Resize a sample mammogram to `row_count` x `column_count` pixels over a 287 x 233 mm detector."""
    source = lesioncad.read_mammogram(samples.sample_mammograms()["malignant_L_MLO"], samples.MAMMOGRAM_PIXEL_MM)
    pil_image = PIL.Image.fromarray(source.array[0].astype(np.float32))
    array = np.asarray(pil_image.resize((column_count, row_count), PIL.Image.Resampling.BILINEAR)).astype(np.uint16)
    return lesioncad.Image(array[None], np.diag([-0.07 * 3328 / column_count, -0.07 * 4096 / row_count, 1, 1]))


def write_ct_cohort(directory, case_count):
    """Write NIfTI files of 24 slices of the sample CT's mediastinum, at half its resolution and at shifting levels."""
    source = lesioncad.read_ct(samples.sample_ct()).to_canonical()
    for index in range(case_count):
        slab = source.crop(np.s_[70 + index // 4 : 94 + index // 4, index % 2 :, index // 2 % 2 :])
        ct = lesioncad.Image(slab.array[:, ::2, ::2], slab.ijk_to_ras * [2, 2, 1, 1])
        save_volume(directory / f"case{index}.nii", ct)
    return directory


def write_mammogram_cohort(directory, case_count):
    """Write 16-bit PNG files of the eight samples with pixels of COHORT_PIXEL_MM, each repeat a little lower."""
    directory.mkdir()
    step = round(COHORT_PIXEL_MM / samples.MAMMOGRAM_PIXEL_MM)
    paths = list(samples.sample_mammograms().values())
    for first_index, path in enumerate(paths[:case_count]):
        pixels = lesioncad.read_mammogram(path, samples.MAMMOGRAM_PIXEL_MM).array[0, ::step, ::step]
        for index in range(first_index, case_count, len(paths)):
            PIL.Image.fromarray(pixels[index:]).save(directory / f"case{index}.png", compress_level=1)
    return directory


def copy_without_cache(image):
    """Return a new Image of the same array, for which no per-image cache has an entry."""
    return image.with_array(image.array)
