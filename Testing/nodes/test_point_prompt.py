import numpy as np
import pytest
from scipy import ndimage as ndi

from lesioncad import InputError, node_at, segment_lesion
from lesioncad.detectors import NodeDetector
from lesioncad.imaging.masks import compute_dice, crop_to_bounding_box
from lesioncad.nodes import point_prompt
from lesioncad.nodes.localizer import coordinates
from lesioncad.nodes.model import load_node_model
from lesioncad.nodes.point_prompt import score_views_at
from lesioncad.nodes.scoring import classify_mask
from Testing.nodes.phantoms import RAS, create_ball, create_scan, create_tube, measure_dice


@pytest.mark.parametrize("short_mm", [6, 12, 25, 42])
def test_a_node_of_any_size_is_segmented_and_measured(short_mm):
    node = create_ball((1.3 * short_mm, short_mm, 1.2 * short_mm))
    ct = create_scan((node, 55))
    finding = node_at(ct, (0.3 * short_mm, 0, 0))
    assert measure_dice(finding, ct, node) > 0.82
    assert finding.short_axis_mm == pytest.approx(short_mm, abs=1.5, rel=0.06)
    assert (finding.kind, finding.origin) == ("node", "clicked")
    assert finding.mask_on(ct)[ct.find_voxel_index(finding.ras)]


@pytest.mark.parametrize("neighbor", [create_tube(16, 14.5), RAS[..., 0] > 6.5], ids=["vessel", "muscle"])
def test_the_mask_does_not_leak_into_a_neighbor_of_the_same_density(neighbor):
    node = create_ball((16, 14, 18))
    ct = create_scan((neighbor, 50), (node, 50))
    assert measure_dice(node_at(ct, (0, 0, 0)), ct, node) > 0.85


def test_a_node_outscores_a_vessel():
    ct = create_scan((create_tube(13, 22), 60), (create_ball((16, 13, 17), (-15, 0, 0)), 60))
    assert node_at(ct, (-15, 0, 0)).score > node_at(ct, (22, 0, 0)).score + 0.3


def test_a_small_node_is_scored_as_a_node_and_a_small_vessel_is_not():
    ct = create_scan((create_tube(6, 22), 60), (create_ball((8, 6, 8), (-15, 0, 0)), 60))
    assert node_at(ct, (-15, 0, 0)).score > 0.5
    assert node_at(ct, (22, 0, 0)).score < 0.1


def test_the_classifier_tells_a_node_from_a_vessel_with_the_same_mask():
    node, classifier = create_ball((14, 14, 16)), load_node_model().classifier
    on_node, on_vessel = (
        classify_mask(classifier, ct, crop_to_bounding_box(ct.with_array(node)))
        for ct in (create_scan((node, 60)), create_scan((create_tube(14, 0), 60)))
    )
    assert on_node > on_vessel + 3


@pytest.mark.parametrize(
    "parts",
    [
        [],
        [(create_tube(30, 0), -950)],
        [(create_tube(20, 0), 700)],
        [(create_tube(36, 0), 600), (create_tube(32, 0), 130)],
    ],
    ids=["fat", "air", "bone", "marrow"],
)
def test_a_click_outside_soft_tissue_gives_nothing(parts):
    assert node_at(create_scan(*parts), (0, 0, 0)) is None


def test_a_confident_mask_of_fat_around_a_thin_vessel_is_no_node(monkeypatch):
    node_ct = create_scan((create_ball(14), 55))
    prediction = point_prompt.segment_point(load_node_model().segmenter, node_ct, np.zeros(3), 2)
    monkeypatch.setattr(point_prompt, "segment_point", lambda *_: prediction)
    assert node_at(create_scan((create_tube(4, 0), 55)), (0, 0, 0)) is None
    assert node_at(node_ct, (0, 0, 0)).short_axis_mm == pytest.approx(14, abs=2)


def test_a_click_off_the_scan_gives_nothing_and_one_at_its_corner_works():
    ct = create_scan((create_ball((20, 20, 20), (-48, -48, -48)), 55))
    assert node_at(ct, (0, 0, 400)) is None
    assert node_at(ct, (-50, -50, -50)).long_axis_mm < 25


def test_a_click_measures_nothing_in_values_that_are_no_hounsfield_units():
    ct = create_scan((create_ball(15), 50))
    for values in ((ct.array + 160) / 400, ct.array + 1024):
        with pytest.raises(InputError, match="Hounsfield"):
            node_at(ct.with_array(values), (0, 0, 0))


def test_the_mask_hardly_depends_on_where_the_click_fell(ct_with_synthetic_nodes):
    ct, nodes = ct_with_synthetic_nodes
    rng = np.random.default_rng(0)
    overlaps = []
    for node in nodes:
        first = node_at(ct, node.ras)
        assert first.region == "mediastinum" or first.region == "abdomen"
        inside = np.argwhere(ndi.binary_erosion(node.outline.array, np.ones((1, 3, 3))))
        overlaps += [
            compute_dice(first.outline, node_at(ct, node.outline.to_ras(at[::-1])).outline)
            for at in rng.choice(inside, 3)
        ]
    assert np.median(overlaps) > 0.93


def test_the_views_come_with_their_scores(ct_with_synthetic_nodes):
    ct, nodes = ct_with_synthetic_nodes
    views, scores = score_views_at(ct, nodes[0].ras)
    assert views[4::9, 22, 22] == pytest.approx(ct.array[ct.find_voxel_index(nodes[0].ras)], abs=1)
    assert scores.shape == (27,)
    assert 0 < scores.min() < scores.max() < 1


@pytest.mark.parametrize("point", [(0, 0), (0, np.nan, 0)])
def test_what_is_no_point_is_refused(point):
    with pytest.raises(InputError, match="ras"):
        node_at(create_scan(), point)


@pytest.mark.parametrize(("background_hu", "lesion_hu"), [(-850, 30), (110, 50)], ids=str)
def test_a_lung_or_liver_lesion_is_segmented(background_hu, lesion_hu):
    lesion = create_ball((22, 17, 20))
    ct = create_scan((create_ball(400), -1000), (create_ball(96), background_hu), (lesion, lesion_hu))
    finding = segment_lesion(ct, (3, 2, 0))
    assert measure_dice(finding, ct, lesion) > 0.85
    assert finding.kind == "lesion"
    assert finding.recist_diameter_mm == pytest.approx(22, abs=2)


def test_there_is_no_lesion_in_air():
    assert segment_lesion(create_scan((create_ball(400), -1000)), (0, 0, 0)) is None


def test_preloading_runs_the_anatomy_model_even_with_air_at_the_center(ct_with_synthetic_nodes, monkeypatch):
    ct, nodes = ct_with_synthetic_nodes
    ct = ct.with_array(ct.array.copy())
    center = ct.get_corners().mean(0)
    ct.array[ct.compute_bounding_box([center - 6, center + 6])] = -1000
    NodeDetector().preload(ct)
    monkeypatch.setattr(coordinates, "predict_anatomy", None)
    assert node_at(ct, nodes[0].ras).suggested_station
