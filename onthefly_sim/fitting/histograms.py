"""Overlaid histograms of turn-taking and sound."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from onthefly_sim.fitting.sound.stats import SHOWN, SoundSet
from onthefly_sim.fitting.stats import WindowSet
from onthefly_sim.fitting.windows import DURATIONS

BINS = 30


def histograms(samples: Mapping[str, WindowSet], sounds: Mapping[str, SoundSet]) -> Figure:
    """A panel for each value that a window has, and one on a logarithmic axis for each kind of duration."""
    rows = 2 * bool(samples) + 2 * bool(sounds)
    figure = Figure(figsize=(13, 3 * rows), layout="constrained")
    panels = iter(figure.subplots(rows, 4).flat)
    for name in next(iter(samples.values())).by_window if samples else ():
        values = {label: sample.by_window[name] for label, sample in samples.items()}
        most = max(side.max() for side in values.values())
        edges = np.arange(most + 2) - 0.5 if name == "speakers" else np.linspace(0, most or 1, BINS + 1)
        _overlay(next(panels), name, values, edges)
    for name, panel in zip(DURATIONS if samples else (), panels, strict=False):
        values = {label: sample.durations[name] for label, sample in samples.items()}
        seconds = np.concatenate([[0.1, 1], *values.values()])
        _overlay(panel, f"{name} (seconds)", values, np.geomspace(seconds.min(), seconds.max(), BINS + 1))
        panel.set_xscale("log")
    for name, panel in zip(SHOWN.values() if sounds else (), panels, strict=True):
        values = {label: sound.by_window[name] for label, sound in sounds.items()}
        _overlay(panel, name, values, np.histogram_bin_edges(np.concatenate([*values.values()]), BINS))
    figure.axes[0].legend()
    figure.supylabel("share")
    return figure


def _overlay(panel: Axes, name: str, values: Mapping[str, np.ndarray], edges: np.ndarray) -> None:
    for label, side in values.items():
        panel.stairs(
            np.histogram(side, edges)[0] / max(len(side), 1), edges, fill=True, alpha=0.5, label=label
        )
    panel.set_xlabel(name)
