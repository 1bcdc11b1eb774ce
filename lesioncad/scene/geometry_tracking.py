"""Keeps findings on their voxels when the volume is moved, scaled or warped after they were created."""

from dataclasses import replace

import numpy as np
import vtk

from lesioncad.imaging.image import Image
from lesioncad.review import edits
from lesioncad.review.serialization import ReferencePoints
from lesioncad.review.state import ReviewState
from lesioncad.scene import transforms, volumes
from lesioncad.scene.volumes import Node

_NEIGHBOR_OFFSETS = np.vstack([np.zeros(3), np.eye(3)])
_MOVEMENT_TOLERANCE_MM = 1e-3


def compute_reference_points(volume: Node, state: ReviewState) -> ReferencePoints:
    ijk_to_world = _get_ijk_to_world(volume)
    ras = np.reshape([finding.ras for finding in state.all_findings], (-1, 3))
    ijk = transforms.transform_points(ijk_to_world.GetInverse(), ras).round()
    world = transforms.transform_points(ijk_to_world, ijk[:, None] + _NEIGHBOR_OFFSETS)
    return ReferencePoints(volumes.compute_checksum(volume), ijk, world.round(9))


def has_same_voxels(volume: Node, points: ReferencePoints) -> bool:
    return points.checksum in volumes.get_valid_checksums(volume)


def estimate_transforms(volume: Node, points: ReferencePoints) -> list[np.ndarray] | None:
    """Return each finding's 4 x 4 movement since `points` were computed, or None if the findings stay in position.

    They stay if the voxels were resampled or reordered, because that keeps the anatomy's world position.
    """
    if not len(points.ijk) or not has_same_voxels(volume, points):
        return None
    world = transforms.transform_points(_get_ijk_to_world(volume), points.ijk[:, None] + _NEIGHBOR_OFFSETS)
    if np.abs(world - points.world).max() < _MOVEMENT_TOLERANCE_MM:
        return None
    return list(map(transforms.fit_affine, points.world, world))


def transform_state(state: ReviewState, image: Image, matrices: list[np.ndarray] | None) -> ReviewState:
    """Move `state.all_findings` by `matrices`, or with None resample them in position on the new voxels of `image`."""
    if matrices is None:
        findings = tuple(edits.resample_finding(finding, image) for finding in state.all_findings)
    else:
        pairs = zip(state.all_findings, matrices, strict=True)
        findings = tuple(edits.transform_finding(finding, image, matrix) for finding, matrix in pairs)
    listed_count = len(state.findings)
    return replace(state, findings=findings[:listed_count], below_threshold_findings=findings[listed_count:])


def _get_ijk_to_world(volume: Node) -> vtk.vtkGeneralTransform:
    transform = transforms.get_transform_to_world(volume.GetParentTransformNode())
    transform.PreMultiply()
    transform.Concatenate(volumes.get_matrix(volume.GetIJKToRASMatrix).ravel())
    return transform
