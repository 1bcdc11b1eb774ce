"""Synchronizes the findings' masks with one segmentation node, which the Segment Editor may modify."""

from collections.abc import Sequence
from contextlib import suppress

from lesioncad.errors import InputError
from lesioncad.findings.finding import Finding
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import compute_dice
from lesioncad.review import edits, mask_operations
from lesioncad.review.state import ReviewState, replace_review_fields
from lesioncad.review.targets import validate_target
from lesioncad.scene import revision_stamps, segments, style
from lesioncad.scene.node_synchronizer import NodeSynchronizer
from lesioncad.scene.review_nodes import ReviewNodes, get_node_name
from lesioncad.scene.volume_image import VolumeImage
from lesioncad.scene.volumes import Node

_ROLE = "outlines"
_MIN_UNCHANGED_DICE = 1 - 1e-6


class SegmentSynchronizer(NodeSynchronizer):
    def __init__(self, nodes: ReviewNodes, image: VolumeImage) -> None:
        super().__init__(nodes)
        self._image = image
        self._written_findings: dict[int, Finding] = {}  # by number, the finding whose mask its segment holds
        # All the others are keyed by segment ID.
        self._modification_keys: dict[str, object] = {}  # as last written or read
        self._known_numbers: dict[str, int] = {}  # as last written or read, to identify a deleted segment
        self._pending_numbers: dict[str, int | None] = {}  # number tags that reading changed, not yet written
        self._removed_findings: dict[str, Finding] = {}  # which the Segment Editor's undo may restore
        self._stale_segment_ids: set[str] = set()

    def attach_existing_nodes(self, findings: Sequence[Finding]) -> None:
        """Segments that failed to load or are stale are written again, and not taken for deletions."""
        node = self._nodes.get_node(_ROLE)
        stamps = [segments.get_revision_stamp(segment) for _, segment in segments.iterate_segments(node)]
        segment_ids = set(segments.get_segment_ids_by_number(node).values())
        is_stale = revision_stamps.is_stale(stamps, _compute_checksum(findings), self._nodes)
        self._stale_segment_ids = segment_ids if is_stale else set()
        is_usable = bool(segment_ids) and not is_stale
        self._written_findings = {finding.review.number: finding for finding in findings if is_usable}
        self._modification_keys, self._known_numbers, self._pending_numbers, self._removed_findings = {}, {}, {}, {}

    def discard_edits(self) -> None:
        node = self._nodes.get_node(_ROLE)
        for number, segment_id in self._get_segment_ids(node).items():
            if number in self._written_findings:
                self._record_modification_key(node, segment_id)

    def read_edits(self, state: ReviewState) -> ReviewState:
        """Return `state` with a modified segment's new mask, without a deleted one, and with a new one as a finding."""
        node = self._nodes.get_node(_ROLE)
        if node is None:
            is_deleted, self._written_findings = bool(self._written_findings), {}
            return ReviewState(last_number=state.last_number) if is_deleted and state.findings else state
        segment_ids = self._get_segment_ids(node)
        previous_ids = {number: segment_id for segment_id, number in self._known_numbers.items()}
        for number in self._written_findings.keys() - segment_ids.keys():
            state = self._remove_finding(state, number, previous_ids.get(number, ""))
        self._known_numbers = {segment_id: number for number, segment_id in segment_ids.items()}
        for segment_id, segment in segments.iterate_segments(node):
            is_modified = self._modification_keys.get(segment_id) != segments.get_modification_key(segment)
            if is_modified and segment_id not in self._stale_segment_ids:
                with suppress(InputError):  # a segment outside the image is not a finding
                    state = self._read_segment(state, segment_id, segments.read_segment_mask(node, segment))
                self._record_modification_key(node, segment_id)
        return state

    def update_next_node(self, findings: Sequence[Finding]) -> bool:
        self._write_pending_changes()
        expected_findings = {finding.review.number: finding for finding in findings}
        for number in self._written_findings.keys() - expected_findings.keys():
            self._remove_segment(number)
            del self._written_findings[number]
            return True
        for number, finding in expected_findings.items():
            if self._written_findings.get(number) is not finding:
                self._update_segment(finding, self._written_findings.get(number))
                self._written_findings[number] = finding
                self.update_display()
                return True
        return False

    def update_display(self) -> None:
        if (node := self._nodes.get_node(_ROLE)) is None:
            return
        self._apply_display_options(node)
        for number, segment_id in self._get_segment_ids(node).items():
            if finding := self._written_findings.get(number):
                node.GetDisplayNode().SetSegmentVisibility(segment_id, self.display_options.is_visible(finding))
                node.GetDisplayNode().SetSegmentVisibility2DFill(segment_id, self.display_options.is_filled(finding))

    def write_stamps(self, findings: Sequence[Finding]) -> None:
        """Stamp every segment, because a segmentation file has no tag of its own."""
        checksum = _compute_checksum(findings)
        for _, segment in segments.iterate_segments(self._nodes.get_node(_ROLE)):
            stamp = segments.get_revision_stamp(segment)
            if (new_stamp := revision_stamps.update_stamp(stamp, checksum, self._nodes)) != stamp:
                segments.set_revision_stamp(segment, new_stamp)

    def _get_segment_ids(self, node: Node | None) -> dict[int, str]:
        """Return the segment IDs by number, as they will be after `_write_pending_changes`."""
        return segments.get_segment_ids_by_number(node, dict.fromkeys(self._stale_segment_ids) | self._pending_numbers)

    def _record_modification_key(self, node: Node, segment_id: str) -> None:
        segment = node.GetSegmentation().GetSegment(segment_id)
        self._modification_keys[segment_id] = segments.get_modification_key(segment)

    def _remove_finding(self, state: ReviewState, number: int, segment_id: str) -> ReviewState:
        self._written_findings.pop(number, None)
        if (finding := state.get_finding(number)) is None:
            return state
        self._removed_findings[segment_id] = finding
        return state.remove_findings([number])

    def _read_segment(self, state: ReviewState, segment_id: str, mask: Image | None) -> ReviewState:
        number = self._known_numbers.get(segment_id, 0)
        if mask is None:
            self._pending_numbers[segment_id] = None  # the empty segment stays, because the editor may be using it
            return self._remove_finding(state, number, segment_id)
        # Saving, or editing another segment of a shared label map, changes the key but not the mask.
        if number in self._written_findings and _is_same_mask(mask, self._written_findings[number]):
            return state
        listed_finding = state.get_finding(number)
        finding = listed_finding or self._find_restored_finding(state, segment_id, mask)
        if finding is None or not _is_same_mask(mask, finding):
            finding = self._apply_mask(finding, mask, state.next_number)
        if listed_finding is None:
            state = state.insert_finding(finding)
            self._pending_numbers[segment_id] = self._known_numbers[segment_id] = finding.review.number
        elif finding is not listed_finding:
            state = state.replace_finding(finding)
        # Recording it as written keeps the segment from being replaced while the editor uses it.
        self._written_findings[finding.review.number] = finding
        return state

    def _find_restored_finding(self, state: ReviewState, segment_id: str, mask: Image) -> Finding | None:
        """Return the removed finding of this segment if `mask` overlaps it and the review's undo has not listed it."""
        finding = self._removed_findings.pop(segment_id, None)
        if finding is None or not compute_dice(mask, finding.outline) or state.get_finding(finding.review.number):
            return None
        if finding.review.is_target:
            try:
                validate_target(finding, state.targets, check_size=False)
            except InputError:
                return replace_review_fields(finding, is_target=False)
        return finding

    def _apply_mask(self, finding: Finding | None, mask: Image, new_number: int) -> Finding:
        """Return `finding` with `mask`, or with None a manual finding numbered `new_number`."""
        image = self._image.load()
        mask = mask_operations.compute_union(image, [mask])
        if finding is not None:
            return edits.replace_mask(finding, image, mask)
        return replace_review_fields(
            edits.create_manual_finding(self._image.default_kind, image, mask), number=new_number
        )

    def _write_pending_changes(self) -> None:
        """Remove the stale segments, and tag those that reading added or emptied."""
        stale_segment_ids, self._stale_segment_ids = self._stale_segment_ids, set()
        pending_numbers, self._pending_numbers = self._pending_numbers, {}
        if not (stale_segment_ids or pending_numbers) or (node := self._nodes.get_node(_ROLE)) is None:
            return
        for segment_id, segment in list(segments.iterate_segments(node)):
            if segment_id in stale_segment_ids:
                node.GetSegmentation().RemoveSegment(segment_id)
            elif segment_id in pending_numbers:
                segments.set_number(segment, number := pending_numbers[segment_id])
                if number and (finding := self._written_findings.get(number)):
                    segments.set_segment_metadata(segment, finding)

    def _update_segment(self, finding: Finding, previous: Finding | None) -> None:
        node = self._nodes.get_node(_ROLE) or self._add_segmentation()
        segment_id = self._get_segment_ids(node).get(finding.review.number)
        if segment_id is None or previous is None or previous.outline is not finding.outline:
            image = self._image.load()
            self._remove_segment(finding.review.number)
            segments.set_reference_geometry(node, image)
            segment_id = segments.add_segment(node, finding, image)
            self._known_numbers[segment_id] = finding.review.number
            self._record_modification_key(node, segment_id)
        elif segments.get_metadata_key(previous) != segments.get_metadata_key(finding):
            segments.set_segment_metadata(node.GetSegmentation().GetSegment(segment_id), finding)

    def _add_segmentation(self) -> Node:
        volume = self._nodes.volume
        node = self._nodes.add_node(_ROLE, "vtkMRMLSegmentationNode", f"{get_node_name(volume)} outlines")
        node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), volume.GetID())
        node.AddDefaultStorageNode()
        node.GetStorageNode().SetCropToMinimumExtent(True)
        style.style_segmentation(node.GetDisplayNode())
        self._apply_display_options(node)
        return node

    def _remove_segment(self, number: int) -> None:
        node = self._nodes.get_node(_ROLE)
        if node is not None and (segment_id := self._get_segment_ids(node).get(number)):
            node.GetSegmentation().RemoveSegment(segment_id)
            self._modification_keys.pop(segment_id, None)
            self._known_numbers.pop(segment_id, None)


def _is_same_mask(mask: Image, finding: Finding) -> bool:
    return compute_dice(mask, finding.outline) >= _MIN_UNCHANGED_DICE


def _compute_checksum(findings: Sequence[Finding]) -> str:
    volumes_mm3 = [(finding.review.number, round(finding.measurement.volume_mm3, 2)) for finding in findings]
    return revision_stamps.compute_checksum(volumes_mm3)
