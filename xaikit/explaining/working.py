"""The conditions that long work on a problem runs under."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from xaikit.parallel.session import workers
from xaikit.problem.problem import Problem
from xaikit.threads import blas_threads


@contextmanager
def working_on(problem: Problem, n_jobs: int | None, scheduler: Any) -> Iterator[None]:
    """Use these workers, and keep the cores for the hot loops unless the model needs them."""
    with workers(n_jobs, scheduler), blas_threads(1 if problem.engine.black_box is None else None):
        yield
