"""The closed-loop sampler of Park et al. 2023 (arXiv 2310.12371)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.kernels import kernel
from onthefly_sim.base.randomness import Key
from onthefly_sim.base.settings import Range, Settings
from onthefly_sim.turns.draft import TURN, Draft, Scene, as_int64, write_turn
from onthefly_sim.turns.layout import (
    EARLIEST_START,
    ENDS,
    LATEST_END,
    OVERLAP,
    SPEECH,
    Rules,
    empty_state,
    place,
    rules_for,
)
from onthefly_sim.turns.model import TurnModel
from onthefly_sim.turns.pool import NO_LIMIT, WordPool, count_uses, extent, find_words
from onthefly_sim.turns.rotation import rotate

# The source's own pauses may use this share of the silence; more would leave none between speakers.
NATURAL_SHARE_OF_SILENCE = 0.6
SHORTEST_SENTENCE_FRAMES = 22


@dataclass(frozen=True)
class SentenceLength(Settings):
    """A sentence has 1 + NegativeBinomial(k, p) words, in numpy's convention."""

    k: float = 0.4
    p: float = 0.05

    def check(self) -> None:
        self.require("k", 1e-3, 1e3)
        self.require("p", 1e-3, 1)


@dataclass(frozen=True)
class ClosedLoop(TurnModel):
    """Before each sentence, pause or overlap, whichever ratio is further behind its target."""

    name: ClassVar[str] = "closed_loop"

    turn_prob: float = 0.875
    dominance: float = 3.0
    min_dominance: float = 0.05
    sentence: SentenceLength = SentenceLength()
    pause_var: float = 0.1
    overlap_var: float = 0.1
    pause_bounds: Range = (0.0, 3600.0)
    overlap_bounds: Range = (0.0, 3600.0)

    def check(self) -> None:
        self.require("turn_prob", 0, 1)
        self.require("dominance", 0.01)
        self.require("min_dominance", 0, 1)
        for name in ("pause_var", "overlap_var", "pause_bounds", "overlap_bounds"):
            self.require(name, 0)

    def set_scene(self, scene: Scene, key: Key) -> Scene:
        if scene.silence is None or scene.overlap is None:
            raise ConfigError("closed_loop needs silence and overlap; set both, or change the turn model")
        return scene

    def draft(self, scene: Scene, pool: WordPool, rng: np.random.Generator) -> Draft:
        assert scene.silence is not None and scene.overlap is not None
        draft = Draft(np.empty(0), pause_bounds=self.pause_bounds, overlap_bounds=self.overlap_bounds)
        least = min(self.min_dominance, 1 / scene.speakers)
        shares = least + (1 - least * scene.speakers) * rng.dirichlet([self.dominance] * scene.speakers)
        variances = self.pause_var * scene.sample_rate**2, self.overlap_var * scene.sample_rate**2
        # A turn has at least a word, and few words are shorter than 50 ms.
        turns = np.empty(int(scene.duration * 40) + 8, TURN)
        count = _converse(
            turns, pool, rules_for(scene, draft), rng, shares, self.turn_prob,
            self.sentence.k, self.sentence.p, variances, scene.silence, scene.overlap,
        )  # fmt: skip
        draft.turns, draft.tail = rotate(turns[:count], pool, rng.random())
        return draft


@kernel
def _next_speaker(shares: np.ndarray, current: int, draw: float) -> int:
    remaining, chosen = draw * (1 - (shares[current] if current >= 0 else 0.0)), current
    for speaker in range(len(shares)):
        if speaker != current and remaining >= 0:
            remaining -= shares[speaker]
            chosen = speaker
    return chosen


@kernel
def _converse(
    turns: np.ndarray,
    pool: WordPool,
    rules: Rules,
    rng: np.random.Generator,
    shares: np.ndarray,
    turn_prob: float,
    k: float,
    p: float,
    variances: tuple[float, float],
    silence: float,
    overlap: float,
) -> int:
    """Write sentences into `turns` until the talk that the targets imply is there; return how many turns."""
    state = empty_state(rules)
    talk_left = int(rules.length * (1 - silence) * (1 + overlap))
    shortest = SHORTEST_SENTENCE_FRAMES * pool.frame + 2 * pool.padding
    total = natural = as_int64(0)
    speaker = as_int64(-1)
    while total == 0 or (talk_left > shortest and total < len(turns)):
        if total == 0 or rng.random() < turn_prob:
            speaker = _next_speaker(shares, speaker, rng.random())
        count = 1 + rng.negative_binomial(k, p)
        first, count, samples = find_words(
            pool, speaker, count, shortest, as_int64(0), NO_LIMIT, rng.random()
        )
        if samples > talk_left:
            first, count, samples = find_words(
                pool, speaker, as_int64(0), talk_left, pool.frame, NO_LIMIT, rng.random()
            )
        count_uses(pool, first, count, as_int64(1))

        # The sentence becomes one turn, or several around the natural pauses that it keeps.
        opening, talk, paused, pause, begin = total, 0, 0, 0, first
        allowance = NATURAL_SHARE_OF_SILENCE * silence / (1 - silence) * (state[SPEECH] + samples)
        for at in range(first, first + count):
            word, is_last = pool.words[at], at == first + count - 1
            following = max(word.pause - 2 * pool.padding, rules.own_gap)
            is_kept = word.is_splice and natural + paused + following <= allowance and total + 1 < len(turns)
            if is_last or is_kept:
                fixed, splices = extent(pool.words, begin, at)
                turn = turns[total]
                write_turn(
                    turn, speaker, pause, fixed + splices * (pool.longest_splice // 2) + 2 * pool.padding
                )
                turn.first, turn.count = begin, at + 1 - begin
                total, talk, begin, pause = total + 1, talk + turn.length, at + 1, following
                paused += 0 if is_last else following
        natural += paused
        talk_left -= talk

        elapsed, speech = state[LATEST_END] + talk + paused, state[SPEECH] + talk
        silent = elapsed - speech
        continues = state[ENDS + speaker] == state[LATEST_END] or total - opening == total or overlap == 0
        pauses = continues or silent / elapsed - silence <= state[OVERLAP] / speech - overlap
        if pauses:
            mean, variance = (silence * elapsed - silent) / (1 - silence), variances[0]
        else:
            mean, variance = (overlap * speech - state[OVERLAP]) / (1 + overlap), variances[1]
        amount = max(mean, 0.0)
        if mean > 0 and variance > 0:
            amount = rng.standard_gamma(mean * mean / variance) * variance / mean
        if pauses:
            end = state[LATEST_END] + int(min(max(amount, rules.least_pause), rules.most_pause))
        else:
            # Held back only by the last start, many sentences would begin at the same instant as it.
            available = state[LATEST_END] - state[EARLIEST_START]
            if amount > available:
                amount = available * (0.3 + 0.7 * rng.random())
            end = state[LATEST_END] - int(min(max(amount, rules.least_overlap), rules.most_overlap))
        for turn in turns[opening:total]:
            latest = state[LATEST_END]
            start = place(state, rules, speaker, end + turn.gap, turn.length)
            turn.gap, end = start - latest, start + turn.length
    return total
