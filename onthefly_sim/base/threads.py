"""Spreads work over the cores, in order and in bounded memory."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from onthefly_sim.base.cores import usable_cores

Job = TypeVar("Job")
Result = TypeVar("Result")

# Each job of a bank may hold minutes of decoded audio.
MOST_BANK_THREADS = 16


class Threads:
    """Not processes, because decoding releases the GIL and threads need no `__main__` guard."""

    def __init__(self, count: int | None = None) -> None:
        self._count = count or usable_cores()
        self._pool = ThreadPoolExecutor(self._count)

    def __enter__(self) -> Threads:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def map(
        self, work: Callable[[Any], Any], items: Iterable[Any], needed: Callable[[Any], Any] = lambda _: True
    ) -> Iterator[Any]:
        """`work(item)` for each item, a few per thread ahead. Items that need no work pass through."""
        pending: deque[Any] = deque()
        for item in items:
            if needed(item):
                item = self._pool.submit(work, item) if self._count > 1 else work(item)
            pending.append(item)
            if len(pending) > self._count + 1:
                yield _result(pending.popleft())
        while pending:
            yield _result(pending.popleft())


def _result(item: Any) -> Any:
    return item.result() if isinstance(item, Future) else item


def map_on_threads(
    work: Callable[[Job], Result], jobs: Sequence[Job], title: str | None = None
) -> Iterator[Result]:
    """The parts of a bank, in order. A `title` adds a progress bar."""
    with Threads(min(usable_cores(), MOST_BANK_THREADS)) as threads:
        results: Iterable[Result] = threads.map(work, jobs)
        if title:
            from tqdm import tqdm

            results = tqdm(results, desc=title, total=len(jobs), delay=1, leave=False)
        yield from results
