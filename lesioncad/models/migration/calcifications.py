"""Format 4 models of the kind "calcifications". The constants are those that release 0.10.0 had in its code."""

import numpy as np

from lesioncad.models.manifest import Manifest, NetworkSpec


def migrate(arrays: dict[str, np.ndarray]) -> tuple[Manifest, dict[str, np.ndarray]]:
    classifier = NetworkSpec(
        inputs={"patches": [None, 2, 17, 17], "features": [None, 3]},
        outputs={"probabilities": [None, 3]},
        spacing_mm=[0.1, 0.1],
        normalization={"blurs_mm": [0.11, 0.28], "blur_radii": [3, 8]},
        parameters={"min_height": 2.5, "max_candidates_per_cm2": 16},
    )
    clustering = {
        "weights": np.asarray(arrays["weights"], float).reshape(11).tolist(),
        "radius_mm": 5.0,
        "link_mm": 4.0,
        "min_probability": 0.02,
        "member_probability": 0.07,
        "clear_probability": 0.5,
        "min_relative_height": 0.4,
    }
    manifest = Manifest(
        {"candidate_classifier": classifier}, parameters={"min_depth_mm": 2.5, "clustering": clustering}
    )
    return manifest, {"candidate_classifier": arrays["network"]}
