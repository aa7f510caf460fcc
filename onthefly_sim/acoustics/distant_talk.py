"""Speech as it comes from the far end of a hall or through a door, which nobody would label."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from scipy.signal import resample_poly

from onthefly_sim.acoustics.generated.parts import reverberated, shaped
from onthefly_sim.acoustics.noise_set import NoiseClip, write_clips
from onthefly_sim.io.ragged import write_index

_LONGEST_SECONDS = 6


def build_distant_talk(
    folder: Path, utterances: Iterable[tuple[int, np.ndarray, int]], sample_rate: int, fingerprint: str
) -> None:
    """Fill `folder` with a clip for each (speaker, int16 samples, their sample rate)."""
    rng, speakers = np.random.default_rng(0), []

    def clip(speaker: int, samples: np.ndarray, rate: int) -> NoiseClip:
        speakers.append(speaker)
        first = rng.integers(max(len(samples) - _LONGEST_SECONDS * rate, 0) + 1)
        audio = samples[first : first + _LONGEST_SECONDS * rate] + rng.random(1)
        audio = np.pad(resample_poly(audio, sample_rate, rate), (0, sample_rate // 4))
        audio = reverberated(rng, audio, sample_rate, rng.uniform(0.4, 1.2), rng.uniform(-15, -3))
        corner, db_per_octave = 400 * 2 ** rng.uniform(0, 3), rng.uniform(-14, -5)
        hertz, decibels = np.array([20, 80, corner, 64 * corner]), np.array([-60, 0, 0, 6 * db_per_octave])
        return NoiseClip.from_audio(shaped(audio, sample_rate, hertz, decibels), sample_rate)

    index = write_clips(folder, (clip(*utterance) for utterance in utterances), sample_rate)
    write_index(folder, fingerprint=fingerprint, speaker=speakers, **index)
