import io
import pickletools
import subprocess
import sys

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis.extra import numpy as arrays

from lesioncad import Image
from lesioncad.detectors import MammoDetector, NodeDetector
from lesioncad.errors import UnsupportedInputError
from lesioncad.imaging.image import SourceMetadata
from lesioncad.worker import messages
from lesioncad.worker.call import CancelledError, WorkerError
from lesioncad.worker.client import MAX_CACHED_IMAGES, Worker
from lesioncad.worker.tasks import Task
from Testing.polling import has_process_exited, wait_until
from Testing.worker import stub_tasks


@pytest.fixture
def worker():
    worker = Worker()
    yield worker
    worker.close()


def run_task(worker, task, *arguments, **keywords):
    return worker.wait(worker.submit(task, *arguments, **keywords))


def create_image(value=0):
    return Image(np.full((3, 4, 5), value, np.int16), np.diag([1, 2, 3, 1]))


def start_endless_call(worker):
    call = worker.submit(stub_tasks.work_forever)
    wait_until(lambda: worker.poll() or worker.progress == (0.25, "Working"))
    return call


@given(arrays.arrays(arrays.integer_dtypes() | arrays.floating_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)))
@settings(max_examples=40, derandomize=True, deadline=None)
def test_any_array_arrives_equal_and_writable_without_numpys_own_pickles(array):
    array.flags.writeable = False
    body, parts = messages.pack_message({"array": array.T, "scalar": np.float32(1.5)})
    stream = io.BytesIO()
    messages.send_message(stream, (body, parts))
    received = messages.receive_message(io.BufferedReader(io.BytesIO(stream.getvalue())))
    np.testing.assert_array_equal(received["array"], array.T, strict=True)
    assert received["array"].flags.writeable
    assert type(received["scalar"]) is np.float32
    assert not any("numpy" in str(argument) for _, argument, _ in pickletools.genops(body))


def test_arguments_and_results_cross_the_pipe(worker):
    (image, number), keywords = run_task(worker, stub_tasks.echo, create_image(7), 3, region="auto")
    assert (image.array == 7).all() and image.spacing.tolist() == [1, 2, 3]
    assert (number, keywords, worker.is_busy) == (3, {"region": "auto"}, False)


def test_an_input_error_keeps_its_subclass(worker):
    with pytest.raises(UnsupportedInputError):
        run_task(worker, stub_tasks.raise_input_error)


def test_an_unexpected_exception_has_its_traceback_in_the_details(worker):
    with pytest.raises(WorkerError) as failure:
        run_task(worker, stub_tasks.raise_zero_division)
    assert "raise_zero_division" in failure.value.details


def test_calls_finish_in_order_in_one_process_despite_failures(worker):
    calls = [worker.submit(stub_tasks.raise_input_error), worker.submit(stub_tasks.raise_zero_division)]
    pid = worker.pid
    assert run_task(worker, stub_tasks.echo, 1) == ((1,), {})
    assert ([type(call.error) for call in calls], worker.pid) == ([UnsupportedInputError, WorkerError], pid)


def test_a_failed_export_logs_no_directory_name(worker, tmp_path):
    with pytest.raises(WorkerError, match="No such file") as failure:
        run_task(worker, stub_tasks.write_into_directory, tmp_path / "Doe Jane")
    assert "write_into" in failure.value.details
    assert "Doe" not in f"{failure.value} {failure.value.details}"


def test_an_image_is_sent_once_and_evicted_when_least_recent_or_deleted(worker):
    images = [create_image(value) for value in range(MAX_CACHED_IMAGES + 3)]
    for image in images:
        worker.cache_image(image)
    assert run_task(worker, stub_tasks.count_live_images) == MAX_CACHED_IMAGES
    del images[:-1]
    worker.cache_image(image)
    assert run_task(worker, stub_tasks.count_live_images) == 1
    assert [run_task(worker, stub_tasks.count_calls_with_image, image) for _ in range(3)] == [1, 2, 3]


def test_changed_metadata_invalidates_the_cached_image(worker):
    image = create_image()
    for side in "LR":
        image.source = SourceMetadata(side=side)
        assert not worker.is_cached(image)
        assert run_task(worker, stub_tasks.echo, image)[0][0].source.side == side
        assert worker.is_cached(image)


def test_submit_and_poll_return_while_the_worker_reads_nothing(worker):
    run_task(worker, stub_tasks.echo)
    process = psutil.Process(worker.pid)
    process.suspend()
    image = Image(np.arange(2**23, dtype=np.int32).reshape(32, 512, 512)[::-1], np.eye(4))
    call = worker.submit(stub_tasks.echo, image)
    worker.poll()
    assert not call.done
    process.resume()
    np.testing.assert_array_equal(worker.wait(call)[0][0].array, image.array)


def test_cancel_kills_the_process_and_warms_up_a_new_one(worker):
    worker.warm_up(stub_tasks.warm_up)
    worker.warm_up(stub_tasks.warm_up)
    image = create_image()
    assert (
        run_task(worker, stub_tasks.count_calls_with_image, image),
        run_task(worker, stub_tasks.count_warm_ups),
    ) == (1, 1)
    calls = [start_endless_call(worker), worker.submit(stub_tasks.echo)]
    pid = worker.pid
    worker.cancel()
    assert all(call.done for call in calls)
    with pytest.raises(CancelledError):
        calls[0].result()
    assert (
        run_task(worker, stub_tasks.count_calls_with_image, image),
        run_task(worker, stub_tasks.count_warm_ups),
    ) == (1, 1)
    wait_until(lambda: not psutil.pid_exists(pid))


@pytest.fixture
def slicer_launcher(tmp_path, monkeypatch):
    """Start workers through a parent process, as PythonSlicer does."""
    launcher = tmp_path / "PythonSlicer"
    launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit\n')
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "slicer", sys.modules.get("slicer"))


@pytest.mark.usefixtures("slicer_launcher")
@pytest.mark.parametrize("state", ["idle", "busy", "suspended"])
def test_the_next_call_works_after_only_the_launcher_is_killed(worker, state):
    start_endless_call(worker) if state == "busy" else run_task(worker, stub_tasks.echo)
    launcher = psutil.Process(worker.pid)
    (python,) = launcher.children()
    if state == "suspended":
        python.suspend()
    launcher.kill()
    wait_until(lambda: has_process_exited(launcher.pid))
    assert run_task(worker, stub_tasks.echo, 1) == ((1,), {})
    wait_until(lambda: has_process_exited(python.pid), timeout_s=20)


@pytest.mark.usefixtures("slicer_launcher")
def test_cancel_also_kills_the_python_behind_slicers_launcher(worker):
    start_endless_call(worker)
    (python,) = psutil.Process(worker.pid).children()
    python.suspend()  # so that it cannot exit by itself when its pipes close
    worker.cancel()
    wait_until(lambda: has_process_exited(python.pid), timeout_s=20)


def test_a_crash_is_reported_and_the_next_call_works(worker):
    with pytest.raises(WorkerError, match=r"stopped unexpectedly \(exit code 7\)") as failure:
        run_task(worker, stub_tasks.crash)
    assert failure.value.details == "stderr tail"
    assert run_task(worker, stub_tasks.echo, 1) == ((1,), {})


def test_a_worker_killed_while_idle_fails_no_call(worker):
    run_task(worker, stub_tasks.echo)
    psutil.Process(worker.pid).kill()
    wait_until(lambda: has_process_exited(worker.pid))
    assert run_task(worker, stub_tasks.echo, 1) == ((1,), {})


def test_a_warm_up_that_crashes_is_not_restarted_for_ever(worker):
    worker.warm_up(stub_tasks.crash)
    wait_until(lambda: worker.poll() or not worker.is_busy)
    assert worker.pid is None


def test_restarts_leak_no_file_descriptors(worker):
    before = psutil.Process().num_fds()
    for _ in range(5):
        worker.submit(stub_tasks.echo, create_image())
        worker.cancel()
    worker.close()
    wait_until(lambda: psutil.Process().num_fds() <= before)


def test_a_busy_worker_exits_when_its_client_is_killed():
    script = """
from Testing.worker.stub_tasks import work_forever
from lesioncad.worker.client import Worker
worker = Worker()
worker.wait(worker.submit(work_forever), lambda fraction, step: step and print(worker.pid, flush=True))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as client:
        pid = int(client.stdout.readline())
        client.kill()
    wait_until(lambda: has_process_exited(pid))


@pytest.mark.parametrize("name", Task.__annotations__)
def test_every_task_resolves_to_a_function(name):
    assert callable(getattr(Task, name).resolve())


@pytest.mark.parametrize("detector_type", [NodeDetector, MammoDetector])
def test_a_detectors_method_runs_in_the_worker(worker, detector_type):
    assert run_task(worker, detector_type().read_card) == detector_type().read_card()
