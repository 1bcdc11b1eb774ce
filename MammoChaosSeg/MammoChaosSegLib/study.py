"""Groups the loaded mammograms into studies, and assigns each image of a study to a cell of the layout."""

from typing import NamedTuple
from uuid import uuid4

from lesioncad.errors import AmbiguousInputError
from lesioncad.mammo.study.hanging import arrange_views
from lesioncad.scene import mammography_study, review_nodes
from lesioncad.scene.volumes import Node


class ViewPair(NamedTuple):
    """Two adjacent slice views, with the right breast first. Each field is a view's name and its volume, if any."""

    right: tuple[str, Node | None]
    left: tuple[str, Node | None]


def get_study_volumes(volume: Node) -> list[Node]:
    """Return every loaded image of the study of `volume` in hanging order, whatever its side and projection."""
    if not (study_id := mammography_study.get_study_id(volume)):
        return [volume]
    members = [
        other for other in _get_mammograms(volume.GetScene()) if mammography_study.get_study_id(other) == study_id
    ]
    return [member for pair in arrange_in_pairs(members) for _, member in pair if member is not None]


def assign_common_study(scene: Node) -> None:
    """Make all loaded mammograms one study, for raster and anonymized files that carry no common study UID."""
    mammograms = _get_mammograms(scene)
    if len(mammograms) < 2 or len(set(map(mammography_study.get_side_and_view, mammograms))) < len(mammograms):
        raise AmbiguousInputError(
            "These images do not say which of them are one study. Load two or more views of one patient and no "
            "others, each with its own side and view."
        )
    study_id = uuid4().hex
    for mammogram in mammograms:
        mammogram.SetAttribute(mammography_study.STUDY_ATTRIBUTE, study_id)


def arrange_in_pairs(volumes: list[Node]) -> list[ViewPair]:
    pairs = arrange_views(list(map(mammography_study.get_side_and_view, volumes)))
    return [ViewPair(*((name, None if index is None else volumes[index]) for name, index in pair)) for pair in pairs]


def _get_mammograms(scene: Node) -> list[Node]:
    return list(
        filter(mammography_study.is_single_slice, review_nodes.get_nodes_by_class(scene, "vtkMRMLScalarVolumeNode"))
    )
