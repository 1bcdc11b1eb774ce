"""The TID 1500 measurement report: a group for each lesion, with a reference to its segment."""

import re

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

import lesioncad
from lesioncad.export.dicom.concepts import PRIVATE_CODING_SCHEME
from lesioncad.export.dicom.lesions import Lesion
from lesioncad.export.dicom.measurements import (
    add_calipers,
    create_evaluations,
    create_measurements,
    create_text_items,
    has_3d_coordinates,
)
from lesioncad.export.dicom.patient_study import PRODUCT_NAME, create_series_arguments, derive_uid
from lesioncad.export.dicom.references import create_evidence_header, create_reference, create_series_references
from lesioncad.export.dicom.response import create_response_container
from lesioncad.export.dicom.source import DicomSource
from lesioncad.findings.codes import CATEGORY, get_finding_code, get_site_code
from lesioncad.follow_up.timeline import AssessedScan

_SERIES_NUMBER = 9002
_MAX_NAME_LENGTH = 63
_SIDES = {"L": codes.SCT.Left, "R": codes.SCT.Right}
_NO_FINDINGS_TEXT = "Analysed, and no finding is reported. This is not a reading of normal."


def create_measurement_report(
    source: DicomSource,
    lesions: list[Lesion],
    segmentation: Dataset | None,
    notes: list[str],
    time_point: AssessedScan | None,
    reader: str,
) -> Dataset:
    """`time_point` supplies the sum and the response. `reader` is the name of the person observer, or empty."""
    device = hd.sr.DeviceObserverIdentifyingAttributes(
        derive_uid("device"), name=PRODUCT_NAME, manufacturer_name=PRODUCT_NAME
    )
    has_score_column = any(lesion.finding.in_region for lesion in lesions)
    report = hd.sr.MeasurementReport(
        observation_context=hd.sr.ObservationContext(
            observer_person_context=_create_person_context(reader) if reader.strip() else None,
            observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device),
        ),
        procedure_reported=codes.LN.CTUnspecifiedBodyRegion if source.is_ct else codes.SCT.Mammography,
        imaging_measurements=[
            _create_measurement_group(source, lesion, segmentation, has_score_column) for lesion in lesions
        ]
        if segmentation
        else [_create_no_findings_group(source)],
    )
    if response := time_point and create_response_container(time_point):
        report[0].ContentSequence.append(response)
    if notes:
        report[0].ContentSequence.append(_create_comment_container(notes))
    # highdicom would copy the content tree and search it several times, so the tree is attached afterwards.
    root = report[0]
    content_items, root.ContentSequence = root.ContentSequence, []
    has_3d_calipers = any(has_3d_coordinates(source, lesion.finding) for lesion in lesions)
    dataset = (hd.sr.Comprehensive3DSR if has_3d_calipers else hd.sr.ComprehensiveSR)(
        evidence=[create_evidence_header(source, source.frames[0])],
        content=root,
        is_complete=True,
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(PRIVATE_CODING_SCHEME, name=PRODUCT_NAME)],
        **create_series_arguments(_SERIES_NUMBER, "measurements"),
    )
    dataset.ContentSequence = content_items
    dataset.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence = _list_evidence(source, segmentation)
    return dataset


def _create_person_context(reader: str) -> hd.sr.ObserverContext:
    name = " ".join(re.sub(r"[\\=^\x00-\x1f]", " ", reader).split())[:_MAX_NAME_LENGTH]
    # The caret ends the family name. Without it, a name is in a retired form.
    return hd.sr.ObserverContext(codes.DCM.Person, hd.sr.PersonObserverIdentifyingAttributes(f"{name}^"))


def _list_evidence(source: DicomSource, segmentation: Dataset | None) -> list[Dataset]:
    """Return the items of ReferencedSeriesSequence: the source's series, then the segmentation's."""
    items = create_series_references(source, "ReferencedSOPSequence")
    if segmentation:
        items.append(series := Dataset())
        series.SeriesInstanceUID = segmentation.SeriesInstanceUID
        series.ReferencedSOPSequence = [create_reference(segmentation.SOPClassUID, segmentation.SOPInstanceUID)]
    return items


def _create_measurement_group(
    source: DicomSource, lesion: Lesion, segmentation: Dataset, has_score_column: bool
) -> hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    """Use TID 1411 for a mammogram too, because it refers to a whole segment and viewers support it."""
    finding = lesion.finding
    site = get_site_code(finding)
    group = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=hd.sr.TrackingIdentifier(lesion.tracking_uid, lesion.tracking_id),
        referenced_segment=hd.sr.ReferencedSegment(
            segmentation.SOPClassUID,
            segmentation.SOPInstanceUID,
            lesion.segment_number,
            source_series=hd.sr.SourceSeriesForSegmentation(source.frames[0].series_uid),
        ),
        finding_category=CATEGORY,
        finding_type=get_finding_code(finding),
        # On the group, because OHIF draws an axis only if its caliper is its only child.
        method=codes.DCM.RECIST1Point1 if finding.lesion_type.recist_axis else None,
        finding_sites=[hd.sr.FindingSite(site, laterality=_SIDES.get(source.side))] if site else None,
        algorithm_id=hd.sr.AlgorithmIdentification(PRODUCT_NAME, lesioncad.__version__),
        measurements=create_measurements(source, finding, has_score_column),
        qualitative_evaluations=create_evaluations(finding),
    )
    add_calipers(group[0], source, finding)
    group[0].ContentSequence.extend(create_text_items(finding, has_score_column))
    return group


def _create_no_findings_group(source: DicomSource) -> hd.sr.MeasurementsAndQualitativeEvaluations:
    first_frame = source.frames[0]
    group = hd.sr.MeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(derive_uid(first_frame.instance_uid), "No findings"),
        source_images=[hd.sr.SourceImageForMeasurementGroup(source.sop_class_uid, first_frame.instance_uid)],
    )
    group[0].ContentSequence.append(hd.sr.TextContentItem(codes.DCM.Comment, _NO_FINDINGS_TEXT, "CONTAINS"))
    return group


def _create_comment_container(notes: list[str]) -> hd.sr.ContainerContentItem:
    """Return the TID 1500 container for text about the whole image."""
    container = hd.sr.ContainerContentItem(
        Code("C0034375", "UMLS", "Qualitative Evaluations"), relationship_type="CONTAINS"
    )
    container.ContentSequence = hd.sr.ContentSequence(
        [hd.sr.TextContentItem(codes.DCM.Comment, note, "CONTAINS") for note in notes]
    )
    return container
