"""The RECIST 1.1 rules for selecting target lesions."""

from collections.abc import Sequence

from lesioncad.errors import InvalidArgumentError, LimitExceededError
from lesioncad.findings import recist
from lesioncad.findings.finding import Finding

MAX_TARGET_COUNT = 5
MAX_TARGETS_PER_ORGAN = 2


def validate_target(finding: Finding, other_targets: Sequence[Finding], *, check_size: bool = True) -> None:
    """Raise an InputError unless `finding` may be a target beside `other_targets`.

    All lymph nodes count as one organ. A lesion whose organ is not entered counts only towards the total.
    """
    lesions = {target.lesion_id: target for target in other_targets if target.lesion_id != finding.lesion_id}
    other_targets = list(lesions.values())  # the parts of a split lesion are one target
    is_nodal, organ = finding.lesion_type.is_nodal, finding.review.organ.casefold()
    if check_size and finding.recist_category != "measurable":
        raise InvalidArgumentError(
            "A target node needs a short axis of 15 mm or more. Choose a larger node."
            if is_nodal
            else "A target lesion needs a long axis of at least 10 mm and twice the slice spacing. Choose a larger one."
        )
    non_nodal_organs = [target.review.organ.casefold() for target in other_targets if not target.lesion_type.is_nodal]
    if is_nodal and len(other_targets) - len(non_nodal_organs) >= recist.MAX_NODAL_TARGETS:
        raise LimitExceededError("RECIST 1.1 allows two nodal targets. Clear one of them first.")
    if not is_nodal and organ and non_nodal_organs.count(organ) >= MAX_TARGETS_PER_ORGAN:
        raise LimitExceededError("RECIST 1.1 allows two targets per organ. Clear one of them first.")
    if len(other_targets) >= MAX_TARGET_COUNT:
        raise LimitExceededError("RECIST 1.1 allows five targets. Clear one of them first.")
