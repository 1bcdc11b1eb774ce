"""The anatomy model on the sample chest CT, on phantoms and, where they are staged, on real abdomens."""

from itertools import permutations

import numpy as np
import pytest
from scipy import ndimage as ndi

from lesioncad import read_ct
from lesioncad.errors import GeometryError, InvalidArgumentError, UnsupportedInputError
from lesioncad.imaging.image import Image
from lesioncad.nodes.localizer import (
    check_orientation,
    compute_position_features,
    compute_station_distance,
    create_search_region,
    locate_anatomy,
    orientation,
    suggest_station,
)
from lesioncad.nodes.localizer.coordinates import fit_smooth_field, predict_anatomy
from lesioncad.nodes.localizer.model import load_anatomy_model
from lesioncad.nodes.localizer.preprocessing import smooth_volume, subsample_scan, upsample_volume

# RAS positions in the sample CT, which is in no training set.
CARINA = (1, -17, -116)
SPINE = (-1, -87, -116)
STERNUM_SKIN = (-11, 95, -116)
PERIPHERAL_LUNG = (80, -50, -116)
AIR = (150, 120, -116)
STATION_POINTS = {
    "2R upper paratracheal": (13, 16, -61),
    "3A prevascular": (-8, 36, -86),
    "4R lower paratracheal": (7, -2, -106),
    "7 subcarinal": (1, -19, -130),
    "Left axillary": (-125, 0, -61),
    "Left para-aortic": (-47, -9, -316),
}


@pytest.fixture(scope="module")
def chest(sample_ct):
    view = subsample_scan(sample_ct, 6.0)
    return view.with_array(view.array.copy())


def transform_header(ct, matrix):
    return Image(ct.array, matrix @ ct.ijk_to_ras)


def crop_around(ct, center, half_size):
    return ct.crop(ct.compute_bounding_box([np.subtract(center, half_size), np.add(center, half_size)]))


def create_cylinders(radius_mm, centers_r):
    r, a = np.meshgrid(*[np.arange(-200, 200, 2.0)] * 2)
    distance = np.min([np.hypot(r - center, a) for center in centers_r], axis=0)
    plane = np.select([distance < 14, distance < radius_mm - 12, distance < radius_mm], [700, 45, -90], -1000)
    return Image(np.repeat(plane[None], 60, 0).astype(np.int16), np.diag([2, 2, 3, 1]))


def test_the_carina_is_the_origin(sample_ct):
    assert np.linalg.norm(locate_anatomy(sample_ct).to_canonical(CARINA)) < 8


def test_the_result_is_cached_until_the_voxels_change(chest):
    ct = chest.with_array(chest.array.copy())
    anatomy = locate_anatomy(ct)
    assert locate_anatomy(ct) is anatomy
    ct.array[:10] = -1000
    assert locate_anatomy(ct) is not anatomy


@pytest.mark.parametrize("station", STATION_POINTS)
def test_a_node_gets_its_station(chest, station):
    assert suggest_station(locate_anatomy(chest), STATION_POINTS[station]) == station


def test_regions_are_named_and_the_lung_and_the_air_have_none(chest):
    anatomy = locate_anatomy(chest)
    points = [CARINA, STATION_POINTS["Left axillary"], STATION_POINTS["Left para-aortic"], PERIPHERAL_LUNG, AIR]
    assert anatomy.get_regions(points).tolist() == ["mediastinum", "axilla", "abdomen", "", ""]
    assert anatomy.is_in_torso(points).tolist() == [True, True, True, True, False]
    assert anatomy.is_below_diaphragm(points[:3]).tolist() == [False, False, True]


def test_a_point_far_from_all_stations_has_none(chest):
    anatomy = locate_anatomy(chest)
    assert suggest_station(anatomy, PERIPHERAL_LUNG) == suggest_station(anatomy, AIR) == ""
    assert compute_station_distance(anatomy, [STATION_POINTS["7 subcarinal"], PERIPHERAL_LUNG]).tolist() == [0, 1]


def test_position_features_measure_from_the_spine(chest):
    lateral, anterior, depth, lung = compute_position_features(locate_anatomy(chest), np.array([SPINE, STERNUM_SKIN]))
    assert np.hypot(lateral[0], anterior[0]) < 15  # within the vertebral body
    assert anterior[1] - anterior[0] == pytest.approx(STERNUM_SKIN[1] - SPINE[1])
    assert depth[1] == pytest.approx(1, abs=0.1)
    assert 0.2 < lung[0] < 0.7


def test_an_affine_field_is_recovered_and_extrapolated_outside_the_body():
    rng = np.random.default_rng(0)
    body = Image(np.pad(np.ones((8, 8, 8)), 4), np.diag([12.0, 12, 12, 1]))
    expected = np.vstack([np.eye(3) * 1.4 + rng.normal(0, 0.1, (3, 3)), [5, -20, 300]])
    field = body.to_ras(np.moveaxis(np.indices((16, 16, 16))[::-1], 0, -1)) @ expected[:3] + expected[3]
    field[body.array == 0] = rng.normal(0, 200, 3)
    affine, residual = fit_smooth_field(body, np.moveaxis(field, -1, 0))
    np.testing.assert_allclose(affine, expected, rtol=0.01, atol=0.1)
    assert np.abs(residual).max() < 1


def test_the_storage_order_of_the_axes_changes_nothing(chest):
    expected = locate_anatomy(chest).to_canonical(CARINA)
    for order in permutations(range(3)):
        ct = Image(chest.array.transpose([2 - axis for axis in order[::-1]]), chest.ijk_to_ras[:, [*order, 3]])
        np.testing.assert_allclose(locate_anatomy(ct).to_canonical(CARINA), expected, atol=0.01)


def fill_posterior_lungs(ct):
    body = np.array([ndi.binary_fill_holes(plane) for plane in ct.array > -300])
    lung = body & (ct.array < -300)
    is_posterior = np.arange(lung.shape[1])[:, None] > np.quantile(np.nonzero(lung)[1], 0.6)
    return ct.with_array(np.where(lung & is_posterior, 15, ct.array))


def pad_with_zeros(ct):
    matrix = ct.ijk_to_ras.copy()
    matrix[:3, 3] = ct.to_ras((-15, -15, 0))
    return Image(np.pad(ct.array, ((0, 0), (15, 15), (15, 15))), matrix)


def scale_to_child(ct):
    matrix = np.diag([0.6, 0.6, 0.6, 1])
    matrix[:3, 3] = 0.4 * np.array(CARINA)
    return transform_header(ct, matrix)


VARIANTS = {
    "cardiac field of view": lambda ct: crop_around(ct, np.add(CARINA, (-10, 35, -40)), (90, 90, 80)),
    "60 mm slab": lambda ct: crop_around(ct, CARINA, (500, 500, 30)),
    "effusions": fill_posterior_lungs,
    "zero padding": pad_with_zeros,
    "child": scale_to_child,
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_an_unusual_scan_is_accepted_and_located(chest, variant):
    search = create_search_region(VARIANTS[variant](chest))
    assert search.contains(np.array([CARINA]))[0]
    assert np.linalg.norm(search.anatomy.to_canonical(CARINA)) < 15


@pytest.mark.parametrize(("axis", "name"), list(enumerate(["left-right", "front-back", "head-foot"])))
def test_a_flipped_axis_is_named_and_gives_no_station(chest, axis, name):
    matrix = np.eye(4)
    matrix[axis, axis] = -1
    flipped, ras = transform_header(chest, matrix), matrix[:3, :3] @ STATION_POINTS["4R lower paratracheal"]
    with pytest.raises(GeometryError, match=f"orientation: the {name} axis is flipped[.,]"):
        create_search_region(flipped)
    assert suggest_station(locate_anatomy(flipped), ras) == ""
    assert create_search_region(flipped, box=[ras - 20, ras + 20]).description == "A box"


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_the_atlas_decides_where_the_network_only_suspects_a_mirrored_scan(chest, monkeypatch, is_mirrored):
    probability = np.array([[0.4, 0.6, 0, 0, 0, 0], [0, 0, 1, 0, 0, 0], [0, 0, 0, 0, 1, 0]])
    monkeypatch.setattr(orientation, "predict_directions", lambda *_: probability.copy())
    ct = transform_header(chest, np.diag([-1.0 if is_mirrored else 1, 1, 1, 1]))
    assert predict_anatomy(ct, load_anatomy_model()).misoriented_axes == ({0: 0} if is_mirrored else {})


def test_swapped_axes_are_named(chest):
    with pytest.raises(
        GeometryError, match=r"(head-foot|front-back) axis runs along the header's (front-back|head-foot)"
    ):
        check_orientation(transform_header(chest, np.eye(4)[[0, 2, 1, 3]]))


@pytest.mark.parametrize("axis", [0, 1], ids=["head-foot", "front-back"])
def test_a_flipped_abdomen_is_rejected(shared_data, axis):
    ct = read_ct(shared_data / "ct" / "CRLM-CT-1006")
    assert "abdomen" in create_search_region(ct).description
    with pytest.raises(GeometryError, match="flipped"):
        check_orientation(ct.with_array(np.flip(ct.array, axis)))


@pytest.mark.parametrize("ct", [create_cylinders(80, [0]), create_cylinders(85, [-84, 84])], ids=["head", "thighs"])
def test_a_scan_without_a_torso_is_rejected(ct):
    with pytest.raises(UnsupportedInputError, match="No chest or abdomen"):
        create_search_region(ct)


def test_the_search_reaches_the_first_and_last_slice(chest):
    slab = crop_around(chest, CARINA, (500, 500, 50))
    i, j, _ = slab.to_ijk(CARINA)
    assert create_search_region(slab).contains(slab.to_ras([(i, j, 0), (i, j, len(slab.array) - 1)])).all()


@pytest.mark.parametrize(
    ("region", "expected", "description"),
    [
        ("auto", [True, True, True, False], "Lower neck (in part), axillae, mediastinum and abdomen (in part)"),
        ("mediastinum", [True, False, False, False], "Lower neck (in part) and mediastinum"),
        ("abdomen", [False, False, True, False], "Abdomen (in part)"),
    ],
)
def test_a_region_limits_the_search_and_is_described(chest, region, expected, description):
    search = create_search_region(chest, region)
    points = np.array([CARINA, STATION_POINTS["Left axillary"], STATION_POINTS["Left para-aortic"], AIR])
    assert search.contains(points).tolist() == expected
    assert search.description == description


def test_a_region_that_the_scan_does_not_show_is_rejected(chest):
    with pytest.raises(UnsupportedInputError, match="No abdomen"):
        create_search_region(crop_around(chest, CARINA, (500, 500, 50)), "abdomen")


def test_a_box_is_searched_whole_within_the_scan(chest):
    search = create_search_region(chest, box=[np.subtract(CARINA, 20), np.add(CARINA, 20)])
    assert search.contains(np.add(CARINA, [(19, 19, 19), (21, 0, 0)])).tolist() == [True, False]
    assert search.description == "A box in the mediastinum"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"region": "neck"}, "no region"),
        ({"box": [(900, 900, 900), (950, 950, 950)]}, "no part of the scan"),
        ({"box": [1, 2, 3]}, "RAS points"),
    ],
)
def test_an_invalid_region_or_box_is_rejected(chest, options, message):
    with pytest.raises(InvalidArgumentError, match=message):
        create_search_region(chest, **options)


@pytest.mark.parametrize("shape", [(2, 1, 5, 6), (3, 9, 4, 7)])
def test_matrix_filters_agree_with_scipy(shape):
    volumes = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    smoothed = ndi.gaussian_filter(volumes, 1.5, truncate=2.5, axes=(1, 2, 3))
    np.testing.assert_allclose(smooth_volume(volumes, 1.5, 2.5), smoothed, atol=1e-5)
    upsampled = [ndi.zoom(volume, 2, order=1, mode="nearest", grid_mode=True) for volume in volumes]
    np.testing.assert_allclose(upsample_volume(volumes), upsampled, atol=1e-5)
