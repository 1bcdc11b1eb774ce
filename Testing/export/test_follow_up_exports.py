"""The sum, the response and the earlier time points in the report text, the HTML report and DICOM."""

from dataclasses import replace

import numpy as np
import pydicom
import pytest

from lesioncad import Image, read_ct
from lesioncad.export.dicom import write_dicom, write_key_images
from lesioncad.export.report import write_report
from lesioncad.findings.review import Review
from lesioncad.follow_up.record import Absence, Confirmation, FollowUpRecord
from lesioncad.follow_up.timeline import Scan, build_timeline
from lesioncad.review.edits import replace_caliper
from lesioncad.review.report_text import format_report_text
from Testing.export.dicom_readers import assert_valid, create_finding, find_content_items, read_groups_with_dcmqi
from Testing.imaging.writers import create_ct_slices, run_tool, save_datasets


@pytest.fixture
def dicom_ct(ct, tmp_path):
    """Series 7, whose image numbers descend from 124 with the slice index."""
    slices = create_ct_slices(ct, SeriesNumber=7, PatientName="Doe^Jane")
    for index, dicom_slice in enumerate(slices):
        dicom_slice.InstanceNumber = 124 - index
    return read_ct(save_datasets(tmp_path / "ct", slices))


def create_sized_finding(ct, ijk, kind, long_mm, short_mm, **review_fields):
    center = ct.to_ras(ijk)
    finding = create_finding(ct, center, long_mm / 2, kind, review=Review(**{"status": "accepted"} | review_fields))
    for axis, half in (("long", (long_mm / 2, 0, 0)), ("short", (0, short_mm / 2, 0))):
        finding = replace_caliper(finding, axis, (tuple(center - half), tuple(center + half)))
    return finding


def create_timeline(ct, confirmed_category=None):
    """The sum falls from 20 + 30 + 15 to 12 + 18 + 0 mm."""
    node = {"ijk": (30, 30, 8), "kind": "node", "number": 1, "station": "7 subcarinal", "is_target": True}
    lesion = {"ijk": (60, 50, 14), "kind": "lesion", "number": 2, "organ": "liver", "is_target": True}
    baseline = [
        create_sized_finding(ct, long_mm=26, short_mm=20, **node),
        create_sized_finding(ct, long_mm=30, short_mm=21, **lesion),
        create_sized_finding(ct, (70, 20, 8), "lesion", 15, 10, number=3, organ="lung", is_target=True),
    ]
    findings = [
        replace(create_sized_finding(ct, long_mm=17, short_mm=12, **node, note="Necrotic\n<b>"), id=baseline[0].id),
        replace(create_sized_finding(ct, long_mm=18, short_mm=13, **lesion), id=baseline[1].id),
        create_sized_finding(ct, (20, 60, 18), "node", 8, 6, number=4, status="unreviewed"),
    ]
    record = FollowUpRecord("prior", absences={baseline[2].id: Absence("resolved")})
    timeline = build_timeline([Scan(baseline), Scan(findings, record)])
    if confirmed_category:
        confirmation = Confirmation(confirmed_category, timeline.time_points[1].response_basis)
        timeline = build_timeline([Scan(baseline), Scan(findings, replace(record, confirmation=confirmation))])
    return findings, timeline


def test_the_report_text_has_site_size_image_number_prior_size_sum_and_response(dicom_ct):
    assert format_report_text(dicom_ct, create_timeline(dicom_ct, "PR")[1]).splitlines() == [
        "Node 1 (target): 7 subcarinal lymph node, 17 x 12 mm, short axis 12 mm (series 7, image 116); "
        "previously 20 mm. Necrotic <b>",
        "Lesion 2 (target): liver lesion, 18 x 13 mm, long axis 18 mm (series 7, image 110); previously 30 mm.",
        "Lesion 3 (target): lung lesion, resolved; previously 15 mm.",
        "Unreviewed findings that are not listed: 1.",
        "",
        "Sum of target diameters: 30 mm (baseline 65 mm, -53.8%; nadir 65 mm, -53.8%).",
        "RECIST 1.1 response: partial response.",
    ]
    assert "not confirmed by the reader: partial" in format_report_text(dicom_ct, create_timeline(dicom_ct)[1])
    overridden_text = format_report_text(dicom_ct, create_timeline(dicom_ct, "PD")[1])
    assert "response: progressive disease (computed: partial response)." in overridden_text


def test_a_moved_or_cropped_ct_has_no_image_numbers(dicom_ct):
    ras, shift = dicom_ct.to_ras((5, 5, 8)), np.zeros((4, 4))
    shift[2, 3] = dicom_ct.spacing[2]
    assert dicom_ct.find_slice_numbers(ras) == (7, 116)
    assert dicom_ct.crop(np.s_[2:-2, :, :]).find_slice_numbers(ras) is None
    assert Image(dicom_ct.array, dicom_ct.ijk_to_ras + shift, dicom_ct.source).find_slice_numbers(ras) is None


def test_the_html_report_has_the_reader_and_each_lesion_at_each_time_point(dicom_ct, tmp_path):
    findings, timeline = create_timeline(dicom_ct, "PR")
    write_report(tmp_path / "r.html", dicom_ct, findings, reader="A <B>", timeline=timeline, prior_images=[dicom_ct])
    page = (tmp_path / "r.html").read_text("utf-8")
    for text in ("Reader: A &lt;B&gt;", "-53.8%", "0 (resolved)", "partial response", "series 7, image 116"):
        assert text in page
    captions = ["Baseline: 20 mm", "Follow-up 1: 12 mm", "Baseline: 30 mm", "Follow-up 1: 18 mm", "Baseline: 15 mm"]
    assert [page.count(f"<figcaption>{caption}<") for caption in captions] == [1] * 5


@pytest.mark.parametrize("confirmed_category", [None, "SD"])
def test_the_sr_has_the_sum_and_only_a_confirmed_response_is_the_current_one(dicom_ct, tmp_path, confirmed_category):
    findings, timeline = create_timeline(dicom_ct, confirmed_category)
    assert_valid(write_dicom(tmp_path, dicom_ct, findings, timeline=timeline, reader="Dr. Müller\\"))
    assert "Response Evaluation" in run_tool("dsrdump", tmp_path / "sr.dcm")
    report = pydicom.dcmread(tmp_path / "sr.dcm")
    assert [item.MeasuredValueSequence[0].NumericValue for item in find_content_items(report, "112051")] == [30]
    current, computed = (
        [item.ConceptCodeSequence[0].CodeValue for item in find_content_items(report, code)]
        for code in ("112048", "response")
    )
    assert (current, computed) == ([confirmed_category] * bool(confirmed_category), ["PR"])
    assert find_content_items(report, "121008")[0].PersonName.family_name == "Dr. Müller"
    groups = read_groups_with_dcmqi(tmp_path)
    assert [(group["Finding"]["CodeValue"], group["FindingSite"]["CodeValue"]) for group in groups[:2]] == [
        ("59441001", "59441001"),
        ("52988006", "10200004"),
    ]


@pytest.mark.parametrize("organ", ["adrenal", "bone", "brain", "kidney", "lung", "pancreas", "pleura", "soft tissue"])
def test_each_organ_has_a_site_code(dicom_ct, tmp_path, organ):
    write_dicom(tmp_path, dicom_ct, [create_sized_finding(dicom_ct, (30, 30, 8), "lesion", 12, 9, organ=organ)])
    (site,) = find_content_items(pydicom.dcmread(tmp_path / "sr.dcm"), "363698007")
    assert organ[:5] in site.ConceptCodeSequence[0].CodeMeaning.lower()


def test_key_images_are_valid_secondary_captures_in_the_source_study(dicom_ct, tmp_path):
    findings, _ = create_timeline(dicom_ct)
    paths = write_key_images(tmp_path, dicom_ct, findings)
    report = run_tool("dciodvfy", paths[0]).splitlines()
    assert "SCImage" in report
    assert [line for line in report if line.startswith("Error")] == []
    captures, source = list(map(pydicom.dcmread, paths)), pydicom.dcmread(dicom_ct.source.dicom_files[0])
    assert [capture.InstanceNumber for capture in captures] == [1, 2, 3]
    assert len({capture.SeriesInstanceUID for capture in captures}) == 1
    assert (captures[0].StudyInstanceUID, captures[0].PatientName) == (source.StudyInstanceUID, "Doe^Jane")
    assert (captures[0].pixel_array == (0x3D, 0xDC, 0x84)).all(-1).sum() > 500, "the contours are not drawn"
    write_key_images(tmp_path, dicom_ct, findings[:1])
    assert [path.exists() for path in paths] == [True, False, False]
