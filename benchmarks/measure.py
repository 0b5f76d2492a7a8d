"""Timing one contender, in the process that it has to itself."""

import contextlib
import multiprocessing
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

_REPEAT_UNDER_SECONDS = 3


class Measured(NamedTuple):
    """An answer, the best of up to three times, and the memory taken beyond the inputs."""

    answer: Any
    seconds: float
    megabytes: float


def in_own_process(task, *arguments):
    """Return what a task does in a new process, whose peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_unpack_and_run, cloudpickle.dumps(partial(task, *arguments))).result()


def _unpack_and_run(packed):
    return cloudpickle.loads(packed)()


def measure(job, contender: str) -> Measured | None:
    """Run one contender warm; None if its package is not installed."""
    warnings.simplefilter("ignore")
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
    return Measured(answer, min(seconds), max(peak_memory() - before, 0))


def _reset_peak_memory() -> float:
    if (control := Path("/proc/self/clear_refs")).exists():
        with contextlib.suppress(OSError):
            control.write_text("5")
    return peak_memory()


def peak_memory() -> float:
    """Return the megabytes that this process has held at most."""
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 2**10
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
