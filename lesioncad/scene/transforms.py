"""World geometry of volumes under linear and non-linear parent transforms."""

from itertools import product

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike
from vtk.util import numpy_support

from lesioncad.errors import GeometryError
from lesioncad.imaging.image import Image
from lesioncad.scene.volumes import Node, get_matrix, get_voxels

_RIGID_TOLERANCE_MM = 0.05
_WARP_SAMPLE_VOXELS = (4, 4, 2)
_MAX_VOXEL_COUNT_RATIO = 8


def get_transform_to_world(transform_node: Node | None) -> vtk.vtkGeneralTransform:
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(transform_node, None, transform)
    return transform


def copy_transform_to_world(transform_node: Node | None) -> vtk.vtkGeneralTransform:
    """Return a deep copy, which a thread may use while the scene changes."""
    copy = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.DeepCopyTransform(copy, get_transform_to_world(transform_node))
    return copy


def is_linear(transform_node: Node | None) -> bool:
    return transform_node is None or bool(transform_node.IsTransformToWorldLinear())


def get_matrix_to_world(transform_node: Node | None) -> np.ndarray:
    return np.eye(4) if transform_node is None else get_matrix(transform_node.GetMatrixTransformToWorld)


def transform_points(transform: vtk.vtkAbstractTransform, points: ArrayLike) -> np.ndarray:
    """Apply `transform` to `points` of shape (..., 3)."""
    points = np.asarray(points, float)
    source_points, target_points = vtk.vtkPoints(), vtk.vtkPoints()
    source_points.SetData(numpy_support.numpy_to_vtk(points.reshape(-1, 3), deep=True))
    target_points.SetDataTypeToDouble()
    transform.TransformPoints(source_points, target_points)
    return numpy_support.vtk_to_numpy(target_points.GetData()).reshape(points.shape).copy()


def fit_affine(source_points: np.ndarray, target_points: np.ndarray) -> np.ndarray:
    """Return the least-squares 4 x 4 matrix from `source_points` to `target_points`, both (n, 3)."""
    solution = np.linalg.lstsq(np.column_stack([source_points, np.ones(len(source_points))]), target_points)[0]
    return np.vstack([solution.T, (0, 0, 0, 1)])


def decompose_slice_shifts(image: Image, transform: vtk.vtkAbstractTransform) -> tuple[np.ndarray, ...] | None:
    """Return the (n, 3) slice origins and the RAS steps along i and j, or None unless `transform` only shifts slices.

    Slicer's corrections of gantry tilt and uneven spacing are of this form.
    """
    slice_count, row_count, column_count = image.array.shape
    origins = transform_points(transform, image.to_ras([(0, 0, k) for k in range(slice_count)]))
    ends = transform_points(transform, image.to_ras([(column_count - 1, 0, 0), (0, row_count - 1, 0)]))
    steps = (ends - origins[0]) / [[column_count - 1], [row_count - 1]]
    ijk = _sample_voxel_indices(image)
    residuals_mm = origins[ijk[:, 2]] + ijk[:, :2] @ steps - transform_points(transform, image.to_ras(ijk))
    return (origins, *steps) if np.abs(residuals_mm).max() < _RIGID_TOLERANCE_MM else None


def warp_image(image: Image, transform: vtk.vtkAbstractTransform, fill_value: float) -> Image:
    """Resample `image` through `transform` onto a uniform world grid, with `fill_value` beyond its extent."""
    ijk = _sample_voxel_indices(image)
    world = transform_points(transform, image.to_ras(ijk))
    matrix = fit_affine(ijk, world)
    if image.is_mammogram:
        matrix[:3, 2] = image.ijk_to_ras[:3, 2]
    warped_ijk = Image(image.array, matrix).to_ijk(world) * (1, 1, not image.is_mammogram)
    low, high = warped_ijk.min(0).round(), warped_ijk.max(0).round()
    if np.prod(high - low + 1) > _MAX_VOXEL_COUNT_RATIO * image.array.size:
        raise GeometryError("The image's transform distorts it too much to measure on. Remove the transform.")
    matrix[:3, 3] += matrix[:3, :3] @ low
    array = _resample_array(image, transform, matrix, (high - low + 1).astype(int), fill_value)
    return Image(array, matrix, image.source)


def _sample_voxel_indices(image: Image) -> np.ndarray:
    """Return a lattice of at most 15 indices along each axis of `image`, as (n, 3) in (i, j, k) order."""
    return np.array(list(product(*(np.unique(np.linspace(0, n - 1, 15, dtype=int)) for n in image.array.shape[::-1]))))


def _resample_array(
    image: Image, transform: vtk.vtkAbstractTransform, matrix: np.ndarray, sizes: np.ndarray, fill_value: float
) -> np.ndarray:
    new_to_old_ijk = vtk.vtkGeneralTransform()
    new_to_old_ijk.Concatenate(image.ras_to_ijk.ravel())
    new_to_old_ijk.Concatenate(transform.GetInverse())
    new_to_old_ijk.Concatenate(matrix.ravel())
    # Inverting a warp is an iterative search for each point, so it is sampled on a coarser grid.
    sampler = vtk.vtkTransformToGrid()
    sampler.SetInput(new_to_old_ijk)
    sampler.SetGridSpacing(_WARP_SAMPLE_VOXELS)
    sampler.SetGridExtent([end for size in sizes // _WARP_SAMPLE_VOXELS for end in (0, int(size) + 1)])
    sampler.SetGridScalarTypeToFloat()
    sampler.Update()
    grid_transform = vtk.vtkGridTransform()
    grid_transform.SetDisplacementGridData(sampler.GetOutput())

    data = vtk.vtkImageData()
    data.SetDimensions(image.array.shape[::-1])
    data.GetPointData().SetScalars(numpy_support.numpy_to_vtk(image.array.ravel()))
    reslice = vtk.vtkImageReslice()
    reslice.SetInputData(data)
    reslice.SetResliceTransform(grid_transform)
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetOutputExtent([end for size in sizes for end in (0, int(size) - 1)])
    reslice.SetInterpolationModeToLinear()
    reslice.SetBackgroundLevel(fill_value)
    reslice.Update()
    return get_voxels(reslice.GetOutput())
