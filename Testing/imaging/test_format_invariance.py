"""Findings are independent of the file's encoding."""

import numpy as np
import pytest

import lesioncad
from lesioncad import Image, read_ct, read_mammogram
from lesioncad.training.nodes.blending_insertion import insert_demo_nodes
from Testing.imaging.writers import (
    create_ct_slices,
    create_mammogram_dataset,
    reorder_axes,
    save_dataset,
    save_datasets,
    save_volume,
)


@pytest.fixture(scope="module")
def chest(sample_ct):
    image, _ = insert_demo_nodes(sample_ct)
    return image.with_array(np.rint(image.array).astype(np.int16)).crop(np.s_[46:130, :, :])


@pytest.fixture(scope="module")
def nodes(chest):
    return lesioncad.detect_nodes(chest, 0)[:3]


def assert_findings_match(actual, expected, tolerance_mm):
    assert expected
    for finding in expected:
        nearest = min(actual, key=lambda other: np.linalg.norm(np.subtract(other.ras, finding.ras)))
        assert nearest.ras == pytest.approx(finding.ras, abs=2 * tolerance_mm)
        assert nearest.short_axis_mm == pytest.approx(finding.short_axis_mm, abs=tolerance_mm)


def test_prone_feet_first_dicom_with_another_rescale_gives_the_same_nodes(chest, nodes, tmp_path):
    slices = create_ct_slices(reorder_axes(chest, (0, 1, 2), (1, 2)), slope=0.5, intercept=-2048)
    assert_findings_match(lesioncad.detect_nodes(read_ct(save_datasets(tmp_path, slices[::-1])), 0)[:3], nodes, 0.01)


def test_sagittal_float_volume_gives_the_same_nodes(chest, nodes, tmp_path):
    reordered = reorder_axes(chest.with_array(chest.array.astype(np.float32)), (1, 2, 0), (1,))
    assert_findings_match(
        lesioncad.detect_nodes(read_ct(save_volume(tmp_path / "ct.nii", reordered)), 0)[:3], nodes, 0.01
    )


def test_sheared_slices_with_one_missing_give_nearly_the_same_nodes(chest, nodes, tmp_path):
    shear = np.eye(4)
    shear[1, 2:] = 1, -32  # each slice is shifted by one more row
    array = np.stack([np.roll(plane, 32 - k, axis=0) for k, plane in enumerate(chest.array)])
    slices = create_ct_slices(Image(array, chest.ijk_to_ras @ shear))
    image = read_ct(save_datasets(tmp_path, slices[:3] + slices[4:]))
    assert_findings_match(lesioncad.detect_nodes(image, 0)[:8], nodes, 2)


def test_magnified_monochrome1_mammogram_gives_the_same_lesions(sample_mammogram, tmp_path):
    reference = Image(np.ascontiguousarray(sample_mammogram.array[:, ::4, ::4]), np.diag([-0.2, -0.2, 1, 1]))
    attributes = {"PhotometricInterpretation": "MONOCHROME1", "EstimatedRadiographicMagnificationFactor": 2}
    image = read_mammogram(
        save_dataset(tmp_path / "1.dcm", create_mammogram_dataset(65535 - reference.array[0], **attributes))
    )
    assert_findings_match(
        lesioncad.detect_breast_lesions(image, 0)[:3], lesioncad.detect_breast_lesions(reference, 0)[:3], 0.01
    )
