"""The Mammography CAD SR (TID 4000), from which breast workstations draw their CAD marks."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import highdicom as hd
import numpy as np
from contourpy import contour_generator
from pydicom import Dataset, uid
from pydicom.config import disable_value_validation
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from scipy.spatial import ConvexHull

import lesioncad
from lesioncad.atomic_write import StrPath, write_atomically
from lesioncad.errors import AmbiguousInputError
from lesioncad.export.dicom import cad_codes
from lesioncad.export.dicom.patient_study import PRODUCT_NAME, create_series_arguments
from lesioncad.export.dicom.references import create_evidence_header, create_reference
from lesioncad.export.dicom.source import DicomSource, read_dicom_source
from lesioncad.findings.codes import format_tracking_uid
from lesioncad.findings.finding import Finding
from lesioncad.imaging.dicom.stacks import group_by
from lesioncad.imaging.reader_utils import suppress_pydicom_warnings
from lesioncad.mammo.scores import format_calcification_note
from lesioncad.mammo.study.examination import BreastLesion, Study, StudyView
from lesioncad.mammo.study.location import get_center
from lesioncad.mammo.study.report_text import format_lesion_text

_SERIES_NUMBER = 9004
_MAX_OUTLINE_POINT_COUNT = 128
_IMAGE_LIBRARY_POSITION = [1, 2]  # the root's second child
_PROPERTY, _MODIFIER, _CONTEXT = "HAS PROPERTIES", "HAS CONCEPT MOD", "HAS OBS CONTEXT"
_CONTAINS, _INFERRED = "CONTAINS", "INFERRED FROM"


@suppress_pydicom_warnings()
@disable_value_validation()
def write_cad_report(path: StrPath, study: Study) -> None:
    """Write `study` without its rejected lesions. All its views must come from DICOM files of one study."""
    sources = [read_dicom_source(view.image) for view in study.views]
    if len({source.patient_study.attributes.StudyInstanceUID for source in sources}) > 1:
        raise AmbiguousInputError(
            f"{Path(path).name} was not written: the views have different StudyInstanceUIDs, and a CAD SR belongs "
            "to one study."
        )
    root = hd.sr.ContainerContentItem(codes.DCM.MammographyCADReport, is_content_continuous=False, template_id="4000")
    root.ContentSequence = hd.sr.ContentSequence()
    # highdicom has no class for this IOD, whose modules are those of the Comprehensive SR.
    dataset = hd.sr.ComprehensiveSR(
        evidence=[create_evidence_header(sources[0], sources[0].frames[0])],
        content=root,
        is_complete=True,
        **create_series_arguments(_SERIES_NUMBER, "CAD marks"),
    )
    dataset.SOPClassUID = dataset.file_meta.MediaStorageSOPClassUID = uid.MammographyCADSRStorage
    dataset.pop("PertinentOtherEvidenceSequence", None)
    dataset.CurrentRequestedProcedureEvidenceSequence = [_create_evidence(sources)]
    _add_children(dataset, _ContentBuilder(study).create_root_items(sources))
    sources[0].patient_study.copy_into(dataset)
    with write_atomically(path) as temporary_path:
        dataset.save_as(temporary_path, enforce_file_format=True)


class _ContentBuilder:
    def __init__(self, study: Study) -> None:
        self._study = study

    def create_root_items(self, sources: Sequence[DicomSource]) -> list[Dataset]:
        study = self._study
        library = _create_container(codes.DCM.ImageLibrary, _CONTAINS, map(_create_library_entry, study.views, sources))
        lesions = [lesion for lesion in study.lesions if lesion.review.status != "rejected"]
        searched = [view for view in study.views if view.was_searched]
        fine = [view for view in searched if not format_calcification_note(view.image)]
        assessed = [view for view in study.views if view.record.density_probabilities]
        impressions = [*map(self._create_lesion_impression, lesions), *self._create_anatomy_impressions(assessed)]
        # "Findings" in this summary are any content below it, the anatomy included.
        outcome = cad_codes.get_summary_code(len(searched) == len(study.views), has_findings=bool(impressions))
        detections = {codes.SCT.MammographyBreastDensity: searched, codes.SCT.CalcificationCluster: fine}
        analyses = {codes.SCT.BreastCompositionAnalysis: assessed}
        return [
            _create_code(codes.DCM.LanguageOfContentItemAndDescendants, Code("en", "RFC5646", "English"), _MODIFIER),
            library,
            _create_code(codes.DCM.CADProcessingAndFindingsSummary, outcome, _CONTAINS, impressions),
            self._create_summary(cad_codes.DETECTION_SUMMARY_NAMES, detections),
            self._create_summary(cad_codes.ANALYSIS_SUMMARY_NAMES, analyses),
        ]

    def _create_lesion_impression(self, lesion: BreastLesion) -> Dataset:
        """Return TID 4003, with a composite feature (TID 4004) if several views show the lesion."""
        finding, is_composite = lesion.finding, len(lesion.observations) > 1
        relationship = _INFERRED if is_composite else _CONTAINS
        features = [self._create_finding(view, member, relationship) for view, member in lesion.observations]
        if is_composite:
            children = [
                _create_rendering_intent(),
                *_create_tracking_items(finding),
                _create_code(codes.DCM.CompositeType, codes.DCM.TargetContentItemsAreRelatedSpatially),
                _create_code(codes.DCM.ScopeOfFeature, codes.DCM.FeatureDetectedOnMultipleImages),
                *_create_algorithm_items(),
                *(_create_code(*pair) for pair in cad_codes.list_location_codes(lesion.location)),
                *(_create_code(*pair) for pair in cad_codes.list_descriptor_codes(finding)),
                *features,
            ]
            features = [
                _create_code(codes.DCM.CompositeFeature, cad_codes.COMPOSITES[finding.kind], _CONTAINS, children)
            ]
        text = hd.sr.TextContentItem(codes.DCM.ImpressionDescription, format_lesion_text(lesion, False), _CONTAINS)
        items = [_create_rendering_intent(), text, *_create_algorithm_items(_CONTAINS), *features]
        return _create_container(cad_codes.IMPRESSION, _INFERRED, items)

    def _create_finding(self, view: StudyView, finding: Finding, relationship: str) -> Dataset:
        """Return TID 4006."""
        children = [_create_rendering_intent(), *_create_tracking_items(finding), *_create_algorithm_items()]
        if finding.in_region:
            children.append(_create_number(codes.DCM.CertaintyOfFinding, round(100 * finding.score, 1), "%", "Percent"))
        children += [
            self._create_coordinates(codes.DCM.Center, "POINT", view, get_center(finding)[None]),
            self._create_coordinates(codes.DCM.Outline, "POLYLINE", view, _trace_outline(finding)),
            *(_create_code(*pair) for pair in cad_codes.list_descriptor_codes(finding)),
        ]
        if finding.count:
            children.append(_create_number(codes.DCM.NumberOfCalcifications, finding.count, "1", "no units"))
        return _create_code(codes.DCM.SingleImageFinding, cad_codes.FINDINGS[finding.kind], relationship, children)

    def _create_anatomy_impressions(self, assessed_views: Sequence[StudyView]) -> list[Dataset]:
        """Return the density and each view's nipple, which a workstation must not show as CAD marks."""
        entries = [
            (codes.SCT.Nipple, [self._create_coordinates(codes.DCM.Center, "POINT", view, view.nipple[None])])
            for view in self._study.views
            if view.nipple is not None
        ]
        for view in assessed_views:
            composition = _create_code(codes.SCT.BreastComposition, cad_codes.DENSITIES[self._study.density])
            entries.append((codes.SCT.BreastComposition, [composition, self._refer_to_image(view, _INFERRED)]))
        findings = [
            _create_code(
                codes.DCM.SingleImageFinding,
                code,
                _CONTAINS,
                [_create_rendering_intent(is_shown=False), *_create_algorithm_items(), *items],
            )
            for code, items in entries
        ]
        items = [_create_rendering_intent(is_shown=False), *findings]
        return [_create_container(cad_codes.IMPRESSION, _INFERRED, items)] if findings else []

    def _create_summary(self, names: tuple[Code, Code, Code], performed: dict[Code, list[StudyView]]) -> Dataset:
        """Return TID 4015 or 4016 under its summary item. `performed` has the views on which each algorithm ran."""
        summary_name, container_name, item_name = names
        items = [
            _create_code(
                item_name,
                code,
                _CONTAINS,
                [*_create_algorithm_items(), *(self._refer_to_image(view, _PROPERTY) for view in views)],
            )
            for code, views in performed.items()
            if views
        ]
        if not items:
            return _create_code(summary_name, codes.DCM.NotAttempted, _CONTAINS)
        return _create_code(
            summary_name, codes.DCM.Succeeded, _CONTAINS, [_create_container(container_name, _INFERRED, items)]
        )

    def _create_coordinates(self, name: Code, graphic_type: str, view: StudyView, ras: np.ndarray) -> Dataset:
        # DICOM's (0, 0) is the outer corner of the first pixel.
        pixels = np.clip(view.image.to_ijk(ras)[:, :2] + 0.5, 0, view.image.array.shape[:0:-1])
        item = hd.sr.ScoordContentItem(name, graphic_type, pixels, relationship_type=_PROPERTY)
        return _add_children(item, [self._refer_to_image(view, "SELECTED FROM")])

    def _refer_to_image(self, view: StudyView, relationship: str) -> Dataset:
        item = Dataset()
        item.RelationshipType = relationship
        item.ReferencedContentItemIdentifier = [*_IMAGE_LIBRARY_POSITION, 1 + self._study.views.index(view)]
        return item


def _trace_outline(finding: Finding) -> np.ndarray:
    """Return a closed RAS polygon: the mask's longest contour, or the convex hull of a scattered mask."""
    padded = np.pad(finding.outline.array[0], 1).astype(np.float32)
    contours = [np.asarray(line) - 1 for line in contour_generator(z=padded).lines(0.5)]
    points = max(contours, key=len)[:-1]
    if finding.lesion_type.is_scattered:
        hull = ConvexHull(np.concatenate(contours))
        points = hull.points[hull.vertices]
    points = points[:: -(-len(points) // _MAX_OUTLINE_POINT_COUNT)]
    return finding.outline.to_ras(np.pad([*points, points[0]], ((0, 0), (0, 1))))


def _create_library_entry(view: StudyView, source: DicomSource) -> Dataset:
    """Return TID 4020, whose IMAGE item has no concept name."""
    item = Dataset()
    item.RelationshipType, item.ValueType = _CONTAINS, "IMAGE"
    item.ReferencedSOPSequence = [create_reference(source.sop_class_uid, source.frames[0].instance_uid)]
    context = {
        codes.DCM.ImageLaterality: cad_codes.SIDES.get(view.side),
        codes.DCM.ImageView: cad_codes.VIEWS.get(view.projection),
    }
    return _add_children(item, [_create_code(name, code, "HAS ACQ CONTEXT") for name, code in context.items() if code])


def _create_evidence(sources: Sequence[DicomSource]) -> Dataset:
    evidence = Dataset()
    evidence.StudyInstanceUID = sources[0].patient_study.attributes.StudyInstanceUID
    evidence.ReferencedSeriesSequence = []
    for members in group_by(sources, lambda source: source.frames[0].series_uid):
        evidence.ReferencedSeriesSequence.append(series := Dataset())
        series.SeriesInstanceUID = members[0].frames[0].series_uid
        series.ReferencedSOPSequence = [
            create_reference(source.sop_class_uid, source.frames[0].instance_uid) for source in members
        ]
    return evidence


def _create_rendering_intent(is_shown: bool = True) -> Dataset:
    return _create_code(codes.DCM.RenderingIntent, cad_codes.RENDERING_INTENTS[is_shown], _MODIFIER)


def _create_tracking_items(finding: Finding) -> list[Dataset]:
    """Return TID 4108, with the identifiers that the SEG and the measurement report use."""
    name = f"{finding.lesion_type.display_name} {finding.review.number}"
    return [
        hd.sr.TextContentItem(codes.DCM.TrackingIdentifier, name, _CONTEXT),
        hd.sr.UIDRefContentItem(codes.DCM.TrackingUniqueIdentifier, format_tracking_uid(finding), _CONTEXT),
    ]


def _create_algorithm_items(relationship: str = _PROPERTY) -> list[Dataset]:
    """Return TID 4019."""
    return [
        hd.sr.TextContentItem(codes.DCM.AlgorithmName, PRODUCT_NAME, relationship),
        hd.sr.TextContentItem(codes.DCM.AlgorithmVersion, lesioncad.__version__, relationship),
    ]


def _create_number(name: Code, value: float, unit: str, unit_meaning: str) -> Dataset:
    return hd.sr.NumContentItem(name, value, Code(unit, "UCUM", unit_meaning), relationship_type=_PROPERTY)


def _create_code(name: Code, value: Code, relationship: str = _PROPERTY, children: Iterable[Dataset] = ()) -> Dataset:
    return _add_children(hd.sr.CodeContentItem(name, value, relationship), children)


def _create_container(name: Code, relationship: str, children: Iterable[Dataset]) -> Dataset:
    return _add_children(hd.sr.ContainerContentItem(name, False, relationship_type=relationship), children)


def _add_children(item: Dataset, children: Iterable[Dataset]) -> Dataset:
    """Bypass highdicom's ContentSequence, which rejects relationships by reference."""
    if items := list(children):
        item.add_new("ContentSequence", "SQ", items)
    return item
