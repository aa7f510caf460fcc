"""Builds a bank's parts on all cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_MAX_THREADS = 16


def map_on_threads(
    work: Callable[[Job], Result], jobs: Sequence[Job], title: str | None = None
) -> Iterator[Result]:
    """The results in order, never more than a few of them in memory. A `title` adds a progress bar.

    Threads, unlike processes, also start from a daemon or from a script with no `__main__` guard.
    """
    steps: Iterable[int] = range(len(jobs))
    if title:
        from tqdm import tqdm

        steps = tqdm(steps, desc=title, delay=1, leave=False)
    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for done in steps:
            pending.extend(pool.submit(work, job) for job in jobs[done + len(pending) : done + 2 * threads])
            yield pending.popleft().result()
