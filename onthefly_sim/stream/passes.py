"""Counts the passes over a dataset that a plain DataLoader has copied into its workers.

A worker's copy dies with it, and persistent workers never see the original change, so the count
and the pinned epoch live in a small locked file that all copies share.
"""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.context import get_spawning_popen
from pathlib import Path
from typing import Any

# A pass whose workers have not all arrived is remembered among this many.
OPEN_PASSES = 32


class Passes:
    """Gives each pass the next epoch, and each worker of one pass the same."""

    def __init__(self, state: dict[str, Any] | None = None) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="onthefly_sim-"))
        weakref.finalize(self, _remove, self._folder, os.getpid())
        self._write(state or {"pinned": None, "next": {}, "open": []})

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A copy for a new process shares the count; any other copy goes its own way from here.
        return super().__reduce_ex__(protocol) if get_spawning_popen() else (Passes, (self._read(),))

    @property
    def pinned(self) -> int | None:
        return self._read()["pinned"]

    def pin(self, epoch: int | None) -> None:
        with self._changing() as state:
            if epoch is None and state["pinned"] is not None:
                state["first"] = max(state.get("first", 0), state["pinned"] + 1)
            state["pinned"] = epoch

    def join(self, rank: int, token: int, worker: int, workers: int) -> int:
        """The epoch of the pass that this worker is starting. The workers of a pass share a `token`."""
        with self._changing() as state:
            for opened in state["open"]:
                if opened["key"] == [rank, token, workers] and worker not in opened["arrived"]:
                    break
            else:
                epoch = state["pinned"]
                if epoch is None:
                    epoch = max(state["next"].get(str(rank), 0), state.get("first", 0))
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
        from filelock import FileLock

        with FileLock(self._folder / "lock"):
            state = self._read()
            yield state
            self._write(state)

    def _read(self) -> dict[str, Any]:
        return json.loads((self._folder / "passes.json").read_bytes())

    def _write(self, state: dict[str, Any]) -> None:
        draft = self._folder / "draft.json"
        draft.write_text(json.dumps(state))
        draft.replace(self._folder / "passes.json")


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
