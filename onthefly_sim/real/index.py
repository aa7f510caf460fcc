"""Writes annotated recordings as arrays in a cached folder, which all workers share."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from onthefly_sim.base.errors import DataError
from onthefly_sim.base.threads import map_on_threads
from onthefly_sim.io.audio import decode_audio
from onthefly_sim.io.audio_sources import file_stamp
from onthefly_sim.io.cache import cached_folder, digest
from onthefly_sim.io.ragged import write_index, write_items
from onthefly_sim.io.speaker_labels import is_placeholder
from onthefly_sim.real.annotations import Annotated
from onthefly_sim.real.recording_buffer import describe, full_scale
from onthefly_sim.timeline import Timeline

_VERSION = 3
_SHORTEST_REGION_SECONDS = 0.01
_PROBE_SAMPLES = 1024
_LEVEL_WINDOWS, _LEVEL_WINDOW_SECONDS, _LEAST_LEVEL = 32, 0.5, 1e-7


def index_folder(recordings: Iterable[Annotated], origin: str) -> Path:
    """The folder that indexes `recordings`. `origin` names them in errors.

    Its items are each recording's description as JSON. Its arrays are:

    - `speakers`: their names. A label such as `speaker_0` is prefixed with its recording.
    - `segments` [segments, 3]: speaker, start and end in seconds, by recording and then by start.
    - `starts`, `latest_end` [segments]: the start again, and the latest end so far, for binary search.
    - `first_segment` [recordings + 1].
    - `scale` [recordings] from `full_scale`, and `level` [recordings], the RMS of the labelled speech.
      A recording without speech has the median level of the others.
    - `regions` [regions, 3]: recording, start and end; `labelled` [regions]: their running seconds.
    """
    labelled_as: dict[str, int] = {}
    speakers: dict[str, int] = {}
    kept: list[Annotated] = []
    descriptions, segments, regions = [], [], []
    content = hashlib.sha256()
    for recording in recordings:
        own = [(start, end) for start, end in recording.regions if end - start >= _SHORTEST_REGION_SECONDS]
        if not own:
            continue
        rows = [
            (labelled_as.setdefault(name, len(labelled_as)), start, end)
            for name, start, end in recording.segments
        ]
        regions += [(len(kept), start, end) for start, end in own]
        segments.append(np.array(rows, np.float64).reshape(-1, 3))
        kept.append(recording)
        descriptions.append(json.dumps(describe(recording)).encode())
        content.update(json.dumps([own, len(rows), recording.channels]).encode() + segments[-1].tobytes())
        # The fingerprint is of the labels as they were written.
        for row, (name, _, _) in enumerate(recording.segments):
            name = f"{recording.name}/{name}" if is_placeholder(name, or_digit=True) else name
            segments[-1][row, 0] = speakers.setdefault(name, len(speakers))
    if not speakers:
        raise DataError(f"{origin} has no labelled speech inside its audio; check the labels and their times")
    labels = [content.hexdigest(), list(labelled_as)]

    def build(folder: Path) -> None:
        scale, level, probes = zip(*map_on_threads(_inspect, kept, "Checking recordings"), strict=True)
        write_items(folder, (np.frombuffer(text, np.uint8) for text in descriptions), "u1")
        table, spans = np.concatenate(segments), np.array(regions)
        write_index(
            folder,
            fingerprint=digest([labels, probes]),
            speakers=list(speakers),
            segments=table,
            starts=table[:, 1],
            latest_end=np.concatenate([np.maximum.accumulate(own[:, 2]) for own in segments]),
            first_segment=np.cumsum([0, *map(len, segments)]),
            scale=scale,
            level=np.nan_to_num(level, nan=np.median([x for x in level if x > 0] or [_LEAST_LEVEL])),
            regions=spans,
            labelled=np.cumsum(spans[:, 2] - spans[:, 1]),
        )

    files = dict.fromkeys(one.audio.origin for one in kept if isinstance(one.audio.origin, Path))
    places = hashlib.sha256(b"".join(descriptions)).hexdigest()
    return cached_folder(
        "recordings", [_VERSION, labels, places, [file_stamp(file) for file in files]], build
    )


def _inspect(recording: Annotated) -> tuple[float, float, str]:
    """Full scale, speech level, and a checksum of middle and end. A truncated file fails here, not later."""
    audio, checksum = recording.audio, hashlib.sha256()
    for stop in ((audio.start + audio.stop) // 2, audio.stop):
        samples, _ = decode_audio(audio.part(max(stop - _PROBE_SAMPLES, audio.start), stop))
        checksum.update(samples.tobytes())
    return full_scale(audio), _speech_level(recording), checksum.hexdigest()


def _speech_level(recording: Annotated) -> float:
    """RMS of the mean of the labelled channels, from windows spread evenly over the labelled speech."""
    audio, rate = recording.audio, recording.audio.sampling_rate
    speech, regions = (
        Timeline.of(0, *np.rint(np.reshape(spans, (-1, 2)) * rate).T)
        .crop(0, audio.stop - audio.start)
        .union()
        for spans in ([segment[1:] for segment in recording.segments], recording.regions)
    )
    speech = Timeline.of(*np.r_[speech.rows, regions.rows].T).active(2)
    size = round(_LEVEL_WINDOW_SECONDS * rate)
    windows = [(at, min(at + size, end)) for _, start, end in speech for at in range(start, end, size)]
    if not windows:
        return np.nan
    heard = []
    for start, end in windows[:: -(-len(windows) // _LEVEL_WINDOWS)]:
        rows, _ = decode_audio(audio.part(audio.start + start, audio.start + end))
        heard.append(rows[recording.channels or slice(None)].mean(axis=0))
    return max(float(np.concatenate(heard).std(dtype=np.float64)), _LEAST_LEVEL)
