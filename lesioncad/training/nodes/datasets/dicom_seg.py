"""Nodes from a DICOM SEG, on the CT's own grid."""

from collections.abc import Sequence
from pathlib import Path

from pydicom import Dataset

from lesioncad.errors import InputError
from lesioncad.imaging.ct import read_stack, select_valid_stack
from lesioncad.imaging.dicom.headers import get_string, read_dataset
from lesioncad.imaging.dicom.segmentation import (
    get_code_meanings,
    get_segment_descriptions,
    get_source_instance_uids,
    read_seg_segments,
)
from lesioncad.imaging.dicom.slices import read_slice_headers
from lesioncad.imaging.dicom.stacks import group_into_stacks
from lesioncad.imaging.image import Image
from lesioncad.imaging.reader_utils import suppress_pydicom_warnings
from lesioncad.review.segment_names import is_node_name


def find_node_segments(header: Dataset) -> set[int]:
    """Return the numbers of the segments that are named or coded as lymph nodes."""
    return {
        number
        for number, description in get_segment_descriptions(header).items()
        if any(map(is_node_name, (get_string(description, "SegmentLabel"), *get_code_meanings(description))))
    }


@suppress_pydicom_warnings()
def read_referenced_ct(files: Sequence[Path], segs: Sequence[Path]) -> Image:
    """Read the acquisition that `segs` reference. One series can hold several."""
    slice_index = read_slice_headers(files)
    stacks = group_into_stacks(slice_index.slices)
    if len(stacks) > 1:
        sources = set().union(*(get_source_instance_uids(read_dataset(seg)) for seg in segs))
        stacks = [stack for stack in stacks if any(item.instance_uid in sources for item in stack.slices)]
        if len(stacks) != 1:
            raise InputError("Its series has several acquisitions, and its SEGs name no single one. Keep only one.")
        slice_index.slices = stacks[0].slices
    return read_stack(*select_valid_stack(slice_index))


@suppress_pydicom_warnings()
def read_seg_masks(path: Path, ct: Image, *, all_are_nodes: bool) -> list[Image]:
    """Return the mask of each node segment."""
    numbers = None if all_are_nodes else find_node_segments(read_dataset(path))
    return [segment.mask for segment in read_seg_segments(path, ct, numbers)]
