"""Scenes and autosave files of format 1, written by release 0.10.0 from the phantoms."""

import json
import shutil
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import slicer

from lesioncad.findings.caliper_checks import format_caliper_warning
from lesioncad.findings.json_file import finding_to_dict
from lesioncad.review import serialization
from lesioncad.review.autosave import AutosaveStore
from lesioncad.scene import LymphNodeCADLogic, review_nodes, saving, volumes
from Testing.scene.phantoms import create_small_ct

DATA_DIRECTORY = Path(__file__).with_name("data")
SCENE_PATH = DATA_DIRECTORY / "format-1-two-modalities.mrb"
(AUTOSAVE_PATH,) = DATA_DIRECTORY.glob("*-format-1.lesioncad-review")


def read_stored_reviews():
    """Return the JSON of the CT's review and of the mammogram's, as the scene file holds them."""
    with zipfile.ZipFile(SCENE_PATH) as archive:
        scene = ElementTree.fromstring(archive.read(f"{SCENE_PATH.stem}/{SCENE_PATH.stem}.mrml"))
    return [json.loads(node.get("parameter0").removeprefix("review ")) for node in scene.iter("ScriptedModule")]


def assert_contains(actual, expected):
    """Assert that every value of the JSON `expected` is in `actual`, which may have further keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == expected


def assert_state_matches(state, stored_review):
    actual = json.loads(
        serialization.serialize_review(state, serialization.ReferencePoints("", np.zeros(0), np.zeros(0)))
    )
    assert_contains(actual, {key: stored_review[key] for key in ("findings", "reserve", "analysis")})


@pytest.fixture
def logic():
    logic = LymphNodeCADLogic(slicer.vtkMRMLScene())
    saving.load_scene(logic.scene, SCENE_PATH)
    return logic


def test_ct_review_opens_with_every_stored_value(logic):
    (review,) = logic.get_reviews()
    assert_state_matches(review.synchronize_scene(), read_stored_reviews()[0])
    assert np.array_equal(review.image.load().array, create_small_ct().array)


def test_mammogram_review_opens_with_every_stored_value():
    _, (image, findings) = saving.read_reviews(SCENE_PATH)
    assert image.spacing[:2] == pytest.approx(0.4)
    assert_contains(list(map(finding_to_dict, findings)), read_stored_reviews()[1]["findings"])


def test_scene_without_revision_stamps_opens():
    ((image, (first, second)),) = saving.read_reviews(DATA_DIRECTORY / "format-1.mrb")
    assert (first.review.is_target, first.review.station, first.review.status) == (True, "4R", "accepted")
    assert first.review.note == '<b>é "&amp;" =1+1\n%20;'
    assert (second.review.status, second.short_axis_mm) == ("rejected", 7)
    assert np.array_equal(image.array == 50, first.mask_on(image) | second.mask_on(image))


def test_opening_leaves_the_stored_text_unchanged(logic):
    (review,) = logic.get_reviews()
    review.synchronize_scene()
    assert (
        json.loads(review_nodes.list_parameter_nodes(logic.scene)[0].GetParameter("review")) == read_stored_reviews()[0]
    )
    assert not logic.has_unsaved_changes


def test_stored_out_of_plane_caliper_is_kept_with_a_warning(logic):
    (review,) = logic.get_reviews()
    state = review.synchronize_scene()
    finding = state.update_assessment(state.get_finding(3), status="accepted").get_finding(3)
    assert finding.measurement.short_caliper == ((-36, -6, 10), (-36, -13, 14))
    assert format_caliper_warning(finding)


def test_unrestricted_run_keeps_migrated_roi_detections(logic):
    (review,) = logic.get_reviews()
    state = review.synchronize_scene()
    assert state.replace_detections([], state.detection_run).findings == state.findings


def test_edited_review_is_saved_as_format_2_with_the_same_ids(logic, tmp_path):
    (review,) = logic.get_reviews()
    expected_ids = [finding.id for finding in review.synchronize_scene().findings]
    review.apply_state(review.state.update_assessment(review.state.get_finding(2), status="accepted"))
    logic.save(tmp_path / "scene.mrb")
    assert json.loads(review.stored_text)["format"] == 2
    assert [finding.id for finding in saving.read_reviews(tmp_path / "scene.mrb")[0][1]] == expected_ids


def test_autosave_file_is_restored_with_every_stored_value(tmp_path, monkeypatch):
    monkeypatch.setenv("LESIONCAD_UNSAVED", str(tmp_path))
    shutil.copyfile(AUTOSAVE_PATH, tmp_path / AUTOSAVE_PATH.name)
    logic, store = LymphNodeCADLogic(slicer.vtkMRMLScene()), AutosaveStore()
    review = logic.get_review(volumes.add_volume(logic.scene, create_small_ct(), "CT"))
    store.queue_changes([review])
    store.restore(review)
    assert_state_matches(review.synchronize_scene(), json.loads(AUTOSAVE_PATH.read_text()))
