"""The device's half of collate: a packed batch becomes audio, with no randomness, I/O or host sync."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice

import numpy as np
import torch

from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.render.codec import apply_mulaw
from onthefly_sim.render.memory import empty
from onthefly_sim.render.noises import ENERGY_BLOCK, Noises
from onthefly_sim.render.pack import Outputs, Packed, pack

HIGHEST_PEAK = 0.99
FLOOR_UNDER_NOISE = 10 ** (-15 / 10)
# On the CPU, short sessions share their calls up to this many samples, which the cache still holds.
GROUP_SAMPLES = 2**20
PACKED_AHEAD = 8


def shapes(outputs: Outputs, batch: int, samples: int) -> dict[str, tuple[int, ...]]:
    """The signals of a batch. The channel axis exists only for arrays."""
    signal = (samples,) if outputs.channels == 1 else (outputs.channels, samples)
    found = {"audio": (batch, *signal)}
    if outputs.stems:
        found |= {"stems": (batch, outputs.width, *signal), "noise": (batch, *signal)}
    if outputs.anechoic:
        found["anechoic"] = (batch, outputs.width, *signal)
    return found


def mix(
    packed: Packed, sources: Mapping[str, torch.Tensor], onto: Mapping[str, torch.Tensor] | None = None
) -> dict[str, torch.Tensor]:
    """float32 signals by name, on the device of `sources`. `onto` gives flat zeroed tensors to fill."""
    onto, source = onto or {}, sources["speech"]
    batch, _, samples = packed.shape
    signals = {}
    with torch.autocast("cuda" if source.is_cuda else "cpu", enabled=False), torch.no_grad():
        voices = packed.resampling.apply(source) if packed.resampling else source
        if packed.anechoic:
            signals["anechoic"] = packed.anechoic.add(voices, onto.get("anechoic"))
        if packed.outputs.stems:
            signals["stems"] = packed.speech.add(voices, onto.get("stems"))
            first, *others = signals["stems"].view(batch, packed.outputs.width, -1).unbind(1)
            rows = (
                onto["audio"].view(batch, -1).copy_(first)
                if onto
                else first.clone(memory_format=torch.contiguous_format)
            )
            for stem in others:
                rows += stem
            audio = rows.view(-1)
            noise = onto["noise"] if onto else torch.zeros_like(audio)
            signals["noise"] = noise
            _add_background(packed, sources, audio, noise)
            audio += noise
        else:
            audio = packed.speech.add(voices, onto.get("audio"))
            _add_background(packed, sources, audio, audio)
        signals["audio"] = audio
        _limit_peak(signals, batch)
        if packed.is_mulaw is not None:
            apply_mulaw(audio.view(batch, -1), packed.is_mulaw)
    return {name: signals[name].view(shape) for name, shape in shapes(packed.outputs, batch, samples).items()}


def _add_background(
    packed: Packed, sources: Mapping[str, torch.Tensor], speech: torch.Tensor, onto: torch.Tensor
) -> None:
    """Add the noise, at its SNR against `speech`, and then the floor."""
    loudest_floor = None
    if noises := packed.noises:
        noise = noises.route.add(sources["noise"]).view(packed.shape)
        power = _noise_power(noises, speech.view(packed.shape))
        found = _block_energies(noise).sum(1) / noises.samples
        onto.view(packed.shape).addcmul_(noise, (power / found.clamp_(min=1e-20)).sqrt_()[:, None, None])
        loudest_floor = torch.where(noises.noise_to_speech > 0, power * FLOOR_UNDER_NOISE, 1.0)
    if packed.floors:
        packed.floors.add(loudest_floor, onto)


def _noise_power(noises: Noises, speech: torch.Tensor) -> torch.Tensor:
    speech_power = (_block_energies(speech) * noises.activity).sum(1) + noises.assumed_power
    return speech_power * noises.noise_to_speech


def _block_energies(signal: torch.Tensor) -> torch.Tensor:
    """float32 [batch, blocks] from [batch, channels, samples]. The last block is the rest, if any."""
    whole = signal.shape[2] // ENERGY_BLOCK * ENERGY_BLOCK
    parts = signal[..., :whole].unflatten(2, (-1, ENERGY_BLOCK)), signal[..., None, whole:]
    return torch.cat([torch.linalg.vector_norm(part, dim=3) for part in parts], dim=2).square_().sum(1)


def _limit_peak(signals: Mapping[str, torch.Tensor], batch: int) -> None:
    """One gain per session, for all of its signals, that keeps the mix from clipping."""
    audio = signals["audio"].view(batch, -1)
    gain = (HIGHEST_PEAK / torch.maximum(audio.amax(1), -audio.amin(1)).clamp_(min=1e-3)).clamp_(max=1)
    # Only the CPU can look at the gains for free.
    if audio.device.type != "cpu" or gain.min() < 1:
        for signal in signals.values():
            signal.view(batch, -1).mul_(gain[:, None])


def mix_on_cpu(sessions: Sequence[SessionPlan], outputs: Outputs) -> dict[str, torch.Tensor]:
    """Pack and mix a few sessions at a time. A session's samples do not depend on the rest of its batch."""
    samples = max(session.length for session in sessions)
    signals = {name: empty(shape) for name, shape in shapes(outputs, len(sessions), samples).items()}
    with _one_thread():
        for rows, (packed, sources) in _packed_groups(sessions, outputs):
            length = packed.shape[2]
            # Cleared only now, so that the rows are in the cache when they are mixed into.
            cleared = {name: signal[rows].zero_().view(-1) for name, signal in signals.items()}
            if length == samples:
                mix(packed, sources, cleared)
            else:
                for name, signal in mix(packed, sources).items():
                    signals[name][rows, ..., :length] = signal
    return signals


def _packed_groups(
    sessions: Sequence[SessionPlan], outputs: Outputs
) -> Iterator[tuple[slice, tuple[Packed, dict[str, torch.Tensor]]]]:
    """Several are packed in a row, because mixing one pushes the packer out of the cache."""
    groups = _groups(sessions)
    while some := list(islice(groups, PACKED_AHEAD)):
        yield from [
            (rows, pack(sessions[rows], outputs, sessions[rows.start].length, False, {})) for rows in some
        ]


def _groups(sessions: Sequence[SessionPlan]) -> Iterator[slice]:
    """Runs of sessions that can be mixed together without changing a bit of any."""
    first, length = 0, _shareable_length(sessions[0])
    for at, session in enumerate(sessions[1:], 1):
        following = _shareable_length(session)
        if not length or following != length or (at + 1 - first) * length > GROUP_SAMPLES:
            yield slice(first, at)
            first, length = at, following
    yield slice(first, len(sessions))


def _shareable_length(session: SessionPlan) -> int:
    """0 for a session with FFT filters, whose rounding would depend on its neighbours'."""
    return 0 if session.room or session.channel else session.length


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


def mix_session(session: SessionPlan, stems: bool = False, anechoic: bool = False) -> dict[str, np.ndarray]:
    """The signals that a batch holds for this session, by the names of its attributes."""
    outputs = Outputs(session.channels, max(len(session.speakers), 1), stems, anechoic)
    return {name: signal[0].numpy() for name, signal in mix_on_cpu([session], outputs).items()}
