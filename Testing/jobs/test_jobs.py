import multiprocessing
import time

import pytest

from lesioncad.errors import InputError, InvalidArgumentError
from lesioncad.jobs import run_jobs
from Testing.jobs.stub_jobs import compute_square


def test_exception_in_one_job_does_not_stop_the_others():
    results = dict(run_jobs(compute_square, [1, 2, 4], workers=1))
    assert isinstance(results.pop(2), InputError)
    assert results == {1: 1, 4: 16}


def test_process_crash_fails_only_its_job():
    results = dict(run_jobs(compute_square, range(7), workers=2))
    assert isinstance(results.pop(2), InputError)
    assert type(results.pop(3)) is RuntimeError
    assert results == {0: 0, 1: 1, 4: 16, 5: 25, 6: 36}
    assert multiprocessing.active_children() == []


def test_closing_the_iterator_terminates_running_jobs():
    jobs = run_jobs(time.sleep, [0, 3600, 3600], workers=2)
    assert next(jobs) == (0, None)
    jobs.close()
    assert multiprocessing.active_children() == []


def test_invalid_scheduler_address_is_rejected():
    with pytest.raises(InvalidArgumentError):
        list(run_jobs(compute_square, [1], scheduler="nonsense://127.0.0.1:1"))
