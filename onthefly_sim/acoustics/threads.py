"""Builds a bank's parts on all cores."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_MAX_THREADS = 16


def map_on_threads(work: Callable[[Job], Result], jobs: Sequence[Job], title: str) -> Iterator[Result]:
    """The results in order, with a progress bar, and never more than a few of them in memory.

    Threads, unlike processes, also start from a daemon or from a script with no `__main__` guard.
    """
    from tqdm import tqdm

    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for done in tqdm(range(len(jobs)), desc=title, delay=0.5, leave=False):
            pending.extend(pool.submit(work, job) for job in jobs[done + len(pending) : done + 2 * threads])
            yield pending.popleft().result()
