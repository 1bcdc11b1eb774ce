import numpy as np
import pytest
from scipy.special import expit

from lesioncad.imaging.masks import contains_points
from lesioncad.models.file import get_shipped_model_path
from lesioncad.nodes.localizer import create_search_region
from lesioncad.nodes.paper import PaperModel, detect_points, extract_scored_views, score_views
from lesioncad.nodes.paper.view_classifier import ViewClassifier


@pytest.fixture(scope="module")
def arrays():
    with np.load(get_shipped_model_path("nodes")) as archive:
        return {name: archive[name] for name in archive if name.startswith("forest_") or name in ("svm", "fusion")}


def test_the_arrays_round_trip(arrays):
    np.testing.assert_equal(PaperModel.from_arrays(arrays).to_arrays(), arrays)


@pytest.mark.parametrize(
    ("name", "corrupt", "cause"),
    [
        ("svm", lambda array: array * np.nan, "not finite"),
        ("fusion", lambda array: array[:, 1:], "shapes"),
        ("forest_feature", lambda array: array + np.uint8(40), "voxel features"),
    ],
)
def test_unusable_arrays_are_rejected(arrays, name, corrupt, cause):
    with pytest.raises(ValueError, match=cause):
        PaperModel.from_arrays(arrays | {name: corrupt(arrays[name])})


def test_the_three_fusions_give_known_answers():
    fusion = np.zeros((2, 28))
    fusion[1, [26, 27]] = 4, -2  # the highest score, and the bias
    classifier, scores = ViewClassifier(np.zeros((2, 776)), fusion), np.array([0.9, *[0.3] * 26])
    assert classifier.fuse_scores(scores, 1, "max") == 0.9
    assert classifier.fuse_scores(scores, 1, "mean") == pytest.approx(8.7 / 27)
    assert classifier.fuse_scores(scores, 1) == pytest.approx(expit(1.6))
    assert classifier.fuse_scores(scores, 0) == 0.5


def test_simulated_nodes_rank_high_and_their_view_scores_fuse_to_their_score(arrays, ct_with_synthetic_nodes):
    (ct, nodes), model = ct_with_synthetic_nodes, PaperModel.from_arrays(arrays)
    search = create_search_region(ct, "mediastinum")
    ras, scores = detect_points(model, ct, search)
    assert (np.diff(scores) <= 0).all() and search.contains(ras).all()
    assert sum(contains_points(node.outline, ras[:20]).any() for node in nodes) >= 2
    views, view_scores = extract_scored_views(model, ct, search.anatomy, ras[0])
    assert views.shape == (27, 45, 45)
    assert model.view_classifier.fuse_scores(view_scores, 0) == score_views(model, ct, search.anatomy, ras[0])
