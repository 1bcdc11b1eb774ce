"""Format 4 mammography models give the results that release 0.10.0 gave."""

from pathlib import Path

import numpy as np
import pytest

import lesioncad
from lesioncad.mammo.breast import find_breast
from lesioncad.mammo.calcifications.detect import detect_calcifications
from Testing.mammo.breast_phantom import CLUSTER_MM, add_spots, create_breast_phantom

MASS_MODEL = Path(__file__).with_name("masses-format-4.npz")


def create_mass_phantom():
    rows, columns = np.indices((180, 110))
    tissue = 120 - 0.3 * columns + 70 * np.exp(-((rows - 80) ** 2 + (columns - 40) ** 2) / 100)
    return lesioncad.Image((tissue * (np.hypot(rows - 90, columns) < 85))[None], np.diag([-0.5, -0.5, 1, 1]))


def test_mass_model_gives_released_score():
    (mass,) = lesioncad.detect_breast_lesions(create_mass_phantom(), 0, model=MASS_MODEL)
    assert (mass.score, mass.suspicion) == (pytest.approx(0.78567, abs=1e-4), None)
    clicked = lesioncad.mass_at(create_mass_phantom(), mass.ras, model=MASS_MODEL)
    assert clicked.score == pytest.approx(mass.score, abs=0.05)


def test_calcification_model_gives_released_cluster():
    image = add_spots(create_breast_phantom(0.1), CLUSTER_MM, 0.13, 60)
    model = Path(__file__).with_name("calcifications-format-4.npz")
    (cluster,) = detect_calcifications(image, find_breast(image), 0, model=model)
    assert (cluster.score, cluster.long_axis_mm) == pytest.approx((0.98976, 7.7026), abs=1e-4)
    assert (cluster.count, cluster.outline.array.sum(), cluster.ras) == (8, 2752, (-30, -60, 0))


@pytest.mark.parametrize(
    "views", [[], [[1, 0, 1, 1]], [[0.01, 0, 1, 1, 0]], [[1, 0, 0, 1, 0]], [[1, 0, 1, 1, np.nan]]], ids=str
)
def test_mass_model_with_invalid_augmentations_is_rejected(tmp_path, views):
    with np.load(MASS_MODEL) as stored:
        np.savez(tmp_path / "invalid.npz", **dict(stored) | {"views": np.array(views)})
    with pytest.raises(lesioncad.InputError, match="not a valid"):
        lesioncad.mass_at(create_mass_phantom(), (-20, -40, 0), model=tmp_path / "invalid.npz")


def test_mass_model_has_no_tile_embeddings():
    with pytest.raises(lesioncad.errors.UnsupportedInputError):
        lesioncad.cluster_tiles(create_mass_phantom(), features="learned", model=MASS_MODEL)
