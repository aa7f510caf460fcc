"""Opens the bank of noise that a `Noise` describes, decoding or generating it the first time."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from onthefly_sim.acoustics.noise_bank import NoiseBank, NoiseDraw
from onthefly_sim.acoustics.noise_set import NoiseClip, NoiseSet, write_clips
from onthefly_sim.acoustics.noise_settings import (
    CORPUS,
    GENERATED,
    GENERATORS,
    Events,
    Layer,
    Noise,
    source_weights,
)
from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.threads import map_on_threads
from onthefly_sim.io.audio_sources import AudioSource
from onthefly_sim.io.cache import cached_folder, digest
from onthefly_sim.io.ragged import write_index

__all__ = ["Events", "Layer", "Noise", "NoiseBank", "NoiseDraw", "open_noise", "open_noise_set"]

_VERSION = 2
"""Raise it when the same source gives another buffer, so that old buffers are not reused."""


def open_noise(
    noise: Noise, sample_rate: int, distant_talk: Callable[[], NoiseSet] | None = None
) -> NoiseBank:
    """The bank for sessions at `sample_rate`. `distant_talk` opens what the source "corpus" stands for."""
    background = source_weights(noise.source)
    events = source_weights(noise.events.source or noise.source) if noise.events else {}
    layers = [source_weights(layer.source or noise.source) for layer in (noise.layers or {}).values()]
    if CORPUS in background | events or (not distant_talk and any(CORPUS in layer for layer in layers)):
        raise ConfigError(
            f"noise: the source {CORPUS!r} works in a dataset's `noise.layers` only; move it there"
        )
    sources = list(dict.fromkeys(source for weights in (background, events, *layers) for source in weights))

    def weights(of: dict[str, float]) -> tuple[float, ...]:
        return tuple(of.get(source, 0.0) for source in sources)

    noise_sets = tuple(
        distant_talk()
        if distant_talk and source == CORPUS
        else open_noise_set(source, sample_rate, "noise.source")
        for source in sources
    )
    return NoiseBank(noise, noise_sets, weights(background), weights(events), tuple(map(weights, layers)))


def open_noise_set(source: str, sample_rate: int, setting: str) -> NoiseSet:
    """The clips of a folder, file, manifest or generator. Errors name `setting`."""
    if source in GENERATORS:
        return _generated(source, sample_rate)
    audio = AudioSource.find(source, setting)

    def build(folder: Path) -> None:
        from onthefly_sim.acoustics.recorded_noise import build_recorded

        build_recorded(folder, audio, sample_rate)

    return NoiseSet(cached_folder("noise", [_VERSION, sample_rate, audio.stamps()], build))


def _generated(source: str, sample_rate: int) -> NoiseSet:
    description = [_VERSION, sample_rate, source]

    def build(folder: Path) -> None:
        module = import_module(f"onthefly_sim.acoustics.generated.{GENERATORS[source]}")
        clips = map_on_threads(
            lambda number: NoiseClip.from_audio(module.generate(number, sample_rate), sample_rate),
            range(module.COUNT),
        )
        write_index(folder, fingerprint=digest(description), **write_clips(folder, clips, sample_rate))

    return NoiseSet(cached_folder("noise", description, build), loops=source == GENERATED)
