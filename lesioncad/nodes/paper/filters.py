"""The 3D filters behind the candidate features."""

import numpy as np

from lesioncad.kernels import add_scaled, compile_kernel


def apply_gaussian_filter(volume: np.ndarray, sigma: float) -> np.ndarray:
    radius = int(2.5 * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return _convolve_separably(volume, (taps / taps.sum()).astype(np.float32))


def apply_box_filter(volume: np.ndarray, radius: int) -> np.ndarray:
    return _convolve_separably(volume, np.full(2 * radius + 1, 1 / (2 * radius + 1), np.float32))


@compile_kernel
def _convolve_separably(volume: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Convolve with `taps` along each axis, repeating the edges. Working slice by slice keeps the data in cache."""
    depth, height, width = volume.shape
    radius = len(taps) // 2
    padded_width = width + 2 * radius
    output = np.empty_like(volume)
    planes = volume.reshape(depth, height * width)
    across_k = np.empty(height * width, np.float32)
    padded = np.empty((height + 2 * radius + 1) * padded_width, np.float32)
    across_j, across_i = np.empty(height * padded_width + 2 * radius, np.float32), np.empty_like(padded)
    for k in range(depth):
        across_k[:] = 0
        for t in range(len(taps)):
            add_scaled(across_k, planes[min(max(k + t - radius, 0), depth - 1)], taps[t])
        for j in range(height + 2 * radius + 1):
            source, target = across_k[min(max(j - radius, 0), height - 1) * width :], padded[j * padded_width :]
            inner = target[radius:]
            for i in range(width):
                inner[i] = source[i]
            for i in range(radius):
                target[i], inner[width + i] = source[0], source[width - 1]
        across_j[:], across_i[:] = 0, 0
        for t in range(len(taps)):
            add_scaled(across_j, padded[t * padded_width :], taps[t])
        for t in range(len(taps)):
            add_scaled(across_i[: height * padded_width], across_j[t:], taps[t])
        for j in range(height):
            source, target = across_i[j * padded_width :], output[k, j]
            for i in range(width):
                target[i] = source[i]
    return output


@compile_kernel
def compute_blobness(smoothed: np.ndarray) -> np.ndarray:
    """Return 1 / sum(1 / |eigenvalue|) of the Hessian where all three eigenvalues are negative, else 0.

    The weakest curvature dominates it, so tubes and sheets score low, and it needs no eigendecomposition.
    """
    depth, height, width = smoothed.shape
    output = np.zeros_like(smoothed)
    two, quarter, zero = np.float32(2), np.float32(0.25), np.float32(0)
    for k in range(depth):
        below, plane, above = smoothed[max(k - 1, 0)], smoothed[k], smoothed[min(k + 1, depth - 1)]
        for j in range(1, height - 1):
            row, before, after, lower, upper, target = (
                plane[j],
                plane[j - 1],
                plane[j + 1],
                below[j],
                above[j],
                output[k, j],
            )
            for n in range(width - 2):
                i = n + 1
                xx = two * row[i] - row[n] - row[n + 2]
                yy = two * row[i] - before[i] - after[i]
                zz = two * row[i] - lower[i] - upper[i]
                xy = quarter * (after[n] + before[n + 2] - after[n + 2] - before[n])
                xz = quarter * (upper[n] + lower[n + 2] - upper[n + 2] - lower[n])
                yz = quarter * (above[j - 1, i] + below[j + 1, i] - above[j + 1, i] - below[j - 1, i])
                minor = xx * yy - xy * xy
                determinant = zz * minor - xx * yz * yz - yy * xz * xz + two * xy * yz * xz
                minors = minor + xx * zz - xz * xz + yy * zz - yz * yz
                is_blob = (xx > 0) & (minor > 0) & (determinant > 1e-6) & (minors > 1e-6)
                target[i] = determinant / minors if is_blob else zero
    return output
