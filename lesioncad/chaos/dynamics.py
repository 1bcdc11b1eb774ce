"""Iteration of the coupled logistic maps, with one independent trajectory in each SIMD lane."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lesioncad.kernels import compile_kernel, map_in_threads

LANE_COUNT = 16
_CACHE_LINE_BYTES = 64

# Rounding can put a state on the fixed point -1 or below it. A state clamped to this value diverges within ten steps.
MIN_STATE = -1 + 2.0**-20


def compute_sign_bits(
    source_indices: np.ndarray, weights: np.ndarray, initial_states: np.ndarray, burn_in_steps: int, recorded_steps: int
) -> np.ndarray:
    """Iterate the maps and return the signs of their states as uint64 words, shape (map_count, word_count).

    `source_indices` and `weights` come from `compute_coupling`. `initial_states` has the shape
    (group_count, map_count, LANE_COUNT) and values in [-1, 1]. The first `burn_in_steps` steps are discarded.
    `recorded_steps` must be a multiple of 4. Viewed as uint16, the result is [map, group, step], with one bit per lane.

    The groups are independent, so the result does not depend on the thread count.
    """
    signs = np.empty((len(initial_states), recorded_steps, len(source_indices)), np.uint16)
    mapped_states = np.maximum(1 - 2 * initial_states.astype(np.float32) ** 2, MIN_STATE)

    def evolve_group(group_index: int) -> None:
        current, updated = _copy_aligned(mapped_states[group_index]), _copy_aligned(mapped_states[group_index])
        _evolve_maps(source_indices, weights, current, updated, burn_in_steps, signs[group_index])

    map_in_threads(evolve_group, range(len(initial_states)))
    return np.ascontiguousarray(signs.reshape(-1, len(source_indices)).T).view(np.uint64)


def _copy_aligned(values: np.ndarray) -> np.ndarray:
    """Copy the float32 `values` so that each row of LANE_COUNT values occupies exactly one cache line."""
    buffer = np.empty(values.size + LANE_COUNT, np.float32)
    copy = buffer[-buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize :][: values.size].reshape(values.shape)
    copy[:] = values
    return copy


@compile_kernel
def _evolve_maps(
    source_indices: np.ndarray,
    weights: np.ndarray,
    current: np.ndarray,
    updated: np.ndarray,
    burn_in_steps: int,
    signs: np.ndarray,
) -> None:
    """Fill `signs[step, map]`. The buffers `current` and `updated` hold f(x) = 1 - 2 x² and are both overwritten."""
    for step in range(-burn_in_steps, len(signs)):
        row = max(step, 0)
        for map_index in range(len(source_indices)):
            signs[row, map_index] = _advance_map(source_indices, weights, current, updated, map_index)  # type: ignore[call-arg]
        current, updated = updated, current


@intrinsic
def _advance_map(
    typing_context: Any, source_indices: Any, weights: Any, current: Any, updated: Any, map_index: Any
) -> Any:
    """Compute x = weights[map_index] @ current[source_indices[map_index]], and return the bit mask of x > 0.

    Stores max(1 - 2 x², MIN_STATE) in `updated[map_index]`. This is LLVM IR because Numba cannot keep the lanes in
    registers across the sum: a plain Numba loop takes about 2.5 times the CPU time.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source_indices, weights, current, updated = (
            context.make_array(array_type)(context, builder, value)
            for array_type, value in zip(signature.args[:4], arguments, strict=False)
        )
        map_index, vector_type = arguments[4], ir.VectorType(ir.FloatType(), LANE_COUNT)
        source_count = builder.extract_value(source_indices.shape, 1)

        def create_constant(value: float) -> Any:
            return ir.Constant(vector_type, [float(value)] * LANE_COUNT)

        def get_row_pointer(array: Any, row: Any) -> Any:
            return builder.gep(builder.bitcast(array.data, vector_type.as_pointer()), [row])

        total = cgutils.alloca_once_value(builder, create_constant(0))
        with cgutils.for_range(builder, source_count) as loop:
            offset = builder.add(builder.mul(map_index, source_count), loop.index)
            source_index = builder.zext(builder.load(builder.gep(source_indices.data, [offset])), map_index.type)
            weight = builder.insert_element(
                create_constant(0), builder.load(builder.gep(weights.data, [offset])), ir.IntType(32)(0)
            )
            broadcast_weight = builder.shuffle_vector(
                weight, weight, ir.Constant(ir.VectorType(ir.IntType(32), LANE_COUNT), None)
            )
            term = builder.fmul(broadcast_weight, builder.load(get_row_pointer(current, source_index), align=4))
            builder.store(builder.fadd(builder.load(total), term), total)
        x = builder.load(total)
        mapped_states = builder.fsub(create_constant(1), builder.fmul(create_constant(2), builder.fmul(x, x)))
        mapped_states = builder.select(
            builder.fcmp_ordered(">", mapped_states, create_constant(MIN_STATE)),
            mapped_states,
            create_constant(MIN_STATE),
        )
        builder.store(mapped_states, get_row_pointer(updated, map_index), align=4)
        return builder.bitcast(builder.fcmp_ordered(">", x, create_constant(0)), ir.IntType(LANE_COUNT))

    return types.uint16(source_indices, weights, current, updated, types.intp), generate_code
