"""A store of made-up voices, for tests and hardware checks. It needs no audio library."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from onthefly_sim.io.audio_buffer import FULL_SCALE
from onthefly_sim.store.publish import claim, draft_of
from onthefly_sim.store.writer import StoredUtterance, StoreWriter

_SYLLABLES = ("ba", "de", "ki", "lo", "mu", "na", "po", "ri", "su", "te")
_CYCLE = 1024


def generate_store(
    path: str | os.PathLike[str],
    speakers: int = 8,
    seconds_per_speaker: float = 60,
    sample_rate: int = 16000,
    seed: int = 0,
) -> Path:
    """Write a store of harmonic bursts, timed like read words, with exact zeros between them."""
    path = Path(path).resolve()
    with claim(path), draft_of(path) as draft, StoreWriter(draft, sample_rate) as writer:
        for speaker in range(speakers):
            rng = np.random.default_rng([seed, speaker])
            pitch, left, count = rng.uniform(90, 240), seconds_per_speaker, 0
            while left > 0:
                frames = word_frames(rng, min(rng.uniform(6, 15), left))
                utterance = _speak(rng, f"speaker{speaker:02d}", pitch, frames, sample_rate)
                writer.begin_recording(f"{utterance.speaker}-{count:04d}")
                writer.add(utterance)
                left, count = left - len(utterance.samples) / sample_rate, count + 1
        writer.finish()
    return path


def word_frames(rng: np.random.Generator, seconds: float) -> np.ndarray:
    """int [words, 2]: starts and ends, in 10 ms frames, of about `seconds` of read speech."""
    count = max(1, round(seconds / 0.35))
    lengths = np.clip(rng.lognormal(np.log(26), 0.6, count), 3, 120).astype(int)
    pauses = np.clip(rng.lognormal(np.log(25), 0.9, count), 3, 150).astype(int) * (rng.random(count) < 0.1)
    pauses[0] = rng.integers(15, 50)
    ends = np.cumsum(pauses + lengths)
    return np.stack([ends - lengths, ends], axis=1)


def _speak(
    rng: np.random.Generator, speaker: str, pitch: float, frames: np.ndarray, rate: int
) -> StoredUtterance:
    words = frames * rate // 100
    audio = np.zeros(words[-1, 1] + rate // 4)
    harmonics = np.arange(1, int(min(3400, 0.4 * rate) / (1.15 * pitch)) + 1)
    phases = np.outer(harmonics, np.arange(_CYCLE) / _CYCLE) + rng.random((len(harmonics), 1))
    cycle = (np.sin(2 * np.pi * phases) / harmonics[:, None]).sum(axis=0)
    loudness = rng.uniform(0.04, 0.1)
    for start, end in words:
        time = np.arange(end - start) / rate
        envelope = np.minimum(1, (np.minimum(time, time[::-1]) + 0.001) / 0.01)
        position = (time * pitch * rng.uniform(0.9, 1.15) * _CYCLE).astype(int) % _CYCLE
        audio[start:end] = cycle[position] * envelope * loudness * rng.uniform(0.6, 1.4)
    samples = np.rint(audio * FULL_SCALE).astype(np.int16)
    level = np.sqrt(np.square(samples / FULL_SCALE).sum() / np.diff(words).sum())
    text = [_SYLLABLES[a] + _SYLLABLES[b] for a, b in rng.integers(len(_SYLLABLES), size=(len(words), 2))]
    return StoredUtterance(speaker, samples, words, text, level)
