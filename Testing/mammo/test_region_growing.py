import numpy as np
import pytest

from lesioncad.mammo.calcifications.candidate_pipeline.candidates import Candidates
from lesioncad.mammo.calcifications.candidate_pipeline.region_growing import RegionParameters, grow_regions
from lesioncad.mammo.calcifications.cluster import Cluster

PARAMETERS = RegionParameters(10, 0.3, 0.4, 3, 0.2, 5, 40, 0.7)
PARTICLE, WALL = (0, 1, 0), (0, 0, 1)
GROUP = [(0, 0), (0, 1), (1, 0)]


def grow(others, height=10):
    """Grow GROUP, a cluster of score 0.5 with pixels of 1 mm. `others` maps positions to class probabilities."""
    pixels = np.array([*GROUP, *others])
    candidates = Candidates(pixels, np.array([10] * 3 + [height] * len(others)))
    probabilities = np.array([PARTICLE] * 3 + list(others.values()), float)
    (region,) = grow_regions([Cluster(0.5, pixels[:3], pixels[0])], candidates, probabilities, 1, PARAMETERS)
    return region.score, {tuple(pixel) for pixel in region.particles.tolist()} - set(GROUP)


def test_particles_join_through_links_of_at_most_link_mm():
    assert grow({(9, 0): PARTICLE, (18, 0): PARTICLE, (30, 0): PARTICLE}) == (0.5, {(9, 0), (18, 0)})


def test_faint_particle_does_not_join():
    assert grow({(9, 0): PARTICLE}, height=3) == (0.5, set())


def test_region_does_not_grow_along_an_artery():
    assert grow({(9, 0): PARTICLE, (10, 0): WALL, (18, 0): PARTICLE}) == (0.5, set())


def test_cluster_among_wall_candidates_loses_score():
    score, _ = grow({(1, 1): WALL, (2, 0): WALL, (0, 2): WALL})
    assert score == pytest.approx(1 / (1 + np.exp(5 * (0.5 - 0.2))))


def test_many_wall_candidates_elsewhere_lower_the_score():
    score, _ = grow({(50, column): WALL for column in range(80)})
    assert score == pytest.approx(1 / (1 + 2**0.7))
