"""The review of one volume, synchronized with its MRML nodes in both directions."""

from lesioncad.errors import InputError
from lesioncad.review.history import UNDO_GROUP_IDS, ReviewHistory
from lesioncad.review.serialization import ReferencePoints, deserialize_review, serialize_review
from lesioncad.review.state import ReviewState
from lesioncad.scene import geometry_tracking, revision_stamps, volumes
from lesioncad.scene.bundles import sanitize_text
from lesioncad.scene.caliper_synchronizer import CaliperSynchronizer
from lesioncad.scene.fiducial_synchronizer import FiducialSynchronizer
from lesioncad.scene.observers import NodeObserver
from lesioncad.scene.review_nodes import ReviewNodes
from lesioncad.scene.segment_synchronizer import SegmentSynchronizer
from lesioncad.scene.style import DisplayOptions
from lesioncad.scene.volume_image import VolumeImage

_REVIEW_PARAMETER = "review"
_SCAN_ID_ATTRIBUTE = "LesionCAD.scan"


class ImageReview(ReviewHistory):
    """Reading takes edits of the nodes into `state`; writing updates the nodes from `state`.

    `modified` is emitted when either side changes. Its listener should then call `synchronize_once` until that returns
    False, but not from inside the callback, where a node may be half modified.
    """

    def __init__(self, image: VolumeImage) -> None:
        super().__init__()
        self.image = image
        self.volume = image.volume
        self.nodes = ReviewNodes(image.volume, image.subject)
        self._segments = SegmentSynchronizer(self.nodes, image)
        self._calipers = CaliperSynchronizer(self.nodes)
        self._synchronizers = self._segments, FiducialSynchronizer(self.nodes), self._calipers  # in writing order
        self._drag_group_id: int | None = None
        self._reference_points: ReferencePoints | None = None
        self._reference_points_key: object = None  # the image's cache key when they were computed
        self._stored_state, self._stored_text = self.state, ""
        self._is_dirty = True  # whether the nodes may hold an edit that has not been read
        self._is_display_stale = False
        self._observer = NodeObserver(self._on_node_modified)
        self._update_observers()

    @property
    def is_open(self) -> bool:
        """Whether the volume is still in the scene."""
        return self.volume.GetScene() is not None and bool(self.nodes.scene.IsNodePresent(self.volume))

    @property
    def stored_text(self) -> str:
        """The serialized review in the parameter node."""
        return self._stored_text

    @property
    def is_stored(self) -> bool:
        """Whether `stored_text` is the serialization of `state`; false until all nodes are written."""
        return self._stored_state is self.state

    @property
    def scan_id(self) -> str:
        """How a follow-up refers to this scan: the pinned id, or else the checksum of the voxels."""
        points = self._reference_points
        return self.volume.GetAttribute(_SCAN_ID_ATTRIBUTE) or (points.checksum if points else "")

    def pin_scan_id(self, scan_id: str) -> None:
        """Store `scan_id` on the volume, so that cropping or filtering it does not detach its follow-up."""
        self.volume.SetAttribute(_SCAN_ID_ATTRIBUTE, scan_id)

    def get_image_keys(self) -> list[str]:
        """Return the strings that identify the volume's voxels in the names of autosave files."""
        return [f"{self.image.subject} {checksum}" for checksum in volumes.get_valid_checksums(self.volume)]

    def restore(self, text: str) -> None:
        """Apply an earlier `stored_text` of the same voxels as an undoable change, at the volume's current position."""
        self.synchronize_scene()
        state, reference_points = deserialize_review(text)
        if (matrices := geometry_tracking.estimate_transforms(self.volume, reference_points)) is not None:
            state = geometry_tracking.transform_state(state, self.image.load(), matrices)
        self.apply_state(state)

    def end_drag(self) -> None:
        """Start a new undo group for the next caliper drag."""
        self._drag_group_id = None

    def remove_observers(self) -> None:
        self._observer.set_nodes(())

    def set_display_options(self, options: DisplayOptions) -> None:
        with self._observer.suspend_notifications():
            self.nodes.set_folder_visibility(not options.is_hidden)
            for synchronizer in self._synchronizers:
                synchronizer.display_options = options
                synchronizer.update_display()

    def read_state(self) -> ReviewState:
        """Return the state with every edit made elsewhere in Slicer, without writing any of the review's nodes."""
        if not self.is_open:
            raise InputError("The image was closed. Load it again.")
        while not self._read_nodes():
            pass
        return self.state

    def synchronize_scene(self) -> ReviewState:
        """Read all edits, write all nodes, and return the state."""
        self.read_state()
        while self.synchronize_once():
            pass
        return self.state

    def synchronize_once(self) -> bool:
        """Do a few milliseconds of `synchronize_scene`, and return whether work may remain."""
        if self._is_dirty and not self._read_nodes():
            return True
        with self._observer.suspend_notifications():
            if self._write_next_node():
                return True
        self._is_dirty = self._update_observers()  # a new node may have been edited before it was observed
        return self._is_dirty

    def _on_node_modified(self) -> None:
        self._is_dirty = True
        self.modified.emit()

    def _update_observers(self) -> bool:
        return self._observer.set_nodes([self.nodes.scene, self.volume, *self.nodes.list_nodes()])

    def _set_state(self, state: ReviewState) -> None:
        self._update_reference_points(state)
        super()._set_state(state)

    def _update_reference_points(self, state: ReviewState) -> None:
        self._reference_points = geometry_tracking.compute_reference_points(self.volume, state)
        self._reference_points_key = self.image.get_cache_key()

    def _read_nodes(self) -> bool:
        """Take the scene's changes into `state`. Return False if the image must first finish loading."""
        self._is_dirty = True
        self._read_parameter_node()
        if not self._read_geometry():
            return False
        if (dragged_state := self._calipers.read_edits(self.state)) is not self.state:
            if not self.undo_stack or self.undo_stack[-1][0] != self._drag_group_id:
                self._drag_group_id = next(UNDO_GROUP_IDS)
            self.apply_state(dragged_state, self._drag_group_id)
        self.apply_state(self._segments.read_edits(self.state))
        self._is_dirty = False
        return True

    def _read_parameter_node(self) -> None:
        """Load the stored review if a loaded scene or another Logic has replaced it."""
        parameter_node = self.nodes.get_parameter_node()
        text = sanitize_text(parameter_node.GetParameter(_REVIEW_PARAMETER)) if parameter_node else ""
        if text == self._stored_text:
            return
        self._update_observers()
        self.state, self._reference_points = deserialize_review(text) if text else (ReviewState(), None)
        if not self._stored_text:  # a later replacement is another Logic's unsaved change
            self.saved_state = self.state
        self._stored_state, self._stored_text, self._reference_points_key = self.state, text, None
        self._clear_history()
        for synchronizer in self._synchronizers:
            synchronizer.attach_existing_nodes(self.state.findings)
        self._is_display_stale = True

    def _read_geometry(self) -> bool:
        """Move or resample the findings if the volume changed. Return False while its image is loading."""
        points = self._reference_points
        if points is None or self._reference_points_key == self.image.get_cache_key():
            return True
        matrices = geometry_tracking.estimate_transforms(self.volume, points)
        if matrices is None and geometry_tracking.has_same_voxels(self.volume, points):
            self._update_reference_points(self.state)
            return True
        if (image := self.image.get_if_loaded()) is None:
            next(self.image.load_async(), None)
            return False
        self._clear_history()  # its states have the previous geometry
        self._set_state(geometry_tracking.transform_state(self.state, image, matrices))
        # A transform of the volume's whole folder also moves the nodes, which is not an edit.
        for synchronizer in self._synchronizers:
            synchronizer.discard_edits()
        self._is_display_stale = True
        return True

    def _write_next_node(self) -> bool:
        """Write one outdated node and return True, or store the review and return False if there is none."""
        if self._is_display_stale:
            self._is_display_stale = False
            self.nodes.remove_legacy_storage()
            for synchronizer in self._synchronizers:
                synchronizer.update_display()
        if any(synchronizer.update_next_node(self.state.findings) for synchronizer in self._synchronizers):
            return True
        # The text is stored last, so that it always describes the other nodes.
        if not self.is_stored and self._reference_points is not None:
            self._stored_state, self._stored_text = self.state, serialize_review(self.state, self._reference_points)
            self.nodes.get_or_create_parameter_node().SetParameter(_REVIEW_PARAMETER, self._stored_text)
            revision_stamps.increment_revision(self.nodes)
        for synchronizer in self._synchronizers:
            synchronizer.write_stamps(self.state.findings)
        return False
