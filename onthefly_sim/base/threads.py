"""Spreads work over the cores, in order and in bounded memory."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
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
        self,
        work: Callable[[Any], Any],
        items: Iterable[Any],
        batch: int = 1,
        needed: Callable[[Any], Any] = lambda _: True,
    ) -> Iterator[Any]:
        """`work(item)` for each item, a few per thread ahead. Items that need no work pass through."""

        def work_on(group: list[Any]) -> list[Any]:
            return [work(item) if needed(item) else item for item in group]

        pending: deque[Future[list[Any]] | list[Any]] = deque()
        remaining = iter(items)
        while (group := list(islice(remaining, batch))) or pending:
            if group:
                spread = self._count > 1 and any(map(needed, group))
                pending.append(self._pool.submit(work_on, group) if spread else work_on(group))
            if not group or len(pending) > self._count + 1:
                first = pending.popleft()
                yield from first.result() if isinstance(first, Future) else first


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
