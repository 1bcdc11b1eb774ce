"""Small data sets on disk."""

import numpy as np
import PIL.Image

ROWS, COLUMNS = np.indices((180, 110))
MASS = np.hypot(ROWS - 80, COLUMNS - 40) < 12


def write_case(directory, name, mask=MASS):
    """Write a breast of 0.5 mm pixels with one mass of 12 mm, and `mask`."""
    tissue = np.random.default_rng(0).normal(120, 4, MASS.shape) - 0.3 * COLUMNS + 70 * MASS
    for part, pixels in (("images", tissue * (np.hypot(ROWS - 90, COLUMNS) < 85)), ("masks", 255 * mask)):
        (directory / part / name).parent.mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(pixels.astype(np.uint8)).save(directory / part / name)
