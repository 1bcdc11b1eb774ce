"""The Image of a volume node in world coordinates, converted like a reader's and cached until the volume changes."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from lesioncad.errors import InvalidArgumentError
from lesioncad.findings.lesion_types import Kind
from lesioncad.imaging.ct import NO_GEOMETRY_NOTE
from lesioncad.imaging.dicom.mammogram_metadata import is_valid_pixel_size
from lesioncad.imaging.hounsfield import AIR_HU
from lesioncad.imaging.image import Image, SourceMetadata
from lesioncad.imaging.intensity_lut import IntensityLut, estimate_lut
from lesioncad.imaging.mammogram import UnknownPixelSizeError
from lesioncad.imaging.volume_conversion import (
    EDITED_PIXELS_NOTE,
    build_ct_from_slices,
    convert_ct_volume,
    convert_mammogram_volume,
)
from lesioncad.scene import transforms, volumes
from lesioncad.scene.coroutines import ProgressCoroutine, run_to_completion, submit_to_thread, wait_for_future
from lesioncad.scene.mammogram_volumes import remove_acquisition_transform
from lesioncad.scene.mammography_study import get_patient_orientation, store_view_metadata
from lesioncad.scene.volumes import Node

Reader = Callable[[np.ndarray, np.ndarray, list[Path], SourceMetadata], Image]


class VolumeImage:
    """Base class. Subclasses convert the node's voxels to an Image, and correct the node where Slicer misread it."""

    subject: str
    default_kind: Kind

    def __init__(self, volume: Node, local_image: Image | None = None) -> None:
        self.volume = volume
        self.local_image = local_image  # without parent transforms
        self._local_key = self._get_voxels_key()
        self._world: Image | None = None
        self._world_key: object = None
        self._running: tuple[object, Future[Image]] | None = None

    def get_cache_key(self) -> object:
        """Return a value that changes whenever the Image would."""
        parent = self.volume.GetParentTransformNode()
        return self._get_voxels_key(), parent and (parent.GetID(), parent.GetTransformToWorldMTime())

    def get_if_loaded(self) -> Image | None:
        return self._world if self._world_key == self.get_cache_key() else None

    def load(self) -> Image:
        return self.get_if_loaded() or run_to_completion(self.load_async())

    def load_async(self) -> ProgressCoroutine[Image]:
        while (image := self.get_if_loaded()) is None:
            if self.local_image is None or self._local_key != self._get_voxels_key():
                yield from self._read_async()
            else:
                yield from self._transform_async(self.local_image)
        return image

    def _read_async(self) -> ProgressCoroutine[None]:
        self._prepare_node()
        array, key = volumes.get_array(self.volume), self._get_voxels_key()
        matrix = volumes.get_matrix(self.volume.GetIJKToRASMatrix)
        read, modified_time = self._create_reader(), self.volume.GetImageData().GetMTime()
        files, stored_source = volumes.get_source_files(self.volume), volumes.load_source_metadata(self.volume)

        def load_image() -> Image:
            volumes.cache_checksum(array, modified_time)  # too slow for the GUI thread
            return read(array, matrix, files, stored_source)

        local_image = yield from self._run_on_thread_async(("own", key), load_image)
        if key == self._get_voxels_key():
            self._correct_node(local_image)
            self.local_image, self._local_key = local_image, self._get_voxels_key()

    def _transform_async(self, local_image: Image) -> ProgressCoroutine[None]:
        key, parent = self.get_cache_key(), self.get_parent_transform(local_image)
        if transforms.is_linear(parent):
            self._world = Image(
                local_image.array, transforms.get_matrix_to_world(parent) @ local_image.ijk_to_ras, local_image.source
            )
        else:
            task = partial(self._warp_image, local_image, transforms.copy_transform_to_world(parent))
            self._world = yield from self._run_on_thread_async(key, task)
        self._world_key = key

    def _run_on_thread_async(self, key: object, task: Callable[[], Image]) -> ProgressCoroutine[Image]:
        """Run `task` on a thread. If a canceled caller already started a task with the same `key`, await that one."""
        if self._running is None or self._running[0] != key:
            self._running = key, submit_to_thread(task)
        return (yield from wait_for_future(self._running[1], "Reading the image"))

    def _get_voxels_key(self) -> object:
        data = self.volume.GetImageData()
        return data and data.GetMTime(), volumes.get_matrix(self.volume.GetIJKToRASMatrix).tobytes()

    def get_parent_transform(self, local_image: Image) -> Node | None:
        return self.volume.GetParentTransformNode()

    def _warp_image(self, local_image: Image, transform: Node) -> Image:
        return transforms.warp_image(local_image, transform, fill_value=0)

    def _prepare_node(self) -> None:
        """Modify the volume node before its voxels and matrix are read."""

    def _create_reader(self) -> Reader:
        """Return the function that converts the voxels. It runs on another thread, so it must not access the node."""
        raise NotImplementedError

    def _correct_node(self, local_image: Image) -> None:
        raise NotImplementedError


class CtImage(VolumeImage):
    subject = "ct"
    default_kind = "node"

    def _create_reader(self) -> Reader:
        return partial(_read_ct, has_verified_geometry=volumes.has_verified_geometry(self.volume))

    def _warp_image(self, local_image: Image, transform: Node) -> Image:
        slices = transforms.decompose_slice_shifts(local_image, transform)
        if slices is None:
            return transforms.warp_image(local_image, transform, fill_value=AIR_HU)
        return _merge_source_metadata(local_image.source, build_ct_from_slices(local_image.array, *slices))

    def _correct_node(self, local_image: Image) -> None:
        """Store the metadata, and replace voxels that Slicer stacked incorrectly without an acquisition transform."""
        volumes.store_source_metadata(self.volume, local_image.source)
        if self._is_geometry_corrected(local_image) and transforms.is_linear(self.volume.GetParentTransformNode()):
            volumes.set_image(self.volume, local_image)
        if local_image.source.dicom_files and not self._is_geometry_corrected(local_image):
            volumes.set_geometry_verified(self.volume)

    def get_parent_transform(self, local_image: Image) -> Node | None:
        parent = self.volume.GetParentTransformNode()
        # A reread CT is already in patient space, so the acquisition transform is skipped.
        return parent.GetParentTransformNode() if parent and self._is_geometry_corrected(local_image) else parent

    def _is_geometry_corrected(self, local_image: Image) -> bool:
        same_matrix = np.allclose(local_image.ijk_to_ras, volumes.get_matrix(self.volume.GetIJKToRASMatrix), atol=1e-4)
        return not same_matrix or local_image.array.shape != volumes.get_array(self.volume).shape


class MammogramImage(VolumeImage):
    subject = "mammogram"
    default_kind = "mass"

    @property
    def needs_pixel_size(self) -> bool:
        """Whether reading the current voxels failed with UnknownPixelSizeError."""
        if self._running is None or self._running[0] != ("own", self._get_voxels_key()) or not self._running[1].done():
            return False
        return isinstance(self._running[1].exception(), UnknownPixelSizeError)

    def update_metadata(self, **fields: str) -> None:
        """Store user-entered SourceMetadata `fields`, such as `side` and `view`."""
        store_view_metadata(self.volume)
        source = replace(volumes.load_source_metadata(self.volume), **fields)  # type: ignore[arg-type]
        volumes.store_source_metadata(self.volume, source)
        for image in filter(None, (self.local_image, self._world)):
            image.source = replace(image.source, **fields)  # type: ignore[arg-type]

    def set_pixel_size(self, column_mm: float, row_mm: float) -> None:
        if not is_valid_pixel_size(np.array([column_mm, row_mm])):
            raise InvalidArgumentError("The pixel size must be between 0.005 and 1 mm. Enter 0.05 for 50 microns.")
        self.update_metadata(pixel_size_origin="given by the user")
        self.volume.SetSpacing(column_mm, row_mm, 1)
        self._local_key = self._world_key = self._running = None

    def _prepare_node(self) -> None:
        remove_acquisition_transform(self.volume)
        store_view_metadata(self.volume)

    def _create_reader(self) -> Reader:
        lut, orientation = volumes.load_intensity_lut(self.volume), get_patient_orientation(self.volume)
        return partial(_read_mammogram, lut=lut, patient_orientation=orientation)

    def _correct_node(self, local_image: Image) -> None:
        """Store the pixel size for Slicer's rulers, and the metadata and LUT for use without the DICOM file."""
        volumes.store_source_metadata(self.volume, local_image.source)
        if local_image.source.dicom_files and (lut := estimate_lut(volumes.get_array(self.volume), local_image.array)):
            volumes.store_intensity_lut(self.volume, lut)
        if not np.allclose(self.volume.GetSpacing(), local_image.spacing, rtol=1e-9, atol=0):
            self.volume.SetSpacing(local_image.spacing)


def _read_ct(
    array: np.ndarray, matrix: np.ndarray, files: list[Path], stored_source: SourceMetadata, has_verified_geometry: bool
) -> Image:
    return _merge_source_metadata(stored_source, convert_ct_volume(array, matrix, files, has_verified_geometry))


def _read_mammogram(
    array: np.ndarray,
    matrix: np.ndarray,
    files: list[Path],
    stored_source: SourceMetadata,
    lut: IntensityLut | None,
    patient_orientation: str,
) -> Image:
    column_mm, row_mm, _ = np.linalg.norm(matrix[:3, :3], axis=0).tolist()
    image = convert_mammogram_volume(
        array, matrix, files, (column_mm, row_mm) if stored_source.pixel_size_origin else None, lut
    )
    stored_fields = {
        name: getattr(stored_source, name)
        for name in ("side", "view", "pixel_size_origin", "study_date")
        if getattr(stored_source, name)
    }
    # The reader would report the stored pixel size as an override of the file's.
    if stored_source.pixel_size_origin and EDITED_PIXELS_NOTE not in image.source.notes:
        stored_fields["notes"] = stored_source.notes
    return Image(
        image.array, image.ijk_to_ras, replace(image.source, patient_orientation=patient_orientation, **stored_fields)
    )


def _merge_source_metadata(stored_source: SourceMetadata, ct: Image) -> Image:
    """Return `ct` with the metadata of `stored_source` that its voxels do not preserve."""
    valid_notes = tuple(
        note for note in stored_source.notes if note != NO_GEOMETRY_NOTE
    )  # the user may have entered a spacing since
    notes = tuple(dict.fromkeys(valid_notes + ct.source.notes))
    source = replace(
        ct.source,
        notes=notes,
        slice_mm=max(stored_source.slice_mm, ct.source.slice_mm),
        study_date=ct.study_date or stored_source.study_date,
        patient_digest=ct.source.patient_digest or stored_source.patient_digest,
        slice_numbering=ct.source.slice_numbering or stored_source.slice_numbering,
    )
    return Image(ct.array, ct.ijk_to_ras, source)
