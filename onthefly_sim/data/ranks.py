"""Which of several training processes this is."""

import os
from typing import NamedTuple

import torch.distributed


class Rank(NamedTuple):
    number: int
    world_size: int


def current_rank(inherited: Rank | None = None) -> Rank:
    """From the process group; else as `inherited` from a worker's parent; else from torchrun's variables."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return Rank(torch.distributed.get_rank(), torch.distributed.get_world_size())
    if inherited is not None:
        return inherited
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return Rank(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
    return Rank(0, 1)
