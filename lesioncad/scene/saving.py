"""Reading and writing .mrb scenes."""

import os
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
import slicer
import vtk

from lesioncad.atomic_write import StrPath
from lesioncad.errors import CorruptFileError, InputError, InvalidArgumentError, UnsupportedInputError
from lesioncad.findings.finding import Finding
from lesioncad.findings.review import assign_display_numbers
from lesioncad.imaging.image import Image
from lesioncad.imaging.windows import SOFT_TISSUE_WINDOW
from lesioncad.review.saved_progress import format_progress_comment
from lesioncad.review.state import DetectionRun, ReviewState, replace_review_fields
from lesioncad.scene import bundles, default_views, review_nodes, volumes, voxel_files
from lesioncad.scene.cluster_map import set_cluster_map
from lesioncad.scene.coroutines import ProgressCoroutine, run_to_completion, wait_for_future
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.mrb_writer import StagedScene
from lesioncad.scene.volume_image import CtImage, MammogramImage
from lesioncad.scene.volumes import Node

_UNKNOWN_RUN = DetectionRun()
_ARCHIVE_WRITER = ThreadPoolExecutor(1)  # one thread, so that an earlier snapshot never replaces a later one


def prepare_scene(scene: Node) -> None:
    """Register what the application adds to its scene. Without it, markups are silently saved with no points."""
    for storage in ("JsonStorageNode", "ROIJsonStorageNode", "PlaneJsonStorageNode"):
        if not scene.IsNodeClassRegistered(f"vtkMRMLMarkups{storage}"):
            scene.RegisterNodeClass(getattr(slicer, f"vtkMRMLMarkups{storage}")())
    if not hasattr(slicer, "app"):
        _register_label_maps()
    if scene.GetFirstNodeByClass("vtkMRMLSelectionNode") is None:
        scene.AddNewNodeByClass("vtkMRMLSelectionNode")


@cache
def _register_label_maps() -> None:
    """Register a label map conversion rule. Without one, saving an empty segmentation aborts the process."""
    rule = slicer.vtkBinaryLabelmapToClosedSurfaceConversionRule()
    slicer.vtkSegmentationConverterFactory.GetInstance().RegisterConverterRule(rule)


def save_scene(scene: Node, path: StrPath) -> None:
    """Write `scene` to the .mrb file `path`. An existing file is replaced only once the new one is complete."""
    run_to_completion(save_scene_async(scene, path))


def save_scene_async(scene: Node, path: StrPath, comment: bytes = b"") -> ProgressCoroutine[None]:
    """Take a snapshot of `scene` in the first step, and write it on a thread. `comment` is the ZIP comment."""
    path = Path(path).absolute()
    if path.suffix.lower() != ".mrb":
        raise InvalidArgumentError(f"path must have the extension .mrb, but is {path.name}.")
    # Closing a bare scene can leave unresolved hierarchy items. If they are saved, loading the file hangs.
    slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy(scene)
    try:
        yield from wait_for_future(_ARCHIVE_WRITER.submit(StagedScene(scene, path).write_archive, comment), "")
    except OSError as error:
        raise InputError(
            f"{path.name} was not saved: {error.strerror or error}. Any earlier file is unchanged. "
            "Check that the directory is writable and that the disk has free space."
        ) from error


def save_reviews_async(scene: Node, reviews: Sequence[ImageReview], path: StrPath) -> ProgressCoroutine[None]:
    """Save `scene` with the current state of its `reviews`. A change during the write remains an unsaved change."""
    for review in reviews:
        with suppress(InputError):  # an unreadable review is saved unchanged and must not block the others
            review.synchronize_scene()
    states = [review.state for review in reviews]
    yield from save_scene_async(scene, path, format_progress_comment(states))
    for review, state in zip(reviews, states, strict=True):
        review.saved_state = state


def write_scene(
    path: StrPath,
    image: Image,
    findings: Sequence[Finding],
    *,
    name: str = "Image",
    cluster_map: Image | None = None,
    detection_run: DetectionRun | None = _UNKNOWN_RUN,
) -> None:
    """Write an .mrb file with `image`, as a volume called `name`, and a review of its `findings`.

    `cluster_map` is a mammogram's tile labels. `detection_run` is None if the image has not been searched.
    """
    with create_temporary_scene() as scene:
        review = add_review(scene, image, create_review_state(findings, detection_run), name)
        if cluster_map is not None:
            set_cluster_map(review.nodes, cluster_map)
        save_temporary_scene(scene, path, review)


def create_review_state(findings: Sequence[Finding], detection_run: DetectionRun | None) -> ReviewState:
    """Return a state that lists `findings` under their display numbers."""
    listed = (replace_review_fields(finding, number=number) for number, finding in assign_display_numbers(findings))
    return ReviewState(tuple(listed), detection_run=detection_run)


def add_review(scene: Node, image: Image, state: ReviewState, name: str) -> ImageReview:
    """Add `image` to `scene` as a volume called `name`, with the nodes of a review in `state`.

    The volume shares the memory of `image.array`, unless `image` is left-handed.
    """
    if np.linalg.det(image.ijk_to_ras) < 0:
        image = _reverse_slices(image)  # as Slicer would on loading, which would count as an edit of the voxels
    volume = add_shared_volume(scene, image, voxel_files.wrap_voxels(image.array), name)
    review = ImageReview((CtImage if image.modality == "CT" else MammogramImage)(volume, image))
    review.apply_state(state)
    review.synchronize_scene()
    return review


def add_shared_volume(scene: Node, image: Image, data: vtk.vtkImageData, name: str) -> Node:
    """Add a volume with the geometry and metadata of `image`, and with its wrapped voxels `data` in place of a copy."""
    volume = volumes.add_volume(scene, image.crop(voxel_files.PLACEHOLDER_BOX), bundles.sanitize_text(name))
    if image.modality == "CT":
        volumes.set_window(volume, *SOFT_TISSUE_WINDOW)
    volume.SetAndObserveImageData(data)
    return volume


def _reverse_slices(image: Image) -> Image:
    matrix = image.ijk_to_ras @ np.diag([1, 1, -1, 1])
    matrix[:3, 3] = image.to_ras((0, 0, len(image.array) - 1))
    return Image(np.ascontiguousarray(image.array[::-1]), matrix, image.source)


def save_temporary_scene(scene: Node, path: StrPath, shown_review: ImageReview) -> None:
    """Save a scene from `create_temporary_scene`, with slice views on the first finding of `shown_review`."""
    focus_ras = next((finding.ras for finding in shown_review.state.findings), None)
    default_views.add_default_views(scene, shown_review.volume, shown_review.image.load(), focus_ras)
    # JSON markups files need the Markups module; .fcsv files open on any MRML scene.
    for markups in review_nodes.get_nodes_by_class(scene, "vtkMRMLMarkupsNode"):
        markups.SetAndObserveStorageNodeID(scene.AddNewNodeByClass(review_nodes.LEGACY_MARKUPS_STORAGE).GetID())
    save_scene(scene, path)


class ExtractedScene:
    """A validated .mrb file in a temporary directory, which lasts as long as this object.

    Creating one accesses no MRML node, so it may run on any thread.
    """

    def __init__(self, path: StrPath) -> None:
        self._path = Path(path).absolute()
        with ExitStack() as cleanup:
            self._scene_file = cleanup.enter_context(bundles.extract_bundle(self._path))
            try:
                files = set(voxel_files.list_volume_files(self._scene_file).values())
                self._data_by_file = {file: _load_image_data(file) for file in files}
            except (OSError, SyntaxError, ValueError) as error:
                raise self._create_corrupt_file_error() from error
            self._delete_files = weakref.finalize(self, cleanup.pop_all().close)

    def import_nodes(self, scene: Node) -> None:
        """Add the nodes to `scene`. It can be called once."""
        prepare_scene(scene)
        messages = slicer.vtkMRMLMessageCollection()
        scene.SetURL(self._scene_file.as_posix())
        scene.StartState(scene.BatchProcessState)  # so that no observer acts on a placeholder
        try:
            is_imported = scene.Import(messages)
            self._attach_voxels(scene)
        finally:
            scene.EndState(scene.BatchProcessState)
            self._delete_files()
        scene.SetURL(os.fsencode(self._path.with_suffix(".mrml")))
        scene.SetRootDirectory(os.fsencode(self._path.parent))
        scene.SetStorableNodesModifiedSinceRead()  # the extracted files no longer exist
        if not is_imported or messages.GetNumberOfMessagesOfType(vtk.vtkCommand.ErrorEvent):
            raise self._create_corrupt_file_error()

    def _attach_voxels(self, scene: Node) -> None:
        attached_files = set()
        for volume in review_nodes.get_nodes_by_class(scene, "vtkMRMLScalarVolumeNode"):
            storage = volume.GetStorageNode()
            file = Path(os.fsdecode((storage and storage.GetFullNameFromFileName()) or "")).resolve()
            if (data := self._data_by_file.get(file)) is not None:
                is_shared = file in attached_files
                volume.SetAndObserveImageData(
                    voxel_files.wrap_voxels(volumes.get_voxels(data).copy()) if is_shared else data
                )
                attached_files.add(file)

    def _create_corrupt_file_error(self) -> InputError:
        return CorruptFileError(
            f"{self._path.name} is not a complete Slicer scene. Choose an .mrb file saved from a review."
        )


def _load_image_data(file: Path) -> vtk.vtkImageData | None:
    """Return the voxels of `file` with their checksum cached, or None if Slicer must read that file."""
    array = voxel_files.detach_voxels(file)
    return None if array is None else create_image_data(array)


def create_image_data(array: np.ndarray) -> vtk.vtkImageData:
    """Wrap `array` and cache its checksum, which is too slow for the GUI thread. It accesses no MRML node."""
    data = voxel_files.wrap_voxels(array)
    volumes.cache_checksum(array, data.GetMTime())
    return data


def load_scene(scene: Node, path: StrPath) -> None:
    """Import the nodes of the .mrb file `path` into `scene`, without needing the application."""
    ExtractedScene(path).import_nodes(scene)


def read_reviews(path: StrPath) -> list[tuple[Image, list[Finding]]]:
    """Return each reviewed image of the .mrb file `path` with its listed findings, as reviewed and edited."""
    with open_reviews(path) as reviews:
        return [(review.image.load(), list(review.state.findings)) for review in reviews]


@contextmanager
def open_reviews(path: StrPath) -> Iterator[list[ImageReview]]:
    """Yield the reviews of the .mrb file `path` in a temporary scene, with their states read. There is at least one."""
    with create_temporary_scene() as scene:
        load_scene(scene, path)
        yield list_loaded_reviews(scene, path)


def list_loaded_reviews(scene: Node, path: StrPath) -> list[ImageReview]:
    """Return the reviews of `scene`, which was loaded from `path`, with their states read. There is at least one."""
    reviews = []
    for parameter_node in review_nodes.list_parameter_nodes(scene):
        is_ct = review_nodes.get_review_subject(parameter_node) == CtImage.subject
        image_type = CtImage if is_ct else MammogramImage
        reviews.append(ImageReview(image_type(review_nodes.get_reviewed_volume(parameter_node))))
        reviews[-1].read_state()
    if not reviews:
        raise UnsupportedInputError(
            f"{Path(path).name} holds no LesionCAD review. Choose a scene saved from one of the modules."
        )
    return reviews


@contextmanager
def create_temporary_scene() -> Iterator[Node]:
    """Yield a bare scene, and suppress VTK's warnings about the missing application."""
    were_warnings_enabled = vtk.vtkObject.GetGlobalWarningDisplay()
    vtk.vtkObject.GlobalWarningDisplayOff()
    scene = slicer.vtkMRMLScene()
    try:
        prepare_scene(scene)
        yield scene
    finally:
        scene.Clear(True)
        vtk.vtkObject.SetGlobalWarningDisplay(were_warnings_enabled)
