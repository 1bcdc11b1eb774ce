"""Trilinear interpolation on a grid."""

import numpy as np

from lesioncad.kernels import compile_kernel


def interpolate(
    start: int, stop: int, source: np.ndarray, matrix: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    """Fill the planes `start` to `stop` of `out` with means over `offsets`. `matrix` maps its indices to `source`'s."""
    has_parallel_rows = not (matrix[0, 1] or matrix[0, 2] or matrix[1, 0] or matrix[2, 0])
    (_interpolate_rows if has_parallel_rows else _interpolate_planes)(start, stop, source, matrix, offsets, out)


@compile_kernel
def _interpolate_rows(
    start: int, stop: int, source: np.ndarray, matrix: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    """Blend four rows of `source` for each row of `out`. All rows must sample the same columns of `source`."""
    depth, height, width = source.shape
    column_count = out.shape[2]
    columns = np.empty((len(offsets), column_count), np.uint32)
    column_weights = np.empty((len(offsets), column_count), np.float32)
    for sample in range(len(offsets)):
        for i in range(column_count):
            position = matrix[0, 0] * (i + offsets[sample, 0]) + matrix[0, 3]
            columns[sample, i], _, column_weights[sample, i] = _locate_neighbors(position, width)
    first, last = np.uint64(columns.min()), np.uint64(min(columns.max() + 2, width))
    blended, factor = np.zeros(width + 1, np.float32), np.float32(1 / len(offsets))
    for k in range(start, stop):
        for j in range(out.shape[1]):
            total = out[k, j]
            total[:] = 0
            for sample in range(len(offsets)):
                row, plane = j + offsets[sample, 1], k + offsets[sample, 2]
                j0, j1, v = _locate_neighbors(matrix[1, 1] * row + matrix[1, 2] * plane + matrix[1, 3], height)
                k0, k1, w = _locate_neighbors(matrix[2, 1] * row + matrix[2, 2] * plane + matrix[2, 3], depth)
                for n in range(first, last):
                    near = _lerp(source[k0, j0, n], source[k0, j1, n], v)
                    blended[n] = _lerp(near, _lerp(source[k1, j0, n], source[k1, j1, n], v), w)
                for i in range(column_count):
                    left = np.uint64(columns[sample, i])
                    total[i] += factor * _lerp(blended[left], blended[left + np.uint64(1)], column_weights[sample, i])


@compile_kernel
def _locate_neighbors(position: float, size: int) -> tuple[int, int, np.float32]:
    """Return the lower and the upper neighbor's index along an axis of `size` voxels, and the upper one's weight."""
    position = min(max(position, 0.0), size - 1.0)
    lower = int(position)
    return lower, min(lower + 1, size - 1), np.float32(position - lower)


@compile_kernel
def _interpolate_planes(
    start: int, stop: int, source: np.ndarray, matrix: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    """Interpolate on any grid, in passes over a plane of which all but the voxel reads are vectorized."""
    if source.shape[2] == 1:
        source = np.concatenate((source, source), 2)  # voxels are read in pairs
    rows, columns = out.shape[1:]
    count = rows * columns
    coordinates, weights = np.empty((2, count), np.float32), np.empty((3, count), np.float32)
    index, pairs = np.empty(count, np.uint32), np.empty((4, 2 * count), source.dtype)
    for n in range(count):
        coordinates[0, n], coordinates[1, n] = n % columns, n // columns
    for k in range(start, stop):
        plane = out[k].reshape(-1)
        plane[:] = 0
        for offset in offsets:
            index[:] = 0
            stride = 1
            for axis in range(3):
                row, size = matrix[axis], source.shape[2 - axis]
                origin = row[0] * offset[0] + row[1] * offset[1] + row[2] * (offset[2] + k) + row[3]
                _locate_voxels(coordinates, row, origin, size, stride, index, weights[axis])
                stride *= size
            _read_pairs(source, index, pairs)
            _blend_pairs(pairs, weights, np.float32(1 / len(offsets)), plane)


@compile_kernel
def _locate_voxels(
    coordinates: np.ndarray,
    row: np.ndarray,
    origin: float,
    size: int,
    stride: int,
    index: np.ndarray,
    weight: np.ndarray,
) -> None:
    """Along one source axis, add the lower neighbor's offset to `index`, and set `weight` to the upper neighbor's."""
    column_step, row_step, start = np.float32(row[0]), np.float32(row[1]), np.float32(origin)
    last, last_lower = np.float32(size - 1), np.float32(max(size - 2, 0))
    for n in range(len(index)):
        position = column_step * coordinates[0, n] + row_step * coordinates[1, n] + start
        position = min(max(position, np.float32(0)), last)
        lower = min(np.floor(position), last_lower)
        weight[n] = position - lower
        index[n] += np.int32(lower) * stride


@compile_kernel
def _read_pairs(source: np.ndarray, index: np.ndarray, pairs: np.ndarray) -> None:
    """Read the four pairs of neighbors along i around each sample. Each pair is one memory access."""
    depth, height, width = source.shape
    # An axis of one voxel has no neighbor to blend with.
    next_j, next_k = width * (height > 1), width * height * (depth > 1)
    for pair, shift in enumerate((0, next_j, next_k, next_j + next_k)):
        flat, values = source.reshape(-1)[shift:], pairs[pair]
        for n in range(len(index)):
            first = np.uint64(index[n])
            values[2 * n], values[2 * n + 1] = flat[first], flat[first + np.uint64(1)]


@compile_kernel
def _blend_pairs(pairs: np.ndarray, weights: np.ndarray, factor: float, total: np.ndarray) -> None:
    a, b, c, d = pairs[0], pairs[1], pairs[2], pairs[3]
    for n in range(len(total)):
        u, v, w = weights[0, n], weights[1, n], weights[2, n]
        near = _lerp(_lerp(a[2 * n], a[2 * n + 1], u), _lerp(b[2 * n], b[2 * n + 1], u), v)
        far = _lerp(_lerp(c[2 * n], c[2 * n + 1], u), _lerp(d[2 * n], d[2 * n + 1], u), v)
        total[n] += factor * _lerp(near, far, w)


@compile_kernel
def _lerp(first: float, second: float, weight: float) -> np.float32:
    return np.float32(first) + weight * (np.float32(second) - np.float32(first))
