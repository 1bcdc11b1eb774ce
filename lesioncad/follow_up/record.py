"""What a review stores about its comparison with the prior scan, besides the ids of its findings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self, get_args

import numpy as np

from lesioncad.findings.measurement import Point, to_point
from lesioncad.follow_up.response import Category

AbsenceStatus = Literal["resolved", "too small", "merged", "out of view", "not found"]

ABSENT_DIAMETERS_MM: dict[AbsenceStatus, int | None] = {
    "resolved": 0,
    "too small": 5,  # RECIST 1.1's default for a lesion that is visible but cannot be measured
    "merged": 0,  # it is measured as part of another lesion
    "out of view": None,
    "not found": None,
}


@dataclass(frozen=True)
class Absence:
    """Why a lesion has no finding in a scan."""

    status: AbsenceStatus
    reason: str = ""  # the tracker's; empty if the reader chose `status`


@dataclass(frozen=True)
class Confirmation:
    category: Category  # the reader's, which may differ from the computed one
    basis: str  # the computed response that the reader saw; the confirmation lapses when that changes


@dataclass(frozen=True)
class FollowUpRecord:
    prior_scan_id: str
    transform: tuple[float, ...] = tuple(np.eye(4).ravel().tolist())  # 4 x 4 by rows, from the prior's RAS
    absences: Mapping[str, Absence] = field(default_factory=dict)  # by lesion id; ignored while it has a finding
    expected_positions: Mapping[str, Point] = field(default_factory=dict)  # by lesion id, from the registration
    has_non_target_progression: bool = False
    confirmation: Confirmation | None = None

    def to_stored(self) -> dict[str, Any]:
        confirmation = self.confirmation
        return {
            "prior": self.prior_scan_id,
            "transform": self.transform,
            "absences": {key: [absence.status, absence.reason] for key, absence in self.absences.items()},
            "expected_ras": dict(self.expected_positions),
            "non_target_progression": self.has_non_target_progression,
            "confirmation": confirmation and [confirmation.category, confirmation.basis],
        }

    @classmethod
    def from_stored(cls, entry: Mapping[str, Any]) -> Self:
        """Parse the result of `to_stored`. Raises LookupError, TypeError or ValueError if `entry` is corrupt."""
        transform = np.array(entry["transform"], float).reshape(4, 4)
        if not abs(np.linalg.det(transform)) > 0.5:
            raise ValueError("the registration is not rigid")
        absences = {key: Absence(status, str(reason)) for key, (status, reason) in entry["absences"].items()}
        confirmation = Confirmation(*entry["confirmation"]) if entry["confirmation"] else None
        if any(absence.status not in ABSENT_DIAMETERS_MM for absence in absences.values()):
            raise ValueError("a lesion's status is unknown")
        if confirmation and confirmation.category not in get_args(Category):
            raise ValueError("the confirmed response is unknown")
        return cls(
            str(entry["prior"]),
            tuple(transform.ravel().tolist()),
            absences,
            {key: to_point(ras) for key, ras in entry["expected_ras"].items()},
            bool(entry["non_target_progression"]),
            confirmation,
        )
