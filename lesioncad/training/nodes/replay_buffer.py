"""Reuse of simulated examples. Simulating one takes several times as long as training on it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch


class ReplayBuffer[Batch]:
    """Keeps the last `capacity` examples of `simulate`, which returns a dataclass of tensors with a batch axis."""

    def __init__(self, simulate: Callable[[int], Batch], capacity: int) -> None:
        self._simulate, self._capacity = simulate, capacity
        self._examples: list[dict[str, torch.Tensor]] = []
        self._template: Any = None

    def sample_batch(self, batch_size: int, new_count: int) -> Batch:
        """Return `new_count` new examples and the rest from the buffer, which is filled to `batch_size` first."""
        new_count = min(batch_size, max(1, new_count))
        if new_count == batch_size and not self._capacity:
            return self._simulate(batch_size)
        while len(self._examples) < batch_size - new_count:
            self._examples += self._simulate_examples(new_count)  # one size, for which the kernels are compiled
        indices = torch.randperm(len(self._examples))[: batch_size - new_count].tolist()
        new_examples = self._simulate_examples(new_count)
        examples = [self._examples[index] for index in indices] + new_examples
        self._examples = [*self._examples, *new_examples][-max(self._capacity, batch_size) :]
        return replace(
            self._template,
            **{
                name: torch.stack([example[name] for example in examples]).to(values.dtype)
                for name, values in vars(self._template).items()
            },
        )

    def _simulate_examples(self, count: int) -> list[dict[str, torch.Tensor]]:
        self._template = self._simulate(count)
        fields = {name: _compress(values) for name, values in vars(self._template).items()}
        return [{name: values[index] for name, values in fields.items()} for index in range(count)]


def _compress(values: torch.Tensor) -> torch.Tensor:
    return values.half() if values.is_floating_point() else values
