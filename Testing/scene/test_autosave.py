import os
import time
from dataclasses import replace

import numpy as np
import pytest

from lesioncad.errors import CorruptFileError
from lesioncad.findings.view_record import ViewRecord
from lesioncad.follow_up.record import FollowUpRecord
from lesioncad.review.autosave import AutosaveStore
from lesioncad.scene import LymphNodeCADLogic, volumes
from Testing.scene.phantoms import create_review, set_parent_transform, update_review


@pytest.fixture(autouse=True)
def autosave_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("LESIONCAD_UNSAVED", str(tmp_path / "unsaved"))
    return tmp_path / "unsaved"


@pytest.fixture
def store(autosave_directory):
    return AutosaveStore()


@pytest.fixture
def review():
    review = create_review()[1]
    update_review(review, 1, note="unsaved")
    return review


def write_autosave(store, review):
    review.synchronize_scene()
    store.queue_changes([review])
    store.write_pending()


def restore_first_finding(parent_matrix=None):
    """Restore the autosave file into a new scene with the same voxels."""
    store, (_, review) = AutosaveStore(), create_review()
    if parent_matrix is not None:
        set_parent_transform(review.volume, parent_matrix)
    write_autosave(store, review)
    store.restore(review)
    return review.synchronize_scene().get_finding(1)


def test_unmodified_detections_get_no_file(store, autosave_directory):
    write_autosave(store, create_review()[1])
    assert not autosave_directory.exists()


@pytest.mark.parametrize(
    "entry",
    [{"view_record": ViewRecord(birads="1")}, {"follow_up": FollowUpRecord("prior")}],
    ids=["category", "prior"],
)
def test_an_entry_outside_the_findings_gets_a_file(store, autosave_directory, entry):
    review = create_review()[1]
    review.apply_state(replace(review.state, **entry))
    write_autosave(store, review)
    assert len(list(autosave_directory.iterdir())) == 1


def test_restored_finding_has_its_id_and_note(store, review):
    write_autosave(store, review)
    finding = restore_first_finding()
    assert (finding.id, finding.review.note) == (review.state.get_finding(1).id, "unsaved")


def test_restored_finding_follows_a_moved_volume(store, review):
    write_autosave(store, review)
    assert restore_first_finding(np.eye(4) + 7 * np.eye(4, k=3)).ras == pytest.approx((-3, -12, 14))


@pytest.mark.parametrize("action", ["undo", "deletion", "script", "filter"])
def test_later_action_does_not_remove_the_file(store, review, action):
    write_autosave(store, review)
    if action == "undo":
        review.undo()
    elif action == "deletion":
        review.nodes.scene.RemoveNode(review.nodes.get_node("outlines"))
    elif action == "script":
        update_review(LymphNodeCADLogic(review.nodes.scene).get_review(review.volume), 2, status="rejected")
    else:
        volumes.set_image(review.volume, review.image.load().with_array(review.image.load().array + np.int16(90)))
    write_autosave(store, review)
    finding = restore_first_finding()
    assert (finding.review.note, finding.measurement.mean_value) == ("unsaved", 50)


def test_failed_write_is_retried(store, review, autosave_directory):
    autosave_directory.touch()
    with pytest.raises(FileExistsError):
        write_autosave(store, review)
    autosave_directory.unlink()
    store.write_pending()
    assert restore_first_finding().review.note == "unsaved"


def test_removed_file_is_written_again(store, review, autosave_directory):
    write_autosave(store, review)
    next(autosave_directory.iterdir()).unlink()
    store.write_pending()
    assert restore_first_finding().review.note == "unsaved"


def test_corrupt_file_is_rejected_and_kept(store, review, autosave_directory):
    write_autosave(store, review)
    (path,) = autosave_directory.iterdir()
    path.write_bytes(b"\xff{")
    with pytest.raises(CorruptFileError):
        restore_first_finding()
    assert path.read_bytes() == b"\xff{"


@pytest.mark.parametrize(("age_days", "is_kept"), [(29, True), (31, False)])
def test_file_expires(store, review, autosave_directory, age_days, is_kept):
    write_autosave(store, review)
    (path,) = autosave_directory.iterdir()
    os.utime(path, (0, time.time() - age_days * 24 * 3600))
    AutosaveStore().remove_expired()
    assert path.exists() == is_kept


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
@pytest.mark.parametrize("event", ["creation", "rewrite", "startup"])
def test_file_is_private_in_a_public_directory(store, review, autosave_directory, event):
    autosave_directory.mkdir(0o755)
    write_autosave(store, review)
    (path,) = autosave_directory.iterdir()
    if event != "creation":
        path.chmod(0o644)
    if event == "rewrite":
        update_review(review, 1, note="edited")
        write_autosave(store, review)
    elif event == "startup":
        AutosaveStore().remove_expired()
    assert path.stat().st_mode & 0o777 == 0o600
