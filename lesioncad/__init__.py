"""LesionCAD's public API.

Names are imported lazily, because Slicer's process imports this package without Numba or scikit-learn.
"""

import os
from importlib import import_module
from typing import Any

__version__ = "0.11.0"

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # must be set before ONNX Runtime is imported

_MODULES_BY_NAME = {
    "ChaoticMapClustering": "lesioncad.chaos.estimator",
    "Finding": "lesioncad.findings.finding",
    "Image": "lesioncad.imaging.image",
    "InputError": "lesioncad.errors",
    "LesionSize": "lesioncad.follow_up.response",
    "TimePoint": "lesioncad.follow_up.response",
    "analyze_study": "lesioncad.mammo.study.analysis",
    "assess_responses": "lesioncad.follow_up.response",
    "cluster_tiles": "lesioncad.mammo.clustering",
    "create_time_point": "lesioncad.follow_up.tracking",
    "import_findings": "lesioncad.export.segmentation_import",
    "match_findings": "lesioncad.follow_up.tracking",
    "track_findings": "lesioncad.follow_up.tracking",
    "detect_breast_lesions": "lesioncad.mammo.detect",
    "detect_nodes": "lesioncad.nodes.detect",
    "mass_at": "lesioncad.mammo.point_prompt",
    "measure": "lesioncad.findings.measurement",
    "node_at": "lesioncad.nodes.point_prompt",
    "read_ct": "lesioncad.imaging.ct",
    "read_mammogram": "lesioncad.imaging.mammogram",
    "refine_finding": "lesioncad.refinement",
    "segment_lesion": "lesioncad.nodes.point_prompt",
}
__all__ = list(_MODULES_BY_NAME)


def __getattr__(name: str) -> Any:
    if name == "scene":
        return import_module("lesioncad.scene")
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module 'lesioncad' has no attribute {name!r}")
    return getattr(import_module(_MODULES_BY_NAME[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
