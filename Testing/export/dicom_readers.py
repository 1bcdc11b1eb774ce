"""Findings to export, and readers of the exported objects: dcmqi, DCMTK and dciodvfy."""

import json
import subprocess
import sys
from pathlib import Path

import highdicom as hd
import numpy as np

from lesioncad import Finding
from lesioncad.findings.review import Review
from lesioncad.imaging.masks import crop_to_bounding_box
from lesioncad.imaging.volume_files import read_volume
from Testing.imaging.writers import (
    run_tool,
)

SHORT_AXIS, LONG_AXIS, VOLUME, AREA = "103340004", "103339001", "118565006", "42798000"


def create_finding(image, ras, radius_mm, kind="node", **details):
    offsets = image.to_ras(np.indices(image.array.shape).reshape(3, -1)[::-1].T) - ras
    inside = np.linalg.norm(offsets * (1, 1.4, 1), axis=1) < radius_mm
    return Finding.from_mask(kind, 0.75, image, image.with_array(inside.reshape(image.array.shape)), **details)


def create_nodes(image, ct):
    review = Review("accepted", note="größer\n<b>=1+1\0", station="4R", is_target=True)
    return [
        create_finding(image, ct.to_ras((30, 30, 8)), 12, region="mediastinum", review=review),
        create_finding(image, ct.to_ras((70, 20, 8)), 5, review=Review("rejected")),
        create_finding(image, ct.to_ras((60, 55, 18)), 7, origin="clicked", in_region=False),
    ]


def run_dcmqi(program, *arguments):
    subprocess.run([Path(sys.executable).with_name(program), *arguments], check=True, capture_output=True)


def read_masks_with_dcmqi(directory):
    run_dcmqi(
        "segimage2itkimage",
        "--inputDICOM",
        directory / "seg.dcm",
        "--outputDirectory",
        directory,
        "-t",
        "nrrd",
        "-p",
        "s",
    )
    return [crop_to_bounding_box(read_volume(path)) for path in sorted(directory.glob("s-*.nrrd"))]


def read_groups_with_dcmqi(directory):
    run_dcmqi("tid1500reader", "--inputDICOM", directory / "sr.dcm", "--outputMetadata", directory / "sr.json")
    return json.loads((directory / "sr.json").read_text("utf-8"))["Measurements"]


def get_measurements(group):
    return {item["quantity"]["CodeValue"]: float(item["value"]) for item in group["measurementItems"]}


def assert_valid(paths):
    for path in paths:
        report = run_tool("dciodvfy", path).splitlines()
        assert {"Segmentation", "ComprehensiveSR", "Comprehensive3DSR"} & set(report)
        assert [line for line in report if line.startswith("Error")] == []
        if path.name == "seg.dcm":
            assert hd.seg.segread(path).number_of_segments
        else:
            assert hd.sr.srread(path).content.get_volumetric_roi_measurement_groups() or len(paths) == 1


def find_content_items(report, code):
    named_items = [item for item in report.get("ContentSequence", []) if item.get("ConceptNameCodeSequence")]
    matches = [item for item in named_items if item.ConceptNameCodeSequence[0].CodeValue == code]
    return matches + [descendant for item in named_items for descendant in find_content_items(item, code)]


def get_caliper_lps(axis_item, slices):
    line = axis_item.ContentSequence[-1]
    if line.ValueType == "SCOORD3D":
        return np.reshape(line.GraphicData, (2, 3))
    reference = line.ContentSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID
    header = next(dicom_slice for dicom_slice in slices if dicom_slice.SOPInstanceUID == reference)
    steps = np.reshape(header.ImageOrientationPatient, (2, 3)) * np.array(header.PixelSpacing)[::-1, None]
    return header.ImagePositionPatient + (np.reshape(line.GraphicData, (2, 2)) - 0.5) @ steps
