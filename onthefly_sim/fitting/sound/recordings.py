"""Reads real recordings a minute at a time, each with who speaks when."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onthefly_sim.base.errors import DataError
from onthefly_sim.fitting.sound.measures import RATE, activity, power_spectra
from onthefly_sim.ingest.vad import silero_speech
from onthefly_sim.io.audio import AudioReader
from onthefly_sim.io.audio_sources import report_left_out
from onthefly_sim.real.annotations import Annotated, annotated_cuts, annotated_files, unlabelled_files
from onthefly_sim.timeline import Timeline
from onthefly_sim.turns.labels import Labels, PathLike, is_rttm

BLOCK_SECONDS = 60
MOST_BLOCKS = 120
"""Two hours show how a corpus sounds. Of more, this many blocks are read, evenly spaced."""
_VAD_RMS = 0.05
_LEAST_FRAMES = 50


class Block(NamedTuple):
    """A stretch of a recording.

    Attributes:
        offset: Seconds into the file.
        audio: float32 [samples] at 16 kHz, the mean of the labelled channels.
        timeline: In samples of `audio`.
        number, total: Its place among all blocks that are read, and how many they are.
    """

    file: str
    offset: float
    audio: np.ndarray
    timeline: Timeline
    number: int = 0
    total: int = 1


def find_recordings(folder: PathLike, labels: Labels | None, uem: PathLike | None) -> list[Annotated]:
    """The audio that `labels` name, or without labels all of the folder. lhotse cuts know their own audio."""
    folder = Path(folder).expanduser()
    if (folder / "export.json").is_file():
        folder /= "audio"  # An export may also hold stems.
    if labels is None:
        return unlabelled_files(folder, uem)
    return list(annotated_files(folder, labels, uem) if is_rttm(labels) else annotated_cuts(labels))


def read_blocks(recordings: Sequence[Annotated], has_labels: bool) -> Iterator[Block]:
    """The recordings' regions in blocks. Without labels, a VAD finds their speech.

    Blocks whose labels are at odds with their audio are left out, with a warning.
    """
    places = [
        (recording, offset, BLOCK_SECONDS if offset + 2 * BLOCK_SECONDS <= end else end - offset)
        for recording in recordings
        for start, end in recording.regions
        if end - start >= 1
        for offset in (start + BLOCK_SECONDS * np.arange(max((end - start) // BLOCK_SECONDS, 1))).tolist()
    ]
    chosen, misfits = np.linspace(0, len(places) - 1, min(len(places), MOST_BLOCKS)).round().astype(int), []
    for number, (recording, offset, seconds) in enumerate(places[at] for at in chosen):
        start, end = round(offset * RATE), round((offset + seconds) * RATE)
        audio = read_mono(recording, start, end)
        if has_labels:
            timeline = timeline_of(recording).crop(start, start + len(audio))
        else:
            timeline = find_speech(audio).bridged(RATE // 5)
        if has_labels and _is_mislabelled(audio, timeline):
            misfits.append(f"{recording.audio.id} at {offset:.0f} s")
        else:
            yield Block(recording.audio.id, offset, audio, timeline, number, len(chosen))
    reason = (
        "the labelled speech is silent, or no likelier to be speech than the pauses; check the labels' times"
    )
    if misfits and len(misfits) == len(chosen):
        raise DataError(f"{misfits[0]} and every other stretch do not fit their labels: {reason}")
    report_left_out(misfits, reason)


def read_mono(recording: Annotated, start: int, end: int) -> np.ndarray:
    """float32 [samples] from `start` to `end` at 16 kHz."""
    with AudioReader(recording.audio) as reader:
        frames = reader.read(start, end, RATE)
    if not np.isfinite(frames).all():
        raise DataError(f"{recording.audio.id} holds NaN or infinite samples; remove or repair it")
    frames = frames if recording.channels is None else frames[:, recording.channels]
    return frames @ np.full(frames.shape[1], 1 / frames.shape[1], np.float32)


def timeline_of(recording: Annotated) -> Timeline:
    """In samples at 16 kHz, with the speakers numbered in name order."""
    speakers, *times = zip(*recording.segments, strict=True) if recording.segments else ((), (), ())
    return Timeline.of(
        np.unique(speakers, return_inverse=True)[1], *np.rint(np.array(times) * RATE)
    ).bridged()


def find_speech(audio: np.ndarray, **options: float) -> Timeline:
    """By Silero VAD, at the level that it works best at."""
    scaled = audio * np.float32(_VAD_RMS / (audio.std() + 1e-9))
    return Timeline.of(0, *np.array(silero_speech(scaled, **options), np.int64).reshape(-1, 2).T)


def _is_mislabelled(audio: np.ndarray, timeline: Timeline) -> bool:
    """Loud pauses may also be music or applause, so the slower VAD has the last word."""
    energy = power_spectra(audio).sum(1)
    is_labelled = activity(timeline, len(energy)).any(1)
    if is_labelled.sum() < _LEAST_FRAMES:
        return False
    if energy[is_labelled].mean() < 1e-10:
        return True
    if (~is_labelled).sum() < _LEAST_FRAMES or np.median(energy[is_labelled]) > 4 * np.median(
        energy[~is_labelled]
    ):
        return False
    is_speech = activity(find_speech(audio), len(energy))[:, 0]
    return bool(is_speech[~is_labelled].mean() > max(0.7 * is_speech[is_labelled].mean(), 0.3))
