"""Spherical findings in an empty CT with 1 mm voxels."""

import numpy as np

from lesioncad import Finding, Image
from lesioncad.review.mask_operations import rasterize_stroke
from lesioncad.review.state import DetectionRun, OperatingPoint, ReviewState

CT = Image(np.zeros((40, 60, 200), np.int16), np.eye(4))
RUN = DetectionRun("model", (OperatingPoint(0.8), OperatingPoint(0.5), OperatingPoint(0.0)), operating_point_index=1)
SCORES = (0.9, 0.7, 0.6, 0.3, 0.1)


def create_sphere(x_mm, score=0.9, radius_mm=8, kind="node", **fields):
    return Finding.from_mask(kind, score, CT, rasterize_stroke(CT, [(x_mm, 30, 20)], radius_mm), **fields)


def create_detections(shift_mm=0):
    return [create_sphere(20 + 30 * index + shift_mm, score) for index, score in enumerate(SCORES)]


def create_detected_state():
    """Return a state that lists the first three of SCORES."""
    return ReviewState().replace_detections(create_detections(), RUN)


def update_finding(state, number, **fields):
    return state.update_assessment(state.get_finding(number), **fields)


def get_scores(state):
    return [finding.score for finding in state.findings]
