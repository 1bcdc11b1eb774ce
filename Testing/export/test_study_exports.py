"""The report, table, text and CAD SR of a phantom study."""

import csv
from dataclasses import replace

import numpy as np
import pydicom
import pytest

import lesioncad
from lesioncad.export.dicom.cad_report import write_cad_report
from lesioncad.export.study_report import write_study_csv, write_study_report
from lesioncad.findings.lesion_types import DESCRIPTOR_VALUES
from lesioncad.findings.review import Review
from lesioncad.findings.view_record import ViewRecord
from lesioncad.mammo.study.examination import Study, StudyView
from lesioncad.mammo.study.report_text import format_study_text
from lesioncad.review.mask_operations import rasterize_stroke
from Testing.export.dicom_readers import find_content_items
from Testing.imaging.writers import create_mammogram_dataset, run_tool, save_dataset

RECORD = ViewRecord(0.8, (0, 0.2, 0.7, 0.1), (225, 250), False, (0, 0, 0, 499), (500, 300))
MASS_REVIEW = Review("accepted", "größer <b>", birads="4C", number=1, shape="irregular", margin="spiculated")


def read_view(directory, projection, study_uid="1.2.3"):
    """Return a left view with pixels of 0.2 mm."""
    rows, columns = np.indices((500, 300))
    pixels = (100 + 1000 * (np.hypot(rows - 250, columns) < 225)).astype(np.uint16)
    dataset = create_mammogram_dataset(pixels)
    dataset.ImageLaterality, dataset.ViewPosition, dataset.ImagerPixelSpacing = "L", projection, [0.2, 0.2]
    dataset.StudyInstanceUID, dataset.PatientName = study_uid, "Secret^Name"
    return lesioncad.read_mammogram(save_dataset(directory / f"{projection}.dcm", dataset))


def create_finding(image, pixel, review, kind="mass", **fields):
    mask = rasterize_stroke(image, [image.to_ras([*pixel, 0])], 4)
    return lesioncad.Finding.from_mask(kind, 0.75, image, mask, review=review, **fields)


@pytest.fixture
def study(tmp_path):
    cc, mlo = read_view(tmp_path, "CC"), read_view(tmp_path, "MLO")
    mass = create_finding(cc, (125, 175), MASS_REVIEW)
    cluster = create_finding(cc, (40, 330), Review(number=2, distribution="linear"), "calcifications", count=7)
    rejected = create_finding(mlo, (50, 300), Review("rejected", number=3))
    partner = create_finding(mlo, (125, 160), MASS_REVIEW, id=mass.id)
    record = replace(RECORD, birads="4")
    return Study([StudyView(cc, [mass, cluster], record), StudyView(mlo, [partner, rejected], record)])


def test_the_text_has_each_lesion_once(study):
    assert format_study_text(study).splitlines() == [
        "Mammography: LCC, LMLO.",
        "Density C: heterogeneously dense (the model's estimate).",
        "",
        "Left breast: BI-RADS 4.",
        "1. Irregular, spiculated mass, 8 x 8 mm, upper outer quadrant, 2 o'clock, middle third, "
        "26 mm from the nipple. Marked on LCC and LMLO. BI-RADS 4C. größer <b>",
        "2. Linear calcifications, 8 x 8 mm, inner, posterior third, 40 mm from the nipple. Marked on LCC only. "
        "Not reviewed.",
    ]


def test_a_view_that_was_not_searched_never_reads_as_normal(study):
    text = format_study_text(Study([replace(study.views[0], findings=[], was_searched=False)]))
    assert "Detect has not run on LCC" in text


def test_the_report_has_the_views_and_each_lesion_once_and_no_identifier(study, tmp_path):
    write_study_report(tmp_path / "report.html", study)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert [page.count(f"<figcaption>{name}<") for name in ("LCC", "LMLO", "LMLO contour")] == [1, 1, 1]
    assert page.count("<article") == 2
    assert "größer &lt;b&gt;" in page
    assert "Secret" not in page


def test_the_table_locates_each_finding(study, tmp_path):
    write_study_csv(tmp_path / "findings.csv", study)
    with (tmp_path / "findings.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [[row[name] for name in ("number", "side", "view", "column", "row", "clock")] for row in rows] == [
        ["1", "L", "CC", "125", "175", "2"],
        ["1", "L", "MLO", "125", "160", "2"],
        ["2", "L", "CC", "40", "330", ""],
        ["3", "L", "MLO", "50", "300", ""],
    ]


def is_violation(dsrdump_line):
    return dsrdump_line[:2] in ("W:", "E:", "F:") and "support" not in dsrdump_line  # DCMTK's own limits


def write_valid_cad_report(path, study):
    write_cad_report(path, study)
    lines = run_tool("dciodvfy", path).splitlines()
    assert "MammographyCADSR" in lines
    assert [line for line in lines if line.startswith("Error")] == []
    # DCMTK checks each relationship against the IOD, and resolves the references.
    assert [line for line in run_tool("dsrdump", path).splitlines() if is_violation(line)] == []
    report = pydicom.dcmread(path)
    meanings = "".join(element.value for element in report.iterall() if element.keyword == "CodeMeaning")
    assert meanings.isascii()
    assert "?" not in meanings
    return report


def test_the_cad_sr_marks_the_lesions_on_their_images(study, tmp_path):
    report = write_valid_cad_report(tmp_path / "cad_sr.dcm", study)
    (composite,) = find_content_items(report, "111015")
    library = report.ContentSequence[1].ContentSequence
    marks = [
        (library[center.ContentSequence[0].ReferencedContentItemIdentifier[2] - 1], center.GraphicData)
        for center in find_content_items(composite, "111010")
    ]
    assert [(entry.ReferencedSOPSequence[0].ReferencedSOPInstanceUID, point) for entry, point in marks] == [
        (view.image.source.dicom_frames[0][0], pytest.approx(point, abs=1.5))
        for view, point in zip(study.views, [(125.5, 175.5), (125.5, 160.5)], strict=True)
    ]
    outlines = [np.reshape(item.GraphicData, (-1, 2)) for item in find_content_items(report, "111041")]
    assert len(outlines) == 3
    assert np.linalg.norm(outlines[0] - (125.5, 175.5), axis=1) == pytest.approx(20, abs=1)
    assert find_content_items(composite, "111048")[0].ConceptCodeSequence[0].CodeValue == "76365002"
    assert (report.PatientName, report.SeriesNumber) == ("Secret^Name", 9004)


@pytest.mark.parametrize("kind", ["mass", "calcifications", "asymmetry", "distortion", "intramammary_node"])
def test_every_type_and_descriptor_has_a_code(study, tmp_path, kind):
    views = []
    for view in study.views:
        reviews = [
            Review(
                number=1 + index, **{name: values[index % len(values)] for name, values in DESCRIPTOR_VALUES.items()}
            )
            for index in range(5)
        ]
        ids = [f"00000000-0000-4000-8000-00000000000{index}" for index in range(5)]
        pixels = [(200, 250), (100, 150), (100, 350), (40, 200), (40, 300)]
        findings = [
            create_finding(view.image, pixel, review, kind, id=finding_id)
            for pixel, review, finding_id in zip(pixels, reviews, ids, strict=True)
        ]
        views.append(replace(view, findings=findings))
    assert len(find_content_items(write_valid_cad_report(tmp_path / "cad_sr.dcm", Study(views)), "111015")) == 5


def test_a_cad_sr_without_findings_is_valid(study, tmp_path):
    report = write_valid_cad_report(tmp_path / "cad_sr.dcm", Study([StudyView(view.image) for view in study.views]))
    assert find_content_items(report, "111017")[0].ConceptCodeSequence[0].CodeValue == "111241"


def test_a_cad_sr_never_joins_two_dicom_studies(study, tmp_path):
    other = StudyView(read_view(tmp_path, "ML", study_uid="1.2.4"))
    with pytest.raises(lesioncad.InputError, match="StudyInstanceUID"):
        write_cad_report(tmp_path / "cad_sr.dcm", Study([*study.views, other]))
