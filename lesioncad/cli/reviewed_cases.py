"""Saved review scenes as training cases."""

from functools import partial
from pathlib import Path

import numpy as np

from lesioncad.errors import InputError
from lesioncad.findings.finding import Finding
from lesioncad.imaging.image import Image
from lesioncad.scene.saving import read_reviews
from lesioncad.training.nodes.datasets.case import CaseSource, NodeCase, ReferenceNode


def list_reviewed_cases(scene: Path, name: str) -> list[CaseSource]:
    """Return a case for each CT in `scene`. An invalid scene gives one case, whose loading reports the error."""
    try:
        ct_count = max(1, len(_read_ct_reviews(scene)))
    except InputError:
        ct_count = 1
    file_stat = scene.stat()
    return [
        CaseSource(
            name if ct_count == 1 else f"{name} #{index + 1}",
            patient=str(scene),
            load=partial(_load_case, scene, index),
            fingerprint=repr((str(scene), file_stat.st_size, file_stat.st_mtime_ns, index)),
        )
        for index in range(ct_count)
    ]


def _read_ct_reviews(scene: Path) -> list[tuple[Image, list[Finding]]]:
    return [(image, findings) for image, findings in read_reviews(scene) if image.modality == "CT"]


def _load_case(scene: Path, index: int) -> NodeCase:
    """Load the CT at `index`. A review is never a complete annotation, because the reader may skip nodes."""
    reviews = _read_ct_reviews(scene)
    if not reviews:
        raise InputError("The scene holds no review of a CT.")
    ct, findings = reviews[index]
    nodes, negatives = [], []
    for finding in findings:
        if not finding.lesion_type.is_nodal:
            continue
        if finding.review.status == "rejected":
            negatives.append(np.array(finding.ras))
        elif finding.review.status == "accepted" or finding.origin != "detected":
            is_model_mask = finding.origin not in ("drawn", "imported") and not finding.review.outline_edited
            nodes.append(ReferenceNode(np.array(finding.ras), finding.outline, finding.short_axis_mm, is_model_mask))
    if not nodes and not negatives:
        raise InputError("No finding in it was accepted, rejected or added.")
    return NodeCase(ct, nodes, is_fully_annotated=False, negatives=negatives)
