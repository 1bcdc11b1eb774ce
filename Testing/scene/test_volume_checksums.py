"""The checksums that tie stored reviews to a volume's voxels."""

import hashlib
import json

import numpy as np
import pytest

from lesioncad.review.autosave import AutosaveStore
from lesioncad.scene import volumes
from Testing.scene.phantoms import create_review, set_parent_transform


def test_checksum_changes_with_a_voxel_that_format_1_does_not_sample():
    volume = create_review()[1].volume
    checksum, format_1_checksum = volumes.get_valid_checksums(volume)
    volumes.get_array(volume)[1, 1, 1] += 1
    volume.GetImageData().Modified()
    assert volumes.get_valid_checksums(volume)[1] == format_1_checksum
    assert volumes.compute_checksum(volume) != checksum


def test_autosave_file_with_a_format_1_checksum_is_restored_onto_its_voxels(monkeypatch, tmp_path):
    monkeypatch.setenv("LESIONCAD_UNSAVED", str(tmp_path))
    review = create_review()[1]
    review.apply_state(review.state.update_assessment(review.state.get_finding(1), note="stored"))
    expected_ras = np.add(review.synchronize_scene().get_finding(1).ras, (7, 0, 0))
    fields = json.loads(review.stored_text)
    fields["anchors"]["checksum"] = checksum = volumes.get_valid_checksums(review.volume)[1]
    prefix = hashlib.sha256(f"ct {checksum}".encode()).hexdigest()[:16]
    (tmp_path / f"{prefix}-0.lesioncad-review").write_text(json.dumps(fields))

    store, review = AutosaveStore(), create_review()[1]
    set_parent_transform(review.volume, np.eye(4) + 7 * np.eye(4, k=3))
    store.queue_changes([review])
    store.restore(review)
    finding = review.synchronize_scene().get_finding(1)
    assert (finding.review.note, finding.ras) == ("stored", pytest.approx(expected_ras))
