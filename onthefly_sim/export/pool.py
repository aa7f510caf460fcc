"""Runs a writer over many sessions in several processes, keeping their order."""

from __future__ import annotations

import signal
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from onthefly_sim.base.errors import DataError
from onthefly_sim.data.processes import exit_with_parent
from onthefly_sim.export.writer import Done, Writer

# Enough audio to hide the cost of handing a task over, and little enough to stop soon on Ctrl-C.
TASK_SECONDS, TASK_SESSIONS = 900, 32

_writer: Writer


def finish_all(
    writer: Writer, indices: Sequence[int], may_write: bool, jobs: int
) -> Generator[Done | None, None, None]:
    # The first session loads torch and the kernels once, where forked workers inherit them.
    yield (first := writer.finish(indices[0], may_write))
    rest = indices[1:]
    jobs = min(jobs, len(rest))
    if jobs <= 1:
        yield from (writer.finish(index, may_write) for index in rest)
        return
    size = int(max(1, min(TASK_SESSIONS, TASK_SECONDS / (first.duration if first else 1), len(rest) / jobs)))
    pool = ProcessPoolExecutor(jobs, initializer=_start_worker, initargs=(writer,))
    waiting: deque[Future[list[Done | None]]] = deque()
    try:
        for start in range(0, len(rest), size):
            waiting.append(pool.submit(_finish, rest[start : start + size], may_write))
            if len(waiting) > 2 * jobs:
                yield from waiting.popleft().result()
        for task in waiting:
            yield from task.result()
    except BrokenProcessPool:
        raise DataError(
            "an export process died, perhaps for lack of memory; run again with fewer jobs to go on"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(writer: Writer) -> None:
    global _writer
    _writer = writer
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    exit_with_parent()


def _finish(indices: Sequence[int], may_write: bool) -> list[Done | None]:
    return [_writer.finish(index, may_write) for index in indices]
