"""Overlaid histograms of samples of turn-taking."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from onthefly_sim.fitting.stats import WindowSet
from onthefly_sim.fitting.windows import DURATIONS

BINS = 30


def histograms(samples: Mapping[str, WindowSet]) -> Figure:
    """A panel for each value that a window has, and one on a logarithmic axis for each kind of duration."""
    figure = Figure(figsize=(13, 6), layout="constrained")
    panels = iter(figure.subplots(2, 4).flat)
    for name in next(iter(samples.values())).by_window:
        values = {label: sample.by_window[name] for label, sample in samples.items()}
        most = max(side.max() for side in values.values())
        edges = np.arange(most + 2) - 0.5 if name == "speakers" else np.linspace(0, most or 1, BINS + 1)
        _overlay(next(panels), name, values, edges)
    for name, panel in zip(DURATIONS, panels, strict=True):
        values = {label: sample.durations[name] for label, sample in samples.items()}
        seconds = np.concatenate([[0.1, 1], *values.values()])
        _overlay(panel, f"{name} (seconds)", values, np.geomspace(seconds.min(), seconds.max(), BINS + 1))
        panel.set_xscale("log")
    figure.axes[0].legend()
    figure.supylabel("share")
    return figure


def _overlay(panel: Axes, name: str, values: Mapping[str, np.ndarray], edges: np.ndarray) -> None:
    for label, side in values.items():
        panel.stairs(
            np.histogram(side, edges)[0] / max(len(side), 1), edges, fill=True, alpha=0.5, label=label
        )
    panel.set_xlabel(name)
