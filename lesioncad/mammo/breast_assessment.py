"""What the mass detector says about a whole breast: its density, and its most suspicious region."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

DENSITY_CATEGORIES = "ABCD"


@dataclass(frozen=True)
class BreastAssessment:
    density_probabilities: np.ndarray  # of DENSITY_CATEGORIES
    suspicion: float  # 0 to 1, for malignant findings of any kind; it ranks, and is not calibrated

    @classmethod
    def from_maps(cls, maps: dict[str, np.ndarray], inside: np.ndarray) -> "BreastAssessment":
        """Pool the detector's "density" and "malignancy" logits over the cell mask `inside`."""
        return cls(softmax(maps["density"][:, inside].mean(1)), float(expit(maps["malignancy"][0, inside].max())))
