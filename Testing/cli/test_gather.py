"""`lesioncad gather`, and the work list of a cohort's output directory."""

import csv
import json
from dataclasses import replace

import pytest

pytest.importorskip("slicer_core")

from lesioncad import read_mammogram
from lesioncad.cli.output_directory import compute_file_digest, is_unmodified_output
from lesioncad.findings.view_record import ViewRecord
from lesioncad.follow_up.record import FollowUpRecord
from lesioncad.review.state import ReviewState, replace_review_fields
from lesioncad.review.work_list import read_work_list
from lesioncad.scene import saving
from lesioncad.scene.coroutines import run_to_completion
from Testing.scene.phantoms import create_small_ct, create_sphere_findings


def read_table(path, *columns):
    with path.open(encoding="utf-8-sig") as file:
        return [tuple(row[column] for column in columns) for row in csv.DictReader(file)]


def write_follow_up(path):
    """The target is the first sphere at baseline and the second at follow-up. Return the two short axes."""
    first, second = create_sphere_findings(create_small_ct())
    target = replace_review_fields(first, status="accepted", is_target=True, note="=1+1")
    later_ct = create_small_ct()
    later_ct.array[0, 0, 0] += 1
    with saving.create_temporary_scene() as scene:
        baseline = saving.add_review(scene, create_small_ct(), saving.create_review_state([target], None), "Before")
        state = saving.create_review_state([replace(second, id=first.id, review=target.review)], None)
        review = saving.add_review(scene, later_ct, replace(state, follow_up=FollowUpRecord(baseline.scan_id)), "After")
        saving.save_temporary_scene(scene, path, review)
    return [str(round(finding.short_axis_mm)) for finding in (first, second)]


def test_reviewed_scenes_become_tables_and_an_unreadable_one_is_reported(run_command, tmp_path):
    (tmp_path / "in/reader 1").mkdir(parents=True)
    baseline_mm, later_mm = write_follow_up(tmp_path / "in/reader 1/patient.mrb")
    saving.write_scene(tmp_path / "in/unread.mrb", create_small_ct(), create_sphere_findings(create_small_ct()))
    (tmp_path / "in/corrupt.mrb").write_text("text")
    arguments = ("gather", tmp_path / "in", tmp_path / "in/unread.mrb", "-o", tmp_path, "--workers", 1)
    result = run_command(*arguments)
    assert result.status == 1
    assert "Scenes gathered: 1; not reviewed: 1; unreadable: 1." in result.output
    assert "corrupt.mrb is not a complete" in result.errors
    assert read_table(tmp_path / "time_points.csv", "scene", "image", "time_point", "sum_mm", "baseline_sum_mm") == [
        ("reader 1/patient", "Before", "Baseline", baseline_mm, baseline_mm),
        ("reader 1/patient", "After", "Follow-up 1", later_mm, baseline_mm),
    ]
    first_row, second_row = read_table(tmp_path / "findings.csv", "time_point", "lesion_id", "note")
    assert (first_row[0], second_row) == ("Baseline", ("Follow-up 1", first_row[1], "'=1+1"))
    assert "--overwrite" in run_command(*arguments).errors


def test_a_normal_breast_and_a_follow_up_without_its_prior_are_gathered(run_command, save_mammogram, tmp_path):
    mammogram, ct = read_mammogram(save_mammogram(tmp_path / "L_CC.png"), 0.4), create_small_ct()
    accepted = replace_review_fields(create_sphere_findings(ct)[0], status="accepted", number=1)
    for name, image, state in (
        ("breast", mammogram, ReviewState(view_record=ViewRecord(birads="1", density="B"))),
        ("ct", ct, ReviewState((accepted,), follow_up=FollowUpRecord("absent"))),
    ):
        with saving.create_temporary_scene() as scene:
            saving.save_temporary_scene(scene, tmp_path / f"{name}.mrb", saving.add_review(scene, image, state, name))
    assert run_command("gather", tmp_path, "-o", tmp_path, "--workers", 1).status == 0
    assert read_table(tmp_path / "views.csv", "side", "view", "breast_birads", "density", "findings") == [
        ("L", "CC", "1", "B", "0")
    ]
    assert read_table(tmp_path / "findings.csv", "scene", "status") == [("ct", "accepted")]
    ((response, reasons),) = read_table(tmp_path / "time_points.csv", "computed_response", "reasons")
    assert response == ""
    assert "not in the scene" in reasons


def test_a_cohort_s_case_is_done_and_gathered_once_a_module_has_saved_it(run_command, save_mammogram, tmp_path):
    for variant, name in enumerate("ab"):
        save_mammogram(tmp_path / "in" / f"{name}.png", variant)
    options = ("--pixel-mm", 0.4, "--min-score", 1, "--workers", 1)
    assert run_command("mammo", tmp_path / "in", "-o", tmp_path / "out", *options).status == 0
    scene_path = tmp_path / "out/b/scene.mrb"
    with saving.open_reviews(scene_path) as reviews:
        run_to_completion(saving.save_reviews_async(reviews[0].volume.GetScene(), reviews, scene_path))
    items, skipped_count = read_work_list(tmp_path / "out")
    assert ([(item.name, item.status) for item in items], skipped_count) == ([("a", "To do"), ("b", "Done")], 0)
    assert "gathered: 1; not reviewed: 1" in run_command("gather", tmp_path / "out", "-o", tmp_path / "tables").output


def test_a_manifest_with_a_whole_file_digest_still_protects_a_scene(tmp_path):
    saving.write_scene(path := tmp_path / "scene.mrb", create_small_ct(), [])
    (tmp_path / ".lesioncad.json").write_text(json.dumps({"files": {"scene.mrb": compute_file_digest(path)}}))
    assert is_unmodified_output(path)
    saving.write_scene(path, create_small_ct(), create_sphere_findings(create_small_ct()))
    assert not is_unmodified_output(path)
