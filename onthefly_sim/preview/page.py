"""Sessions as one HTML page that needs no other file and no network."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from html import escape
from itertools import groupby
from pathlib import Path

import numpy as np

from onthefly_sim.io.audio_writer import write_audio
from onthefly_sim.labels.transcript import Transcript, Utterance
from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.preview.view import MARK, SPECTROGRAM_COLOURS, Panel, colour, envelope

LONGEST_IN_NOTEBOOK = 600
WAVE_POINTS_PER_SECOND, MOST_WAVE_POINTS = 100, 30_000
SPECTROGRAM_COLUMNS_PER_SECOND, MOST_SPECTROGRAM_COLUMNS = 50, 8000

_HERE = Path(__file__).parent
_POLICY = (
    "default-src 'none'; media-src data:; img-src data:; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'"
)


def page(sessions: Sequence[SessionPlan | Panel], caption: str = "") -> str:
    """The page's HTML. `caption` is plain text for its heading."""
    style, script = ((_HERE / name).read_text("utf-8") for name in ("page.css", "page.js"))
    heading = f"<header><h1>Simulated conversations</h1><p>{escape(caption)}</p></header>" if caption else ""
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="{MARK}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>Simulated conversations</title><style>{style}</style></head>
<body>{heading}{"".join(map(_card, map(Panel.of, sessions)))}<script>{script}</script></body></html>
"""


def notebook_frame(session: SessionPlan) -> str | None:
    """The page in a frame, which keeps its styles and script apart from the notebook's."""
    if session.duration > LONGEST_IN_NOTEBOOK:
        return None
    return (
        f'<iframe sandbox="allow-scripts" title="{session.id}" srcdoc="{escape(page([session]))}" '
        f'style="width:100%;height:{590 + 30 * len(session.speakers)}px;border:0"></iframe>'
    )


def _card(panel: Panel) -> str:
    audio, transcript, flac = panel.audio, panel.transcript, io.BytesIO()
    write_audio(flac, audio, panel.sample_rate, "flac")
    chips = "".join(f"<li>{escape(phrase)}</li>" for phrase in panel.conditions)
    ratios = "".join(
        f"<tr><th>{name}</th><td>{asked}</td><td>{got}</td></tr>" for name, asked, got in panel.asked_and_got
    )
    names = "".join(_name(transcript, speaker) for speaker in transcript.speakers)
    shading = "".join(f'<i class="overlap" style="{_place(*span, panel)}"></i>' for span in panel.overlaps)
    lanes = "".join(_lane(panel, transcript, column) for column in range(len(transcript.speakers)))
    return f"""<section data-duration="{panel.duration}">
<div class="about"><div><h2>{escape(transcript.session_id)}</h2><ul>{chips}</ul></div>
<table><tr><td></td><th>asked</th><th>got</th></tr>{ratios}</table></div>
<div class="controls">
<audio controls preload="metadata" src="data:audio/flac;base64,{base64.b64encode(flac.getbuffer()).decode()}">
</audio><label>Zoom <input type="range" min="0" max="1" step="0.01" value="0"></label></div>
<div class="timeline"><div class="names">{names}</div><div class="view"><div class="tracks">
{shading}{_waveform(audio, panel.duration)}{_spectrogram(panel)}
{lanes}<div class="ruler"></div><i class="playhead"></i>
</div></div></div>
<div class="transcript">{_turns(transcript)}</div></section>
"""


def _place(start: float, end: float, panel: Panel) -> str:
    return f"left:{start / panel.duration:.5%};width:{(end - start) / panel.duration:.5%}"


def _name(transcript: Transcript, speaker: str) -> str:
    style = f"--speaker:{colour(transcript.speakers.index(speaker))}"
    return f'<b style="{style}" title="{escape(speaker)}">{escape(speaker)}</b>'


def _waveform(audio: np.ndarray, duration: float) -> str:
    points = min(max(round(duration * WAVE_POINTS_PER_SECOND), 1500), MOST_WAVE_POINTS)
    heights = np.maximum(np.rint(envelope(audio, points) * 96), 1).astype(int).tolist()
    outline = [(x, -y) for x, y in enumerate(heights)] + list(enumerate(heights))[::-1]
    return (
        f'<svg viewBox="-0.5 -100 {len(heights)} 200" preserveAspectRatio="none" aria-label="waveform">'
        f'<polygon points="{" ".join(f"{x},{y}" for x, y in outline)}"/></svg>'
    )


def _spectrogram(panel: Panel) -> str:
    from matplotlib.image import imsave

    columns = min(max(round(panel.duration * SPECTROGRAM_COLUMNS_PER_SECOND), 1500), MOST_SPECTROGRAM_COLUMNS)
    imsave(jpeg := io.BytesIO(), panel.spectrogram(columns), 0, 1, SPECTROGRAM_COLOURS, "jpeg", "lower")
    return (
        f'<img alt="spectrogram" title="0 to {panel.sample_rate / 2000:g} kHz" '
        f'src="data:image/jpeg;base64,{base64.b64encode(jpeg.getbuffer()).decode()}">'
    )


def _lane(panel: Panel, transcript: Transcript, column: int) -> str:
    own = [said for said in transcript.utterances if said.speaker == transcript.speakers[column]]
    bars = "".join(
        f'<i style="{_place(said.start, said.end, panel)}" '
        f'title="{said.start:.2f} to {said.end:.2f} s: {escape(said.text)}"></i>'
        for said in own
    )
    words = "".join(
        f'<span style="{_place(word.start, word.end, panel)}">{escape(word.text)}</span>'
        for word in transcript.words_of(column)
    )
    return f'<div class="lane" style="--speaker:{colour(column)}">{bars}{words}</div>'


def _turns(transcript: Transcript) -> str:
    rows = []
    for speaker, group in groupby(transcript.utterances, key=lambda said: said.speaker):
        turn = list(group)
        minutes, seconds = divmod(int(turn[0].start), 60)
        rows.append(
            f'<div class="turn" style="--speaker:{colour(transcript.speakers.index(speaker))}">'
            f"<time>{minutes}:{seconds:02d}</time>{_name(transcript, speaker)}"
            f"<p>{' '.join(map(_words, turn))}</p></div>"
        )
    return "".join(rows)


def _words(said: Utterance) -> str:
    words = [word[1:] for word in said.words] or [(said.start, said.end, "…")]
    return " ".join(
        f'<span data-start="{start:.3f}" data-end="{end:.3f}">{escape(text)}</span>'
        for start, end, text in words
    )
