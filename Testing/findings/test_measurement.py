import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from lesioncad import Finding, Image, InputError, measure
from lesioncad.errors import GeometryError
from lesioncad.findings import recist
from lesioncad.review.edits import change_kind


def create_ellipsoid(diameters, spacing=(0.7, 0.7, 1), angle=0.0, shear=0.0):
    matrix = np.diag([*spacing, 1.0])
    matrix[1, 2] = shear * spacing[2]
    image = Image(np.full([int(64 / step) | 1 for step in spacing[::-1]], 42, np.int16), matrix)
    ras = image.to_ras(np.moveaxis(np.indices(image.array.shape)[::-1], 0, -1))
    offsets = (ras - ras.mean((0, 1, 2)) + (0.21, 0.13, 0)) @ Rotation.from_euler("z", angle).as_matrix()
    return image, ((2 * offsets / diameters) ** 2).sum(-1) <= 1


@pytest.mark.parametrize("seed", range(12))
def test_an_ellipsoid_measures_its_axial_diameters(seed):
    rng = np.random.default_rng(seed)
    short = rng.uniform(8, 25)
    diameters = short * rng.uniform(1.2, 2), short, rng.uniform(15, 55)
    pixel = rng.uniform(0.6, 1)
    image, mask = create_ellipsoid(
        diameters, (pixel, pixel, rng.choice([1, 2.5])), rng.uniform(0, np.pi), rng.choice([0, 0.3])
    )
    measurement = measure(image, mask)
    assert measurement.long_axis_mm == pytest.approx(diameters[0], abs=pixel)
    assert measurement.short_axis_mm == pytest.approx(short, abs=pixel)
    assert measurement.volume_mm3 == pytest.approx(np.prod(diameters) * np.pi / 6, rel=0.05)
    assert measurement.mean_value == 42
    long, short_line = np.array(measurement.long_caliper), np.array(measurement.short_caliper)
    assert np.diff(long, axis=0)[0] @ np.diff(short_line, axis=0)[0] == pytest.approx(0, abs=1e-6)
    assert np.ptp([*long[:, 2], *short_line[:, 2]]) < 1e-6


def test_the_short_axis_is_not_the_3d_minor_axis():
    assert measure(*create_ellipsoid((30, 20, 8))).short_axis_mm == pytest.approx(20, abs=0.7)


def test_the_slice_with_the_longest_diameter_is_chosen_over_the_largest():
    image, mask = create_ellipsoid((20, 20, 6))
    mask |= np.roll(create_ellipsoid((34, 8, 6))[1], 6, axis=0)
    assert measure(image, mask).short_axis_mm == pytest.approx(8, abs=0.7)


def test_a_chord_crosses_a_hole_but_not_a_gap():
    image, mask = create_ellipsoid((40, 20, 20))
    assert measure(image, mask & ~create_ellipsoid((10, 10, 10))[1]).short_axis_mm == pytest.approx(20, abs=0.7)
    mask[:, 43:48] = False
    assert measure(image, mask).short_axis_mm < 10


def test_a_small_component_extends_no_caliper_but_a_second_lesion_does():
    image, mask = create_ellipsoid((20, 14, 14))
    clean = measure(image, mask)
    mask[32, 80:83, 80:83] = True
    with_component = measure(image, mask)
    assert (with_component.long_axis_mm, with_component.short_axis_mm) == pytest.approx(
        (clean.long_axis_mm, clean.short_axis_mm)
    )
    assert measure(image, mask | np.roll(create_ellipsoid((7, 7, 3))[1], 30, 2)).long_axis_mm > 30


def test_a_clusters_extent_reaches_its_smallest_component():
    mammogram = Image(np.zeros((1, 80, 220)), np.diag([-0.1, -0.1, 1, 1]))
    _, rows, columns = np.indices(mammogram.array.shape)
    mask = mammogram.with_array((np.hypot(rows - 40, columns - 40) < 30) | (np.hypot(rows - 40, columns - 200) < 5))
    extents = [Finding.from_mask(kind, 1, mammogram, mask).long_axis_mm for kind in ("calcifications", "mass")]
    assert extents == pytest.approx([19.5, 6], abs=0.15)
    assert (
        change_kind(Finding.from_mask("mass", 1, mammogram, mask), mammogram, "calcifications").long_axis_mm
        == extents[0]
    )


def test_a_sagittal_file_is_still_measured_in_the_axial_plane():
    image, mask = create_ellipsoid((30, 14, 44), angle=0.5)
    sagittal = Image(image.array.transpose(2, 0, 1), image.ijk_to_ras[:, [1, 2, 0, 3]])
    assert measure(sagittal, mask.transpose(2, 0, 1)) == measure(image, mask)


@pytest.mark.parametrize("diameter", np.arange(8, 30, 1.5))
def test_the_short_axis_of_a_sphere_is_never_the_longer_one(diameter):
    measurement = measure(*create_ellipsoid((diameter,) * 3, (1, 1, 2)))
    assert diameter - 1 < measurement.short_axis_mm <= measurement.long_axis_mm


def test_one_voxel_has_its_own_size():
    mask = np.zeros((3, 3, 3), bool)
    mask[1, 1, 1] = True
    measurement = measure(Image(mask, np.diag([2, 2, 2, 1])), mask)
    assert (measurement.long_axis_mm, measurement.short_axis_mm, measurement.volume_mm3) == pytest.approx(
        (2, 2, 8), abs=0.05
    )


@pytest.mark.parametrize(("mask", "error_type"), [(np.zeros((3, 3, 3)), InputError), (np.ones((3, 3)), GeometryError)])
def test_a_mask_that_cannot_be_measured_is_rejected(mask, error_type):
    with pytest.raises(error_type):
        measure(Image(np.zeros((3, 3, 3)), np.eye(4)), mask)


@pytest.mark.parametrize(
    ("short_axis_mm", "category"), [(9.49, "normal"), (9.5, "non-target"), (14.49, "non-target"), (14.5, "measurable")]
)
def test_recist_classifies_the_rounded_length(short_axis_mm, category):
    assert recist.classify_short_axis(short_axis_mm) == category


def test_an_area_does_not_depend_on_the_step_between_slices():
    image = Image(np.ones((1, 100, 100)), np.diag([0.1, 0.2, 0.1, 1]))
    assert measure(image, image.array > 0).volume_mm3 == pytest.approx(200)


@pytest.mark.parametrize(("apex_row", "short_mm"), [(220, 21.5), (20, 2)])
def test_a_clusters_short_axis_spans_the_gaps_between_its_components(apex_row, short_mm):
    mammogram = Image(np.zeros((1, 250, 340)), np.diag([-0.1, -0.1, 1, 1]))
    _, rows, columns = np.indices(mammogram.array.shape)
    components = [np.hypot(rows - row, columns - column) < 10 for row, column in ((20, 20), (20, 320), (apex_row, 170))]
    cluster = Finding.from_mask("calcifications", 1, mammogram, mammogram.with_array(np.any(components, 0)))
    assert (cluster.long_axis_mm, cluster.short_axis_mm) == pytest.approx((32, short_mm), abs=0.7)
