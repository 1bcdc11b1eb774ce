from dataclasses import replace

import numpy as np
import pytest

from lesioncad import Finding, Image
from lesioncad.findings import codes
from lesioncad.findings.lesion_types import LESION_TYPES


def create_finding(kind, radii_mm=(6, 4), slice_mm=1, mean_hu=60):
    ct = Image(np.full((3, 120, 120), mean_hu), np.diag([0.25, 0.25, slice_mm, 1]))
    _, y, x = (np.indices(ct.array.shape) - 60) * 0.25
    return Finding.from_mask(kind, 0.5, ct, ct.with_array(np.hypot(x / radii_mm[0], y / radii_mm[1]) < 1))


@pytest.mark.parametrize(
    ("kind", "radii_mm", "slice_mm", "diameter_mm", "category"),
    [
        ("node", (6, 4), 1, 8, "normal"),
        ("lesion", (6, 4), 1, 12, "measurable"),
        ("lesion", (5, 4), 5, 10, "measurable"),
        ("lesion", (4.5, 4), 1, 9, "non-target"),
        ("lesion", (6, 4), 8, 12, "non-target"),
        ("mass", (6, 4), 1, None, None),
    ],
)
def test_recist_uses_the_axis_of_the_lesion_type(kind, radii_mm, slice_mm, diameter_mm, category):
    finding = create_finding(kind, radii_mm, slice_mm)
    assert finding.recist_diameter_mm == pytest.approx(diameter_mm, abs=0.4)
    assert finding.recist_category == category


def test_a_repeated_analysis_repeats_the_id():
    assert create_finding("node").id == create_finding("node").id


def test_the_id_depends_on_the_kind_the_mask_and_the_image():
    findings = [create_finding("node"), create_finding("lesion"), create_finding("node", (6, 5))]
    findings.append(create_finding("node", mean_hu=61))
    assert len({finding.id for finding in findings}) == 4


@pytest.mark.parametrize("kind", LESION_TYPES)
def test_every_lesion_type_has_its_own_code(kind):
    expected = {"node": "59441001", "lesion": "52988006", "mass": "129788004", "calcifications": "129769006"}
    expected |= {"asymmetry": "129790003", "distortion": "129792006", "intramammary_node": "443808008"}
    assert codes.get_finding_code(create_finding(kind)).value == expected[kind]


@pytest.mark.parametrize(
    ("region", "expected"),
    [
        ("neck", "cervical"),
        ("axilla", "axillary"),
        ("mediastinum", "mediastinal"),
        ("abdomen", "abdominal"),
        ("pelvis", "pelvic"),
        ("groin", "inguinal"),
    ],
)
def test_a_nodes_site_code_follows_its_region(region, expected):
    site = codes.get_site_code(replace(create_finding("node"), region=region))
    assert site.meaning.casefold().startswith(f"{expected} lymph node")
