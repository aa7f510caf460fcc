"""What the page and the picture both show of a session."""

from __future__ import annotations

import numpy as np

from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.render.on_cpu import mix_session

MARK = "onthefly-sim preview"
"""Stands near the start of every preview, which is how a later one knows that it may replace it."""

_COLOURS = ("#2a78d6", "#eb6834", "#1baf7a", "#b65bc9", "#d99a00", "#e34976", "#0e9bb0", "#7d8a2e")


def colour(column: int) -> str:
    return _COLOURS[column % len(_COLOURS)]


def first_microphone(session: SessionPlan) -> np.ndarray:
    """float32 [samples]."""
    return np.atleast_2d(mix_session(session)["audio"])[0]


def envelope(audio: np.ndarray, points: int) -> np.ndarray:
    """The peak of each of up to `points` equal stretches, with the highest at 1."""
    starts = np.linspace(0, len(audio), min(points, len(audio)), endpoint=False).astype(np.int64)
    peaks = np.maximum(np.maximum.reduceat(audio, starts), -np.minimum.reduceat(audio, starts))
    return peaks / max(peaks.max(), 1e-9)


def overlaps(session: SessionPlan) -> list[tuple[float, float]]:
    """The (start, end) seconds in which two or more are active."""
    rate = session.sample_rate
    return [(start / rate, end / rate) for _, start, end in session.timeline.active(2)]


def asked_and_got(session: SessionPlan) -> list[tuple[str, str, str]]:
    """The name, target and delivered value of each ratio."""
    pairs = {
        "silence": (session.target_silence, session.silence),
        "overlap": (session.target_overlap, session.overlap),
    }
    return [
        (name, "any" if asked is None else f"{asked:.1%}", f"{got:.1%}")
        for name, (asked, got) in pairs.items()
    ]


def conditions(session: SessionPlan) -> list[str]:
    """Short phrases for the length, the cast and the acoustics."""
    count = len(session.speakers)
    phrases = [f"{session.duration:.4g} s", f"{count} speaker{'s' * (count != 1)}"]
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
