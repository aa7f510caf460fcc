"""Turn-taking in numbers: what sessions were asked for against what they got, and real against simulated."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from onthefly_sim.config.config import Config
from onthefly_sim.fitting.steps import steps_in, without_monologues
from onthefly_sim.fitting.tell_apart import Examples, auc_cell
from onthefly_sim.fitting.windows import DURATIONS, Window
from onthefly_sim.session import Session
from onthefly_sim.timeline import Timeline
from onthefly_sim.turns.labels import TICKS, RecordingLabels
from onthefly_sim.turns.ratio import Ratio
from onthefly_sim.turns.transitions import NAMES

RATIOS = ("silence", "overlap")
_STEP = TICKS // 100
SHORTEST_SECONDS = 0.005
"""Shorter pauses, overlaps and segments are rounding, and are left out of the durations."""


@dataclass(frozen=True)
class WindowSet:
    """The windows of real conversations, or simulated sessions as one window each."""

    conversations: Sequence[RecordingLabels]
    windows: Sequence[Window]

    @classmethod
    def of_sessions(cls, sessions: Iterable[Session]) -> WindowSet:
        conversations, windows = [], []
        for number, session in enumerate(sessions):
            timeline = Timeline.of(*session.timeline.rescaled(session.sample_rate, TICKS).rows.T)
            end = session.length * TICKS // session.sample_rate
            conversations.append(RecordingLabels(session.id, timeline, [(0, end)]))
            windows.append(Window(number, 0, end, timeline))
        return cls(conversations, windows)

    @cached_property
    def by_window(self) -> dict[str, np.ndarray]:
        """One value for each window."""
        return {
            **{name: np.array([getattr(one.profile, name) for one in self.windows]) for name in RATIOS},
            "speakers": np.array([len(one.shares) for one in self.windows]),
            "busiest speaker's share": np.array([one.shares.max(initial=0) for one in self.windows]),
            "segments a minute": np.array([len(one.timeline) * 60 / one.seconds for one in self.windows]),
        }

    @cached_property
    def durations(self) -> dict[str, np.ndarray]:
        """Seconds of all pauses, overlaps and segments."""
        found = {name: np.concatenate([one.durations[name] for one in self.windows]) for name in DURATIONS}
        return {name: seconds[seconds >= SHORTEST_SECONDS] for name, seconds in found.items()}

    @cached_property
    def features(self) -> Examples:
        """17 numbers for each window with speech, from its labels at 10 ms: ratios, speakers and lengths."""
        rows, groups = [], []
        for window in self.windows:
            timeline = Timeline(
                (window.timeline.rows + np.array([0, _STEP, _STEP]) // 2)
                // (1, _STEP, _STEP)
                * (1, _STEP, _STEP)
            )
            one = replace(window, timeline=timeline[timeline.length > 0].bridged())
            if len(one.timeline):
                length = one.end - one.start
                row = [*one.timeline.ratios(length), one.timeline.active(3).length.sum() / length]
                row += [len(one.shares), one.shares[0]]
                for seconds in one.durations.values():
                    row += [len(seconds), *np.quantile(seconds if len(seconds) else 0, (0.1, 0.5, 0.9))]
                rows.append(row)
                groups.append(self.conversations[one.source].name)
        return Examples(np.array(rows), np.array(groups))

    def column(self) -> dict[str, str]:
        """The sample's column of the table, by the names of the rows."""
        cells = {"windows": f"{len(self.windows):,}"}
        for name, values in self.by_window.items():
            if name in RATIOS:
                cells[f"{name}: mean (variance)"] = _mean_and_variance(values)
            else:
                cells[f"{name}: mean"] = f"{values.mean():.2f}"
        steps = without_monologues(
            steps_in([one for one in self.windows if len(one.timeline)], self.conversations)
        )
        counts = np.bincount(steps["next"], steps["weight"], len(NAMES))
        for name, count in zip(NAMES, counts, strict=True):
            cells[f"{name}: share of transitions"] = f"{count / counts.sum():.3f}" if len(steps) else "-"
        for name, seconds in self.durations.items():
            quantiles: Iterable[float] = np.quantile(seconds, [0.1, 0.5, 0.9]) if len(seconds) else []
            cells[f"{name} seconds: 10%, 50%, 90%"] = " ".join(f"{value:.2f}" for value in quantiles) or "-"
        return cells


def distance(name: str, *samples: WindowSet) -> float:
    """The earth mover's distance between two sets' log durations of this kind; NaN if one has none."""
    from scipy.stats import wasserstein_distance

    sides = [np.log(sample.durations[name]) for sample in samples]
    return float(wasserstein_distance(*sides)) if all(map(len, sides)) else np.nan


def comparison(samples: Mapping[str, WindowSet]) -> str:
    """A table with a column for each sample and, for two, how far apart they are."""
    columns = [sample.column() for sample in samples.values()]
    rows = [["", *samples], *([name, *(column[name] for column in columns)] for name in columns[0])]
    for name in DURATIONS if len(samples) == 2 else ():
        apart = distance(name, *samples.values())
        rows.append([f"{name}: distance of log seconds", "", "-" if np.isnan(apart) else f"{apart:.3f}"])
    if len(samples) == 2:
        rows.append(["tell-apart AUC by timing", "", auc_cell(*(one.features for one in samples.values()))])
    return aligned(rows)


def asked_against_got(
    config: Config, targets: Sequence[Sequence[float | None]], got: WindowSet, repeated: float
) -> str:
    """A table of the config's ratios and speakers, the sessions' own `targets`, and what they have."""
    rows = [["", "asked", "drawn", "got", "mean miss", "worst miss"]]
    speakers = got.by_window["speakers"]
    # Each share of the sessions that has one config and one speaker count.
    asked = [
        (share * weight / sum(part.speakers.values()), part, count)
        for share, part in config.by_domain.values()
        for count, weight in part.speakers.items()
    ]
    if any(part.turns.speakers_in(got.windows[0].seconds) for _, part in config.by_domain.values()):
        asked = []
    for name, drawn in zip(RATIOS, np.array(targets, float).T, strict=True):
        # The overlap setting describes the sessions that can have any.
        least = 2 if name == "overlap" else 0
        ratios = [(share, getattr(part, name)) for share, part, count in asked if count >= least]
        drawn, values = drawn[speakers >= least], got.by_window[name][speakers >= least]
        misses = np.abs(values - drawn)[~np.isnan(drawn)]
        rows.append(
            [
                f"{name}{' of 2 or more' * (name == 'overlap')}: mean (variance)",
                _pooled(ratios),
                _mean_and_variance(drawn[~np.isnan(drawn)]),
                _mean_and_variance(values),
                *(f"{summary(misses):.4f}" if len(misses) else "-" for summary in (np.mean, np.max)),
            ]
        )
    for count in sorted({*(count for _, _, count in asked), *speakers.tolist()}):
        wanted = f"{sum(share for share, _, own in asked if own == count):.3f}" if asked else "-"
        rows.append([f"share with {count} speaking", wanted, "", f"{np.mean(speakers == count):.3f}", "", ""])
    rows.append(["share of speech that repeats audio", "", "", f"{repeated:.3f}", "", ""])
    return aligned(rows)


def _pooled(ratios: Sequence[tuple[float, Ratio | None]]) -> str:
    """The mean and variance over these shares of the sessions, if all of them are steered."""
    rows = [(share, ratio.mean, ratio.var) for share, ratio in ratios if ratio]
    if not 0 < len(rows) == len(ratios):
        return "-"
    shares, means, variances = np.array(rows).T
    mean = np.average(means, weights=shares)
    return f"{mean:.4f} ({np.average(variances + (means - mean) ** 2, weights=shares):.4f})"


def _mean_and_variance(values: np.ndarray) -> str:
    return f"{values.mean():.4f} ({values.var():.4f})" if len(values) else "-"


def aligned(rows: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ([name.ljust(first), *map(str.rjust, cells, widths)] for name, *cells in rows)
    return "\n".join("   ".join(line).rstrip() for line in lines)
