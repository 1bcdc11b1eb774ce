"""Display windows from the intensities of the breast alone, without background and labels."""

import numpy as np
from scipy import ndimage as ndi

# The percentiles of the tissue that the window spans.
WINDOW_PERCENTILES = {"Tissue": (10, 99.9), "Dense tissue": (50, 99.98), "Skin line": (0, 90)}

_DARK_MARGIN = 0.16  # of that span, so that uniform fat stays distinct from the background
_SAMPLES_PER_AXIS = 256
_MIN_TISSUE_FRACTION = 0.1  # of the intensity range, above the background


def compute_tissue_window(stored: np.ndarray, analyzed: np.ndarray, preset: str) -> tuple[float, float]:
    """Return the width and the level for `preset`, in the units of `stored`.

    `stored` holds the volume's pixels, (1, rows, columns[, channels]). `analyzed` holds the same pixels as the reader
    converts them, (1, rows, columns), with bright tissue even where `stored` is a negative or a raw image.
    """
    step = 1 + max(analyzed.shape) // _SAMPLES_PER_AXIS
    samples, intensities = np.atleast_3d(stored[0, ::step, ::step])[..., :3].mean(2), analyzed[0, ::step, ::step]
    background, brightest = np.percentile(intensities, (1, 99))
    labels, _ = ndi.label(intensities >= background + _MIN_TISSUE_FRACTION * (brightest - background))
    is_tissue = labels == 1 + np.bincount(labels.ravel())[1:].argmax()
    by_intensity = samples[is_tissue][np.argsort(intensities[is_tissue])]
    black, white = by_intensity[(np.array(WINDOW_PERCENTILES[preset]) / 100 * (len(by_intensity) - 1)).astype(int)]
    black -= _DARK_MARGIN * (white - black)
    return float(abs(white - black) or np.ptp(samples) or 1), float(black + white) / 2
