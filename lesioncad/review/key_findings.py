"""The selection of the findings that get key images."""

from collections.abc import Iterable

from lesioncad.findings.finding import Finding

MAX_KEY_FINDING_COUNT = 20
KEY_IMAGE_FILES = tuple(f"key-{number:02}.dcm" for number in range(1, MAX_KEY_FINDING_COUNT + 1))


def rank_findings(numbered_findings: Iterable[tuple[int, Finding]]) -> list[tuple[int, Finding]]:
    """Return the targets, then the other accepted findings, then the unreviewed ones, each with its number."""
    listed = (entry for entry in numbered_findings if entry[1].review.status != "rejected")
    return sorted(listed, key=lambda entry: (not entry[1].review.is_target, entry[1].review.status != "accepted"))
