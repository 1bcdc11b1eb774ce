"""Tilted, uneven and missing slices keep their positions and sizes."""

import struct

import numpy as np
import pytest

from lesioncad import Image, measure, read_ct
from lesioncad.errors import GeometryError
from lesioncad.imaging.volume_conversion import build_ct_from_slices, convert_ct_volume
from Testing.imaging.writers import assert_same_in_space, create_ct_slices, save_datasets, save_volume

CENTER = np.array([-20.0, -21.0, 24.0])
RADII = np.array([12.0, 8.0, 11.0])


def create_ellipsoid_slices(z_positions, tilt_degrees=0, x_offsets=None):
    """Return DICOM slices at `z_positions` in mm through an ellipsoid of +100 HU in fat."""
    cos, sin = np.cos(np.radians(tilt_degrees)), np.sin(np.radians(tilt_degrees))
    slices = []
    for index, z in enumerate(z_positions):
        x = 0 if x_offsets is None else x_offsets[index]
        matrix = np.array([[-0.5, 0, 0, x], [0, -0.5 * cos, sin, 0], [0, 0.5 * sin, cos, z], [0, 0, 0, 1]])
        plane = Image(np.zeros((1, 88, 80)), matrix)
        ras = plane.to_ras(np.indices((1, 88, 80)).reshape(3, -1)[::-1].T)
        depth = 1 - np.linalg.norm((ras - CENTER) / RADII, axis=1)
        slices += create_ct_slices(
            plane.with_array(np.clip(400 * depth, -100, 100).reshape(1, 88, 80)), InstanceNumber=index
        )
    return slices


UNIFORM_Z = np.arange(0, 44, 2.0)
SCANS = {
    "tilted": (UNIFORM_Z - 4, 20),
    "a missing slice": (np.delete(UNIFORM_Z, 10),),
    "two spacings": (np.r_[0:22:1.0, 22:44:3.0],),
    "tilted with a missing slice": (np.delete(UNIFORM_Z, 9) + 6, -15),
    "moved sideways": (UNIFORM_Z, 0, 3.0 * (UNIFORM_Z > 24)),
}


@pytest.mark.parametrize("scan", SCANS.values(), ids=SCANS)
def test_ellipsoid_keeps_its_position_and_size(tmp_path, scan):
    image = read_ct(save_datasets(tmp_path, create_ellipsoid_slices(*scan)))
    inside = image.array >= 0
    measurement = measure(image, inside)
    assert image.to_ras(np.argwhere(inside).mean(0)[::-1]) == pytest.approx(CENTER, abs=0.15)
    assert measurement.volume_mm3 == pytest.approx(4 / 3 * np.pi * RADII.prod(), rel=0.03)
    assert (measurement.long_axis_mm, measurement.short_axis_mm) == pytest.approx((24, 16), abs=0.8)
    assert image.source.notes


def test_missing_slice_is_interpolated_and_others_are_unchanged(ct, tmp_path):
    slices = create_ct_slices(ct)
    image = read_ct(save_datasets(tmp_path, slices[:7] + slices[8:]))
    expected = ct.array.copy()
    expected[7] = np.rint(ct.array[[6, 8]].mean(0))
    assert_same_in_space(image, ct.with_array(expected))
    assert "missing" in image.source.notes[0]


def test_positions_rounded_to_a_tenth_are_not_resampled(tmp_path):
    assert (
        read_ct(save_datasets(tmp_path, create_ellipsoid_slices(np.round(np.arange(16, 30, 0.625), 1)))).source.notes
        == ()
    )


def test_wide_gap_is_rejected(ct, tmp_path):
    slices = create_ct_slices(ct)
    with pytest.raises(GeometryError, match=r"gap of 17\.5 mm"):
        read_ct(save_datasets(tmp_path, slices[:7] + slices[13:]))


def test_shear_of_a_tilted_nifti_is_preserved(ct, tmp_path):
    path = save_volume(tmp_path / "ct.nii", ct)
    sheared = ct.ijk_to_ras.copy()
    sheared[1, 2] = 0.75
    content = bytearray(path.read_bytes())
    struct.pack_into("<12f", content, 280, *sheared[:3].ravel())
    path.write_bytes(content)
    assert read_ct(path).ijk_to_ras == pytest.approx(sheared, abs=1e-4)


@pytest.mark.parametrize("scan", SCANS.values(), ids=SCANS)
def test_loaded_volume_matches_the_reader_with_or_without_source_files(tmp_path, scan):
    slices = create_ellipsoid_slices(*scan)
    expected = read_ct(save_datasets(tmp_path, slices))
    array = np.stack([dataset.pixel_array for dataset in slices]).astype(np.int16) - 1024
    assert_same_in_space(convert_ct_volume(array, np.diag([-0.5, -0.5, 2, 1]), tmp_path.iterdir()), expected)
    origins = np.array([dataset.ImagePositionPatient for dataset in slices]) * (-1, -1, 1)
    assert_same_in_space(build_ct_from_slices(array, origins, *expected.ijk_to_ras[:3, :2].T), expected)
