"""Which of several training processes this is, and how a worker ends with its parent."""

import multiprocessing
import os
import sys
import threading
from functools import cache
from typing import NamedTuple


class Rank(NamedTuple):
    number: int = 0
    world_size: int = 1


def current_rank(inherited: Rank | None = None) -> Rank:
    """From the process group; else as `inherited` from a worker's parent; else from torchrun's variables."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return Rank(distributed.get_rank(), distributed.get_world_size())
    if inherited is not None:
        return inherited
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return Rank(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
    return Rank()


def exit_with_parent() -> None:
    """Make this worker end when its parent is killed. It could otherwise wait on a full queue for ever."""
    _watch_parent(os.getpid())


@cache
def _watch_parent(pid: int) -> None:
    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
