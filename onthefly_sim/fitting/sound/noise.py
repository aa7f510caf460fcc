"""Cuts a folder of noise from the pauses of real recordings."""

from __future__ import annotations

import csv
import re
from pathlib import Path

import numpy as np
from scipy.signal import butter, sosfiltfilt

from onthefly_sim.base.errors import DataError
from onthefly_sim.fitting.sound.measures import CLEAR_OF_SPEECH, LOWEST_HZ, RATE, decibels
from onthefly_sim.fitting.sound.recordings import Block, find_speech
from onthefly_sim.io.audio_writer import write_audio

ORIGINS = "cut-from.tsv"
"""Lists the recording and the times that each file of the folder was cut from."""
MOST_FILES = 40
_LONGEST_FILE_SECONDS, _MOST_PAUSE_SECONDS, _LEAST_PAUSE_SECONDS = 119, 15, 1
# The VAD is the slowest step, so the files share this much of it.
_MOST_VAD_SECONDS = 280
_SHORTEST_PIECE, _FADE = RATE // 10, RATE // 100
_RMS = 0.03
_HIGH_PASS = butter(4, 0.9 * LOWEST_HZ, "highpass", fs=RATE, output="sos")


class NoiseWriter:
    """Writes a file for each block with enough pause, as long as a session so that it can fill one alone.

    Attributes:
        usual_db: For each file so far, the usual level of a few seconds of it against that of the whole.
            It is negative, since rare loud sounds hold much of the power.
    """

    def __init__(self, folder: Path, session_seconds: float) -> None:
        folder.mkdir()
        self.folder = folder
        self.usual_db: list[float] = []
        self._length = round(min(session_seconds + 1, _LONGEST_FILE_SECONDS) * RATE)
        self._note("file", "recording", "seconds")

    def add(self, block: Block) -> None:
        number = len(self.usual_db)
        if number * block.total > block.number * MOST_FILES:
            return
        stretches = _pauses_without_speech(block)
        if sum(end - start for start, end in stretches) < _LEAST_PAUSE_SECONDS * RATE:
            return
        pieces = [
            sosfiltfilt(_HIGH_PASS, block.audio[start:end], padlen=_SHORTEST_PIECE - 1)
            for start, end in stretches
        ]
        rng = np.random.default_rng(number)
        noise = _shuffled_and_repeated(pieces, self._length, rng)
        stem = re.sub(r"[^\w-]", "_", Path(block.file).stem)[:40]
        name = f"{number:02d}-{stem}.flac"
        with (self.folder / name).open("wb") as file:
            gain = min(_RMS / noise.std(), 0.95 / np.abs(noise).max())
            write_audio(file, (noise * gain).astype(np.float32), RATE, "flac")
        times = block.offset + np.array(stretches) / RATE
        self._note(name, Path(block.file).name, " ".join(f"{start:.2f}-{end:.2f}" for start, end in times))
        self.usual_db.append(_usual_db(noise, rng))

    def _note(self, *fields: str) -> None:
        with (self.folder / ORIGINS).open("a", encoding="utf-8", errors="replace", newline="") as file:
            csv.writer(file, "excel-tab").writerow(fields)


def refuse_to_replace(folder: Path) -> None:
    """Raise if `folder` holds anything that a `NoiseWriter` did not write."""
    written = {folder / ORIGINS}
    if (folder / ORIGINS).is_file():
        with (folder / ORIGINS).open(encoding="utf-8", errors="replace", newline="") as file:
            written |= {folder / row[0] for row in csv.reader(file, "excel-tab") if row}
    if others := [
        path
        for path in ([*folder.iterdir()] if folder.is_dir() else [folder])
        if path.exists() and path not in written and not path.name.startswith(".")
    ]:
        raise DataError(
            f"{others[0]} was not written by fit and would be lost; move it, or choose another name"
        )


def _pauses_without_speech(block: Block) -> list[tuple[int, int]]:
    """Starts and ends in samples. Labels leave some talk out, so a VAD with a low threshold checks too."""
    gaps = block.timeline.padded(CLEAR_OF_SPEECH, CLEAR_OF_SPEECH).gaps(0, len(block.audio))
    gaps = gaps[
        np.array(
            [end - start >= _SHORTEST_PIECE and np.ptp(block.audio[start:end]) > 0 for _, start, end in gaps],
            bool,
        )
    ]
    most = min(_MOST_PAUSE_SECONDS, _MOST_VAD_SECONDS // min(block.total, MOST_FILES))
    edges = np.minimum(np.r_[0, gaps.length.cumsum()], most * RATE)
    if edges[-1] < _LEAST_PAUSE_SECONDS * RATE:
        return []
    joined = np.concatenate([block.audio[start:end] for _, start, end in gaps])[: edges[-1]]
    speech = find_speech(joined, threshold=0.3, min_speech_duration_ms=30, speech_pad_ms=200)
    return [
        (start - first + gap_start, end - first + gap_start)
        for gap_start, first, last in zip(
            gaps.start.tolist(), edges[:-1].tolist(), edges[1:].tolist(), strict=True
        )
        for _, start, end in speech.gaps(first, last)
        if end - start >= _SHORTEST_PIECE and np.ptp(joined[start:end]) > 0
    ]


def _usual_db(noise: np.ndarray, rng: np.random.Generator) -> float:
    """As it would be heard in five pauses of 0.4 s."""
    powers = np.square(noise[: len(noise) // (size := 2 * RATE // 5) * size]).reshape(-1, size).mean(1)
    return float(np.mean(decibels(rng.choice(powers / powers.mean(), (100, 5)).mean(1))))


def _shuffled_and_repeated(pieces: list[np.ndarray], length: int, rng: np.random.Generator) -> np.ndarray:
    """`length` samples of the pieces, cross-faded, in a new order each time round."""
    rise = np.sin(np.pi / 2 * (np.arange(_FADE) + 0.5) / _FADE)
    for piece in pieces:
        piece[:_FADE] *= rise
        piece[-_FADE:] *= rise[::-1]
    noise, at = np.zeros(length + _FADE), 0
    while at < length:
        for piece in (pieces[number] for number in rng.permutation(len(pieces))):
            noise[at : at + len(piece)] += rng.choice((-1, 1)) * piece[: max(len(noise) - at, 0)]
            at += len(piece) - _FADE
    return noise[_FADE:]
