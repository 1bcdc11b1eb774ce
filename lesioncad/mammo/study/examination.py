"""The views of one examination, and the lesions, scores and density that follow from them. Needs no model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from lesioncad.findings.finding import Finding
from lesioncad.findings.review import Review
from lesioncad.findings.view_record import DENSITY_CATEGORIES, ViewRecord
from lesioncad.imaging.image import Image
from lesioncad.mammo.study.location import BreastFrame, Location, compute_location, get_center

SIDE_NAMES = {"R": "right", "L": "left", "": "unknown side"}  # in the order in which a report lists them


@dataclass(frozen=True, eq=False)
class StudyView:
    image: Image
    findings: Sequence[Finding] = ()
    record: ViewRecord = field(default_factory=ViewRecord)
    was_searched: bool = True  # False if only the reader marked findings

    @property
    def side(self) -> str:
        return self.image.source.side

    @property
    def projection(self) -> str:
        return self.image.source.view

    @property
    def name(self) -> str:
        """Such as "RCC"."""
        return f"{self.side}{self.projection}" if self.projection else f"{self.side} view".strip()

    @cached_property
    def frame(self) -> BreastFrame | None:
        return BreastFrame.from_record(self.record, self.image)

    @property
    def nipple(self) -> np.ndarray | None:
        """The RAS position."""
        return self.frame.nipple if self.frame else None


class Observation(NamedTuple):
    view: StudyView
    finding: Finding


@dataclass(frozen=True, eq=False)
class BreastLesion:
    """The findings that have one id, at most one in each view. They share a number and an assessment."""

    observations: Sequence[Observation]

    @property
    def finding(self) -> Finding:
        """The finding with the longest axis, by which BI-RADS states the size."""
        return max((finding for _, finding in self.observations), key=lambda finding: finding.long_axis_mm)

    @property
    def review(self) -> Review:
        return self.observations[0].finding.review

    @property
    def side(self) -> str:
        return self.observations[0].view.side

    @property
    def score(self) -> float | None:
        """The highest detection score; None if no model scored a finding."""
        return max((finding.score for _, finding in self.observations if finding.in_region), default=None)

    @property
    def suspicion(self) -> float | None:
        values = [finding.suspicion for _, finding in self.observations if finding.suspicion is not None]
        return max(values, default=None)

    @cached_property
    def location(self) -> Location | None:
        """None if no view of the lesion has landmarks."""
        located = [
            (view.projection, view.frame, get_center(finding)) for view, finding in self.observations if view.frame
        ]
        return compute_location(self.side, located) if located else None


@dataclass(frozen=True, eq=False)
class Study:
    views: Sequence[StudyView]

    @property
    def findings(self) -> list[list[Finding]]:
        return [list(view.findings) for view in self.views]

    @cached_property
    def lesions(self) -> list[BreastLesion]:
        """By display number."""
        groups: dict[str, list[Observation]] = {}
        for view in self.views:
            for finding in view.findings:
                groups.setdefault(finding.id, []).append(Observation(view, finding))
        return sorted(map(BreastLesion, groups.values()), key=lambda lesion: lesion.review.number)

    @property
    def sides(self) -> list[str]:
        return [side for side in SIDE_NAMES if any(view.side == side for view in self.views)]

    @property
    def breast_scores(self) -> dict[str, float]:
        """By side, the mean on the logit scale of its views' suspicion. A breast that no model saw has no entry."""
        scores = {}
        for side in self.sides:
            values = [view.record.suspicion for view in self.views if view.side == side]
            if known := [value for value in values if value is not None]:
                scores[side] = float(expit(logit(np.clip(known, 1e-6, 1 - 1e-6)).mean()))
        return scores

    @property
    def score(self) -> float | None:
        """The score of the more suspicious breast, 0 to 1. It ranks studies, and is no probability of cancer."""
        return max(self.breast_scores.values(), default=None)

    @property
    def estimated_density(self) -> str:
        """The model's category, or "" if it has not run."""
        known = [view.record.density_probabilities for view in self.views if view.record.density_probabilities]
        if not known:
            return ""
        # The median of an ordinal scale agrees with the more probable of "dense" and "not dense"; the mode need not.
        cumulative = np.mean(known, axis=0).cumsum()
        return DENSITY_CATEGORIES[int(np.searchsorted(cumulative, cumulative[-1] / 2))]

    @property
    def reader_density(self) -> str:
        return next(filter(None, (view.record.density for view in self.views)), "")

    @property
    def density(self) -> str:
        """The reader's category from "A" to "D", or else the model's."""
        return self.reader_density or self.estimated_density

    def get_birads(self, side: str) -> str:
        """Return the reader's category for the breast on `side`, or ""."""
        return next(filter(None, (view.record.birads for view in self.views if view.side == side)), "")
