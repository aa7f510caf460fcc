"""The closed-loop sampler of Park et al. 2023 (arXiv 2310.12371)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.kernels import kernel
from onthefly_sim.base.randomness import Key
from onthefly_sim.base.settings import Range, Settings
from onthefly_sim.turns.draft import COLUMNS, COUNT, FIRST, GAP, LENGTH, SPEAKER, Draft, Scene
from onthefly_sim.turns.layout import (
    EARLIEST,
    ENDS,
    FRONTIER,
    OVERLAP,
    SPEECH,
    Rules,
    empty_state,
    place,
    rules_for,
)
from onthefly_sim.turns.model import TurnModel
from onthefly_sim.turns.ring import open_anywhere
from onthefly_sim.turns.script import IS_JOIN, PAUSE, Script, count_uses, extent, find_words

# The source's own pauses may use this share of the silence; more would leave none between speakers.
NATURAL_SHARE_OF_SILENCE = 0.6
SHORTEST_SENTENCE_UNITS = 22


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

    def draft(self, scene: Scene, script: Script, rng: np.random.Generator) -> Draft:
        draft = Draft(np.empty(0), pause_bounds=self.pause_bounds, overlap_bounds=self.overlap_bounds)
        floor = min(self.min_dominance, 1 / scene.speakers)
        shares = floor + (1 - floor * scene.speakers) * rng.dirichlet([self.dominance] * scene.speakers)
        variances = self.pause_var * scene.sample_rate**2, self.overlap_var * scene.sample_rate**2
        # A turn has at least a word, and few words are shorter than 50 ms.
        turns = np.zeros((int(scene.duration * 40) + 8, COLUMNS), np.int64)
        count = _converse(
            turns, script, rules_for(scene, draft), rng, shares, self.turn_prob,
            self.sentence.k, self.sentence.p, variances, scene.silence, scene.overlap, scene.length,
        )  # fmt: skip
        draft.turns, draft.tail = open_anywhere(turns[:count], script, rng.random())
        return draft


@kernel
def _next_speaker(shares: np.ndarray, current: int, point: float) -> int:
    remaining, chosen = point * (1 - (shares[current] if current >= 0 else 0.0)), current
    for speaker in range(len(shares)):
        if speaker != current and remaining >= 0:
            remaining -= shares[speaker]
            chosen = speaker
    return chosen


@kernel
def _converse(
    turns: np.ndarray,
    script: Script,
    rules: Rules,
    rng: np.random.Generator,
    shares: np.ndarray,
    turn_prob: float,
    k: float,
    p: float,
    variances: tuple[float, float],
    silence: float,
    overlap: float,
    length: int,
) -> int:
    """Write sentences into `turns` until the talk that the targets imply is there; return how many turns."""
    state = empty_state(rules)
    talk_left = int(length * (1 - silence) * (1 + overlap))
    shortest = SHORTEST_SENTENCE_UNITS * script.unit
    total = natural = np.int64(0)
    speaker = np.int64(-1)
    while total == 0 or (talk_left > shortest and total < len(turns)):
        if total == 0 or rng.random() < turn_prob:
            speaker = _next_speaker(shares, speaker, rng.random())
        words = script.words[speaker]
        count = 1 + rng.negative_binomial(k, p)
        first, count, samples = find_words(script, speaker, count, shortest, np.int64(0), rng.random())
        if samples > talk_left:
            first, count, samples = find_words(
                script, speaker, np.int64(0), talk_left, script.unit, rng.random()
            )
        count_uses(script, speaker, first, count, np.int64(1))

        # The sentence becomes one turn, or several around the natural pauses that it keeps.
        opening, talk, paused, pause, piece = total, 0, 0, 0, first
        allowance = NATURAL_SHARE_OF_SILENCE * silence / (1 - silence) * (state[SPEECH] + samples)
        for word in range(first, first + count):
            following = max(words[word, PAUSE], rules.own_gap)
            is_last = word == first + count - 1
            is_kept = (
                words[word, IS_JOIN] and natural + paused + following <= allowance and total + 1 < len(turns)
            )
            if is_last or is_kept:
                rigid, joins = extent(words, piece, word)
                turn = turns[total]
                turn[SPEAKER], turn[GAP], turn[FIRST], turn[COUNT] = speaker, pause, piece, word + 1 - piece
                turn[LENGTH] = rigid + joins * (script.longest_join // 2)
                total, talk, piece, pause = total + 1, talk + turn[LENGTH], word + 1, following
                paused += 0 if is_last else following
        natural += paused
        talk_left -= talk

        elapsed, speech = state[FRONTIER] + talk + paused, state[SPEECH] + talk
        silent = elapsed - speech
        continues = state[ENDS + speaker] == state[FRONTIER] or total - opening == total or overlap == 0
        pauses = continues or silent / elapsed - silence <= state[OVERLAP] / speech - overlap
        if pauses:
            mean, variance = (silence * elapsed - silent) / (1 - silence), variances[0]
        else:
            mean, variance = (overlap * speech - state[OVERLAP]) / (1 + overlap), variances[1]
        amount = max(mean, 0.0)
        if mean > 0 and variance > 0:
            amount = rng.standard_gamma(mean * mean / variance) * variance / mean
        if pauses:
            end = state[FRONTIER] + int(min(max(amount, rules.least_pause), rules.most_pause))
        else:
            # Held back only by the last start, many sentences would begin at the same instant as it.
            room = state[FRONTIER] - state[EARLIEST]
            if amount > room:
                amount = room * (0.3 + 0.7 * rng.random())
            end = state[FRONTIER] - int(min(max(amount, rules.least_overlap), rules.most_overlap))
        for at in range(opening, total):
            frontier = state[FRONTIER]
            start = place(state, rules, speaker, end + turns[at, GAP], turns[at, LENGTH])
            turns[at, GAP], end = start - frontier, start + turns[at, LENGTH]
    return int(total)
