import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from skimage.feature import graycomatrix, graycoprops
from sklearn.decomposition import PCA

from lesioncad import InputError, cluster_tiles, detect_breast_lesions
from lesioncad.imaging.masks import contains_point
from lesioncad.mammo.tile_clustering import BACKGROUND, BORDER, PECTORAL, TISSUE
from lesioncad.mammo.tile_features import compute_principal_components, compute_tile_features
from Testing.mammo.breast_phantom import (
    add_spots,
    create_breast_phantom,
    get_pixel_positions_mm,
    mirror_image,
    position_to_ras,
)


@pytest.fixture(scope="module")
def image():
    """A small mass deep inside, another by the skin, and a rough patch."""
    image = add_spots(create_breast_phantom(), [(71, 21), (45, 55)], 0.4, 400)
    y, x = get_pixel_positions_mm(image)
    patch = (abs(y - 50) < 6) & (abs(x - 36) < 6)
    return image.with_array(image.array + patch * 100 * (np.indices(patch.shape).sum(0) % 2))


@pytest.fixture(scope="module")
def clustering(image):
    return cluster_tiles(image)


def test_tile_features_equal_those_of_scipy_and_scikit_image():
    rng = np.random.default_rng(0)
    pixels, is_selected = rng.binomial(31, 0.3, (22, 37)).astype(np.uint8), rng.random((3, 4)) < 0.7
    expected = []
    for row, column in np.argwhere(is_selected):
        tile = pixels[7 * row : 7 * row + 7, 9 * column : 9 * column + 9]
        pairs = graycomatrix(tile, [1], [0, np.pi / 2], 32, symmetric=True).sum(3, keepdims=True)
        texture = [graycoprops(pairs, name).item() for name in ("ASM", "entropy", "contrast")]
        expected.append([tile.mean(), tile.var(), stats.skew(tile, None), stats.kurtosis(tile, None), *texture])
    np.testing.assert_allclose(compute_tile_features(pixels, (7, 9), is_selected, (0, 32)), expected, atol=1e-6)


def test_the_transform_equals_scikit_learns_and_ignores_a_constant_feature():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(300, 6)) @ rng.normal(size=(6, 6))
    expected = PCA(0.9).fit_transform(stats.zscore(features))
    np.testing.assert_allclose(compute_principal_components(np.c_[features, np.ones(300)]), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("position", "label"), [((100, 80), BACKGROUND), ((45, 59), BORDER), ((12, 9), PECTORAL), ((85, 15), TISSUE)]
)
def test_the_map_lies_over_the_mammogram(image, clustering, position, label):
    labels = clustering.map_at(clustering.theta)
    assert labels.array[labels.find_voxel_index(position_to_ras(image, *position))] == label


def test_a_mirrored_image_gives_the_mirrored_clusters_and_findings(image, clustering):
    mirrored = mirror_image(image)
    np.testing.assert_array_equal(cluster_tiles(mirrored).labels_at(0.25)[:, ::-1], clustering.labels_at(0.25))
    first, second = (detect_breast_lesions(side, 0, method="chaos")[0] for side in (image, mirrored))
    np.testing.assert_array_equal(first.mask_on(image)[..., ::-1], second.mask_on(mirrored))


def test_a_clicked_cluster_is_its_connected_tiles_on_the_mammograms_grid(image, clustering):
    region = clustering.get_region(position_to_ras(image, 71, 21), clustering.theta)
    assert region.array.shape == (1, 10, 10)
    np.testing.assert_allclose(image.to_ijk(region.to_ras((0, 0, 0))), (100, 350, 0), atol=1e-9)
    for position in [(100, 80), (85, 15), (-5, 500)]:
        assert clustering.get_region(position_to_ras(image, *position), clustering.theta) is None


@pytest.mark.parametrize("method", ["chaos", "distance"])
def test_the_rules_detect_the_deep_small_mass_and_the_rough_patch_but_nothing_at_the_border(image, method):
    findings = detect_breast_lesions(image, 0, method=method, theta=0.01)

    def kinds_at(*position):
        return [
            finding.kind for finding in findings if contains_point(finding.outline, position_to_ras(image, *position))
        ]

    assert (kinds_at(71, 21), kinds_at(50, 36), kinds_at(45, 55)) == (["mass"], ["calcifications"], [])


def test_the_tile_size_is_adjustable(image):
    assert cluster_tiles(image, tile_mm=4).labels_at(0.1).shape == (30, 22)


@pytest.mark.parametrize("tile_mm", [0, -1, np.nan, 500])
def test_an_invalid_tile_size_is_rejected(image, tile_mm):
    with pytest.raises(InputError, match="tile size"):
        cluster_tiles(image, tile_mm=tile_mm)


def test_a_clustering_can_be_cut_without_the_analysis_packages(clustering):
    script = (
        "import pickle, sys; sys.modules.update(numba=None, sklearn=None, skimage=None);"
        "print(pickle.load(sys.stdin.buffer).map_at(0.3).array.max())"
    )
    result = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(clustering), capture_output=True)
    assert int(result.stdout) == clustering.labels_at(0.3).max(), result.stderr
