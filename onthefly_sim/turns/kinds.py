"""One kind of window, such as a lecture or a lively debate, as `fit` describes it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import Settings
from onthefly_sim.turns.distribution import Distribution
from onthefly_sim.turns.profile import PAUSE_SKEW, SHARES, Profile
from onthefly_sim.turns.transitions import NAMES, ROWS

WAITS_FOR = ("pause", "pause", "interruption", "backchannel")
"""By transition, what ends the time that a speaker talks alone."""

MEAN_LENGTHS = {"pauses": "pause_length", "overlaps": "overlap_length"}
FIELDS = tuple(MEAN_LENGTHS.get(name, name) for name in Profile._fields)
"""What a kind describes. It has mean seconds in place of rates, since they depend less on the ratios."""
FIELDS_OF_RELEASE_1 = Profile._fields[:PAUSE_SKEW]

_MOST_A_MINUTE = 120
_NORMAL = NormalDist()
# The fitted ranges are thin at their ends, so a ratio that the user asks for is compared loosely.
_LEAST_DEVIATION = 0.02


@dataclass(frozen=True)
class Kind(Settings):
    """Statistics of the windows of one kind. Times are seconds.

    Attributes:
        windows: How many there were, by their number of speakers.
        profile: The distribution of each of `FIELDS`.
        correlations: Between the normal scores of the speaker count and those fields: the rows
            under the diagonal.
        counts: Of each transition (columns) after each transition (rows).
        lengths: By transition: of the pause, of the overlap, or of the backchannel.
        alone: How long the speaker with the floor talks alone after a transition, by what comes
            next. At 0, the next turn starts while others still talk.
    """

    windows: dict[int, float]
    profile: dict[str, Distribution]
    correlations: tuple[tuple[float, ...], ...]
    counts: tuple[tuple[float, float, float, float], ...]
    lengths: dict[str, Distribution]
    alone: dict[str, dict[str, Distribution]]

    def check(self) -> None:
        expected: list[tuple[str, Iterable[str], Iterable[str]]] = [
            ("profile", self.profile, self.fields),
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
        if any(self.profile[name].quantiles[-1] > 1 for name in SHARES if name in self.profile):
            raise ConfigError(f"profile: {', '.join(SHARES)} are shares; keep them at 1 or less")
        if [len(row) for row in self.correlations] != list(range(1, len(self.fields) + 1)):
            raise ConfigError(f"correlations: give rows of 1 to {len(self.fields)} numbers")
        if np.linalg.eigvalsh(self._correlation)[0] < 1e-6:
            raise ConfigError("correlations: they contradict each other; move them toward 0")

    @property
    def is_of_release_1(self) -> bool:
        """Whether version 0.1 fitted it. Such a config keeps giving the same sessions."""
        return "pauses" in self.profile

    @property
    def fields(self) -> tuple[str, ...]:
        return FIELDS_OF_RELEASE_1 if self.is_of_release_1 else FIELDS

    @cached_property
    def _correlation(self) -> np.ndarray:
        matrix = np.eye(len(self.fields) + 1)
        for at, row in enumerate(self.correlations, 1):
            matrix[at, :at] = matrix[:at, at] = row
        return matrix

    @cached_property
    def _mixing(self) -> np.ndarray:
        return np.linalg.cholesky(self._correlation)

    @cached_property
    def _moments(self) -> dict[str, tuple[float, float]]:
        return {
            name: (distribution.table.mean(), distribution.table.std())
            for name, distribution in self.profile.items()
        }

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
        self, draws: list[float], speakers: int, silence: float | None, overlap: float | None
    ) -> Profile:
        """A profile for this many speakers, from a uniform draw for each field and one for the count.

        Ratios that are set are kept, and the other fields follow from them.
        """
        distributions, mixing = [self.profile[name] for name in self.fields], self._mixing
        fewer = sum(windows for count, windows in self.windows.items() if count < speakers)
        rank = (fewer + draws[-1] * self.windows.get(speakers, 0)) / sum(self.windows.values())
        scores = np.array([_score(draw) for draw in (rank, *draws[:-1])])
        for at, value in enumerate((silence, overlap), 1):
            if value is not None:
                wanted = _score(distributions[at - 1].share_under(value))
                scores[at] = min(max((wanted - mixing[at, :at] @ scores[:at]) / mixing[at, at], -3), 3)
        mixed = (mixing[1:] @ scores).tolist()
        drawn = [
            distribution.quantile(_NORMAL.cdf(score))
            for distribution, score in zip(distributions, mixed, strict=True)
        ]
        silence, overlap = drawn[0] if silence is None else silence, drawn[1] if overlap is None else overlap
        if self.is_of_release_1:
            return Profile._make([silence, overlap, *drawn[2:], 0.5, 0.5, 0.5])
        profile = Profile(silence, overlap, *drawn[2:])
        # So far these two hold mean lengths, which are 0 in a kind that has none.
        return profile._replace(
            pauses=min(60 * silence / (profile.pauses or 1), _MOST_A_MINUTE),
            overlaps=min(60 * overlap * (1 - silence) / (profile.overlaps or 1), _MOST_A_MINUTE),
        )


def _score(draw: float) -> float:
    return _NORMAL.inv_cdf(min(max(draw, 1e-3), 1 - 1e-3))
