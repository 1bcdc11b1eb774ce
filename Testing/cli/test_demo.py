import pytest

from lesioncad.models.file import read_card
from lesioncad.review.saved_scan import assess_history
from lesioncad.scene.follow_up_files import read_history
from lesioncad.scene.saving import read_reviews
from Testing.cli.results import read_findings_json


def test_the_demo_says_what_is_simulated_and_writes_scenes_that_hold_its_findings(run_command, tmp_path):
    result = run_command("demo", "-o", tmp_path)
    assert result.status == 0
    case_directory = tmp_path / "chest-ct"
    for text in (
        result.output,
        (case_directory / "findings.json").read_text(),
        (case_directory / "report.html").read_text("utf-8"),
    ):
        assert "simulated nodes were inserted" in text
        assert read_card("nodes").training_description[:40] in text
    timeline = assess_history(read_history(tmp_path / "follow-up" / "follow-up.mrb"))
    assert [time_point.response.category for time_point in timeline.time_points] == ["baseline", "PR", "PD"]
    for case_directory in (path.parent for path in tmp_path.glob("*/scene.mrb")):
        ((_, findings),) = read_reviews(case_directory / "scene.mrb")
        written = [entry["short_axis_mm"] for entry in read_findings_json(case_directory)["findings"]]
        assert written or case_directory.name != "chest-ct"
        assert [finding.short_axis_mm for finding in findings] == pytest.approx(written, abs=0.01)
