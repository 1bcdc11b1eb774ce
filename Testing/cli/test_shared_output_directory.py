"""Several runs, one after another or overlapping, write to one output directory."""

import html

import pytest

from lesioncad.cli import case
from lesioncad.detectors import MammoDetector
from Testing.cli.results import FAST_OPTIONS, read_case_statuses, read_findings_json

OPTIONS = (*FAST_OPTIONS, "--workers", "1")


def test_the_summary_lists_the_cases_of_every_run(run_command, save_mammogram, tmp_path):
    mammograms, output_directory = [save_mammogram(tmp_path / f"{name}.png") for name in "abcd"], tmp_path / "out"
    for inputs in (mammograms[:1], mammograms[1:2]):
        run_command("mammo", *inputs, "-o", output_directory, *OPTIONS)
    assert read_case_statuses(output_directory) == {"a": "done earlier", "b": "done"}
    run_command("mammo", *mammograms[2:], "-o", output_directory, *OPTIONS)
    assert read_case_statuses(output_directory) == {"a": "done earlier", "b": "done earlier", "c": "done", "d": "done"}
    index = (output_directory / "index.html").read_text("utf-8")
    assert [index.count(f'"./{name}/report.html"') for name in "abcd"] == [2] * 4  # as a study and as a case


def test_the_index_describes_each_model_once(run_command, save_mammogram, tmp_path):
    paths = [save_mammogram(tmp_path / f"{name}.png") for name in "ab"]
    run_command("mammo", *paths, "-o", tmp_path / "out", "--pixel-mm", "0.4", "--no-scene", "--workers", "1")
    index = html.unescape((tmp_path / "out" / "index.html").read_text("utf-8"))
    assert index.count(MammoDetector().read_card().training_description) == 1


def test_a_failure_stays_listed_until_its_input_succeeds(run_command, save_mammogram, tmp_path):
    corrupt, empty, output_directory = tmp_path / "corrupt.png", tmp_path / "empty", tmp_path / "out"
    corrupt.touch()
    empty.mkdir()
    run_command("mammo", corrupt, empty, tmp_path / "mistyped", "-o", output_directory, *OPTIONS)
    run_command("mammo", save_mammogram(tmp_path / "a.png"), "-o", output_directory, *OPTIONS)
    assert read_case_statuses(output_directory) == {"a": "done", "corrupt": "failed", "empty": "failed"}
    save_mammogram(empty / "b.png")
    run_command("mammo", save_mammogram(corrupt), empty, "-o", output_directory, *OPTIONS)
    assert read_case_statuses(output_directory) == {"a": "done earlier", "b": "done", "corrupt": "done"}


def test_a_single_case_leaves_the_users_index_alone(run_command, save_mammogram, tmp_path):
    (tmp_path / "index.html").write_text("the user's page")
    for name in "ab":
        assert run_command("mammo", save_mammogram(tmp_path / f"{name}.png"), "-o", tmp_path, *OPTIONS).status == 0
    assert (tmp_path / "index.html").read_text() == "the user's page"


def run_during(monkeypatch, target, name, action):
    """Call `action` at the start of the next call of `target.name`."""
    original = getattr(target, name)

    def wrapper(*arguments, **keywords):
        monkeypatch.setattr(target, name, original)
        action()
        return original(*arguments, **keywords)

    monkeypatch.setattr(target, name, wrapper)


@pytest.mark.parametrize("step", [(MammoDetector, "read_image"), (case, "write_report")], ids=["reading", "writing"])
def test_overlapping_runs_keep_two_inputs_of_one_name(run_command, save_mammogram, tmp_path, monkeypatch, step):
    first, second = save_mammogram(tmp_path / "a" / "film.png"), save_mammogram(tmp_path / "b" / "film.png", variant=1)
    output_directory = tmp_path / "out"
    run_during(monkeypatch, *step, lambda: run_command("mammo", second, "-o", output_directory, *OPTIONS))
    assert run_command("mammo", first, "-o", output_directory, *OPTIONS).status == 0
    assert (
        read_findings_json(output_directory / "film")["image"]
        != read_findings_json(output_directory / "film-2")["image"]
    )
    assert list(read_case_statuses(output_directory)) == ["film", "film-2"]
    assert "film-2" in (output_directory / "film-2" / "report.html").read_text("utf-8")


def test_overlapping_runs_of_one_input_leave_one_whole_result(run_command, save_mammogram, tmp_path, monkeypatch):
    arguments = ("mammo", save_mammogram(tmp_path / "film.png"), "-o", tmp_path / "out", *OPTIONS)
    run_during(monkeypatch, case, "write_report", lambda: run_command(*arguments))
    assert run_command(*arguments).status == 0
    file_names = sorted(path.name for path in (tmp_path / "out").glob("*/[!.]*"))
    assert file_names == ["findings.csv", "findings.json", "labels.nrrd", "report.html"]
