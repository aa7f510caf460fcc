"""Sessions as a picture: the waveform and the spectrogram over a lane for each speaker."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.preview.view import SPECTROGRAM_COLOURS, Panel, colour, envelope

INK, FAINT, WAVE, OVERLAP = "#1f2430", "#6b7280", "#566074", "#fdecc8"
# The heights of the waveform and the spectrogram in lanes, and a lane's in inches.
WAVE_LANES, SPECTROGRAM_LANES, LANE_INCHES = 2.6, 3.0, 0.36
_TOP = -WAVE_LANES - SPECTROGRAM_LANES
LONGEST_NAME = 24


def plot(sessions: Sequence[SessionPlan | Panel], path: str | os.PathLike[str] | None = None) -> Figure:
    """One panel for each session. It needs no display and leaves pyplot alone."""
    shown = [Panel.of(session) for session in sessions]
    heights = [(len(panel.transcript.speakers) - _TOP) * LANE_INCHES + 1.0 for panel in shown]
    figure = Figure((11, sum(heights)), dpi=150, layout=ConstrainedLayoutEngine(w_pad=0.12, h_pad=0.1))
    panels = figure.subplots(len(sessions), squeeze=False, height_ratios=heights)[:, 0]
    for axes, session in zip(panels, shown, strict=True):
        _draw(axes, session)
    panels[-1].set_xlabel("seconds", color=FAINT)
    if path is not None:
        figure.savefig(path)
    return figure


def _draw(axes: Axes, panel: Panel) -> None:
    """Lane c lies between c and c + 1 on a downward axis, and the audio above 0."""
    speakers = panel.transcript.speakers
    lanes = len(speakers)
    shaded = [(start, end - start) for start, end in panel.overlaps]
    axes.broken_barh(shaded, (_TOP, lanes - _TOP), color=OVERLAP, linewidth=0)
    peaks = envelope(panel.audio, 1500) * (WAVE_LANES / 2 - 0.1)
    times = (np.arange(len(peaks)) + 0.5) * panel.duration / len(peaks)
    middle = _TOP + WAVE_LANES / 2
    axes.fill_between(times, middle - peaks, middle + peaks, color=WAVE, linewidth=0.3)
    extent = 0, panel.duration, 0, -SPECTROGRAM_LANES
    axes.imshow(
        panel.spectrogram(3000),
        SPECTROGRAM_COLOURS,
        aspect="auto",
        vmin=0,
        vmax=1,
        origin="lower",
        extent=extent,
        zorder=2,
    )
    segments = [said[:3] for said in panel.transcript.utterances]
    for column, name in enumerate(speakers):
        bars = [(start, end - start) for speaker, start, end in segments if speaker == name]
        axes.axhline(column + 0.5, color="#e5e7eb", linewidth=0.8, zorder=0)
        axes.broken_barh(bars, (column + 0.17, 0.66), color=colour(column), linewidth=0)

    names = [name if len(name) <= LONGEST_NAME else f"…{name[1 - LONGEST_NAME :]}" for name in speakers]
    axes.set_yticks(
        [middle, -SPECTROGRAM_LANES / 2, *np.arange(lanes) + 0.5],
        ["mix", f"0 to {panel.sample_rate / 2000:g} kHz", *names],
        parse_math=False,
    )
    axes.set(xlim=(0, panel.duration), ylim=(lanes + 0.1, _TOP))
    axes.tick_params(axis="y", length=0, labelcolor=INK, pad=8)
    axes.tick_params(axis="x", colors=FAINT)
    axes.spines[["left", "right", "top"]].set_visible(False)
    axes.spines["bottom"].set_color("#c9ced6")
    ratios = [
        f"{name} {got}" + f" (asked {asked})" * (asked != "any") for name, asked, got in panel.asked_and_got
    ]
    axes.set_title(
        panel.transcript.session_id, loc="left", parse_math=False, color=INK, fontsize=11, fontweight="bold"
    )
    about = "  ·  ".join([*panel.conditions, *ratios])
    size = min(9.5, 1100 / len(about))
    axes.set_title(about, loc="right", color=FAINT, fontsize=size, parse_math=False)
