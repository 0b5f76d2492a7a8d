"""Timing one contender, in the process that it has to itself."""

import contextlib
import resource
import sys
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.speed import JOBS

_REPEAT_UNDER_SECONDS = 3


class Measured(NamedTuple):
    """An answer, the best of up to three times, and the memory taken beyond the inputs."""

    answer: Any
    seconds: float
    megabytes: float


def measure(job_name: str, contender: str) -> Measured | None:
    """Run one contender warm; None if its package is not installed."""
    warnings.simplefilter("ignore")
    job = JOBS[job_name]
    inputs, run = job.prepare(), job.contenders[contender]
    try:
        run(job.warm_up(inputs))
    except ImportError:
        return None
    before, seconds = _reset_peak_memory(), []
    while len(seconds) < 3 and sum(seconds) < _REPEAT_UNDER_SECONDS:
        started = time.perf_counter()
        answer = run(inputs)
        seconds.append(time.perf_counter() - started)
    return Measured(answer, min(seconds), max(_peak_memory() - before, 0))


def _reset_peak_memory() -> float:
    if (control := Path("/proc/self/clear_refs")).exists():
        with contextlib.suppress(OSError):
            control.write_text("5")
    return _peak_memory()


def _peak_memory() -> float:
    """Return the megabytes that this process has held at most."""
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 2**10
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
