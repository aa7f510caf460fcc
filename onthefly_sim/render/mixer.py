"""The device's half of collate: a packed batch becomes audio, with no randomness, I/O or host sync."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import torch

from onthefly_sim.render.effects import apply_effects
from onthefly_sim.render.pack import Packed

HIGHEST_PEAK = 0.99


def mix(
    packed: Packed,
    sources: Mapping[str, torch.Tensor],
    device: torch.device,
    onto: Mapping[str, torch.Tensor] | None = None,
) -> dict[str, torch.Tensor]:
    """float32 signals by name. `onto` gives flat zeroed tensors to fill."""
    onto, (batch, _, samples) = onto or {}, packed.shape
    sources = {**sources, **{name: cache.samples(device) for name, cache in packed.caches.items()}}
    with torch.autocast("cuda" if device.type == "cuda" else "cpu", enabled=False), torch.no_grad():
        signals = packed.speech.add(sources["speech"], onto)
        if packed.outputs.stems:
            _sum_stems(packed, sources, signals, onto)
        else:
            _add_background(packed, sources, signals["audio"], signals["audio"])
        _limit_peak(signals["audio"], signals.values(), batch)
        if packed.effects:
            _effects_on_mix(packed, signals)
            _limit_peak(signals["audio"], signals.values(), batch)
        for effect in packed.codec:
            effect.apply(signals["audio"].view(packed.shape), packed.sample_rate)
        if packed.enrollment:
            cleared = {"stems": onto["enrollment"]} if onto else {}
            signals["enrollment"] = clips = packed.enrollment.add(sources["speech"], cleared)["stems"]
            _limit_peak(clips, [clips], batch * packed.outputs.shapes(batch, samples)["enrollment"][1])
    return {name: signals[name].view(shape) for name, shape in packed.outputs.shapes(batch, samples).items()}


def _sum_stems(
    packed: Packed,
    sources: Mapping[str, torch.Tensor],
    signals: dict[str, torch.Tensor],
    onto: Mapping[str, torch.Tensor],
) -> None:
    """Complete `signals`, which has the stems, and as `noise` any sounds that are no speech."""
    first, *others = signals["stems"].view(packed.shape[0], packed.outputs.width, -1).unbind(1)
    rows = (
        onto["audio"].view_as(first).copy_(first)
        if onto
        else first.clone(memory_format=torch.contiguous_format)
    )
    for stem in others:
        rows += stem
    signals["audio"] = audio = heard = rows.view(-1)
    if "noise" in signals:
        heard = audio + signals["noise"]
    else:
        signals["noise"] = onto["noise"] if onto else torch.zeros_like(audio)
    _add_background(packed, sources, heard, signals["noise"])
    audio += signals["noise"]


def _add_background(
    packed: Packed, sources: Mapping[str, torch.Tensor], speech: torch.Tensor, onto: torch.Tensor
) -> None:
    """Add the noise, at its SNR against `speech`, and then the noise floor."""
    loudest_floor = None
    if packed.noise:
        loudest_floor = packed.noise.add(sources["noise"], speech.view(packed.shape), onto.view(packed.shape))
    if packed.noise_floor:
        packed.noise_floor.add(loudest_floor, onto)


def _effects_on_mix(packed: Packed, signals: Mapping[str, torch.Tensor]) -> None:
    """Whatever the stems cannot follow, such as distortion, ends up in `noise`."""
    batch, channels, samples = packed.shape
    shaped = {name: signal.view(batch, -1, channels, samples) for name, signal in signals.items()}
    parts = [shaped[name] for name in ("stems", "anechoic") if name in shaped]
    apply_effects(packed.effects, shaped["audio"][:, 0], packed.sample_rate, packed.lengths, parts)
    if "noise" in shaped:
        torch.sub(shaped["audio"], shaped["stems"].sum(1, keepdim=True), out=shaped["noise"])


def _limit_peak(audio: torch.Tensor, signals: Iterable[torch.Tensor], rows: int) -> None:
    """One gain for each row, in all of `signals`, that keeps `audio` from clipping."""
    audio = audio.view(rows, -1)
    gain = (HIGHEST_PEAK / torch.maximum(audio.amax(1), -audio.amin(1)).clamp_(min=1e-3)).clamp_(max=1)
    # Only the CPU can look at the gains for free.
    if not audio.is_cpu or gain.min() < 1:
        for signal in signals:
            signal.view(rows, -1).mul_(gain[:, None])
