"""The controller: makes any draft exactly as long as asked, at exactly its ratios.

The length fixes the seconds of speech, overlap and silence that are owed. All overlaps are scaled
together to meet the overlap, a few turns at random places get other words to meet the speech, and
all pauses are scaled together to fill what is left. No part of the session takes the remainder.
"""

from __future__ import annotations

import numpy as np

from onthefly_sim.turns import repairs
from onthefly_sim.turns.draft import Draft, Scene
from onthefly_sim.turns.layout import HIGHEST_KNOB, LOWEST_KNOB, lay_out, rules_for, solve
from onthefly_sim.turns.script import Script, fill_turns

ROUNDS = 16
# Pauses shrink to this share of their drafted length before a speaker's own are closed instead.
TIGHTEST_PAUSE_SCALE = 0.35


def steer(
    draft: Draft, scene: Scene, script: Script, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray] | None:
    """The final turns and their starts in samples, or None if these words cannot fit the session.

    Targets out of reach give the nearest session that still keeps every rule.
    """
    rules, phase = rules_for(scene, draft), rng.random()
    turns = repairs.hear_everyone(draft.turns, scene, rng)
    tolerance = max(scene.samples(0.004), scene.length // 20_000)
    knob, scale = LOWEST_KNOB if scene.overlap == 0 else 0.0, 1.0
    best, least_miss = None, np.inf
    for attempt in range(ROUNDS):
        fill_turns(script, turns, rng.random(len(turns)))
        starts = np.empty(len(turns), np.int64)
        if scene.overlap:
            knob = solve(turns, rules, phase, draft.tail, knob, scale, scene.overlap, 0, starts)
            if abs(knob) > 1 and draft.overlap_leeway:
                speech, overlap, _ = lay_out(turns, rules, phase, 0.0, scale, starts)
                lacking = round(scene.overlap * speech - overlap)
                if abs(lacking) <= draft.overlap_leeway * speech:
                    knob = 0.0
                elif attempt < 3 and repairs.change_backchannels(
                    turns, lacking, rules.longest_inside, script
                ):
                    knob = 0.0
                    continue
        speech, overlap, end = lay_out(turns, rules, phase, knob, scale, starts)
        out_of_reach = knob == HIGHEST_KNOB and attempt < ROUNDS - 6
        if scene.silence is None:
            owed = scene.length - end - draft.tail
        else:
            owed = round(scene.length * (1 - scene.silence)) - speech

        if abs(owed) <= 8 * tolerance or attempt >= 3:
            filling = solve(turns, rules, phase, draft.tail, knob, scale, 0.0, scene.length, starts)
            speech, overlap, end = lay_out(turns, rules, phase, knob, filling, starts)
            overlap_miss = abs(overlap / speech - scene.overlap) if scene.overlap else 0.0
            miss = abs(owed) + max(0.0, overlap_miss - draft.overlap_leeway) * scene.length
            if end <= scene.length and miss < least_miss:
                best, least_miss = (turns.copy(), starts), miss
            if scene.silence is not None and abs(owed) <= 8 * tolerance:
                scale = filling
                if scale < TIGHTEST_PAUSE_SCALE and attempt < ROUNDS - 6:
                    excess = lay_out(turns, rules, phase, knob, TIGHTEST_PAUSE_SCALE, starts.copy())[2] - end
                    excess += max(0, end - scene.length)
                    joined = repairs.close_own_pauses(turns, starts, excess, script, rng)
                    if len(joined) < len(turns):
                        turns, scale = joined, TIGHTEST_PAUSE_SCALE
                        continue
            # Coarse words may never meet the tolerance, so it widens with each round.
            if least_miss <= 2 * tolerance * max(1, attempt - 5):
                break
            if end > scene.length:
                owed = min(owed, scene.length - end - (attempt > 5) * script.unit * 2 ** (attempt - 5))
        if out_of_reach:
            repairs.even_out(turns, scene, script, rng)
        else:
            talk_owed = round(owed * (1 + (scene.overlap or 0)))
            turns = repairs.change_talk(turns, talk_owed, attempt, script, rng)
    return best
