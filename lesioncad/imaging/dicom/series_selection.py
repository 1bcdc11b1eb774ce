"""Selection of one of several CT stacks, and the notes that report it."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np

from lesioncad.errors import AmbiguousInputError, InvalidArgumentError
from lesioncad.imaging.dicom.stacks import MIN_SCAN_LENGTH_MM, Stack, covers_different_ranges

_MAX_PREFERRED_THICKNESS_MM = 5.05
_MAX_LISTED_SERIES = 20
# The lung and bone kernels of GE, Siemens, Philips and Canon, whose noise obscures a node's boundary.
_SHARP_KERNEL = re.compile(r"LUNG|BONE|EDGE|SHARP|\b(?:[BI]|B[LRV]|HR)[5-9]\d|\bY[A-F]\b|\b[DEL]\b|\bFC[358]\d")

# Filters on (stack, remaining candidates), applied in order. One that would remove all candidates is skipped.
_PREFERENCES: tuple[Callable[[Stack, list[Stack]], bool], ...] = (
    lambda stack, _: stack.length_mm >= MIN_SCAN_LENGTH_MM,
    lambda stack, _: not stack.first.is_projection,
    lambda stack, _: stack.slice_mm <= _MAX_PREFERRED_THICKNESS_MM,
    lambda stack, _: stack.plane == "axial",
    lambda stack, candidates: stack.length_mm >= 0.9 * max(candidate.length_mm for candidate in candidates),
    lambda stack, candidates: (
        stack.field_of_view_mm >= 0.6 * max(candidate.field_of_view_mm for candidate in candidates)
    ),
    lambda stack, _: stack.first.has_contrast,
    lambda stack, _: not _SHARP_KERNEL.search(stack.first.kernel.upper()),
    lambda stack, candidates: stack.slice_mm <= 1.05 * min(candidate.slice_mm for candidate in candidates),
)


def select_stack(stacks: list[Stack], series: str | int | None = None) -> tuple[Stack, list[str]]:
    """Return the stack that `series` names, or else the best by `_PREFERENCES`, and notes on the selection."""
    parts = [part for stack in stacks for part in stack.parts]
    labels = dict(zip(parts, _assign_labels(parts), strict=True))
    joined_labels = {stack: _join_labels([labels[part] for part in stack.parts]) for stack in stacks}
    labels = joined_labels | labels
    candidates = stacks
    if series is not None:
        requested = str(series).strip()
        candidates = [stack for stack in labels if labels[stack] == requested] or [
            stack for stack in stacks if requested in (stack.first.series_uid, str(stack.first.series_number))
        ]
        if not candidates:
            raise InvalidArgumentError(f"There is no CT series {requested} here. {_format_series_options(labels)}")
    if len({stack.first.study_uid for stack in candidates}) > 1:
        raise AmbiguousInputError(f"These CT series belong to different studies. {_format_series_options(labels)}")
    for is_preferred in _PREFERENCES:
        candidates = [stack for stack in candidates if is_preferred(stack, candidates)] or candidates
    if len({stack.first.series_uid for stack in candidates}) > 1:
        raise AmbiguousInputError(f"Several CT series are equally suitable. {_format_series_options(labels)}")
    max_field_of_view_mm = max(stack.field_of_view_mm for stack in candidates)
    # Of equals, the last phase: its veins are enhanced too, which distinguishes them from nodes.
    selected = [stack for stack in candidates if stack.field_of_view_mm >= 0.9 * max_field_of_view_mm][-1]
    if series is None or labels[selected] != str(series).strip():
        _check_is_complete(selected, stacks, labels)
    alternatives = "; ".join(
        [f"{labels[stack]} ({_describe_stack(stack)})" for stack in stacks if stack is not selected][
            :_MAX_LISTED_SERIES
        ]
    )
    note = f"Took series {labels[selected]} ({_describe_stack(selected)}). Also here, for --series: {alternatives}."
    notes = [note] * bool(alternatives)
    if dropped_count := sum(len(part.slices) for part in selected.parts) - len(selected.slices):
        notes.append(f"Overlapping acquisitions were joined, without the {dropped_count} slice(s) that repeat a range.")
    return selected, notes + _format_gap_notes(selected, stacks)


def _check_is_complete(selected: Stack, stacks: list[Stack], labels: dict[Stack, str]) -> None:
    """Raise AmbiguousInputError if the series of `selected` covers a further range that cannot be joined to it."""
    for stack in stacks:
        is_same_series = (stack.first.series_uid, stack.plane) == (selected.first.series_uid, selected.plane)
        is_scan = stack.length_mm > 0 and not stack.first.is_projection
        if is_same_series and is_scan and covers_different_ranges(selected, stack):
            gap_mm = selected.compute_gap_mm(stack)
            is_parallel = np.allclose(selected.normal, stack.normal, atol=0.002)
            cause = f"beyond a gap of {gap_mm:.3g} mm" if is_parallel else "with another slice orientation"
            raise AmbiguousInputError(
                f"The series continues {cause}, so it cannot be read as one volume. "
                f"Copy any missing slices, or read one part. {_format_series_options(labels)}"
            )


def _join_labels(labels: list[str]) -> str:
    return "+".join(labels) if len(labels) < 4 else f"{labels[0]}+...+{labels[-1]}"


def _format_gap_notes(selected: Stack, stacks: list[Stack]) -> list[str]:
    """Return a note if the series has slices beyond a gap, such as a single bolus tracking position."""
    series_key = selected.first.series_uid, selected.first.kernel, selected.plane
    parts = [stack for stack in stacks if (stack.first.series_uid, stack.first.kernel, stack.plane) == series_key]
    gaps = [gap for part in parts if (gap := selected.compute_gap_mm(part)) > selected.median_gap_mm]
    return [f"The series goes on beyond a gap of {min(gaps):.3g} mm, and that part was not read."] if gaps else []


def _assign_labels(stacks: list[Stack]) -> list[str]:
    """Return a unique label for each stack: its series number, with acquisition number and counter if needed."""
    numbers = [str(stack.first.series_number) for stack in stacks]
    labels = [
        number if numbers.count(number) == 1 else f"{number}.{stack.first.acquisition}"
        for number, stack in zip(numbers, stacks, strict=True)
    ]
    label_counts: Counter[str] = Counter()
    unique = []
    for label in labels:
        label_counts[label] += 1
        unique.append(label if labels.count(label) == 1 else f"{label}.{label_counts[label]}")
    return unique


def _describe_stack(stack: Stack) -> str:
    """Summarize `stack` without its SeriesDescription or UIDs, which may identify the patient."""
    acquisition = f"acquisition {stack.first.acquisition}, " if stack.first.acquisition else ""
    contrast = ", contrast" if stack.first.has_contrast else ""
    return f"{acquisition}{len(stack.slices)} {stack.plane} slices of {stack.slice_mm:.3g} mm{contrast}"


def _format_series_options(labels: dict[Stack, str]) -> str:
    lines = [f"  --series {label}: {_describe_stack(stack)}" for stack, label in labels.items()]
    return "\n".join(
        ["Choose one:", *lines[:_MAX_LISTED_SERIES], *(["  ..."] if len(lines) > _MAX_LISTED_SERIES else [])]
    )
