"""Compile every mammogram kernel and load the models, so that the first real request is fast."""

import numpy as np

from lesioncad.imaging.image import Image
from lesioncad.mammo.detect import detect_breast_lesions
from lesioncad.mammo.point_prompt import mass_at
from lesioncad.progress import ProgressCallback, ignore_progress


def warm_up(progress: ProgressCallback = ignore_progress) -> None:
    rows, columns = np.ogrid[-120:120, :150]
    pixels = np.random.default_rng(0).normal(100, 3, (240, 150)) * (np.hypot(rows, columns) < 115)
    phantom = Image(pixels[None].astype(np.uint16), np.diag([-0.2, -0.2, 1, 1]))
    progress(0.0, "Preparing the clustering")
    detect_breast_lesions(phantom, method="chaos")
    progress(0.6, "Preparing the detectors")
    detect_breast_lesions(phantom)
    mass_at(phantom, phantom.to_ras((50, 120, 0)))
