"""Sessions as a picture: the waveform over a lane for each speaker."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.preview.view import (
    asked_and_got,
    colour,
    conditions,
    envelope,
    first_microphone,
    overlaps,
)

INK, FAINT, WAVE, OVERLAP = "#1f2430", "#6b7280", "#566074", "#fdecc8"
# The waveform's height in lanes, and a lane's in inches.
WAVE_LANES, LANE_INCHES = 2.6, 0.36
LONGEST_NAME = 24


def plot(sessions: Sequence[SessionPlan], path: str | os.PathLike[str] | None = None) -> Figure:
    """One panel for each session. It needs no display and leaves pyplot alone."""
    heights = [(WAVE_LANES + len(session.speakers)) * LANE_INCHES + 1.0 for session in sessions]
    figure = Figure((11, sum(heights)), dpi=150, layout=ConstrainedLayoutEngine(w_pad=0.12, h_pad=0.1))
    panels = figure.subplots(len(sessions), squeeze=False, height_ratios=heights)[:, 0]
    for axes, session in zip(panels, sessions, strict=True):
        _draw(axes, session)
    panels[-1].set_xlabel("seconds", color=FAINT)
    if path is not None:
        figure.savefig(path)
    return figure


def _draw(axes: Axes, session: SessionPlan) -> None:
    """Lane c lies between c and c + 1 on a downward axis, and the waveform above 0."""
    lanes = len(session.speakers)
    shaded = [(start, end - start) for start, end in overlaps(session)]
    axes.broken_barh(shaded, (-WAVE_LANES, WAVE_LANES + lanes), color=OVERLAP, linewidth=0)
    peaks = envelope(first_microphone(session), 1500) * (WAVE_LANES / 2 - 0.1)
    times = (np.arange(len(peaks)) + 0.5) * session.duration / len(peaks)
    axes.fill_between(times, -WAVE_LANES / 2 - peaks, -WAVE_LANES / 2 + peaks, color=WAVE, linewidth=0.3)
    segments = session.segments
    for column, name in enumerate(session.speakers):
        bars = [(start, end - start) for speaker, start, end in segments if speaker == name]
        axes.axhline(column + 0.5, color="#e5e7eb", linewidth=0.8, zorder=0)
        axes.broken_barh(bars, (column + 0.17, 0.66), color=colour(column), linewidth=0)

    names = [
        name if len(name) <= LONGEST_NAME else f"…{name[1 - LONGEST_NAME :]}" for name in session.speakers
    ]
    axes.set_yticks([-WAVE_LANES / 2, *np.arange(lanes) + 0.5], ["mix", *names], parse_math=False)
    axes.set(xlim=(0, session.duration), ylim=(lanes + 0.1, -WAVE_LANES))
    axes.tick_params(axis="y", length=0, labelcolor=INK, pad=8)
    axes.tick_params(axis="x", colors=FAINT)
    axes.spines[["left", "right", "top"]].set_visible(False)
    axes.spines["bottom"].set_color("#c9ced6")
    ratios = [f"{name} {got} (asked {asked})" for name, asked, got in asked_and_got(session)]
    axes.set_title(session.id, loc="left", color=INK, fontsize=11, fontweight="bold")
    about = "  ·  ".join([*conditions(session), *ratios])
    size = min(9.5, 1100 / len(about))
    axes.set_title(about, loc="right", color=FAINT, fontsize=size, parse_math=False)
