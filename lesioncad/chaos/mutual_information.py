"""Mutual information between bit-packed binary sequences."""

import numpy as np
from scipy.special import entr

from lesioncad.kernels import compile_kernel, run_parallel_range


def compute_mutual_information(bits: np.ndarray, neighbor_indices: np.ndarray) -> np.ndarray:
    """Compute I_ij = H_i + H_j - H_ij in nats, for each row i of `bits` and each j in `neighbor_indices[i]`.

    `bits` is uint64 of shape (sequence_count, word_count). The result has the shape of `neighbor_indices`.
    """
    bit_count = 64 * bits.shape[1]
    set_bit_counts = np.bitwise_count(bits).sum(1, dtype=np.int64)
    information = np.empty(neighbor_indices.shape)
    run_parallel_range(
        _compute_rows,
        len(bits),
        bits,
        set_bit_counts,
        neighbor_indices,
        entr(np.arange(bit_count + 1) / bit_count),
        information,
    )
    return information


@compile_kernel
def _compute_rows(
    start: int,
    stop: int,
    bits: np.ndarray,
    set_bit_counts: np.ndarray,
    neighbor_indices: np.ndarray,
    entropy_terms: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill the rows `start` to `stop` of `out`. `entropy_terms[n]` is -p ln p for p = n / bit_count."""
    bit_count = len(entropy_terms) - 1
    for i in range(start, stop):
        for column in range(neighbor_indices.shape[1]):
            j, joint_count = neighbor_indices[i, column], 0
            for word_index in range(bits.shape[1]):
                joint_count += _count_set_bits(bits[i, word_index] & bits[j, word_index])
            marginal_entropy = (
                entropy_terms[set_bit_counts[i]]
                + entropy_terms[bit_count - set_bit_counts[i]]
                + entropy_terms[set_bit_counts[j]]
                + entropy_terms[bit_count - set_bit_counts[j]]
            )
            joint_entropy = (
                entropy_terms[joint_count]
                + entropy_terms[set_bit_counts[i] - joint_count]
                + entropy_terms[set_bit_counts[j] - joint_count]
            )
            out[i, column] = (
                marginal_entropy
                - joint_entropy
                - entropy_terms[bit_count - set_bit_counts[i] - set_bit_counts[j] + joint_count]
            )


@compile_kernel
def _count_set_bits(word: np.uint64) -> np.int64:
    """Return the population count of `word`. LLVM compiles this idiom to a single instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))
