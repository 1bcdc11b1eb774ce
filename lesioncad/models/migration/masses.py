"""Format 4 models of the kind "masses". The constants are those that release 0.10.0 had in its code."""

import numpy as np

from lesioncad.models.manifest import Manifest, NetworkSpec


def migrate(arrays: dict[str, np.ndarray]) -> tuple[Manifest, dict[str, np.ndarray]]:
    slope, intercept = np.asarray(arrays["calibration"], float).reshape(2).tolist()
    detector = NetworkSpec(
        inputs={"image": [None, 1, None, None]},
        outputs={"center": [None, 1, None, None]},
        spacing_mm=[0.4, 0.4],
        normalization={
            "margin_mm": 8,
            "quantiles": [0.01, 0.2, 0.5, 0.8, 0.99],
            "levels": [0.0, 1.2, 2.0, 2.85, 4.4],
            "max_level": 7.0,
        },
        parameters={
            "stride": 8,
            "size_multiple": 16,
            "augmentations": np.asarray(arrays["views"], float).tolist(),
            "max_candidates": 12,
            "peak_spacing_mm": 5,
        },
    )
    segmenter = NetworkSpec(
        inputs={"patch": [None, 1, 80, 80], "log_step": [None, 1]},
        outputs={"mask": [None, 1, 40, 40], "mass": [None, 1]},
        parameters={
            "patch_size": 80,
            "initial_view_mm": 48,
            "view_in_diameters": 2.6,
            "min_diameter_mm": 6,
            "max_diameter_mm": 70,
            "max_iterations": 3,
        },
    )
    parameters = {
        "calibration": {"slope": slope, "intercept": intercept, "classifier_weight": 1, "max_classifier_logit": 0.35},
    }
    manifest = Manifest({"detector": detector, "segmenter": segmenter}, parameters=parameters)
    return manifest, {"detector": arrays["detector"], "segmenter": arrays["outliner"]}
