"""Opens the bank of noise that a `Noise` describes, decoding or generating it the first time."""

from pathlib import Path

from onthefly_sim.acoustics.noise_bank import NoiseBank, NoiseDraw
from onthefly_sim.acoustics.noise_set import NoiseSet
from onthefly_sim.acoustics.noise_settings import GENERATED, Events, Noise, source_weights
from onthefly_sim.io.audio_sources import AudioSource
from onthefly_sim.io.cache import cached_folder, digest

__all__ = ["Events", "Noise", "NoiseBank", "NoiseDraw", "open_noise"]

_VERSION = 2
"""Raise it when the same source gives another buffer, so that old buffers are not reused."""


def open_noise(noise: Noise, sample_rate: int) -> NoiseBank:
    """The bank for sessions at `sample_rate`."""
    background = source_weights(noise.source)
    events = source_weights(noise.events.source or noise.source) if noise.events else {}
    sources = list(background | events)
    return NoiseBank(
        noise,
        tuple(
            _generated_noise_set(sample_rate)
            if source == GENERATED
            else _recorded_noise_set(source, sample_rate)
            for source in sources
        ),
        tuple(background.get(source, 0.0) for source in sources),
        tuple(events.get(source, 0.0) for source in sources),
    )


def _recorded_noise_set(path: str, sample_rate: int) -> NoiseSet:
    source = AudioSource.find(path, "noise.source")

    def build(folder: Path) -> None:
        from onthefly_sim.acoustics.recorded_noise import build_recorded

        build_recorded(folder, source, sample_rate)

    return NoiseSet(cached_folder("noise", [_VERSION, sample_rate, source.stamps()], build))


def _generated_noise_set(sample_rate: int) -> NoiseSet:
    description = [_VERSION, sample_rate, GENERATED]

    def build(folder: Path) -> None:
        from onthefly_sim.acoustics.generated_noise import build_generated

        build_generated(folder, sample_rate, fingerprint=digest(description))

    return NoiseSet(cached_folder("noise", description, build), loops=True)
