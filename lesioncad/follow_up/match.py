"""The results of tracking. Slicer's process imports this module, so it needs no registration code."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from lesioncad.findings.finding import Finding
from lesioncad.findings.measurement import Point

Status = Literal["matched", "uncertain", "resolved", "out of view", "not found"]


@dataclass(frozen=True)
class Match:
    """The result of tracking `prior`. `finding` is None unless `status` is "matched" or "uncertain"."""

    prior: Finding
    status: Status
    expected_ras: Point  # where the registration maps `prior.ras`
    finding: Finding | None = None
    reason: str = ""  # a clause that explains any status but "matched"

    def with_uncertainty(self, reason: str) -> "Match":
        """Return an uncertain copy, whose finding stores `reason` after any earlier one."""
        reason = "; ".join(filter(None, [self.reason, reason]))
        finding = self.finding and self.finding.with_provenance(match_uncertainty=reason)
        return replace(self, status="uncertain", finding=finding, reason=reason)


@dataclass(frozen=True)
class Comparison:
    transform: np.ndarray  # (4, 4), rigid: from RAS in the prior scan to RAS in the current scan
    matches: list[Match]
