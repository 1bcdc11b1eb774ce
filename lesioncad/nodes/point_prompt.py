"""The node or lesion at a clicked point."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from lesioncad.atomic_write import StrPath
from lesioncad.errors import InvalidArgumentError
from lesioncad.findings.finding import Finding
from lesioncad.imaging.hounsfield import check_hounsfield
from lesioncad.imaging.image import Image, validate_point
from lesioncad.imaging.masks import compute_volume_mm3, crop_to_bounding_box
from lesioncad.kernels import run_concurrently
from lesioncad.nodes.input_validation import check_ct_volume
from lesioncad.nodes.localizer import locate_anatomy
from lesioncad.nodes.model import load_node_model
from lesioncad.nodes.node_finding import create_node_finding
from lesioncad.nodes.paper import extract_scored_views
from lesioncad.nodes.scoring import compute_features, compute_score
from lesioncad.nodes.segmenter import resample_prediction, segment_point
from lesioncad.nodes.tissue import has_soft_tissue, sample_tissue

_NODE_HU_RANGE = (-650, 450)
_MIN_LESION_HU = -850  # a ground-glass nodule is denser, and aerated lung is not
_MIN_NODE_MM3 = 50  # a ball of just under 5 mm


def node_at(ct: Image, ras: ArrayLike, *, model: StrPath | None = None) -> Finding | None:
    """Return the segmented, measured and scored node at `ras`, or None in air, fat and bone and outside the scan."""
    point, node_model = _check_click(ct, ras), load_node_model(model)
    tissue = sample_tissue(ct, point)
    if tissue is None or not _NODE_HU_RANGE[0] < tissue.hu < _NODE_HU_RANGE[1]:
        return None
    max_gap_mm = ct.spacing.max() / 2 + 2 if tissue.is_soft else 1
    prediction, anatomy = run_concurrently(
        partial(segment_point, node_model.segmenter, ct, point, max_gap_mm), partial(locate_anatomy, ct)
    )
    # The segmenter outlines something at every include point, even in plain fat.
    if prediction is None or not has_soft_tissue(ct, crop_to_bounding_box(prediction.mask)):
        return None
    # A node's rim, hilum or calcification is as dense as fat or bone, so a confident node overrules the density.
    if not tissue.is_soft and (prediction.node_logit < 0 or compute_volume_mm3(prediction.mask) < _MIN_NODE_MM3):
        return None
    features, finding = run_concurrently(
        partial(compute_features, node_model, ct, anatomy, prediction, node_model.click_weights),
        lambda: create_node_finding(ct, anatomy, resample_prediction(ct, prediction), 0, "clicked"),
    )
    return finding.with_provenance(score=compute_score(node_model.click_weights, features))


def segment_lesion(ct: Image, ras: ArrayLike, *, model: StrPath | None = None) -> Finding | None:
    """Return the non-nodal lesion at `ras`, unscored, or None in air and outside the scan."""
    point, node_model = _check_click(ct, ras), load_node_model(model)
    tissue = sample_tissue(ct, point)
    if tissue is None or tissue.hu < _MIN_LESION_HU:
        return None
    prediction = segment_point(node_model.segmenter, ct, point, ct.spacing.max() / 2 + 2)
    if prediction is None:
        return None
    return Finding.from_mask("lesion", None, ct, resample_prediction(ct, prediction), origin="clicked")


def score_views_at(ct: Image, ras: ArrayLike, *, model: StrPath | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the paper's 27 views about `ras` in HU (nine axial, coronal and sagittal), and the SVM's score of each."""
    point = _check_click(ct, ras)
    if ct.find_voxel_index(point) is None:
        raise InvalidArgumentError("ras lies outside the scan. Choose a point inside it.")
    return extract_scored_views(load_node_model(model).paper, ct, locate_anatomy(ct), point)


def _check_click(ct: Image, ras: ArrayLike) -> np.ndarray:
    check_ct_volume(ct)
    check_hounsfield(ct.array)
    return validate_point(ras)
