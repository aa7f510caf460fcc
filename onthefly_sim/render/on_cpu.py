"""Packs and mixes on the CPU, a few sessions at a time, so that the work stays in its cache."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import numpy as np
import torch

from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.plan.speech import CLIP_DOWN, up_factor
from onthefly_sim.render.backends.cpu import CPU
from onthefly_sim.render.memory import empty
from onthefly_sim.render.mixer import mix
from onthefly_sim.render.outputs import Outputs
from onthefly_sim.render.pack import Packed, pack

# Short sessions share their calls up to this many samples, over all channels. More would leave the cache.
GROUP_SAMPLES = 5 * 2**19
PACKED_AHEAD = 8


def mix_on_cpu(sessions: Sequence[SessionPlan], outputs: Outputs) -> dict[str, torch.Tensor]:
    """float32 signals by name. A session's samples do not depend on the rest of its batch."""
    samples, device = max(session.length for session in sessions), torch.device("cpu")
    signals = {name: empty(shape) for name, shape in outputs.shapes(len(sessions), samples).items()}
    with _one_thread():
        for rows, (packed, sources) in _packed_groups(sessions, outputs):
            # Cleared only now, so that the rows are in the cache when they are mixed into.
            cleared = {name: signal[rows].zero_().view(-1) for name, signal in signals.items()}
            if packed.shape[2] == samples:
                mix(packed, sources, device, cleared)
            else:
                for name, signal in mix(packed, sources, device).items():
                    signals[name][rows, ..., : signal.shape[-1]] = signal
    return signals


def mix_session(session: SessionPlan, stems: bool = False, anechoic: bool = False) -> dict[str, np.ndarray]:
    """The signals that a batch holds for this session, by the names of its attributes."""
    enrolled = session.enrollment
    enrollment = (max(len(enrolled.speakers), 1), enrolled.length) if enrolled else None
    outputs = Outputs(session.channels, max(len(session.speakers), 1), stems, anechoic, enrollment)
    return {name: signal[0].numpy() for name, signal in mix_on_cpu([session], outputs).items()}


def _packed_groups(
    sessions: Sequence[SessionPlan], outputs: Outputs
) -> Iterator[tuple[slice, tuple[Packed, dict[str, torch.Tensor]]]]:
    """Several are packed in a row, because mixing one pushes the packer out of the cache."""
    groups = _groups(sessions)
    while some := list(islice(groups, PACKED_AHEAD)):
        yield from [(rows, pack(sessions[rows], outputs, CPU, {})) for rows in some]


def _groups(sessions: Sequence[SessionPlan]) -> Iterator[slice]:
    """Runs of sessions that can be mixed together without changing a bit of any."""
    first, length = 0, _shareable_length(sessions[0])
    for at, session in enumerate(sessions[1:], 1):
        following = _shareable_length(session)
        if not length or following != length or (at + 1 - first) * length * session.channels > GROUP_SAMPLES:
            yield slice(first, at)
            first, length = at, following
    yield slice(first, len(sessions))


def _shareable_length(session: SessionPlan) -> int:
    """0 for a session whose rounding would depend on its neighbours', as that of matrix products does."""
    if session.effects.speaker or session.effects.mix or session.sounds or session.enrollment:
        return 0
    is_resampled = set(session.speech.clips[:, CLIP_DOWN].tolist()) - {up_factor(session.sample_rate)}
    return 0 if is_resampled else session.length


@contextmanager
def _one_thread() -> Iterator[None]:
    """Workers have one thread, and sums round differently with more."""
    threads = torch.get_num_threads()
    if threads > 1:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        if threads > 1:
            torch.set_num_threads(threads)
