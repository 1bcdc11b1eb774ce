"""Baselines for the speed-up ratios: each paper's core method, unoptimized, on SciPy, scikit-image and scikit-learn.

Both omit work that LesionCAD does (search region, breast mask, segmentation, measurement), so the ratios are lower
bounds.
"""

import time

import numpy as np
from scipy import ndimage as ndi
from scipy.sparse import csr_array
from skimage import feature
from skimage.util import view_as_blocks
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

CANDIDATE_COUNT, VIEW_COUNT, VIEW_SIDE = 45, 27, 45
TILE_SIDE, GRAY_LEVEL_COUNT, NEIGHBOR_COUNT, STEP_COUNT = 20, 32, 20, 2048


def time_node_detection(ct):
    """Return the seconds for voxel features at stride 3, a 50-tree forest, and HOG of each view. `ct` is in HU."""
    start = time.perf_counter()
    features = _compute_voxel_features(ct[::3, ::3, ::3].astype(np.float32))
    feature_time_s = time.perf_counter() - start
    forest = _fit_dummy_forest(features)
    start = time.perf_counter()
    forest.predict_proba(features)
    center_box = tuple(slice((side - VIEW_SIDE) // 2, (side + VIEW_SIDE) // 2) for side in ct.shape[1:])
    for k in np.linspace(0, len(ct) - 1, CANDIDATE_COUNT * VIEW_COUNT).astype(int):
        feature.hog(ct[k][center_box], orientations=9, pixels_per_cell=(9, 9), cells_per_block=(2, 2))
    return feature_time_s + time.perf_counter() - start


def _compute_voxel_features(subsampled_ct):
    responses = [subsampled_ct]
    for sigma in (1, 1.6, 2.5):
        hessian = feature.hessian_matrix(subsampled_ct, sigma, use_gaussian_derivatives=False)
        inner, outer = (ndi.gaussian_filter(subsampled_ct, width) for width in (sigma, 1.6 * sigma))
        responses += [feature.hessian_matrix_eigvals(hessian)[0], inner - outer]
    body = subsampled_ct > -300
    columns = [response[body] for response in responses]
    columns += [ndi.uniform_filter(response, side)[body] for response in responses for side in (3, 5, 9)]
    return np.column_stack(columns)


def _fit_dummy_forest(features):
    """Fit a forest of realistic size to a noisy function of one feature. The fit is not timed."""
    rng = np.random.default_rng(0)
    voxels = rng.choice(features, 5000)
    is_node = scale(voxels[:, 3].astype(float)) + rng.standard_normal(len(voxels)) > 1
    return RandomForestClassifier(n_estimators=50, max_depth=12, n_jobs=-1, random_state=0).fit(voxels, is_node)


def time_clustering(pixels):
    """Return the seconds for tile features, PCA, coupled maps and sign coincidences, on `pixels` scaled to 8 bits."""
    intensity = (pixels * (255 / pixels.max())).astype(np.uint8)
    start = time.perf_counter()
    rows, columns = np.array(intensity.shape) // TILE_SIDE * TILE_SIDE
    tiles = view_as_blocks(intensity[:rows, :columns], (TILE_SIDE, TILE_SIDE)).reshape(-1, TILE_SIDE, TILE_SIDE)
    in_breast = (tiles.mean((1, 2)) > 25.5) & (np.ptp(tiles, axis=(1, 2)) > 0)
    points = PCA(n_components=4).fit_transform(scale([_compute_tile_features(tile) for tile in tiles[in_breast]]))
    distances, neighbor_indices = NearestNeighbors(n_neighbors=NEIGHBOR_COUNT).fit(points).kneighbors()
    signs = _compute_map_signs(distances, neighbor_indices)
    for neighbor_column in neighbor_indices.T:
        np.mean(signs & signs[neighbor_column], axis=1)
    return time.perf_counter() - start


def _compute_tile_features(tile):
    mean, deviation = tile.mean(), tile.std()
    standardized = (tile - mean) / deviation
    cooccurrence = feature.graycomatrix(tile // (256 // GRAY_LEVEL_COUNT), [1], [0], GRAY_LEVEL_COUNT, normed=True)
    textures = (feature.graycoprops(cooccurrence, texture)[0, 0] for texture in ("energy", "entropy", "contrast"))
    return mean, deviation**2, np.mean(standardized**3), np.mean(standardized**4), *textures


def _compute_map_signs(distances, neighbor_indices):
    """Iterate the coupled maps and return the signs of their states, shape (map_count, STEP_COUNT)."""
    map_count = len(neighbor_indices)
    strengths = np.maximum(np.exp(-0.5 * (distances / distances.mean()) ** 2), np.finfo(float).tiny)
    weights = strengths / strengths.sum(axis=1, keepdims=True)
    coupling = csr_array(
        (weights.ravel(), (np.arange(map_count).repeat(NEIGHBOR_COUNT), neighbor_indices.ravel())),
        (map_count, map_count),
    )
    state, history = np.random.default_rng(0).uniform(-1, 1, map_count), []
    for _ in range(STEP_COUNT):
        state = coupling @ (1 - 2 * state**2)
        history.append(state > 0)
    return np.ascontiguousarray(np.array(history).T)
