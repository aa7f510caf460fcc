"""The interface of effects. Planning does not load torch, so effects import it where they use it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.named import Named

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Effect(Named):
    """A change to each speaker or to the mix. Subclass this, and write `draw` and `apply`.

    A subclass that is a frozen dataclass has its fields checked, saved and loaded with the config.

    Attributes:
        prob: The share of signals that get the effect.
        on_host: True for an effect that needs the CPU. Batches are then mixed in the workers, and `apply`
            gets one signal at a time, with the global generators of Python, numpy and torch seeded for it.
    """

    name_key = "effect"
    on_host: ClassVar[bool] = False

    prob: float = field(default=1.0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("prob", 0, 1)
        if type(self).prob != self.__dataclass_fields__["prob"].default:
            raise ConfigError(f"prob: as a plain class attribute it has no effect; use {self.name}(prob=...)")

    def draw(self, rng: np.random.Generator) -> Sequence[float] | np.ndarray:
        """The random numbers for one signal, as many each time, using no randomness but `rng`."""
        return []

    def apply(self, audio: Tensor, drawn: Tensor, sample_rate: int) -> Tensor:
        """float32 `audio` [n, channels, samples] with the effect, in the same shape and with no delay.

        `drawn` is float32 [n, numbers] on the same device. `audio` may be changed in place.
        """
        raise NotImplementedError(f"{type(self).__name__} needs an apply(audio, drawn, sample_rate) method")


@lru_cache(maxsize=256)
def constant(make: Callable[..., np.ndarray], device: Any, *arguments: Any) -> Tensor:
    """`make(*arguments)` as a float32 tensor that stays on `device`."""
    import torch

    return torch.from_numpy(make(*arguments).astype(np.float32)).to(
        device, non_blocking=device.type == "cuda"
    )
