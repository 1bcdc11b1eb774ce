"""Small images with findings of known size, on bare MRML scenes."""

import numpy as np
import slicer
import vtk

from lesioncad import Finding, Image
from lesioncad.findings.json_file import finding_to_dict
from lesioncad.review import mask_operations
from lesioncad.review.state import DetectionRun, ReviewState
from lesioncad.scene import LymphNodeCADLogic, segments, volumes

SPHERES = {(-10.0, -12.0, 14.0): 8, (-34.0, -30.0, 30.0): 5}  # radius in mm by RAS center


def create_small_ct():
    ct = Image(np.full((24, 48, 48), -100, np.int16), np.diag([-1, -1, 2, 1]))
    ct.array[0, 0] = -1000
    for finding in create_sphere_findings(ct):
        ct.array[finding.mask_on(ct)] = 50
    return ct


def create_sphere_findings(ct):
    return [
        Finding.from_mask("node", radius_mm / 10, ct, mask_operations.rasterize_stroke(ct, [center], radius_mm))
        for center, radius_mm in SPHERES.items()
    ]


def create_review(ct=None):
    """Return a Logic and its ImageReview of a CT, with SPHERES as the detected findings."""
    ct = ct or create_small_ct()
    logic = LymphNodeCADLogic(slicer.vtkMRMLScene())
    review = logic.get_review(volumes.add_volume(logic.scene, ct, "CT"))
    review.apply_state(ReviewState().replace_detections(create_sphere_findings(ct), DetectionRun("phantom")))
    review.synchronize_scene()
    return logic, review


def update_review(review, number, **fields):
    """Set `fields` of a finding's assessment, synchronize the scene, and return the finding."""
    state = review.synchronize_scene()
    review.apply_state(state.update_assessment(state.get_finding(number), **fields))
    return review.synchronize_scene().get_finding(number)


def serialize_findings(findings):
    return list(map(finding_to_dict, findings))


def get_segment(review, number):
    node = review.nodes.get_node("outlines")
    return node.GetSegmentation().GetSegment(segments.get_segment_ids_by_number(node)[number])


def get_segment_mask(review, number):
    return segments.read_segment_mask(review.nodes.get_node("outlines"), get_segment(review, number))


def erase_half_of_mask(review, number):
    labelmap = get_segment(review, number).GetRepresentation("Binary labelmap")
    voxels = volumes.get_voxels(labelmap)
    is_inside = voxels == get_segment(review, number).GetLabelValue()  # saved segments share one label map
    columns = np.flatnonzero(is_inside.any((0, 1)))
    voxels[is_inside & (np.arange(is_inside.shape[2]) < columns[len(columns) // 2])] = 0
    labelmap.Modified()


def set_parent_transform(volume, transform):
    node = volume.GetScene().AddNewNodeByClass("vtkMRMLTransformNode")
    if isinstance(transform, np.ndarray):
        node.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(transform))
    else:
        node.SetAndObserveTransformToParent(transform)
    volume.SetAndObserveTransformNodeID(node.GetID())
    return node


def create_warp(image, compute_displacement):
    """Return a grid transform that displaces each position of `image` by `compute_displacement(ras)`."""
    low, high = image.get_corners().min(0) - 20, image.get_corners().max(0) + 20
    grid = vtk.vtkImageData(origin=np.floor(low / 2) * 2, spacing=(2, 2, 2))
    grid.SetDimensions(((high - low) / 2 + 2).astype(int))
    grid.AllocateScalars(vtk.VTK_DOUBLE, 3)
    displacements = volumes.get_voxels(grid)
    displacements[:] = compute_displacement(
        np.moveaxis(np.indices(displacements.shape[:3])[::-1], 0, -1) * 2 + grid.GetOrigin()
    )
    transform = slicer.vtkOrientedGridTransform()
    transform.SetDisplacementGridData(grid)
    return transform
