"""Applies drawn effects to the rows of a batch."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.effects import Effect, Gain
from onthefly_sim.plan.effects import DrawnEffect, draw_numbers


@dataclass(frozen=True)
class PackedEffect:
    """One effect for all the signals that get it.

    Attributes:
        rows: int64: which signals; None for all.
        drawn: float32 [rows, numbers].
        seeds: For each row, if the effect runs on the host.
    """

    effect: Effect
    rows: torch.Tensor | None
    drawn: torch.Tensor
    seeds: list[int]
    is_linear: bool

    def apply(self, audio: torch.Tensor, sample_rate: int, parts: Sequence[torch.Tensor] = ()) -> None:
        """Change `audio` [n, channels, samples] in place.

        `parts` [n, speakers, channels, samples] follow it where they can: under a gain or a linear effect.
        """
        if isinstance(self.effect, Gain):
            envelope = self.effect.envelope(self._take(audio), self.drawn, sample_rate)[:, None]
            for signals in (audio[:, None], *parts):
                self._put(signals, self._take(signals).mul_(envelope))
            return
        self._put(audio, _run(self.effect, self._take(audio), self.drawn, self.seeds, sample_rate))
        for signals in parts if self.is_linear else ():
            taken, drawn = self._take(signals), self.drawn.repeat_interleave(signals.shape[1], 0)
            self._put(
                signals, _run(self.effect, taken.flatten(0, 1), drawn, [], sample_rate).reshape(taken.shape)
            )

    def _take(self, signals: torch.Tensor) -> torch.Tensor:
        return signals if self.rows is None else signals.index_select(0, self.rows)

    def _put(self, signals: torch.Tensor, changed: torch.Tensor) -> None:
        if self.rows is not None:
            signals.index_copy_(0, self.rows, changed)
        elif changed is not signals:
            signals.copy_(changed)


def apply_effects(
    effects: Sequence[PackedEffect],
    audio: torch.Tensor,
    sample_rate: int,
    lengths: torch.Tensor | None,
    parts: Sequence[torch.Tensor] = (),
) -> None:
    """As `PackedEffect.apply` for each in turn. Past its entry of `lengths`, a row stays silent."""
    for effect in effects:
        effect.apply(audio, sample_rate, parts)
        if lengths is not None:
            is_inside = torch.arange(audio.shape[2], device=audio.device) < lengths[:, None]
            for signal in (audio[:, None], *parts):
                signal *= is_inside[:, None, None]


def unequal_lengths(lengths: list[int], samples: int) -> torch.Tensor | None:
    """int64 `lengths`, or None if all rows are full."""
    return torch.from_numpy(np.array(lengths, np.int64)) if min(lengths) < samples else None


def pack_effects(
    drawn: Iterable[tuple[DrawnEffect, list[int]]], rows: int, sample_rate: int, channels: int
) -> list[PackedEffect]:
    """In order, from each drawn effect with the rows that its columns have among `rows`."""
    alike: dict[tuple[int, Effect], list[tuple[DrawnEffect, list[int]]]] = {}
    for one, own_rows in drawn:
        alike.setdefault((one.order, one.effect), []).append((one, own_rows))
    packed = []
    for (_, effect), group in sorted(alike.items(), key=lambda item: item[0][0]):
        if len(counts := {one.numbers.shape[1] for one, _ in group}) > 1:
            raise ConfigError(f"effects: {effect.name} drew {sorted(counts)} numbers; draw as many each time")
        chosen = [row for _, own_rows in group for row in own_rows]
        packed.append(
            PackedEffect(
                effect,
                None if len(chosen) == rows else torch.from_numpy(np.array(chosen, np.int64)),
                torch.from_numpy(np.concatenate([one.numbers for one, _ in group])),
                [seed for one, _ in group for seed in one.seeds],
                _is_linear(effect, sample_rate, channels),
            )
        )
    return packed


@lru_cache(maxsize=256)
def check_effect(effect: Effect, sample_rate: int, channels: int) -> None:
    """Run `effect` twice, so that a faulty one fails before any worker starts."""
    once, again = (_on_noise(effect, sample_rate, channels, 1, 1) for _ in range(2))
    if not torch.allclose(once, again, rtol=0, atol=1e-6):
        raise ConfigError(
            f"effects: {effect.name} gives other audio for the same input, so no seed repeats it; "
            "draw its random numbers in `draw`, or set `on_host = True` and use the global generators"
        )


@lru_cache(maxsize=256)
def _is_linear(effect: Effect, sample_rate: int, channels: int) -> bool:
    if effect.on_host:
        return False
    both, first, second = (
        _on_noise(effect, sample_rate, channels, *gains) for gains in ((1, 1), (1, 0), (0, 1))
    )
    return torch.allclose(both, first + second, rtol=0, atol=1e-5)


def _on_noise(effect: Effect, sample_rate: int, channels: int, first: int, second: int) -> torch.Tensor:
    """`effect` with fixed draws on a second of two fixed noises, at the gains `first` and `second`."""
    rng = np.random.default_rng(0)
    drawn = torch.from_numpy(draw_numbers(effect, rng, 1 if effect.on_host else 4))
    noises = torch.from_numpy(rng.uniform(-0.5, 0.5, (2, len(drawn), channels, sample_rate)).astype("f4"))
    with torch.autocast("cpu", enabled=False), torch.no_grad():
        return _run(effect, first * noises[0] + second * noises[1], drawn, [0] * effect.on_host, sample_rate)


def _run(
    effect: Effect, audio: torch.Tensor, drawn: torch.Tensor, seeds: list[int], sample_rate: int
) -> torch.Tensor:
    if not seeds:
        return _checked(effect, audio, drawn, sample_rate)
    for row, seed in enumerate(seeds):
        with _seeded(seed):
            audio[row] = _checked(effect, audio[row : row + 1], drawn[row : row + 1], sample_rate)[0]
    return audio


def _checked(effect: Effect, audio: torch.Tensor, drawn: torch.Tensor, sample_rate: int) -> torch.Tensor:
    shape, changed = audio.shape, effect.apply(audio, drawn, sample_rate)
    if isinstance(changed, np.ndarray):
        changed = torch.from_numpy(changed)
    if not isinstance(changed, torch.Tensor) or changed.shape != shape:
        raise ConfigError(
            f"effects: {effect.name} returned {list(changed.shape) if torch.is_tensor(changed) else changed} "
            f"for audio of shape {list(shape)}; the labels need the same length and shape back, so use "
            "`speed` to change the tempo"
        )
    return changed.float()


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Outside libraries draw from the global generators, which the caller gets back as they were."""
    python, numpy, generator = random.getstate(), np.random.get_state(), torch.default_generator
    before = generator.get_state()
    random.seed(seed)
    np.random.seed(seed)
    generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        generator.set_state(before)
