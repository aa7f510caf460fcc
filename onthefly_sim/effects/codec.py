"""Real lossy codecs, through libsndfile."""

from __future__ import annotations

import io
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import Range
from onthefly_sim.effects.effect import Effect

if TYPE_CHECKING:
    from torch import Tensor

# The container, libsndfile's name, and the sample rates that each takes.
CODECS = {
    "opus": ("OGG", "OPUS", (8000, 12000, 16000, 24000, 48000)),
    "mp3": ("MP3", "MPEG_LAYER_III", (8000, 16000, 22050, 24000, 32000, 44100, 48000)),
    "vorbis": ("OGG", "VORBIS", (8000, 16000, 22050, 32000, 44100, 48000)),
    "gsm": ("WAV", "GSM610", (8000,)),
    "alaw": ("WAV", "ALAW", (8000,)),
}
# libsndfile's Vorbis encoder puts all that it is given at once on the stack.
WRITTEN_AT_ONCE = 2**15


@dataclass(frozen=True)
class Codec(Effect):
    """Encodes and decodes with one of `formats`. It runs on the host, and is far slower than the mixer.

    Attributes:
        compression: From 0, the highest bit rate, to 0.99. GSM and A-law have one rate.
    """

    name = "codec"
    on_host = True

    formats: tuple[Literal["opus", "mp3", "vorbis", "gsm", "alaw"], ...] = ("opus", "mp3", "gsm")
    compression: Range = (0.85, 0.99)

    def check(self) -> None:
        self.require("compression", 0, 0.99)
        if not self.formats:
            raise ConfigError(f"formats: none is given; name some of {', '.join(CODECS)}")

    def draw(self, rng: np.random.Generator) -> list[float]:
        return [float(rng.integers(len(self.formats))), rng.uniform(*self.compression)]

    def apply(self, audio: Tensor, drawn: Tensor, sample_rate: int) -> Tensor:
        for signal, (choice, compression) in zip(audio.numpy(), drawn.tolist(), strict=True):
            for channel in signal:
                channel[:] = _round_trip(channel, self.formats[int(choice)], compression, sample_rate)
        return audio


def _round_trip(samples: np.ndarray, codec: str, compression: float, sample_rate: int) -> np.ndarray:
    import soundfile
    import soxr

    container, subtype, rates = CODECS[codec]
    rate = next((rate for rate in rates if rate >= sample_rate), rates[-1])
    # Silence after the end, which codecs and resamplers may round off.
    sent = soxr.resample(np.pad(samples, (0, sample_rate // 10)), sample_rate, rate).clip(-1, 1)
    file = io.BytesIO()
    level: dict[str, Any] = {} if container == "WAV" else {"compression_level": compression}
    with soundfile.SoundFile(file, "w", rate, 1, subtype, format=container, **level) as encoder:
        for first in range(0, len(sent), WRITTEN_AT_ONCE):
            encoder.write(sent[first : first + WRITTEN_AT_ONCE])
    file.seek(0)
    return soxr.resample(soundfile.read(file, dtype="float32")[0], rate, sample_rate)[: len(samples)]
