import errno
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from lesioncad import Image
from lesioncad.cli import case
from lesioncad.cli.summary import read_summary_row
from lesioncad.findings.json_file import read_findings, write_findings
from Testing.cli.results import FAST_OPTIONS, read_all_files, read_case_statuses, read_findings_json
from Testing.imaging.writers import save_volume


def test_two_inputs_with_one_name_never_share_a_directory_in_any_order(run_command, save_mammogram, tmp_path):
    first, second = save_mammogram(tmp_path / "a" / "film.png"), save_mammogram(tmp_path / "b" / "Film.png", variant=1)
    output = tmp_path / "out"
    for mammogram in (first, second):
        run_command("mammo", mammogram, "-o", output, *FAST_OPTIONS)
    assert read_findings_json(output / "film")["image"] != read_findings_json(output / "Film-2")["image"]
    assert run_command("mammo", second, first, first, "-o", output, *FAST_OPTIONS).status == 0
    assert read_case_statuses(output) == {"film": "done earlier", "Film-2": "done earlier"}


def test_a_saved_review_is_renamed_only_with_overwrite_and_never_deleted(run_command, save_mammogram, tmp_path):
    arguments = ("mammo", save_mammogram(tmp_path / "film.png"), "-o", tmp_path / "out", *FAST_OPTIONS[:-1])
    case_directory = tmp_path / "out" / "film"
    assert run_command(*arguments).status == 0
    (case_directory / "scene.mrb").write_text("reviewed")
    (case_directory / "second reader.mrb").write_text("reviewed again")
    before = read_all_files(case_directory)
    assert "Already up to date" in run_command(*arguments).output
    result = run_command(*arguments, "--theta", "0.05")
    assert result.status == 1 and "--overwrite" in result.errors
    assert read_all_files(case_directory) == before
    assert run_command(*arguments, "--theta", "0.05", "--overwrite", "--no-scene").status == 0
    assert read_findings_json(case_directory)["clustering"]["theta"] == 0.05
    (case_directory / "scene.mrb").write_text("reviewed anew")
    assert run_command(*arguments, "--overwrite", "--no-scene").status == 0
    assert {path.stem: path.read_text() for path in case_directory.glob("*.mrb")} == {
        "scene-edited": "reviewed",
        "scene-edited-2": "reviewed anew",
        "second reader": "reviewed again",
    }


def test_a_directory_that_was_renamed_or_copied_is_the_users(run_command, save_mammogram, tmp_path):
    arguments = ("mammo", save_mammogram(tmp_path / "film.png"), "-o", tmp_path / "out", *FAST_OPTIONS)
    case_directory = tmp_path / "out" / "film"
    run_command(*arguments)
    for theta, copy_or_move in (("0.05", shutil.copytree), ("0.06", shutil.move)):
        before, user_directory = (
            read_all_files(case_directory),
            copy_or_move(case_directory, case_directory.with_name(f"film-2027{theta[2:]}")),
        )
        run_command(*arguments, "--theta", theta)
        assert read_all_files(user_directory) == before
        assert read_findings_json(case_directory)["clustering"]["theta"] == float(theta)


def test_a_result_that_another_program_holds_open_leaves_all_files_unchanged(
    run_command, save_mammogram, tmp_path, monkeypatch
):
    arguments = ("mammo", save_mammogram(tmp_path / "film.png"), "-o", tmp_path / "out", *FAST_OPTIONS)
    run_command(*arguments)
    before, rename = read_all_files(tmp_path / "out"), Path.rename

    def rename_like_windows(file, destination):
        if file.name == "findings.csv":
            raise PermissionError(errno.EACCES, "In use", str(file))
        return rename(file, destination)

    monkeypatch.setattr(Path, "rename", rename_like_windows)
    assert "In use" in run_command(*arguments, "--theta", "0.05").errors
    assert read_all_files(tmp_path / "out") == before


def test_a_review_saved_during_the_analysis_is_kept(run_command, save_mammogram, tmp_path, monkeypatch):
    arguments = ("mammo", save_mammogram(tmp_path / "film.png"), "-o", tmp_path, *FAST_OPTIONS)
    run_command(*arguments)
    scene = tmp_path / "film" / "scene.mrb"
    monkeypatch.setattr(case, "write_report", lambda *_, **__: scene.write_text("reviewed"))
    assert run_command(*arguments, "--theta", "0.05").status == 1
    assert scene.read_text() == "reviewed"


def test_a_changed_input_is_analysed_again(run_command, save_mammogram, tmp_path):
    for variant in (0, 1):
        result = run_command("mammo", save_mammogram(tmp_path / "film.png", variant), "-o", tmp_path, *FAST_OPTIONS)
        assert f"Written to {tmp_path / 'film'}:" in result.output


def test_a_full_disk_loses_nothing(run_command, save_mammogram, tmp_path):
    """A limit on file size makes real writes fail midway, as a full disk does, and needs no root."""
    arguments = ("mammo", save_mammogram(tmp_path / "film.png"), "-o", tmp_path / "out", *FAST_OPTIONS)
    run_command(*arguments)
    before = read_all_files(tmp_path / "out")
    result = subprocess.run(
        [sys.executable, "-B", "-m", "lesioncad.cli", *arguments, "--overwrite"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1 and f"Errno {errno.EFBIG}" in result.stderr and "Traceback" not in result.stderr
    assert read_all_files(tmp_path / "out") == before
    assert [path.name for path in (tmp_path / "out").glob("*/")] == ["film"]


def test_a_summary_that_the_user_wrote_in_is_replaced_only_when_asked(run_command, tmp_path):
    arguments = ("mammo", tmp_path / "gone", tmp_path / "lost", "-o", tmp_path / "out", *FAST_OPTIONS)
    summary = tmp_path / "out" / "summary.csv"
    for _ in range(2):
        assert "2 cases" in run_command(*arguments).output
    summary.write_text("second reading")
    assert "summary.csv has changed" in run_command(*arguments).errors and summary.read_text() == "second reading"
    run_command(*arguments, "--overwrite")
    assert read_case_statuses(tmp_path / "out") == {"gone": "failed", "lost": "failed"}


def test_a_summary_names_no_directory_above_a_case_that_failed(run_command, save_mammogram, tmp_path):
    mammograms, output = tmp_path / "Doe Jane" / "films", tmp_path / "Doe Jane" / "out"
    save_mammogram(mammograms / "a.png"), save_mammogram(mammograms / "b.png", variant=1)
    arguments = ("mammo", mammograms, "-o", output, *FAST_OPTIONS, "--workers", "1")
    run_command(*arguments)
    (output / "a" / "findings.csv").write_text("reviewed")
    run_command(*arguments, "--theta", "0.05")
    for name in ("summary.csv", "index.html"):
        text = (output / name).read_text("utf-8")
        assert "findings.csv has changed" in text and "Doe Jane" not in text


def test_a_summary_names_no_uid_and_no_directory_above_an_input(run_command, tmp_path):
    empty, truncated = tmp_path / "Doe Jane" / "study", tmp_path / "1.2.840.113619.2.55.30471.png"
    empty.mkdir(parents=True)
    truncated.touch()
    result = run_command("mammo", empty, truncated, "-o", tmp_path / "out", *FAST_OPTIONS)
    assert "Doe Jane" in result.errors and truncated.name in result.errors
    for name in ("summary.csv", "index.html"):
        text = (tmp_path / "out" / name).read_text("utf-8")
        assert "no mammogram in study" in text and "Doe Jane" not in text and "113619" not in text


def test_a_new_data_file_behind_the_same_header_is_analysed_again(run_command, sample_mammogram, tmp_path):
    mammogram = Image(sample_mammogram.array[:, ::8, ::8], np.diag([-0.4, -0.4, 1, 1]))
    header = save_volume(tmp_path / "film.mhd", mammogram)
    for _ in range(2):
        assert "Written to" in run_command("mammo", header, "-o", tmp_path, *FAST_OPTIONS).output
        (tmp_path / "film.raw").write_bytes(np.roll(mammogram.array, 9, 1).tobytes())


def test_findings_that_a_program_rewrote_are_not_replaced(run_command, save_mammogram, tmp_path):
    arguments = "mammo", save_mammogram(tmp_path / "film.png"), "-o", tmp_path, *FAST_OPTIONS
    run_command(*arguments)
    path = tmp_path / "film" / "findings.json"
    write_findings(path, read_findings(path).findings)
    assert "Already up to date" in run_command(*arguments).output
    assert read_summary_row(path.parent, "done earlier").status == "done earlier"
