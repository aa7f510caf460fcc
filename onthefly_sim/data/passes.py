"""Counts the passes over a dataset that a plain DataLoader has copied into its workers.

A worker's copy dies with it, and persistent workers never see the original change, so the count
and the pinned epoch live in a little shared memory.
"""

from __future__ import annotations

import json
import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.context import get_spawning_popen
from typing import Any, NamedTuple

# A pass whose workers have not all arrived is remembered among this many.
OPEN_PASSES = 16
STATE_BYTES = 2**15
LOCK_TIMEOUT_SECONDS = 60


class Wish(NamedTuple):
    """What the Trainer that iterates, if any, needs: a `pinned` epoch, or one from `least` on."""

    pinned: int | None = None
    least: int = 0


class Passes:
    """Gives each pass the next epoch, and each worker of one pass the same."""

    def __init__(self, state: dict[str, Any] | None = None) -> None:
        # A lock made for spawned processes also serves forked ones; the reverse is refused.
        shared: Any = multiprocessing.get_context("spawn").Array("c", STATE_BYTES)
        shared.value = json.dumps(state or {"pinned": None, "first": 0, "next": {}, "open": []}).encode()
        self._shared: Any = shared

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A copy for a new process shares the count; any other copy goes its own way from here.
        if get_spawning_popen():
            return super().__reduce_ex__(protocol)
        with self._changing() as state:
            return Passes, (state,)

    @property
    def pinned(self) -> int | None:
        with self._changing() as state:
            return state["pinned"]

    @property
    def first_free(self) -> int:
        """The epoch after those that were pinned and released."""
        with self._changing() as state:
            return state["first"]

    def pin(self, epoch: int | None) -> None:
        with self._changing() as state:
            if epoch is None and state["pinned"] is not None:
                state["first"] = max(state["first"], state["pinned"] + 1)
            state["pinned"] = epoch

    def join(self, rank: int, token: int, worker: int, workers: int, wish: Wish) -> int:
        """The epoch of the pass that this worker is starting. The workers of a pass share a `token`."""
        with self._changing() as state:
            for opened in state["open"]:
                if opened["key"] == [rank, token, workers] and worker not in opened["arrived"]:
                    break
            else:
                epoch = wish.pinned if state["pinned"] is None else state["pinned"]
                if epoch is None:
                    epoch = max(state["next"].get(str(rank), 0), state["first"], wish.least)
                    state["next"][str(rank)] = epoch + 1
                opened = {"key": [rank, token, workers], "epoch": epoch, "arrived": []}
                state["open"].append(opened)
            opened["arrived"].append(worker)
            state["open"] = [one for one in state["open"] if len(one["arrived"]) < one["key"][2]][
                -OPEN_PASSES:
            ]
            return int(opened["epoch"])

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Any]]:
        lock = self._shared.get_lock()
        if not lock.acquire(timeout=LOCK_TIMEOUT_SECONDS):
            raise RuntimeError("a worker was killed as it began a pass; make a new SessionDataset")
        try:
            state = json.loads(self._shared.value)
            yield state
            self._shared.value = json.dumps(state).encode()
        finally:
            lock.release()
