"""Corresponding positions in a follow-up scan and its prior, for linked scrolling."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lesioncad.follow_up.timeline import Lesion, Timeline

_INFLUENCE_RADIUS_MM = 80  # at which one lesion's residual has the same weight as the rigid registration


def get_lesion_position(timeline: Timeline, lesion: Lesion, index: int) -> np.ndarray | None:
    """Return the center of the calipers of `lesion` at the time point `index`, or else where it was expected."""
    observation, record = lesion.observations[index], timeline.time_points[index].scan.record
    if observation and observation.findings:
        return np.mean(observation.findings[0].measurement.long_caliper, axis=0)
    return np.array(record.expected_positions[lesion.id]) if record and lesion.id in record.expected_positions else None


@dataclass(frozen=True, eq=False)
class PositionMapping:
    """A rigid transform, corrected by inverse distance weighting so that it maps each source onto its destination."""

    transform: np.ndarray  # (4, 4)
    sources: np.ndarray  # (n, 3) in RAS
    destinations: np.ndarray  # (n, 3) in RAS

    @classmethod
    def from_timeline(cls, timeline: Timeline, index: int) -> Self:
        """Return the mapping from the time point before `index` to `index`."""
        record = timeline.time_points[index].scan.record
        pairs = [
            [get_lesion_position(timeline, lesion, index + offset) for offset in (-1, 0)] for lesion in timeline.lesions
        ]
        points = np.array([pair for pair in pairs if all(point is not None for point in pair)]).reshape(-1, 2, 3)
        return cls(np.reshape(record.transform, (4, 4)) if record else np.eye(4), points[:, 0], points[:, 1])

    def invert(self) -> "PositionMapping":
        return PositionMapping(np.linalg.inv(self.transform), self.destinations, self.sources)

    def map_point(self, ras: np.ndarray) -> np.ndarray:
        rotation, translation = self.transform[:3, :3], self.transform[:3, 3]
        residuals = self.destinations - (self.sources @ rotation.T + translation)
        weights = 1 / (((self.sources - ras) ** 2).sum(1) + 1e-6)
        return rotation @ ras + translation + weights @ residuals / (weights.sum() + _INFLUENCE_RADIUS_MM**-2)
