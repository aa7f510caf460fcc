"""What the page and the picture both show of a session or recording."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from onthefly_sim.labels.transcript import Transcript, Utterance
from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.render.on_cpu import mix_session
from onthefly_sim.timeline import Timeline

MARK = "onthefly-sim preview"
"""Stands near the start of every preview, which is how a later one knows that it may replace it."""

SPECTROGRAM_DB, SPECTROGRAM_COLOURS = (-105, -25), "magma"
_COLOURS = ("#2a78d6", "#eb6834", "#1baf7a", "#b65bc9", "#d99a00", "#e34976", "#0e9bb0", "#7d8a2e")


def colour(column: int) -> str:
    return _COLOURS[column % len(_COLOURS)]


@dataclass(frozen=True)
class Panel:
    """A session or a stretch of a recording, as it is shown.

    Attributes:
        audio: float32 [samples].
        conditions: Short phrases for the length, the speakers and the acoustics.
        asked: The targets of silence and overlap, where there were any.
    """

    audio: np.ndarray
    sample_rate: int
    transcript: Transcript
    timeline: Timeline
    conditions: list[str]
    asked: tuple[float | None, float | None] = (None, None)

    @classmethod
    def of(cls, shown: SessionPlan | Panel) -> Panel:
        """A session is mixed, and its first microphone shown."""
        if isinstance(shown, Panel):
            return shown
        audio, asked = (
            np.atleast_2d(mix_session(shown)["audio"])[0],
            (shown.target_silence, shown.target_overlap),
        )
        return cls(audio, shown.sample_rate, shown.transcript, shown.timeline, _conditions(shown), asked)

    @classmethod
    def of_recording(
        cls,
        name: str,
        audio: np.ndarray,
        sample_rate: int,
        timeline: Timeline,
        names: Sequence[str],
        origin: str,
    ) -> Panel:
        """`timeline` is in samples, and numbers the speakers by their place in `names`."""
        timeline, arrivals = timeline.in_arrival_order()
        speakers = tuple(names[number] for number in arrivals)
        said = [
            Utterance(speakers[who], start / sample_rate, end / sample_rate, [])
            for who, start, end in timeline
        ]
        conditions = [
            f"{len(audio) / sample_rate:.4g} s",
            _counted(speakers) if names else "no labels",
            origin,
        ]
        return cls(audio, sample_rate, Transcript(name, speakers, said), timeline, conditions)

    @property
    def length(self) -> int:
        return len(self.audio)

    @property
    def duration(self) -> float:
        return self.length / self.sample_rate

    @property
    def overlaps(self) -> list[tuple[float, float]]:
        """The (start, end) seconds in which two or more are active."""
        return [
            (start / self.sample_rate, end / self.sample_rate) for _, start, end in self.timeline.active(2)
        ]

    @property
    def asked_and_got(self) -> list[tuple[str, str, str]]:
        """The name, target and delivered value of each ratio."""
        values = zip(("silence", "overlap"), self.asked, self.timeline.ratios(self.length), strict=True)
        return [
            (name, "any" if asked is None else f"{asked:.1%}", f"{got:.1%}") for name, asked, got in values
        ]

    def spectrogram(self, columns: int) -> np.ndarray:
        """[frequencies from 0 to half the rate, up to `columns`]: `SPECTROGRAM_DB` as 0 to 1.

        The scale is the same for every panel, so that their levels can be compared.
        """
        size = 2 * round(0.008 * self.sample_rate)
        starts = np.linspace(0, self.length, min(columns, self.length // (size // 2) + 1), endpoint=False)
        frames = sliding_window_view(np.pad(self.audio, size // 2), size)[starts.astype(np.int64)]
        power = np.abs(np.fft.rfft(frames * np.hanning(size)) * 4 / size) ** 2
        return np.interp(10 * np.log10(power.T + 1e-20), SPECTROGRAM_DB, (0, 1))


def envelope(audio: np.ndarray, points: int) -> np.ndarray:
    """The peak of each of up to `points` equal stretches, with the highest at 1."""
    starts = np.linspace(0, len(audio), min(points, len(audio)), endpoint=False).astype(np.int64)
    peaks = np.maximum(np.maximum.reduceat(audio, starts), -np.minimum.reduceat(audio, starts))
    return peaks / max(peaks.max(), 1e-9)


def _counted(speakers: Sequence[str]) -> str:
    return f"{len(speakers)} speaker{'s' * (len(speakers) != 1)}"


def _conditions(session: SessionPlan) -> list[str]:
    phrases = [f"{session.duration:.4g} s", _counted(session.speakers)]
    if session.recording:
        phrases.append(f"real: {session.recording[0]} from {session.recording[1]:.1f} s")
    if session.room and session.room.reverberant:
        phrases.append(f"RT60 {session.room.rt60:.2f} s")
    if session.channels > 1:
        phrases.append(f"first of {session.channels} microphones")
    if session.snr_db is not None:
        phrases.append(f"SNR {session.snr_db:.1f} dB")
    if session.channel and session.channel.band_hz:
        phrases.append("{:g} to {:g} Hz".format(*session.channel.band_hz))
    if session.channel and session.channel.codec:
        phrases.append(session.channel.codec)
    return phrases
