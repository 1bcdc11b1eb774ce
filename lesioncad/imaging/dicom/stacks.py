"""Grouping of CT slices into stacks, each of which covers an anatomical range once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import compress, pairwise
from pathlib import Path

import numpy as np

from lesioncad.imaging.dicom.common_plane import CommonPlane
from lesioncad.imaging.dicom.headers import read_dataset
from lesioncad.imaging.dicom.slices import Slice
from lesioncad.imaging.grid import POSITION_TOLERANCE_MM, Grid, compute_median_gap
from lesioncad.imaging.image import LPS_TO_RAS

MIN_SCAN_LENGTH_MM = 20
_MAX_MERGE_GAP_MM = 10.01
_MIN_ACQUISITION_SLICES = 8
_STEP_TOLERANCE_MM = 1e-3
_MIN_EXTENSION_MM = 50
_MAX_LOOKBACK_COUNT = 16  # bounds the search, so that a directory of unrelated images takes linear time


class Stack:
    """Parallel slices, sorted along their normal.

    `parts` are the stacks that were joined into this one across an overlap or a change of reconstruction.
    """

    def __init__(self, slices: list[Slice], parts: Sequence["Stack"] = ()) -> None:
        self.parts: tuple[Stack, ...] = tuple(parts) or (self,)
        normal = np.cross(*slices[0].steps)
        self.normal: np.ndarray = normal / np.linalg.norm(normal)
        positions_mm = np.array([dicom_slice.position for dicom_slice in slices]) @ self.normal
        order = np.argsort(positions_mm, kind="stable")
        self.slices: list[Slice] = [slices[index] for index in order]
        self.positions_mm: np.ndarray = positions_mm[order]
        self.gaps: np.ndarray = np.diff(self.positions_mm)

    @property
    def first(self) -> Slice:
        return self.slices[0]

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(dicom_slice.file for dicom_slice in self.slices))

    @property
    def length_mm(self) -> float:
        return float(self.positions_mm[-1] - self.positions_mm[0])

    @cached_property
    def median_gap_mm(self) -> float:
        return compute_median_gap(self.gaps)

    @property
    def slice_mm(self) -> float:
        """The larger of the median gap and the length-weighted 90th percentile of SliceThickness."""
        thicknesses = np.sort([dicom_slice.thickness_mm for dicom_slice in self.slices])
        return max(self.median_gap_mm, float(thicknesses[(thicknesses.cumsum() >= 0.9 * thicknesses.sum()).argmax()]))

    @property
    def plane(self) -> str:
        return ("sagittal", "coronal", "axial")[int(np.abs(self.normal).argmax())]

    @property
    def has_duplicate_positions(self) -> bool:
        return bool((self.gaps < POSITION_TOLERANCE_MM).any())

    @property
    def field_of_view_mm(self) -> float:
        return float((np.linalg.norm(self.first.steps, axis=1) * self.first.shape[::-1]).max())

    @cached_property
    def common_plane(self) -> CommonPlane | None:
        """The pixel grid to resample the slices onto, or None if all have the same shape and pixel steps."""
        steps = np.array([dicom_slice.steps for dicom_slice in self.slices])
        is_uniform = np.ptp(steps, axis=0).max() < 2 * _STEP_TOLERANCE_MM
        return (
            None
            if is_uniform and len({dicom_slice.shape for dicom_slice in self.slices}) == 1
            else CommonPlane(self.slices)
        )

    def build_grid(self) -> Grid:
        to_ras = LPS_TO_RAS[:3, :3]
        if plane := self.common_plane:
            origins = np.array([plane.get_origin(dicom_slice) for dicom_slice in self.slices])
            return Grid(origins @ to_ras, plane.steps @ to_ras, plane.shape, has_resampled_slices=True)
        origins = np.array([dicom_slice.position for dicom_slice in self.slices])
        return Grid(origins @ to_ras, self.first.steps @ to_ras, self.first.shape)

    def compute_gap_mm(self, other: "Stack") -> float:
        """Return the distance to `other` along the normal, which is negative if the two overlap."""
        return float(max(other.positions_mm[0] - self.positions_mm[-1], self.positions_mm[0] - other.positions_mm[-1]))

    def is_adjacent(self, other: "Stack") -> bool:
        return POSITION_TOLERANCE_MM < self.compute_gap_mm(other) <= _MAX_MERGE_GAP_MM


def group_by[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def group_into_stacks(slices: list[Slice]) -> list[Stack]:
    """Group `slices` into stacks, ordered by series and acquisition number and independent of file names."""
    slices = sorted(
        slices,
        key=lambda dicom_slice: (
            dicom_slice.series_number,
            dicom_slice.acquisition,
            dicom_slice.instance_number,
            dicom_slice.series_uid,
        ),
    )
    series = group_by(slices, lambda dicom_slice: (dicom_slice.study_uid, dicom_slice.series_uid))
    if all(len(group) == 1 for group in series):  # an anonymizer gave each file its own SeriesInstanceUID
        series = group_by(slices, lambda dicom_slice: (dicom_slice.study_uid, dicom_slice.series_number))
    return [stack for group in series for stack in _join_ranges(_split_series(group))]


def covers_different_ranges(first: Stack, second: Stack) -> bool:
    """Return whether two stacks cover different ranges along the first's normal, unlike two phases of one range."""
    positions_mm = np.array([second.first.position, second.slices[-1].position]) @ first.normal
    start_offset, end_offset = positions_mm.min() - first.positions_mm[0], positions_mm.max() - first.positions_mm[-1]
    extension = min(abs(start_offset), abs(end_offset)) if start_offset * end_offset > 0 else 0
    overlap = min(positions_mm.max(), first.positions_mm[-1]) - max(positions_mm.min(), first.positions_mm[0])
    return bool(extension > POSITION_TOLERANCE_MM and extension >= min(overlap, _MIN_EXTENSION_MM))


def _split_series(slices: list[Slice]) -> list[Stack]:
    same_shapes = group_by(slices, lambda dicom_slice: dicom_slice.shape)
    return [
        stack
        for group in same_shapes
        for parallel in _group_by_geometry(group)
        for stack in _merge_acquisitions(parallel)
    ]


def _join_ranges(stacks: list[Stack]) -> list[Stack]:
    """Join the stacks of one series that together cover one range, until no more can be joined."""
    joined: list[Stack] = []
    for stack in stacks:
        for index in range(len(joined))[::-1][:_MAX_LOOKBACK_COUNT]:
            if union := _join_pair(joined[index], stack):
                joined[index] = union
                break
        else:
            joined.append(stack)
    return joined if len(joined) == len(stacks) else _join_ranges(joined)


def _join_pair(first: Stack, second: Stack) -> Stack | None:
    """Return the union of two stacks if one extends the other or fills its gaps. The longer keeps any overlap."""
    longer, shorter = sorted((first, second), key=lambda stack: -stack.length_mm)
    if (
        np.linalg.norm(first.normal - second.normal) > 0.005
        or first.first.is_projection != second.first.is_projection
        or first.has_duplicate_positions
        or second.has_duplicate_positions
        or first.compute_gap_mm(second) > _MAX_MERGE_GAP_MM
    ):
        return None
    positions_mm = np.array([dicom_slice.position for dicom_slice in shorter.slices]) @ longer.normal
    if covers_different_ranges(longer, shorter):
        is_added = (
            np.maximum(longer.positions_mm[0] - positions_mm, positions_mm - longer.positions_mm[-1])
            >= longer.median_gap_mm / 2
        )
    else:
        slab_mm = min(longer.first.thickness_mm or np.inf, longer.median_gap_mm)
        is_added = np.abs(np.subtract.outer(positions_mm, longer.positions_mm)).min(axis=1) > max(
            0.9 * slab_mm, POSITION_TOLERANCE_MM
        )
        if not is_added.all():
            return None
    added = list(compress(shorter.slices, is_added))
    return Stack(longer.slices + added, first.parts + second.parts) if added else None


def _group_by_geometry(slices: list[Slice]) -> list[list[Slice]]:
    groups: list[list[Slice]] = []
    for dicom_slice in slices:
        group = next(
            (
                group
                for group in groups[::-1][:_MAX_LOOKBACK_COUNT]
                if np.abs(group[0].steps - dicom_slice.steps).max() < _STEP_TOLERANCE_MM
            ),
            None,
        )
        if group is None:
            groups.append(group := [])
        group.append(dicom_slice)
    return groups


def _merge_acquisitions(slices: list[Slice]) -> list[Stack]:
    """Return the stacks of parallel `slices`, with adjacent acquisitions merged: some scanners number each rotation."""
    acquisitions = group_by(slices, lambda dicom_slice: (dicom_slice.acquisition, dicom_slice.phase))
    parts = [
        part
        for acquisition in acquisitions
        for part in _split_at_direction_changes(_remove_duplicate_slices(Stack(acquisition)))
    ]
    by_position = sorted(parts, key=lambda part: part.positions_mm[0])
    has_overlap = any(lower.compute_gap_mm(upper) < POSITION_TOLERANCE_MM for lower, upper in pairwise(by_position))
    merged: list[Stack] = []
    for part in parts if has_overlap else by_position:
        previous = next((stack for stack in merged[::-1][:_MAX_LOOKBACK_COUNT] if _is_continuation(stack, part)), None)
        if previous is None:
            merged.append(part)
        else:
            merged[merged.index(previous)] = Stack(previous.slices + part.slices)
    return merged


def _is_continuation(stack: Stack, part: Stack) -> bool:
    return stack.first.kernel == part.first.kernel and stack.is_adjacent(part)


def _remove_duplicate_slices(stack: Stack) -> Stack:
    kept = [stack.first]
    for dicom_slice, gap in zip(stack.slices[1:], stack.gaps, strict=True):
        if gap >= POSITION_TOLERANCE_MM or not _is_duplicate(kept[-1], dicom_slice):
            kept.append(dicom_slice)
    return Stack(kept)


def _is_duplicate(first: Slice, second: Slice) -> bool:
    if first.frame != second.frame:
        return False
    if first.instance_uid and first.instance_uid == second.instance_uid:
        return True
    first_data, second_data = (
        read_dataset(dicom_slice.file, with_pixels=True).get("PixelData") for dicom_slice in (first, second)
    )
    return bool(first_data == second_data)


def _split_at_direction_changes(stack: Stack) -> list[Stack]:
    """Split `stack` where the positions of consecutive instances reverse, for files without acquisition numbers."""
    ordered = sorted(stack.slices, key=lambda dicom_slice: (dicom_slice.instance_number, dicom_slice.frame))
    runs, direction = [[ordered[0]]], 0.0
    for previous_slice, dicom_slice in pairwise(ordered):
        step = float((dicom_slice.position - previous_slice.position) @ stack.normal)
        if abs(step) < POSITION_TOLERANCE_MM or step * direction < 0:
            runs.append([])
            step = 0
        runs[-1].append(dicom_slice)
        direction = step
    run_stacks = [Stack(run) for run in runs if len(run) >= _MIN_ACQUISITION_SLICES]
    has_overlap = len(run_stacks) == len(runs) and any(
        first.compute_gap_mm(second) <= 0 for first, second in pairwise(run_stacks)
    )
    return run_stacks if has_overlap else [stack]
