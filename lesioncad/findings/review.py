"""What the radiologist says about a finding."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import Literal, Protocol

from lesioncad.findings.stored_fields import store_as

Status = Literal["unreviewed", "accepted", "rejected"]


@dataclass(frozen=True)
class Review:
    status: Status = store_as("status", "unreviewed")
    note: str = store_as("note", "")
    station: str = store_as("station", "")
    is_target: bool = store_as("is_target", False)
    birads: str = store_as("birads", "")
    number: int = store_as("number", 0)  # the display number; 0 if the finding was never listed in a panel
    outline_edited: bool = store_as("outline_edited", False)
    # A dragged caliper is not measured again until it is reset.
    long_axis_dragged: bool = store_as("long_axis_dragged", False)
    short_axis_dragged: bool = store_as("short_axis_dragged", False)
    organ: str = store_as("organ", "")  # of a non-nodal lesion
    part_of: str = store_as("part_of", "")  # the id of the tracked lesion from which this finding has split
    link_edited: bool = store_as("link_edited", False)  # the reader linked or unlinked it, so pairing leaves it alone
    # BI-RADS descriptors: the values that `LesionType.descriptors` lists, or "".
    shape: str = store_as("shape", "")
    margin: str = store_as("margin", "")
    distribution: str = store_as("distribution", "")


class _HasReview(Protocol):
    @property
    def review(self) -> Review: ...


def assign_display_numbers[Item: _HasReview](findings: Iterable[Item]) -> list[tuple[int, Item]]:
    """Pair each finding with a unique display number: its `review.number`, or else its 1-based position."""
    findings = list(findings)
    first_positions = {finding.review.number: position for position, finding in reversed(list(enumerate(findings, 1)))}
    unused_numbers = count(max([len(findings), *first_positions]) + 1)

    def choose_number(position: int, stored_number: int) -> int:
        if stored_number and first_positions[stored_number] == position:
            return stored_number
        return next(unused_numbers) if position in first_positions else position

    return [(choose_number(position, finding.review.number), finding) for position, finding in enumerate(findings, 1)]
