"""Time and memory measurement, and the rows of the benchmark table."""

import ctypes
import gc
import statistics
import threading
import time
from typing import NamedTuple

import psutil


class BenchmarkRow(NamedTuple):
    description: str
    result: str
    target: str = ""
    is_met: bool | None = None


def measure_seconds(function, repeat_count=3):
    """Return the median wall time of `repeat_count` calls of `function`."""
    times = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def get_resident_bytes():
    """Return this process's resident set size, after garbage collection and `malloc_trim`."""
    gc.collect()
    if psutil.LINUX:
        ctypes.CDLL(None).malloc_trim(0)
    return psutil.Process().memory_info().rss


def measure_peak_bytes(function):
    """Return the peak increase of the resident set size during `function()`, sampled every millisecond."""
    process, stop_event = psutil.Process(), threading.Event()
    samples = [get_resident_bytes()]

    def sample_memory():
        while not stop_event.wait(0.001):
            samples.append(process.memory_info().rss)

    sampler = threading.Thread(target=sample_memory)
    sampler.start()
    try:
        function()
    finally:
        stop_event.set()
        sampler.join()
    return max(samples) - samples[0]


def format_duration(time_s):
    if time_s >= 1:
        return f"{time_s:.1f} s" if time_s >= 10 else f"{time_s:.2f} s"
    return f"{time_s * 1000:.0f} ms" if time_s >= 0.01 else f"{time_s * 1000:.2g} ms"


def create_time_limit_row(description, time_s, limit_s):
    """Create a row whose target is `time_s` < `limit_s`."""
    limit = f"{limit_s:g} s" if limit_s >= 1 else format_duration(limit_s)
    return BenchmarkRow(description, format_duration(time_s), f"under {limit}", time_s < limit_s)
