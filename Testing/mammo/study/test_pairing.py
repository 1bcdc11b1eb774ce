from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from lesioncad.findings.view_record import ViewRecord
from lesioncad.mammo.study.examination import Study
from lesioncad.mammo.study.pairing import compute_search_band, pair_views
from Testing.mammo.study.phantoms import RECORD, create_mass, create_view

NEAR, FAR = (20, 10, 10), (75, -20, 10)


def list_view_names(study):
    return sorted(sorted(view.name for view, _ in lesion.observations) for lesion in study.lesions)


def test_each_lesion_has_one_id_and_number_in_any_order_of_the_views():
    views = [
        create_view("R", "CC", NEAR, FAR),
        create_view("R", "MLO", FAR, NEAR),
        create_view("R", "ML", FAR),
        create_view("L", "MLO", NEAR),  # the same pixels as in the right breast
    ]
    for order in permutations(views):
        study = pair_views(order)
        assert [view.name for view in study.views] == [view.name for view in order]
        assert list_view_names(study) == [["LMLO"], ["RCC", "RML", "RMLO"], ["RCC", "RMLO"]]
        assert [lesion.review.number for lesion in study.lesions] == [1, 2, 3]
        for lesion in study.lesions:
            assert len({finding.review.number for _, finding in lesion.observations}) == 1


@pytest.mark.parametrize(
    "other",
    [
        create_view("R", "MLO", (85, 40, 40)),
        create_view("L", "MLO", NEAR),
        create_view("R", "XCCL", NEAR),
        create_view("R", "MLO", NEAR, record=ViewRecord()),
    ],
    ids=["another distance", "the other breast", "the same direction", "no landmarks"],
)
def test_findings_that_cannot_be_one_lesion_stay_apart(other):
    assert len(pair_views([create_view("R", "CC", NEAR), other]).lesions) == 2


@pytest.mark.parametrize("rival", [{"radius_mm": 11}, {"score": 0.2}, {"kind": "calcifications"}])
def test_appearance_decides_between_findings_at_one_distance(rival):
    cc, mlo = create_view("R", "CC", (50, 20, 0)), create_view("R", "MLO")
    findings = [create_mass(mlo.image, (50, -14, -14), **rival), create_mass(mlo.image, (50, 14, 14))]
    (expected,), (first, second) = pair_views([cc, replace(mlo, findings=findings)]).findings
    assert first.id != second.id == expected.id


def test_the_search_band_holds_the_lesion_in_the_other_view():
    (lesion,) = pair_views([create_view("R", "CC", FAR), create_view("R", "MLO", FAR)]).lesions
    cc, (mlo, finding) = lesion.observations
    posterior_mm, transverse_mm = mlo.frame.project(finding.ras)
    near_mm, far_mm = (
        np.interp(transverse_mm, *mlo.frame.project(edge).T[::-1]) for edge in compute_search_band(cc, mlo.frame)
    )
    assert (near_mm, far_mm) == pytest.approx((posterior_mm - 20, posterior_mm + 20), abs=2)


def test_scores_and_density_pool_the_views():
    def create_assessed_view(side, projection, suspicion, density_probabilities):
        record = replace(RECORD, suspicion=suspicion, density_probabilities=density_probabilities)
        return create_view(side, projection, record=record)

    views = [
        create_assessed_view("R", "CC", 0.9, (0, 0.5, 0.2, 0.3)),
        create_assessed_view("R", "MLO", 0.5, (0, 0.4, 0.3, 0.3)),
        create_assessed_view("L", "CC", 0.8, (0, 0.3, 0.4, 0.3)),
    ]
    study = Study(views)
    assert study.breast_scores == pytest.approx({"R": 0.75, "L": 0.8})  # the odds 9 and 1 have the geometric mean 3
    assert (study.score, study.density) == (pytest.approx(0.8), "C")  # B is the mode, but dense is more probable
    assert Study([*views, create_view("L", "MLO", record=ViewRecord(density="A"))]).density == "A"
    assert (Study([create_view("L", "MLO")]).score, Study([create_view("L", "MLO")]).density) == (None, "")
