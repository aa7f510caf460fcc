"""The mixer as a dataset uses it: its outputs, what stays on the device, and the two ways to a batch."""

from __future__ import annotations

import pickle
from collections.abc import Sequence

import torch

from onthefly_sim.config.config import Config
from onthefly_sim.effects import Effect
from onthefly_sim.io.audio_buffer import AudioBuffer, MappedBuffer
from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.render.backends.device import DEVICE
from onthefly_sim.render.device_cache import DeviceCache
from onthefly_sim.render.effects import check_effect
from onthefly_sim.render.on_cpu import mix_on_cpu
from onthefly_sim.render.outputs import Outputs
from onthefly_sim.render.pack import Packed, pack

# Noise is half of what a batch sends. This much, all generated kinds included, takes less room than mixing.
RESIDENT_NOISE_BYTES = 2**29


class Renderer:
    """Tries the configs' effects when it is built. With `resident`, all audio stays on the device.

    Attributes:
        needs_host: An effect cannot run on a device, so batches must come from `mix`.
    """

    def __init__(
        self,
        configs: Sequence[Config],
        outputs: Outputs,
        speech: Sequence[AudioBuffer],
        noise: Sequence[MappedBuffer],
        resident: bool,
    ) -> None:
        self.outputs = outputs
        for config in configs:
            for effect in config.effects.all:
                check_effect(
                    effect, config.sample_rate, outputs.channels if effect in config.effects.mix else 1
                )
        self.needs_host = any(_stays_on_host(effect) for config in configs for effect in config.effects.all)
        self._caches = {"speech": DeviceCache(speech)} if resident else {}
        if resident or sum(buffer.samples.nbytes for buffer in noise) <= RESIDENT_NOISE_BYTES:
            self._caches["noise"] = DeviceCache(noise)

    def mix(self, sessions: Sequence[SessionPlan]) -> dict[str, torch.Tensor]:
        """The signals by name, mixed on the CPU now."""
        return mix_on_cpu(sessions, self.outputs)

    def pack(self, sessions: Sequence[SessionPlan]) -> tuple[Packed, dict[str, torch.Tensor]]:
        """What `mixer.mix` needs on any device."""
        return pack(sessions, self.outputs, DEVICE, self._caches)


def _stays_on_host(effect: Effect) -> bool:
    """Also true of one that cannot travel with a packed batch, such as a class defined in a function."""
    try:
        pickle.dumps(effect)
    except (pickle.PicklingError, AttributeError, TypeError):
        return True
    return effect.on_host
