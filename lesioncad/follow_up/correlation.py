"""Weighted normalized cross-correlation of volumes with missing values, at every shift."""

import numpy as np
from scipy import fft

_MIN_VARIANCE = 1e-5


def correlate_template(template: np.ndarray, weights: np.ndarray, volume: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the correlation, and the sum of the `weights` that took part, wherever `template` fits inside `volume`.

    NaN in either array is left out. The correlation is 0 where either array is constant.
    The arrays' floating-point type sets the precision.
    """
    fft_shape = [fft.next_fast_len(size, real=True) for size in volume.shape]
    box = tuple(
        slice(size - template_size + 1) for size, template_size in zip(volume.shape, template.shape, strict=True)
    )
    template_terms = [weights * np.isfinite(template) * np.nan_to_num(template) ** power for power in range(3)]
    volume_terms = [np.isfinite(volume) * np.nan_to_num(volume) ** power for power in range(3)]
    dtype = np.result_type(template, volume)
    template_spectra = [fft.rfftn(term.astype(dtype), fft_shape).conj() for term in template_terms]
    volume_spectra = [fft.rfftn(term.astype(dtype), fft_shape) for term in volume_terms]

    def compute_sum(template_power: int, volume_power: int) -> np.ndarray:
        return fft.irfftn(template_spectra[template_power] * volume_spectra[volume_power], fft_shape)[box]

    overlap = compute_sum(0, 0).clip(1e-6)
    template_mean, volume_mean = compute_sum(1, 0) / overlap, compute_sum(0, 1) / overlap
    template_variance = compute_sum(2, 0) / overlap - template_mean**2
    volume_variance = compute_sum(0, 2) / overlap - volume_mean**2
    covariance = compute_sum(1, 1) / overlap - template_mean * volume_mean
    is_defined = np.minimum(template_variance, volume_variance) > _MIN_VARIANCE
    scale = np.sqrt(np.where(is_defined, template_variance * volume_variance, np.inf))
    return covariance / scale, overlap
