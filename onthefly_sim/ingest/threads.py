"""Spreads work over the cores, in order and in bounded memory."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any


class Threads:
    """Not processes, because decoding releases the GIL and threads need no `__main__` guard."""

    def __init__(self, count: int | None = None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._count = count or cores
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
