"""Compiled inference for random forests fitted by scikit-learn."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lesioncad.kernels import compile_kernel, run_parallel_range

_BLOCK_SIZE = 128  # samples


@dataclass(frozen=True)
class RandomForest:
    """A binary classifier of trees padded to full depth. Node n has the children 2n + 1 and 2n + 2."""

    feature: np.ndarray  # uint8 [tree, internal node]: the feature index of the split
    threshold: np.ndarray  # float32 [tree, internal node]
    leaf: np.ndarray  # float32 [tree, leaf]: the probability of the positive class

    def __post_init__(self) -> None:
        tree_count, leaf_count = self.leaf.shape
        split_shape = tree_count, leaf_count - 1
        if leaf_count.bit_count() != 1 or not self.feature.shape == self.threshold.shape == split_shape:
            raise ValueError(
                f"its forest is malformed: feature and threshold do not match leaf.shape {self.leaf.shape}"
            )
        if (self.feature.dtype, self.threshold.dtype, self.leaf.dtype) != (np.uint8, np.float32, np.float32):
            raise ValueError("its forest's feature, threshold and leaf arrays must be uint8, float32 and float32")

    @classmethod
    def from_scikit_learn(cls, classifier: Any) -> "RandomForest":
        """Convert a fitted two-class RandomForestClassifier with at most 256 features."""
        trees = [estimator.tree_ for estimator in classifier.estimators_]
        depth = max(1, *(tree.max_depth for tree in trees))
        return cls(*map(np.stack, zip(*(_pad_tree(tree, depth) for tree in trees), strict=True)))

    def predict_probability(self, features: np.ndarray, early_exit_threshold: float = 0.0) -> np.ndarray:
        """Return the positive-class probability of each sample. `features` has the shape (feature_count, sample_count).

        A sample whose mean over the first fifth of the trees is below `early_exit_threshold` gets that mean.
        """
        if self.feature.max() >= len(features):
            raise ValueError(f"features has {len(features)} rows, but the forest uses feature {self.feature.max()}")
        features = np.ascontiguousarray(features, np.float32)
        sample_count, first_stage_tree_count = features.shape[1], max(1, len(self.leaf) // 5)
        vote_sums = np.zeros(sample_count, np.float32)
        sample_indices = np.arange(sample_count, dtype=np.uint32)
        for stage in (slice(first_stage_tree_count), slice(first_stage_tree_count, None)):
            arrays = self.feature[stage], self.threshold[stage], self.leaf[stage]
            run_parallel_range(_add_votes, len(sample_indices), sample_indices, features, *arrays, vote_sums)
            if stage.start is None:
                sample_indices = sample_indices[vote_sums >= early_exit_threshold * first_stage_tree_count]
        probabilities = vote_sums / first_stage_tree_count
        probabilities[sample_indices] = vote_sums[sample_indices] / len(self.leaf)
        return probabilities


def _pad_tree(tree: Any, depth: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the feature, threshold and leaf arrays of a scikit-learn `tree`, with its leaves replicated to `depth`."""
    nodes, levels = np.zeros(1, int), []
    for _ in range(depth):
        levels.append(nodes)
        children = np.column_stack([tree.children_left[nodes], tree.children_right[nodes]])
        nodes = np.where(children < 0, nodes[:, None], children).ravel()
    internal_nodes = np.concatenate(levels)
    # Rounding down keeps `x > threshold` the same for every float32 x.
    threshold = tree.threshold[internal_nodes].astype(np.float32)
    threshold = np.where(
        threshold > tree.threshold[internal_nodes], np.nextafter(threshold, np.float32(-np.inf)), threshold
    )
    votes = tree.value[nodes, 0]
    return (
        tree.feature[internal_nodes].clip(0).astype(np.uint8),
        threshold,
        (votes[:, 1] / votes.sum(1)).astype(np.float32),
    )


@compile_kernel
def _add_votes(
    start: int,
    stop: int,
    sample_indices: np.ndarray,
    features: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    leaf: np.ndarray,
    vote_sums: np.ndarray,
) -> None:
    """Add each tree's leaf value to `vote_sums`, for the samples `sample_indices[start:stop]`."""
    # Traversing one level for a whole block of samples lets the CPU overlap their memory reads.
    node_indices = np.empty(_BLOCK_SIZE, np.uint32)
    internal_node_count = feature.shape[1]
    for block_start in range(start, stop, _BLOCK_SIZE):
        block = sample_indices[block_start : min(block_start + _BLOCK_SIZE, stop)]
        for tree_index in range(len(leaf)):
            node_indices[:] = 0
            while node_indices[0] < internal_node_count:
                for index in range(len(block)):
                    node_index = node_indices[index]
                    value = features[feature[tree_index, node_index], block[index]]
                    node_indices[index] = 2 * node_index + 1 + (value > threshold[tree_index, node_index])
            for index in range(len(block)):
                vote_sums[block[index]] += leaf[tree_index, node_indices[index] - internal_node_count]
