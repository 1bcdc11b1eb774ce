"""Annotated mammograms, and the criterion for a true positive."""

import csv
from dataclasses import dataclass

import numpy as np

import lesioncad
from lesioncad.training import froc
from lesioncad.training.mammo.dataset import find_cases

DEMO_PATIENTS = {"P_00173", "P_00820"}


@dataclass(frozen=True)
class AnnotatedCase:
    patient: str
    image: lesioncad.Image
    masses: list
    cluster_boxes: list  # (left, top, right, bottom) in pixels

    @property
    def is_normal(self):
        return not self.masses and not self.cluster_boxes

    def compute_hits(self, findings, boxes):
        """Return a boolean array [finding, box]: whether the finding's `ras` lies in the box."""
        pixel_positions = (
            self.image.to_ijk(np.reshape([finding.ras for finding in findings], (-1, 3)))[:, None, :2] + 0.5
        )
        boxes = np.reshape(boxes, (-1, 4))
        return ((pixel_positions >= boxes[:, :2]) & (pixel_positions <= boxes[:, 2:])).all(2)

    def match_detections(self, findings, boxes, scores=None):
        scores = [finding.score for finding in findings] if scores is None else scores
        return froc.ImageDetections.from_hits(self.patient, scores, self.compute_hits(findings, boxes))


def load_mias_cases(data_directory):
    for files in find_cases(data_directory / "mini-mias", 0.2):
        case = files.read_case()
        yield AnnotatedCase(
            files.patient,
            case.image,
            case.select_lesions("mass"),
            [lesion.box for lesion in case.select_lesions("calcifications")],
        )


def load_cbis_mass_cases(data_directory):
    test_cases = [
        files
        for files in find_cases(data_directory / "cbis-masses")
        if files.is_test and files.patient not in DEMO_PATIENTS
    ]
    for files in test_cases:
        case = files.read_case()
        yield AnnotatedCase(files.patient, case.image, case.select_lesions("mass"), [])


def load_cbis_cluster_cases(data_directory):
    with (data_directory / "cbis-calcifications/boxes.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    for name in sorted({row["file"] for row in rows}):
        boxes = [[float(row[key]) for key in ("x0", "y0", "x1", "y1")] for row in rows if row["file"] == name]
        yield AnnotatedCase(
            name, lesioncad.read_mammogram(data_directory / "cbis-calcifications" / name, 0.1), [], boxes
        )
