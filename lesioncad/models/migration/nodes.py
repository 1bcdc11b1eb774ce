"""Format 4 node models. Their constants, which were in the code of that release, become their manifest."""

import numpy as np

from lesioncad.models.manifest import Manifest, NetworkSpec

_NETWORK_NAMES = {"finder": "detector", "outliner": "segmenter", "judge": "classifier"}
_FEATURE_NAMES = ("segmenter", "detector", "views", "size", "station_distance", "classifier", "bias")
_NORMALIZATION = {"windows": [[-140, 220, 20, 80], [-1000, 800, 0, 500]]}
_SCALING = {"voxels_per_diameter": 12, "voxels_per_extent": 20, "spacing_range_mm": [0.9, 4.0], "plane_gap": 2.88}
# The zoom, the rotation about z in degrees, and the directions of rows and slices.
_SEGMENTER_VIEWS = ((1, 180, 1, 1), (0.8, 45, 1, -1))
_CLASSIFIER_VIEWS = (
    (1, 180, 1, 1),
    (1, 45, -1, -1),
    (1.25, 112, 1, -1),
    (0.85, 247, -1, 1),
    (1.25, 337, -1, 1),
    (0.85, 22, 1, -1),
    (1, 292, 1, 1),
    (1, 157, -1, -1),
)


def migrate(arrays: dict[str, np.ndarray]) -> tuple[Manifest, dict[str, np.ndarray]]:
    weights = dict(zip(_FEATURE_NAMES, arrays.pop("score_weights").tolist(), strict=True))
    detector = NetworkSpec(
        {"volume": [1, 2, None, None, None]},
        {"heatmap": [1, 1, None, None, None]},
        [2.0, 2.0, 2.0],
        _NORMALIZATION,
        {"size_multiple": 8},
    )
    segmenter = NetworkSpec(
        {"volume": [1, 2, 32, 32, 32], "log_spacing": [1, 1], "planes": [1, 3, 6, 64, 64]},
        {"mask": [1, 1, 32, 32, 32], "node": [1, 1]},
        [1.3],
        _NORMALIZATION,
        _SCALING
        | {"patch_width": 32, "plane_pixel": 0.5, "unit_spacing_mm": 1.6, "mask_logit_offset": 0.5}
        | {"views": [_create_view(*view) for view in _SEGMENTER_VIEWS]},
    )
    classifier = NetworkSpec(
        {"planes": [1, 3, 6, 48, 48]},
        {"node": [1]},
        [],
        _NORMALIZATION,
        _SCALING
        | {"patch_width": 35, "plane_pixel": 0.72, "views": [_create_view(*view) for view in _CLASSIFIER_VIEWS]},
    )
    # A click asks whether something is a node of any size, so it has none of the features that depend on size.
    click_weights = {name: weight for name, weight in weights.items() if name not in ("detector", "views", "size")}
    manifest = Manifest(
        {"detector": detector, "segmenter": segmenter, "classifier": classifier},
        {"min_peak_probability": 0.2},
        {"detection_weights": weights, "click_weights": click_weights},
    )
    return manifest, {_NETWORK_NAMES.get(name, name): array for name, array in arrays.items()}


def _create_view(zoom: float, degrees: float, row_direction: int, slice_direction: int) -> list[list[float]]:
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    rotation = np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])
    return (zoom * rotation * (1, row_direction, slice_direction)).tolist()
