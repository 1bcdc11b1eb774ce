"""Rereading of tilted, uneven, shuffled or interleaved slices, which Slicer's IJK-to-RAS matrix cannot represent."""

import numpy as np

from lesioncad.errors import GeometryError
from lesioncad.imaging.ct import convert_volume_to_ct, create_stack_metadata, read_stack
from lesioncad.imaging.dicom.source_matching import is_full_stack
from lesioncad.imaging.dicom.stacks import Stack
from lesioncad.imaging.hounsfield import AIR_HU, to_hounsfield
from lesioncad.imaging.image import LPS_TO_RAS, Image


def correct_geometry_from_dicom(volume: Image, stack: Stack, notes: list[str], has_verified_geometry: bool) -> Image:
    """Return `volume` in HU, reread from `stack` if Slicer's IJK-to-RAS matrix cannot represent the slice positions.

    A cropped `volume` is never reread. If `has_verified_geometry` is true, the matrix is kept as a user transform.
    """
    if (
        is_full_stack(stack, volume)
        and not has_verified_geometry
        and not _matches_stack_geometry(stack, volume)
        and not _is_resampled(stack, volume)
    ):
        if not _is_user_transformed(stack, volume):
            return read_stack(stack, notes)
        if stack.build_grid().notes:
            reread = read_stack(stack, notes)
            return Image(
                reread.array, _estimate_user_transform(stack, volume, reread) @ reread.ijk_to_ras, reread.source
            )
    ct = convert_volume_to_ct(Image(volume.array, volume.ijk_to_ras, create_stack_metadata(stack, [])))
    if is_full_stack(stack, volume) and (padding := _get_bright_padding_range(stack)):
        for plane in ct.array:
            plane[:] = to_hounsfield(plane, padding=padding)
    return ct


def _matches_stack_geometry(stack: Stack, volume: Image) -> bool:
    grid = stack.build_grid()
    has_same_step = np.isclose(volume.spacing[2], np.linalg.norm(grid.ijk_to_ras[:3, 2]), rtol=0.01)
    return bool(
        volume.array.shape == grid.shape and has_same_step and not grid.notes and not _get_bright_padding_range(stack)
    )


def _is_resampled(stack: Stack, volume: Image) -> bool:
    """Return whether `volume` already lies on the common grid of a stack with several fields of view."""
    return bool(stack.common_plane and np.allclose(stack.build_grid().ijk_to_ras, volume.ijk_to_ras, atol=1e-4))


def _is_user_transformed(stack: Stack, volume: Image) -> bool:
    """Return whether a transform was hardened on `volume`. A zero origin only means a missing position."""
    ijk_to_lps = LPS_TO_RAS @ volume.ijk_to_ras
    steps, origin = ijk_to_lps[:3, :2].T, ijk_to_lps[:3, 3]
    has_slice_origin = any(np.allclose(dicom_slice.position, origin, atol=0.1) for dicom_slice in stack.slices)
    is_untransformed = has_slice_origin and any(
        np.allclose(steps, dicom_slice.steps, atol=1e-3) for dicom_slice in stack.slices
    )
    return bool(len(volume.array) == len(stack.slices) and origin.any() and not is_untransformed)


def _estimate_user_transform(stack: Stack, volume: Image, reread: Image) -> np.ndarray:
    """Return the hardened 4 x 4 RAS transform, from the pose of the first slice of `volume`.

    A scale along the slice normal is ignored, because it cannot be distinguished from Slicer's own slice step.
    """
    if stack.common_plane:
        raise GeometryError(
            "The field of view changes within this series. Load it again, and do not harden a transform."
        )
    differences = [np.abs(np.fmax(volume.array[0], AIR_HU, dtype=float) - reread.array[end]).mean() for end in (0, -1)]
    first, direction = (stack.first, 1) if differences[0] <= differences[1] else (stack.slices[-1], -1)
    transformed_pose = volume.ijk_to_ras.copy()
    normal = np.cross(transformed_pose[:3, 0], transformed_pose[:3, 1])
    transformed_pose[:3, 2] = np.sign(normal @ transformed_pose[:3, 2]) * normal / np.linalg.norm(normal)
    original_pose = np.eye(4)
    original_pose[:3] = np.column_stack([*first.steps, direction * stack.normal, first.position])
    return transformed_pose @ np.linalg.inv(LPS_TO_RAS @ original_pose)


def _get_bright_padding_range(stack: Stack) -> tuple[float, float] | None:
    """Return the stack's padding range in HU if it is above air, or else None."""
    first = stack.first
    low, high = sorted(round(bound * first.slope + first.intercept) for bound in first.padding or (0, 0))
    return (low, high) if first.padding and high > AIR_HU else None
