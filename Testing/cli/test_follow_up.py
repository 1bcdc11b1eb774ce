import csv
from dataclasses import replace
from functools import partial

import pytest
import SimpleITK as sitk

import lesioncad
from lesioncad.findings.json_file import read_findings
from lesioncad.findings.review import Review
from lesioncad.imaging.image import LPS_TO_RAS
from lesioncad.review.saved_scan import assess_history
from Testing.follow_up.phantom import SITES, scan_phantom, segment_component

pytest.importorskip("slicer_core")


def save_follow_up(path, spheres, **options):
    ct = scan_phantom(spheres, is_follow_up=True, **options)
    image = sitk.GetImageFromArray(ct.array)
    image.SetSpacing(ct.spacing.tolist())
    image.SetOrigin((LPS_TO_RAS @ ct.ijk_to_ras)[:3, 3].tolist())
    sitk.WriteImage(image, path)
    return path


def save_baseline(path, reviews, **metadata):
    from lesioncad.scene.saving import write_scene

    ct = scan_phantom([(site, 10) for site in SITES])
    ct.source = replace(ct.source, **metadata)
    findings = [
        replace(segment_component("node", ct, site), review=review)
        for site, review in zip(SITES, reviews, strict=False)
    ]
    write_scene(path, ct, findings)
    return findings


def test_follow_up_writes_each_time_point_and_the_responses(run_command, tmp_path, monkeypatch):
    from lesioncad.scene.follow_up_files import read_history

    monkeypatch.setitem(vars(lesioncad), "node_at", partial(segment_component, "node"))
    target = Review("accepted", is_target=True)
    findings = save_baseline(tmp_path / "baseline.mrb", [Review("rejected"), target, Review(), target])
    scans = [
        save_follow_up(tmp_path / "week8.nrrd", [(SITES[1], 6), (SITES[3], 6)]),
        save_follow_up(tmp_path / "week16.nrrd", [(SITES[1], 6)], top_mm=45),
        save_follow_up(tmp_path / "week24.nrrd", [(SITES[1], 21), (SITES[3], 6)]),
    ]
    output_directory = tmp_path / "output"
    arguments = ("follow-up", tmp_path / "baseline.mrb", *scans, "-o", output_directory)
    result = run_command(*arguments)
    assert result.status == 0, result.errors

    table = (output_directory / "time_points.csv").read_text(encoding="utf-8-sig")
    rows = list(csv.DictReader(table.splitlines()))
    assert [(row["time_point"], row["computed_response"]) for row in rows] == [
        ("Baseline", ""),
        ("Follow-up 1", "PR"),
        ("Follow-up 2", "NE"),
        ("Follow-up 3", "PD"),
    ]
    assert rows[3]["nadir_sum_mm"] == rows[1]["sum_mm"]
    assert "Node 4 (target) is out of view" in rows[2]["to_confirm"]
    assert "not searched for new lesions" in rows[1]["to_confirm"]
    assert "Node 2 (target) is an uncertain match" in result.output
    matches = read_findings(output_directory / "week16" / "findings.json").details["lesions"]
    assert [match["status"] for match in matches] == ["measured", "out of view"]
    assert "out of view" in (output_directory / "week16" / "report.html").read_text(encoding="utf-8")
    for name in ("report.html", "findings.csv"):
        assert "prior scan is uncertain" in (output_directory / "week24" / name).read_text(encoding="utf-8")
    timeline = assess_history(read_history(output_directory / "follow-up.mrb"))
    assert [str(point.response.sum_mm or "") for point in timeline.time_points] == [row["sum_mm"] for row in rows]
    tracked = timeline.time_points[3].scan.findings
    assert [(node.id, node.review.number) for node in tracked] == [(findings[1].id, 2), (findings[3].id, 4)]
    assert tracked[0].provenance.match_uncertainty

    assert "time_points.csv exists" in run_command(*arguments).errors
    assert run_command(*arguments[:3], "-o", output_directory, "--overwrite", "--no-scene").status == 0
    assert (output_directory / "time_points-previous.csv").read_text(encoding="utf-8-sig") == table


def test_unreviewed_baseline_is_rejected(run_command, tmp_path):
    save_baseline(tmp_path / "baseline.mrb", [Review()])
    scan = save_follow_up(tmp_path / "week8.nrrd", [])
    result = run_command("follow-up", tmp_path / "baseline.mrb", scan, "-o", tmp_path / "output")
    assert result.status == 1
    assert "no accepted CT finding" in result.errors
    assert not (tmp_path / "output").exists()


def test_another_patient_is_rejected(run_command, tmp_path, monkeypatch):
    ct = scan_phantom([], is_follow_up=True)
    ct.source = replace(ct.source, patient_digest="bbbb")
    monkeypatch.setitem(vars(lesioncad), "read_ct", lambda *_, **__: ct)
    save_baseline(tmp_path / "baseline.mrb", [Review("accepted")], patient_digest="aaaa")
    scan = save_follow_up(tmp_path / "week8.nrrd", [])
    result = run_command("follow-up", tmp_path / "baseline.mrb", scan, "-o", tmp_path / "output")
    assert result.status == 1
    assert "another patient ID" in result.errors
