"""Builds a bank from measured RIRs, and groups those that sound like one room."""

import hashlib
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from onthefly_sim.acoustics.measured_rir import MAX_SECONDS, MeasuredRir, measured_delay, prepare_rir
from onthefly_sim.acoustics.room_settings import MAX_POSITIONS
from onthefly_sim.base.errors import DataError
from onthefly_sim.base.threads import map_on_threads
from onthefly_sim.io.audio import Excerpt, decode_audio
from onthefly_sim.io.audio_sources import AudioSource, report_left_out
from onthefly_sim.io.cache import digest
from onthefly_sim.io.ragged import write_index, write_items

Entry = tuple[str, str, MeasuredRir | None]
"""An RIR's name, the checksum of its source, and the RIR if it is usable."""

_ALIKE_RT60_RATIO = 1.5
_UNUSABLE = "silent, or not decaying as a room response does"


def decode_rirs(source: AudioSource, channels: int, sample_rate: int) -> Iterator[Entry]:
    """Every recording of `source`, on all cores."""
    import soxr

    def decode(recording: Excerpt) -> Entry:
        if not 0 < recording.seconds <= MAX_SECONDS:
            return recording.id, "", None
        audio, rate = decode_audio(recording)
        if len(audio) < channels:
            raise DataError(
                f"{recording.id} has {len(audio)} channel(s), but reverb.microphones asks for {channels}; "
                "lower its count, or give responses with that many channels"
            )
        audio = audio[[audio.any(axis=1).argmax()]] if channels == 1 else audio[:channels]
        original = checksum(audio)
        if rate != sample_rate:
            # The resampler drops what rings beyond the ends, which is half of a pulse on the first sample.
            audio = soxr.resample(np.pad(audio.T, [(rate // 100, rate // 100), (0, 0)]), rate, sample_rate).T
        return recording.id, original, prepare_rir(audio, sample_rate)

    return map_on_threads(decode, source.excerpts(), f"Reading {source.path.name}")


def checksum(audio: np.ndarray) -> str:
    return hashlib.sha256(str(audio.shape).encode() + audio.tobytes()).hexdigest()


def build_measured(
    folder: Path, entries: Iterable[Entry], origin: str, sample_rate: int, positions: int
) -> None:
    """Fill `folder` with one room around each usable RIR. `origin` names them all in errors."""
    names, checksums, rt60, taps, left_out, channels = [], [], [], [], [], []

    def items() -> Iterator[np.ndarray]:
        for name, original, rir in entries:
            if rir is None:
                left_out.append(name)
                continue
            names.append(name)
            checksums.append(original)
            rt60.append(rir.rt60)
            taps.append([rir.whole.shape[1], rir.direct.shape[1]])
            channels.append(len(rir.whole))
            yield from (rir.whole, rir.direct)

    write_items(folder, items(), "<f4")
    if not names:
        raise DataError(f"every response in {origin} is {_UNUSABLE}; give room impulse responses")
    report_left_out(left_out, _UNUSABLE)
    write_index(
        folder,
        fingerprint=digest([sample_rate, positions, checksums]),
        channels=channels[0],
        lead=measured_delay(channels[0], sample_rate),
        taps=taps,
        rt60=rt60,
        members=companions(names, np.array(rt60), positions),
    )


def companions(names: list[str], rt60: np.ndarray, positions: int) -> np.ndarray:
    """int64 [responses, positions]: each RIR, then those most likely to come from its room.

    Among responses of similar RT60, the ones whose names begin with the most words in common come
    first, which covers both a folder per room and a prefix per room. Then RT60 alone decides.
    """
    words = [re.findall(r"[^\W_]+", name.lower()) for name in names]
    by_name = np.array(sorted(range(len(names)), key=words.__getitem__))
    in_common = np.array([_common_words(words[a], words[b]) for a, b in itertools.pairwise(by_name)], int)
    everywhere = in_common.min() if len(in_common) else 0
    decay = np.log(rt60 + 0.01)
    by_decay = decay.argsort(kind="stable")
    decay_rank, reach = by_decay.argsort(), MAX_POSITIONS
    members = np.empty((len(names), positions), np.int64)
    for place, own in enumerate(by_name.tolist()):
        low, rank = max(place - reach, 0), decay_rank[own]
        similar = by_decay[max(rank - reach, 0) : rank + reach + 1]
        candidates = np.concatenate(
            [by_name[low:place][::-1], by_name[place + 1 : place + reach + 1], similar]
        )
        # In name order, two names share the least of what the neighbours between them share.
        before, after = in_common[low:place][::-1], in_common[place : place + reach]
        shared = np.concatenate(
            [*map(np.minimum.accumulate, (before, after)), np.full(len(similar), everywhere)]
        )
        apart = abs(decay[candidates] - decay[own])
        shared[apart > np.log(_ALIKE_RT60_RATIO)] = everywhere
        ranked = dict.fromkeys([own, *candidates[np.lexsort((apart, -shared))].tolist()])
        members[own] = np.resize(list(ranked), positions)
    return members


def _common_words(first: list[str], second: list[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((count for count, (a, b) in pairs if a != b), min(len(first), len(second)))
