import errno
import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest
from distributed import Client

from Testing.cli.results import FAST_OPTIONS, read_case_statuses, read_findings_json
from Testing.polling import has_process_exited, wait_until

NAMES = [f"film{number}" for number in range(5)]


@pytest.fixture
def cohort(save_mammogram, tmp_path):
    for variant, name in enumerate(NAMES):
        save_mammogram(tmp_path / "films" / f"{name}.png", variant)
    return tmp_path / "films"


@contextmanager
def start_process(module, *arguments):
    with subprocess.Popen([sys.executable, "-m", module, *arguments]) as process:
        try:
            yield process
        finally:
            process.kill()


def list_finished_cases(output):
    return [name for name in NAMES if (output / name).exists()]


def test_failed_cases_are_listed_and_the_others_finish(run_command, save_mammogram, tmp_path):
    valid = save_mammogram(tmp_path / "films" / "=good #1 & [red].png")
    (tmp_path / "films" / "cut.png").write_bytes(valid.read_bytes()[:500])
    result = run_command(
        "mammo", tmp_path / "films", tmp_path / "<gone>", "-o", tmp_path / "out", *FAST_OPTIONS, "--workers", "1"
    )
    assert result.status == 1 and "truncated" in result.errors and "=good #1 & [red]: " in result.output
    assert read_case_statuses(tmp_path / "out") == {"<gone>": "failed", "'=good #1 & [red]": "done", "cut": "failed"}
    index = (tmp_path / "out" / "index.html").read_text("utf-8")
    assert 'href="./%3Dgood%20%231%20%26%20%5Bred%5D/report.html"' in index and "<gone>" not in index
    assert not (tmp_path / "out" / "cut").exists()


def test_unreadable_inputs_are_listed_and_the_others_finish(run_command, save_mammogram, tmp_path, monkeypatch):
    for name in ("good.png", "locked/film.png", "private/secret.png"):
        save_mammogram(tmp_path / "films" / name)

    def deny_access(function, name):  # permissions do not apply to root, who may be running the tests
        def guarded(path, *arguments, **keywords):
            if str(path).endswith(name):
                raise PermissionError(errno.EACCES, "Permission denied", str(path))
            return function(path, *arguments, **keywords)

        return guarded

    monkeypatch.setattr(os, "scandir", deny_access(os.scandir, "locked"))
    monkeypatch.setattr(Path, "open", deny_access(Path.open, "secret.png"))
    result = run_command("mammo", tmp_path / "films", "-o", tmp_path / "out", *FAST_OPTIONS, "--workers", "1")
    assert read_case_statuses(tmp_path / "out") == {"good": "done", "locked": "failed", "private_secret": "failed"}
    assert result.errors.count("Permission denied") == 2


def test_ctrl_c_ends_a_cohort_quietly(cohort, tmp_path):
    arguments = ("mammo", cohort, "-o", tmp_path / "out", *FAST_OPTIONS, "--workers", "2")
    command = [sys.executable, "-m", "lesioncad.cli", *arguments]
    # A suite that runs in the background ignores Ctrl+C, and the command would inherit that.
    terminal_options = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **terminal_options) as process:
        wait_until(lambda: list_finished_cases(tmp_path / "out"))
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130


def test_a_killed_command_leaves_no_process_and_resumes(run_command, cohort, tmp_path):
    output = tmp_path / "out"
    arguments = ("mammo", cohort, "-o", output, *FAST_OPTIONS)
    with start_process("lesioncad.cli", *arguments, "--workers", "2") as process:
        wait_until(lambda: list_finished_cases(output) and any(output.glob(".draft-*/case/findings.json")))
        children = psutil.Process(process.pid).children(recursive=True)
    wait_until(lambda: all(has_process_exited(child.pid) for child in children))
    done = list_finished_cases(output)
    assert len(children) >= 2 and 0 < len(done) < len(NAMES)
    assert run_command(*arguments, "--workers", "1").status == 0
    assert read_case_statuses(output) == {name: "done earlier" if name in done else "done" for name in NAMES}
    assert not any(output.glob(".draft-*"))


def test_a_dask_cluster_that_loses_a_worker_gives_the_local_results(run_command, cohort, tmp_path):
    local, remote, scheduler_file = tmp_path / "local", tmp_path / "remote", tmp_path / "scheduler.json"
    loopback = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    assert run_command("mammo", cohort, "-o", local, *FAST_OPTIONS, "--workers", "1").status == 0
    with ExitStack() as stack:
        stack.enter_context(
            start_process("dask", "scheduler", *loopback, "--port", "0", "--scheduler-file", scheduler_file)
        )
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        address = json.loads(scheduler_file.read_text())["address"]
        worker = ("dask", "worker", address, *loopback, "--no-nanny", "--nthreads", "1", "--local-directory", tmp_path)
        killed_worker, _ = (stack.enter_context(start_process(*worker)) for _ in range(2))
        client = stack.enter_context(Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        arguments = ("mammo", cohort, "-o", remote, *FAST_OPTIONS, "--scheduler", address)
        run = stack.enter_context(start_process("lesioncad.cli", *arguments))
        wait_until(lambda: all(client.processing().values()))
        killed_worker.kill()
        assert run.wait(timeout=300) == 0
    assert read_case_statuses(remote) == dict.fromkeys(NAMES, "done")
    assert [read_findings_json(remote / name) for name in NAMES] == [read_findings_json(local / name) for name in NAMES]
