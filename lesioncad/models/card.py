"""The model card: its training data, threshold and metrics."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

ModelKind = Literal["nodes", "masses", "calcifications", "anatomy", "nipple"]

# The key under which a model file stores a field, where it differs from the field's name.
_STORED_KEYS = {
    "training_description": "trained_on",
    "attributions": "credits",
    "false_positive_rates": "false_marks",
    "metrics": "figures",
}


@dataclass(frozen=True)
class ModelCard:
    kind: ModelKind
    name: str
    training_description: str  # one or two plain sentences, shown wherever the model's results are
    threshold: float  # the default `min_score`
    attributions: list[str] = field(default_factory=list)  # each data set with its licence
    # Rows of [score, false positives per image], by increasing score.
    false_positive_rates: list[list[float]] = field(default_factory=list)
    metrics: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    def to_stored_dict(self) -> dict[str, Any]:
        """Return the fields by the keys under which a model file stores them."""
        return {_STORED_KEYS.get(name, name): value for name, value in asdict(self).items()}

    @classmethod
    def from_stored_dict(cls, stored: dict[str, Any]) -> "ModelCard":
        """Invert `to_stored_dict`. Raises TypeError for a missing or unknown key."""
        names = {key: name for name, key in _STORED_KEYS.items()}
        return cls(**{names.get(key, key): value for key, value in stored.items()})

    def estimate_false_positive_rate(self, min_score: float) -> float | None:
        """Return the false positives per validation image at `min_score`, or None if they were not measured."""
        if not self.false_positive_rates:
            return None
        scores, marks = np.transpose(self.false_positive_rates)
        return float(np.interp(min_score, scores, marks))


def format_detector_name(model_name: str, method: str) -> str:
    """Return the name of what made a review's detections. It starts with `model_name` if the model took part."""
    return {
        "paper": f"{model_name}, by the paper's method",
        "chaos": "the paper's rules, on chaotic maps",
        "distance": "the paper's rules, on distance",
    }.get(method, model_name)
