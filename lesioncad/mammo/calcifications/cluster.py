"""What a calcification detector returns."""

from typing import NamedTuple

import numpy as np

MIN_PARTICLE_COUNT = 3  # "grouped" is five within 1 cm, but the faintest of five often cannot be seen


class Cluster(NamedTuple):
    """Positions are (row, column) in the detector's resampled image."""

    score: float
    particles: np.ndarray  # (N, 2)
    center: np.ndarray  # the particle at which the cluster is marked
    suspicion: float | None = None
