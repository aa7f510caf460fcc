"""The work on one recording, on any thread: find its utterances, then decode and measure them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onthefly_sim.ingest import measure
from onthefly_sim.ingest.alignment import UNTIMED, Alignment, label_kind
from onthefly_sim.ingest.catalog import Recording
from onthefly_sim.ingest.report import LeftOut, Reason, Unusable
from onthefly_sim.ingest.segmenter import Label, UtteranceSpan, segment
from onthefly_sim.ingest.sources import describe, is_lhotse, locate, opened
from onthefly_sim.io.audio import AudioReader
from onthefly_sim.io.audio_buffer import FULL_SCALE
from onthefly_sim.store.hum import hum_power, remove_hum
from onthefly_sim.store.writer import StoredUtterance, VocalSound, file_marks, quantise

# Audio whose lowest band is weaker than this, against its speech, stays bit for bit as it is.
HUM_THRESHOLD_DB = -25.0
_JOB_SECONDS = 120
# Recordings of up to this many samples, over all channels, are decoded in batches.
_SHORT_SAMPLES = 1 << 20
_QUIET_PEAK = 1 / 32


@dataclass
class DecodeJob:
    """A few minutes at most of one file. `marks` are its `file_marks`, for an index-only store.

    `spans` are yet to be decoded into `utterances`, through `reader` if the file is still open.
    """

    name: str
    audio: Any
    channel: int | None = None
    spans: list[UtteranceSpan] = field(default_factory=list)
    marks: tuple[int, ...] = ()
    left_out: list[LeftOut] = field(default_factory=list)
    utterances: list[StoredUtterance] = field(default_factory=list)
    ends_recording: bool = False
    reader: AudioReader | None = None


def start_jobs(recordings: list[Recording | DecodeJob], rate: int, index_only: bool) -> list[DecodeJob]:
    """At least one job for each. Those of short recordings are done at once, while their files are open.

    What has to be left out travels with the jobs, to be reported in order. Each step runs over the whole
    batch, which keeps its code in the processor's cache and so halves its time.
    """
    jobs: list[DecodeJob] = []
    with ExitStack() as files:
        for item in recordings:
            jobs += [item] if isinstance(item, DecodeJob) else _plan(item, files, rate, index_only)
        decode([job for job in jobs if job.reader], rate)
    return jobs


def _plan(recording: Recording, files: ExitStack, rate: int, index_only: bool) -> list[DecodeJob]:
    jobs: list[DecodeJob] = []
    alignments = recording.alignments
    spoken = [t for t in alignments if t.kind != "turns" and any(w[2] != UNTIMED for w in t.words)]
    channels = {t.channel for t in spoken or alignments}
    try:
        whole = locate(recording.audio, None)[0]
        file = files.enter_context(opened(whole))
        # Labels with no channel may be heard on any of them. One side of a call is often saved alone.
        is_alone = file.channels == 1 and (len(channels) == 1 or not is_lhotse(recording.audio))
        for channel in [None] if None in channels or is_alone else sorted(int(c or 0) for c in channels):
            group = [t for t in alignments if channel is None or t.channel in (None, channel)]
            jobs += _plan_channel(recording, channel, group, file, rate, index_only)
        if len(jobs) == 1 and jobs[0].audio == whole and file.length * file.channels <= _SHORT_SAMPLES:
            jobs[0].reader = file
    except Unusable as error:
        return [failed_job(recording, error)]
    jobs[-1].ends_recording = True
    return jobs


def failed_job(recording: Recording, error: Unusable) -> DecodeJob:
    aligned = [t for t in recording.alignments if t.kind == "words"]
    words = sum(label_kind(word[2]) == "word" for t in aligned for word in t.words)
    item = LeftOut(describe(recording.audio), error.args[0], error.args[1], words)
    return DecodeJob(recording.name, recording.audio, left_out=[item], ends_recording=True)


def _plan_channel(
    recording: Recording,
    channel: int | None,
    alignments: list[Alignment],
    whole: AudioReader,
    rate: int,
    index_only: bool,
) -> list[DecodeJob]:
    audio, place = locate(recording.audio, channel)
    one_source = not is_lhotse(recording.audio) or len(recording.audio.sources) == 1
    with opened(audio, whole if one_source else None) as file:
        length, channels = file.length * rate // file.sample_rate, file.channels
    if place is not None and place >= channels:
        raise Unusable(Reason.UNREADABLE, f"it names channel {place + 1}, and the audio has {channels}")
    if index_only and not isinstance(audio, str):
        raise Unusable(Reason.NOT_A_FILE, "it is in memory, or lhotse computes it")
    spans, faults = segment(alignments, length, rate)
    marks = file_marks(audio) if index_only and spans else ()
    jobs, samples = [DecodeJob(recording.name, audio, place, marks=marks)], 0
    jobs[0].left_out = [_left_out(describe(audio), label, rate) for label in faults]
    if not spans and not faults:
        jobs[0].left_out.append(LeftOut(describe(audio), Reason.NO_WORDS, alignments[0].origin))
    for span in spans:
        if samples > _JOB_SECONDS * rate:
            jobs.append(DecodeJob(recording.name, audio, place, marks=marks))
            samples = 0
        jobs[-1].spans.append(span)
        samples += span.stop - span.start
    return jobs


def _left_out(file: str, label: Label, rate: int) -> LeftOut:
    where = f"from {label.start / rate:.2f} to {label.end / rate:.2f} s in {label.alignment.origin}"
    detail = f"{label.text[:40]!r} {where}" if label.text else where
    return LeftOut(file, label.fault or Reason.NOISE, detail, int(label.alignment.kind == "words"))


def decode(jobs: list[DecodeJob], rate: int) -> list[DecodeJob]:
    """Turn the jobs' spans into utterances."""
    decoded = [read for job in jobs for read in _read(job, rate)]
    for job, span, subtype, frames, sounds in decoded:
        try:
            utterance = _utterance(span, frames, job.channel, subtype, rate)
        except Unusable as error:
            _give_up(job, [span], error, rate)
        else:
            utterance.sounds += _vocal_sounds(span, sounds, utterance, rate)
            job.utterances.append(utterance)
    return jobs


def _read(
    job: DecodeJob, rate: int
) -> Iterator[tuple[DecodeJob, UtteranceSpan, str, np.ndarray, list[np.ndarray]]]:
    """For each span: the file's sample format, and [samples, channels] of it and of each of its sounds."""
    spans, job.spans = job.spans, []
    try:
        with opened(job.audio, job.reader) as file:
            dtype = "int16" if (file.subtype, file.sample_rate) == ("PCM_16", rate) else "float32"
            while spans:
                frames = file.read(spans[0].start, spans[0].stop, rate, dtype)
                sounds = [file.read(start, end, rate) for _, start, end in spans[0].sounds]
                yield job, spans.pop(0), file.subtype, frames, sounds
    except Unusable as error:
        if spans:
            _give_up(job, spans, error, rate)


def _give_up(job: DecodeJob, spans: list[UtteranceSpan], error: Unusable, rate: int) -> None:
    reason, detail = error.args
    where = f"from {spans[0].start / rate:.2f} to {spans[-1].stop / rate:.2f} s"
    words = sum(len(span.text or ()) for span in spans)
    job.left_out.append(LeftOut(describe(job.audio), reason, f"{where} {detail}".strip(), words))


def _utterance(
    span: UtteranceSpan, frames: np.ndarray, channel: int | None, subtype: str, rate: int
) -> StoredUtterance:
    words = span.words
    if len(frames) < words[-1, 1]:
        raise Unusable(Reason.UNDECODABLE, "the audio ends before its header says")
    if channel is None:
        # One channel rather than the mean, which can cancel the voice or let in the other side of a call.
        channel = 0 if frames.shape[1] == 1 else _loudest_channel(frames, words)
    samples = np.ascontiguousarray(frames[:, channel])
    is_int16 = samples.dtype == np.int16
    audio = samples.astype(np.float32, copy=False)
    if is_int16:
        audio *= 1 / FULL_SCALE
    if not math.isfinite(peak := 1.0 if is_int16 else _peak(audio)):
        raise Unusable(Reason.UNDECODABLE, "it holds NaN or infinite samples")
    power = measure.speech_power(audio, words)
    has_hum = hum_power(audio, rate) > power * 10 ** (HUM_THRESHOLD_DB / 10)
    if has_hum:
        audio = remove_hum(audio, rate)
        power, peak = measure.speech_power(audio, words), _peak(audio)
    gain = 1.0
    if peak > 1 or (1e-5 < peak < _QUIET_PEAK and subtype != "PCM_16"):
        gain = float(np.float32(0.9 / peak))
    level = math.sqrt(power) * gain
    if not level * FULL_SCALE >= 1:
        raise Unusable(Reason.SILENT, "")
    background = measure.background_power(audio, words, rate) * gain**2
    if span.text is None:
        words = measure.divide_speech(audio, words, rate)
    text = span.text or [""] * len(words)
    if has_hum or not is_int16:
        samples = quantise(audio, gain)
    origin, script = (span.start, channel, has_hum, gain), (span.alignment.dialogue, span.alignment.order)
    return StoredUtterance(span.speaker, samples, words, text, level, background, *origin, *script)


def _vocal_sounds(
    span: UtteranceSpan, sounds: list[np.ndarray], nearest: StoredUtterance, rate: int
) -> Iterator[VocalSound]:
    """They get the channel, filter and gain of their utterance, or less gain if they would clip."""
    for (kind, start, end), frames in zip(span.sounds, sounds, strict=True):
        audio = np.ascontiguousarray(frames[:, nearest.channel])
        if len(audio) < end - start or not np.isfinite(audio).all():
            continue
        audio = remove_hum(audio, rate) if nearest.hum else audio
        gain = nearest.gain if _peak(audio) * nearest.gain <= 1 else float(np.float32(0.9 / _peak(audio)))
        if (level := float(audio.std()) * gain) * FULL_SCALE >= 1:
            yield VocalSound(kind, quantise(audio, gain), level, start, gain)


def _peak(audio: np.ndarray) -> float:
    return max(float(audio.max()), -float(audio.min()))


def _loudest_channel(frames: np.ndarray, words: np.ndarray) -> int:
    powers = np.array([measure.speech_power(channel - channel.mean(), words) for channel in frames.T])
    # Of channels that are about as loud the first, so that utterances do not hop between them.
    return int(np.argmax(powers >= 0.7 * powers.max()))
