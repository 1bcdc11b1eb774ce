"""The sample study whose right breast has a mass in both views, with pixels of 0.4 mm."""

from functools import cache

import numpy as np

import lesioncad
from lesioncad import samples

MASS_IN_RIGHT_MLO = (-88.0, -105.0, 0.0)


@cache
def read_sample_view(name):
    """`name` is such as "R_CC"."""
    film = lesioncad.read_mammogram(samples.sample_mammograms()[f"malignant_{name}"], samples.MAMMOGRAM_PIXEL_MM)
    return lesioncad.Image(film.array[:, ::8, ::8].copy(), np.diag([-0.4, -0.4, 1, 1]), film.source)
