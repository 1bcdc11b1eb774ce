"""Polling helpers for tests that involve other processes."""

import time

import psutil


def wait_until(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after timeout_s={timeout_s}"
        time.sleep(0.01)


def has_process_exited(pid):
    try:
        process = psutil.Process(pid)  # its status is zombie before its last thread has exited
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    except psutil.NoSuchProcess:
        return True
