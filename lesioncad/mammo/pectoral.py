"""The pectoral muscle: a bright wedge in the upper corner at the chest wall."""

import numpy as np
from scipy import ndimage as ndi

_SAMPLE_COUNT = 32
_CURVATURES = (-0.12, 0.0, 0.12, 0.24)
_MIN_EDGE_SCORE = 3.4


def find_pectoral(intensity: np.ndarray, breast: np.ndarray, cell_mm: np.ndarray) -> np.ndarray:
    """Return the mask behind the arc from the top to the chest wall (column 0) that best follows the gradient."""
    muscle = np.zeros(breast.shape, bool)
    box = ndi.find_objects(breast.astype(np.uint8))[0]
    inside = breast[box]
    height, width = inside.shape
    if min(height, width) < 20:
        return muscle
    row_gradient, column_gradient = _compute_gradient_directions(intensity[box], inside, cell_mm)
    grids = np.meshgrid(np.arange(10, 0.75 * width, 1.5), np.linspace(0.15, 0.9, 22) * height, _CURVATURES)
    top_columns, wall_rows, curvatures = (grid.reshape(-1, 1).astype(np.float32) for grid in grids)
    fractions = np.linspace(0.04, 0.9, _SAMPLE_COUNT, dtype=np.float32)
    rows, columns = (
        (wall_rows * fractions).astype(int),
        _compute_edge_columns(fractions, top_columns, curvatures).astype(int),
    )
    normal_row, normal_column = (
        top_columns * (1 - 4 * curvatures * (1 - 2 * fractions)) * cell_mm[1],
        wall_rows * cell_mm[0],
    )
    lengths_mm = np.hypot(normal_row, normal_column)
    agreement = (row_gradient[rows, columns] * normal_row + column_gradient[rows, columns] * normal_column) / lengths_mm
    edge_scores = (agreement * np.abs(agreement)).mean(1) * np.sqrt(lengths_mm.mean(1))
    edge_scores[(inside[rows, columns].mean(1) < 0.95) | (top_columns > 1.2 * wall_rows)[:, 0]] = 0
    best = edge_scores.argmax()
    if edge_scores[best] >= _MIN_EDGE_SCORE:
        edge = _compute_edge_columns(
            np.minimum(np.arange(height)[:, None] / wall_rows[best], 1), top_columns[best], curvatures[best]
        )
        muscle[box] = inside & (np.arange(width) < edge)
    return muscle


def _compute_edge_columns(fractions: np.ndarray, top_column: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    return top_column * (1 - fractions) * (1 + 4 * curvature * fractions)


def _compute_gradient_directions(
    intensity: np.ndarray, inside: np.ndarray, cell_mm: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the negative gradient, normalized to a length near 1 at clear edges and 0 near the skin."""
    ranks = np.searchsorted(np.sort(intensity[inside]), intensity).astype(np.float32)
    row_gradient, column_gradient = np.gradient(-ndi.gaussian_filter(ranks, 1.0 / cell_mm), *cell_mm)
    magnitude = np.hypot(row_gradient, column_gradient)
    # The breast gets thinner toward the skin, which lowers the intensity too.
    skin_mm = ndi.distance_transform_edt(inside | (np.arange(inside.shape[1]) < 3), cell_mm)
    weight = np.clip(skin_mm / 8 - 0.5, 0, 1) / (magnitude + 0.5 * np.median(magnitude[inside]) + 1e-6)
    weight[:, :5] = 0  # the film's edge
    return row_gradient * weight, column_gradient * weight
