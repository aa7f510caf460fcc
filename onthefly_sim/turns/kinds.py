"""One kind of window, such as a lecture or a lively debate, as `fit` describes it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import Settings
from onthefly_sim.turns.profile import SHARES, Profile
from onthefly_sim.turns.spread import Spread
from onthefly_sim.turns.transitions import NAMES, ROWS

WAITS_FOR = ("pause", "pause", "interruption", "backchannel")
"""By transition, what ends the time that a speaker talks alone."""

_NORMAL = NormalDist()
# The fitted ranges are thin at their ends, so a ratio that the user asks for is compared loosely.
_LEAST_DEVIATION = 0.02


@dataclass(frozen=True)
class Kind(Settings):
    """Statistics of the windows of one kind. Times are seconds.

    Attributes:
        windows: How many there were, by their number of speakers.
        profile: The spread of each field of `Profile`.
        correlations: Between the normal scores of the speaker count and those fields: the rows
            under the diagonal.
        counts: Of each transition (columns) after each transition (rows).
        lengths: By transition: of the pause, of the overlap, or of the backchannel.
        alone: How long the speaker with the floor talks alone after a transition, by what comes
            next. At 0, the next turn starts while others still talk.
    """

    windows: dict[int, float]
    profile: dict[str, Spread]
    correlations: tuple[tuple[float, ...], ...]
    counts: tuple[tuple[float, float, float, float], ...]
    lengths: dict[str, Spread]
    alone: dict[str, dict[str, Spread]]

    def check(self) -> None:
        expected: list[tuple[str, Iterable[str], Iterable[str]]] = [
            ("profile", self.profile, Profile._fields),
            ("lengths", self.lengths, NAMES),
            ("alone", self.alone, ROWS),
            *((f"alone: {row}", waits, WAITS_FOR[1:]) for row, waits in self.alone.items()),
        ]
        for name, given, keys in expected:
            if set(given) != set(keys):
                raise ConfigError(f"{name}: got the keys {', '.join(given)}; give {', '.join(keys)}")
        if not self.windows or min(self.windows) < 1 or min(self.windows.values()) <= 0:
            raise ConfigError(f"windows: got {self.windows}; give positive weights by speaker count")
        if len(self.counts) != len(ROWS):
            raise ConfigError(f"counts: got {len(self.counts)} rows; give one after each transition")
        self.require("counts", 0)
        if any(self.profile[name].quantiles[-1] > 1 for name in SHARES):
            raise ConfigError(f"profile: {', '.join(SHARES)} are shares; keep them at 1 or less")
        if [len(row) for row in self.correlations] != list(range(1, len(Profile._fields) + 1)):
            raise ConfigError(f"correlations: give rows of 1 to {len(Profile._fields)} numbers")
        if np.linalg.eigvalsh(self._correlation)[0] < 1e-6:
            raise ConfigError("correlations: they contradict each other; move them toward 0")

    @cached_property
    def _correlation(self) -> np.ndarray:
        matrix = np.eye(len(Profile._fields) + 1)
        for at, row in enumerate(self.correlations, 1):
            matrix[at, :at] = matrix[:at, at] = row
        return matrix

    @cached_property
    def _mixing(self) -> np.ndarray:
        return np.linalg.cholesky(self._correlation)

    @cached_property
    def _moments(self) -> dict[str, tuple[float, float]]:
        return {name: (spread.table.mean(), spread.table.std()) for name, spread in self.profile.items()}

    @cached_property
    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        """Equally likely seconds alone [last, next transition, :], and lengths [transition, :]."""
        alone = [[self.alone[row][event].table for event in WAITS_FOR] for row in ROWS]
        return np.array(alone), np.array([self.lengths[name].table for name in NAMES])

    def weight(self, speakers: int, silence: float | None, overlap: float | None) -> float:
        """How likely this kind is for a session with these speakers, and with these ratios where set."""
        weight = self.windows.get(speakers) or 1e-9 * sum(
            windows * 0.1 ** abs(count - speakers) for count, windows in self.windows.items()
        )
        for name, value in (("silence", silence), ("overlap", overlap)):
            if value is not None:
                mean, deviation = self._moments[name]
                deviation += _LEAST_DEVIATION
                weight *= (1 + ((value - mean) / deviation) ** 2 / 5) ** -3 / deviation
        return weight

    def draw_profile(
        self, points: list[float], speakers: int, silence: float | None, overlap: float | None
    ) -> Profile:
        """A profile for this many speakers, from a point in [0, 1] for each field and one for the count.

        Ratios that are set are kept, and the other fields follow from them.
        """
        spreads, mixing = [self.profile[name] for name in Profile._fields], self._mixing
        fewer = sum(windows for count, windows in self.windows.items() if count < speakers)
        rank = (fewer + points[-1] * self.windows.get(speakers, 0)) / sum(self.windows.values())
        scores = np.array([_score(point) for point in (rank, *points[:-1])])
        for at, value in enumerate((silence, overlap), 1):
            if value is not None:
                wanted = _score(spreads[at - 1].share_under(value))
                scores[at] = min(max((wanted - mixing[at, :at] @ scores[:at]) / mixing[at, at], -3), 3)
        mixed = (mixing[1:] @ scores).tolist()
        drawn = [spread.quantile(_NORMAL.cdf(score)) for spread, score in zip(spreads, mixed, strict=True)]
        return Profile(
            drawn[0] if silence is None else silence, drawn[1] if overlap is None else overlap, *drawn[2:]
        )


def _score(point: float) -> float:
    return _NORMAL.inv_cdf(min(max(point, 1e-3), 1 - 1e-3))
