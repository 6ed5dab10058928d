"""Runs a search's pieces: on several threads, against the clock, with a progress bar, and open to Ctrl-C."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from stepsel.arrays import Floats
from stepsel.progress import PATIENCE, progress_bar
from stepsel.search.exact.shortlist import NODES, STOP


class Runner:
    def __init__(self, signals: Floats, *, time_limit: float | None, n_jobs: int, progress: bool) -> None:
        self._signals = signals
        self._time_limit = time_limit
        self._progress = progress
        self.threads = n_jobs if n_jobs > 0 else max(1, (os.cpu_count() or 1) + 1 + n_jobs)
        self._started = time.monotonic()
        self._bar: Any = None

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def discount(self, seconds: float) -> None:
        """Compiling is not searching."""
        self._started += seconds

    def should_stop(self) -> bool:
        """Also moves the clock and the bar on."""
        elapsed = time.monotonic() - self._started
        if self._time_limit is not None and elapsed > self._time_limit:
            self._signals[STOP] = 1
        if self._progress and elapsed > PATIENCE:
            if self._bar is None:
                self._bar = progress_bar(None, "Searching", "models", delay=0, done=int(self._signals[NODES]))
            self._bar.update(int(self._signals[NODES]) - self._bar.n)
        return bool(self._signals[STOP])

    def run(self, jobs: Sequence[Callable[[], None]]) -> None:
        """Kernels run off the main thread, which stays free to hear Ctrl-C."""
        # A thread that set to work at once would hold up the start of the others.
        all_started = threading.Event()

        def when_all_started(job: Callable[[], None]) -> None:
            all_started.wait()
            job()

        with ThreadPoolExecutor(len(jobs)) as pool:
            try:
                futures = [pool.submit(when_all_started, job) for job in jobs]
                all_started.set()
                while wait(futures, timeout=0.02).not_done:
                    self.should_stop()
            except BaseException:
                self._signals[STOP] = 1
                all_started.set()
                raise
        for future in futures:
            future.result()
