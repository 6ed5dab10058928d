"""Runs many independent jobs, so that the answer depends on the seed and never on `n_jobs`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from stepsel.arguments import job_count
from stepsel.arrays import Ints
from stepsel.design.sample import Sample
from stepsel.progress import progress_bar
from stepsel.sources.clusters import units
from stepsel.threads import one_blas_thread

T = TypeVar("T")


def generator(seed: int, job: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64([seed, job]))


def draw(sample: Sample, seed: int, job: int) -> Ints:
    """The rows, or the clusters, of one bootstrap resample."""
    _, size = units(sample)
    return generator(seed, job).integers(size, size=size)


def repeat(
    work: Callable[[int], T], count: int, *, batch: int = 1, title: str, unit: str, n_jobs: int, progress: bool
) -> list[T]:
    """Call `work` on each job's number. A process is handed `batch` jobs at a time."""
    each = partial(_each, work)
    return repeat_in_batches(each, count, batch=batch, title=title, unit=unit, n_jobs=n_jobs, progress=progress)


def repeat_in_batches(
    work: Callable[[range], Sequence[T]], count: int, *, batch: int, title: str, unit: str, n_jobs: int, progress: bool
) -> list[T]:
    """Call `work` on batches of job numbers, and join what it returns."""
    from joblib import Parallel, delayed

    batches = [range(start, min(start + batch, count)) for start in range(0, count, batch)]
    outcomes: list[T] = []
    with progress_bar(count, title, unit, show=progress) as bar:
        running = Parallel(job_count(n_jobs), return_as="generator")(delayed(_alone)(work, jobs) for jobs in batches)
        for outcome, jobs in zip(running, batches, strict=True):
            outcomes += outcome
            bar.update(len(jobs))
    return outcomes


def _each(work: Callable[[int], T], jobs: range) -> list[T]:
    return [work(job) for job in jobs]


def _alone(work: Callable[[range], Any], jobs: range) -> Any:
    with one_blas_thread():
        return work(jobs)
