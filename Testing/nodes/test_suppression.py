import numpy as np

from lesioncad import Image
from lesioncad.nodes.suppression import suppress_duplicates


def suppress_bars(*bars):
    """Each bar is (first column, end column, score) of a mask of 4 x 4 voxels across."""
    columns = np.broadcast_to(np.arange(40), (4, 4, 40))
    masks = [Image((columns >= start) & (columns < stop), np.eye(4)) for start, stop, _ in bars]
    results = []
    for mask, score in suppress_duplicates(masks, [bar[2] for bar in bars]):
        kept = np.flatnonzero(mask.array.any((0, 1))) + round(mask.ijk_to_ras[0, 3])
        results.append((kept[0], kept[-1] + 1, score))
    return results


def test_a_duplicate_gives_way_to_the_better_mask():
    assert suppress_bars((0, 10, 0.5), (2, 11, 0.9)) == [(2, 11, 0.9)]


def test_neighbors_keep_their_shared_voxels_in_the_better_one():
    assert suppress_bars((0, 10, 0.5), (8, 18, 0.9)) == [(8, 18, 0.9), (0, 8, 0.5)]


def test_pieces_of_a_matted_mass_become_the_whole_mass_with_the_best_score():
    assert suppress_bars((0, 30, 0.6), (2, 8, 0.9), (20, 28, 0.8)) == [(0, 30, 0.9)]


def test_an_unlikely_large_mask_does_not_swallow_a_node():
    assert suppress_bars((0, 30, 0.1), (0, 6, 0.9)) == [(0, 6, 0.9), (6, 30, 0.1)]


def test_no_candidates_give_no_findings():
    assert suppress_bars() == []
