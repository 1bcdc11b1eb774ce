"""The manifest of a model: how its networks are fed, and every constant that belongs to its weights."""

from dataclasses import dataclass, field
from typing import Any, Self

Shapes = dict[str, list[int | None]]
"""Each tensor's role and shape, in the network's order. None is an axis of any size."""


@dataclass(frozen=True)
class NetworkSpec:
    inputs: Shapes
    outputs: Shapes
    spacing_mm: list[float] = field(default_factory=list)  # of the input grid, or of the first of adaptive grids
    normalization: dict[str, Any] = field(default_factory=dict)  # how intensities become input values
    parameters: dict[str, Any] = field(default_factory=dict)  # other constants of its sampling and outputs


@dataclass(frozen=True)
class Manifest:
    networks: dict[str, NetworkSpec]  # each key also names the array that holds the ONNX bytes
    thresholds: dict[str, float] = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_json(cls, entries: dict[str, Any]) -> Self:
        networks = {name: NetworkSpec(**spec) for name, spec in entries["networks"].items()}
        return cls(**{**entries, "networks": networks})
