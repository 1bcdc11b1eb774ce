import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score, mutual_info_score

from lesioncad.chaos.coupling import compute_coupling, find_neighbors
from lesioncad.chaos.dynamics import LANE_COUNT, compute_sign_bits
from lesioncad.chaos.hierarchy import MAX_THETA, THETAS
from lesioncad.chaos.linkage import build_hierarchy, compute_synchronization
from lesioncad.chaos.mutual_information import compute_mutual_information


def compute_reference_signs(points, neighbor_count, initial_states, step_count):
    """Evaluate the paper's equations with a dense coupling matrix, and return the signs as [map, step, lane]."""
    distance = cdist(points, points)
    np.fill_diagonal(distance, np.inf)
    is_neighbor = distance <= np.sort(distance, axis=1)[:, [neighbor_count - 1]]
    interaction = np.exp(-(distance**2) / (2 * distance[is_neighbor].mean() ** 2)) * is_neighbor
    states, signs = initial_states.astype(float), []
    for _ in range(step_count):
        states = interaction @ (1 - 2 * states**2) / interaction.sum(1, keepdims=True)
        signs.append(states > 0)
    return np.stack(signs, 1)


def unpack_bits(bits):
    return np.unpackbits(bits.view(np.uint8), axis=1, bitorder="little").astype(bool)


@pytest.mark.parametrize(("point_count", "neighbor_count", "burn_in_steps"), [(60, 59, 0), (150, 20, 0), (150, 5, 3)])
def test_sign_bits_match_dense_reference(point_count, neighbor_count, burn_in_steps):
    rng = np.random.default_rng(point_count + neighbor_count)
    points, initial_states = (
        rng.random((point_count, 3)),
        rng.uniform(-1, 1, (2, point_count, LANE_COUNT)).astype(np.float32),
    )
    bits = compute_sign_bits(
        *compute_coupling(find_neighbors(points, neighbor_count)), initial_states, burn_in_steps, 4
    )
    expected = [
        compute_reference_signs(points, neighbor_count, group, burn_in_steps + 4)[:, burn_in_steps:]
        for group in initial_states
    ]
    np.testing.assert_array_equal(unpack_bits(bits), np.stack(expected, 1).reshape(point_count, -1))


def test_mutual_information_matches_scikit_learn():
    rng = np.random.default_rng(0)
    signs = (rng.random(320) < 0.4) ^ (rng.random((9, 320)) < np.linspace(0, 1, 9)[:, None])
    signs[3], signs[4] = False, True
    neighbor_indices = np.tile(np.arange(9, dtype=np.uint32), (9, 1))
    actual = compute_mutual_information(np.packbits(signs, axis=1).view(np.uint64), neighbor_indices)
    np.testing.assert_allclose(actual, [[mutual_info_score(a, b) for b in signs] for a in signs], atol=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_spanning_tree_clusters_match_connected_components(seed):
    rng = np.random.default_rng(seed)
    neighbor_indices, strengths = rng.integers(80, size=(80, 3), dtype=np.uint32), rng.uniform(0, MAX_THETA, (80, 3))
    point_indices = rng.permutation(80)
    hierarchy = build_hierarchy(neighbor_indices, strengths, point_indices)
    for theta_index in range(1, len(THETAS), 9):
        adjacency = np.zeros((80, 80), bool)
        row, column = np.nonzero(strengths > THETAS[theta_index])
        adjacency[point_indices[row], point_indices[neighbor_indices[row, column]]] = True
        cluster_count, expected = connected_components(adjacency, directed=False)
        labels = hierarchy.labels_at(THETAS[theta_index])
        assert adjusted_rand_score(expected, labels) == 1
        assert hierarchy.stability.counts[theta_index] == cluster_count
        np.testing.assert_array_equal(hierarchy.stability.largest[theta_index], np.bincount(labels, minlength=3)[:3])


def test_map_diverges_from_fixed_point():
    self_coupling = np.zeros((1, 1), np.uint32), np.ones((1, 1), np.float32)
    signs = unpack_bits(compute_sign_bits(*self_coupling, np.full((1, 1, LANE_COUNT), -1.0), 20, 256))
    assert 0.35 < signs.mean() < 0.65


def test_constant_sequence_is_linked_to_nearest_neighbor():
    neighbors = find_neighbors(np.array([[0.0], [1], [3], [7]]), 2)
    bits = np.tile(np.random.default_rng(0).integers(2**63, size=8, dtype=np.uint64), (4, 1))
    bits[3] = 0
    labels = build_hierarchy(neighbors.indices, compute_synchronization(bits, neighbors), np.arange(4)).labels_at(0.5)
    assert set(labels) == {0}
