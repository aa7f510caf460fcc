"""Decides whether a device runs the Triton kernels or the slower torch calls that work anywhere."""

import warnings
from functools import lru_cache
from importlib import import_module
from types import ModuleType

import torch


@lru_cache
def kernels_for(device: torch.device) -> ModuleType | None:
    """`triton_kernels`, or None. Windows has no Triton, and slim images lack the C compiler it needs."""
    if device.type != "cuda":
        return None
    try:
        kernels = import_module("onthefly_sim.render.triton_kernels")
        kernels.launch_each(device)
    except Exception as error:
        warnings.warn(f"mixing on the GPU is slower, because Triton does not run: {error}", stacklevel=2)
        return None
    return kernels
