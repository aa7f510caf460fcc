"""The controller: makes any draft exactly as long as asked, at exactly its ratios.

The length fixes how many seconds of speech, overlap and silence there must be. Each round has four
phases. Turns without words get some. All overlaps are scaled together to meet the overlap. All pauses
are scaled together to meet the length. A few turns at random places get other words to meet the
speech. So no part of the session takes the remainder. Turns of whole phrases cannot change one by one,
so there the last phase chooses anew where each speaker begins.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onthefly_sim.base.kernels import kernel
from onthefly_sim.turns import phrases, repairs
from onthefly_sim.turns.backchannels import fill_backchannels
from onthefly_sim.turns.draft import TURN, Draft, Scene, as_int64, set_starts, total_talk, without_empty
from onthefly_sim.turns.fallbacks import stacked_draft
from onthefly_sim.turns.layout import (
    LEAST_OVERLAP_SCALE,
    MOST_OVERLAP_SCALE,
    Rules,
    lay_out,
    rules_for,
    solve_overlap,
    solve_pauses,
)
from onthefly_sim.turns.pool import NO_LIMIT, WordPool, fill_turns

ROUNDS = 16
# Only the earlier rounds may merge turns or change their speakers, so that the later ones can settle.
RESHAPING_ROUNDS = 10
# Pauses shrink to this share of their drafted length before a speaker's own are closed instead.
LEAST_PAUSE_SCALE = 0.35
# From this overlap target on, a larger miss than this share of the session calls for a stacked draft.
HIGH_OVERLAP, MISS_OF_HIGH_OVERLAP = 0.4, 0.01
PHRASE_ROUNDS = 12
# With phrases, misses that are not worth another round, as shares of the session: of a ratio's target,
# and of the length that the drafted pauses give when silence is not steered.
PHRASE_TOLERANCE, OPEN_LOOP_TOLERANCE = 0.001, 0.02


class RatioTargets(NamedTuple):
    """What the controller steers to. A ratio that is not steered is NaN.

    Attributes:
        tolerance: A miss in samples that is not worth another round.
    """

    silence: float
    overlap: float
    overlap_leeway: float
    tolerance: int

    @classmethod
    def of(cls, scene: Scene, draft: Draft) -> RatioTargets:
        return cls(
            np.nan if scene.silence is None else float(scene.silence),
            np.nan if scene.overlap is None else float(scene.overlap),
            float(draft.overlap_leeway),
            scene.samples(draft.tolerance or 0) or max(scene.samples(0.004), scene.length // 20_000),
        )


def steer(draft: Draft, scene: Scene, pool: WordPool, rng: np.random.Generator) -> np.ndarray | None:
    """The final turns with their starts and words, or None if these words cannot fit the session.

    Targets out of reach give the nearest session that still keeps every rule.
    """
    turns, miss = _steer(draft, scene, pool, rng)
    if miss > MISS_OF_HIGH_OVERLAP * scene.length and (scene.overlap or 0) >= HIGH_OVERLAP:
        least, most = draft.overlap_bounds
        if not draft.utterances and least == 0 and most >= scene.duration:
            pool.uses[:] = 0
            stacked, stacked_miss = _steer(stacked_draft(scene, draft, rng), scene, pool, rng)
            turns, miss = (stacked, stacked_miss) if stacked_miss < miss else (turns, miss)
    return turns if miss < np.inf else None


def _steer(draft: Draft, scene: Scene, pool: WordPool, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    turns, rules = draft.turns, rules_for(scene, draft, rng.random())
    if draft.keeps_timing:
        return fill_in_place(turns, rules, pool, rng.random(len(turns))), 0.0
    targets = RatioTargets.of(scene, draft)
    if draft.utterances:
        return steer_phrases(turns, rules, targets, pool, False, rng)
    if len(pool.runs) > scene.speakers:
        fill_backchannels(turns, pool, scene.speakers, rng.random(len(turns)))
    if scene.turn_unit == "word":
        return steer_words(turns, rules, targets, pool, rng)
    return steer_phrases(turns, rules, targets, pool, True, rng)


def natural_length(draft: Draft, scene: Scene) -> int:
    """The samples that the whole draft takes at the scene's ratios, if its turns keep their lengths."""
    rules = rules_for(scene, draft)._replace(most_pause=int(NO_LIMIT))
    overlap_scale = LEAST_OVERLAP_SCALE if scene.overlap == 0 else 0.0
    if scene.overlap:
        overlap_scale = solve_overlap(draft.turns, rules, scene.overlap, 0.0, 1.0)
    speech, _, end = lay_out(draft.turns, rules, overlap_scale, float(scene.silence is None))
    return (
        end if scene.silence is None else max(end + scene.samples(0.01), round(speech / (1 - scene.silence)))
    )


@kernel
def steer_words(
    turns: np.ndarray, rules: Rules, targets: RatioTargets, pool: WordPool, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """The best turns of some rounds and their miss in samples; no turns if no round fitted the session."""
    turns = repairs.hear_everyone(turns, rules.speakers, pool, rng)
    overlap_scale, pause_scale = LEAST_OVERLAP_SCALE if targets.overlap == 0 else 0.0, 1.0
    best, least_miss, no_limits = turns[:0], np.inf, np.full(len(turns), NO_LIMIT)
    for attempt in range(ROUNDS):
        may_reshape = attempt < RESHAPING_ROUNDS
        fill_turns(pool, turns, 3 * pool.frame, no_limits, repairs.uniform_draws(len(turns), rng))
        if targets.overlap > 0:
            overlap_scale = solve_overlap(turns, rules, targets.overlap, overlap_scale, pause_scale)
            if abs(overlap_scale) > 1 and targets.overlap_leeway:
                lacking = overlap_deficit(turns, rules, targets, pause_scale)
                if lacking == 0:
                    overlap_scale = 0.0
                elif attempt < 3 and repairs.resize_backchannels(turns, lacking, rules.longest_inside, pool):
                    overlap_scale = 0.0
                    continue

        deficit = speech_deficit(turns, rules, targets, overlap_scale, pause_scale)
        is_near = abs(deficit) <= 8 * targets.tolerance
        if is_near or attempt >= 3:
            filling, end, overlap_miss = meet_length(turns, rules, targets, overlap_scale, pause_scale)
            if end <= rules.length and abs(deficit) + overlap_miss < least_miss:
                best, least_miss = turns.copy(), abs(deficit) + overlap_miss
            if is_near and not np.isnan(targets.silence):
                pause_scale, count = filling, len(turns)
                if pause_scale < LEAST_PAUSE_SCALE and may_reshape:
                    turns = make_way_for_pauses(turns, rules, overlap_scale, end, pool, rng)
                if len(turns) < count:
                    pause_scale = LEAST_PAUSE_SCALE
                    continue
            # Coarse words may never meet the tolerance, so it widens with each round.
            if least_miss <= 2 * targets.tolerance * max(1, attempt - 5):
                break
            if end > rules.length:
                deficit = min(deficit, rules.length - end - (pool.frame << attempt - 5 if attempt > 5 else 0))

        if overlap_scale == MOST_OVERLAP_SCALE and may_reshape:
            repairs.even_out(turns, rules.speakers, pool, rng)
        else:
            talk = round(deficit * (1 + targets.overlap)) if targets.overlap > 0 else deficit
            turns = repairs.change_talk(turns, talk, attempt, rules.speakers, pool, rng)
    return best, least_miss


@kernel
def steer_phrases(
    drafted: np.ndarray,
    rules: Rules,
    targets: RatioTargets,
    pool: WordPool,
    hears_everyone: bool,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """As `steer_words`, with whole phrases in their order."""
    if hears_everyone:
        drafted = repairs.hear_everyone(drafted, rules.speakers, pool, rng)
    beginnings = np.empty(rules.speakers, np.int64)
    for speaker in range(rules.speakers):
        beginnings[speaker] = phrases.draw_beginning(pool, speaker, rng.random())
    is_open_loop, overlap = np.isnan(targets.silence), targets.overlap if targets.overlap > 0 else 0.0
    wanted, most = (
        int(rules.length * (1 - (0 if is_open_loop else targets.silence)) * (1 + overlap)),
        NO_LIMIT,
    )
    if np.isnan(targets.silence + targets.overlap):
        speech, _, end = lay_out(drafted, rules, 0.0, 1.0)
        share = rules.length / (end + rules.tail) if is_open_loop else wanted / speech
        wanted = int(total_talk(drafted) * share)
    if not hears_everyone and total_talk(drafted) < 1.1 * wanted:
        wanted = total_talk(drafted)  # A dialogue that may fit is tried whole first.
    weight = PHRASE_TOLERANCE / OPEN_LOOP_TOLERANCE if is_open_loop else 1.0

    out = np.empty(2 * len(drafted) + rules.length // (50 * pool.frame), TURN)
    best, least_miss = drafted[:0], np.inf
    for attempt in range(PHRASE_ROUNDS):
        budget = phrases.TalkBudget(wanted, most, hears_everyone)
        turns = out[: phrases.search_phrases(drafted, pool, beginnings, budget, rules.own_gap, out, rng)]
        overlap_scale, pause_scale, deficit = LEAST_OVERLAP_SCALE if targets.overlap == 0 else 0.0, 1.0, 0
        for step in range(4):
            if step and not phrases.stretch_splices(turns, pool, int(deficit * (1 + overlap))):
                break
            if overlap:
                overlap_scale = solve_overlap(turns, rules, overlap, overlap_scale, pause_scale)
            if not is_open_loop:
                pause_scale = solve_pauses(turns, rules, overlap_scale, pause_scale)
            deficit = speech_deficit(turns, rules, targets, overlap_scale, pause_scale)
            if abs(deficit) <= targets.tolerance:
                break
        _, end, overlap_miss = meet_length(turns, rules, targets, overlap_scale, pause_scale)
        miss = weight * abs(deficit) + overlap_miss
        if end <= rules.length and miss < least_miss:
            best, least_miss = turns.copy(), miss
        if least_miss <= PHRASE_TOLERANCE * rules.length * max(1, attempt - 3):
            break

        talk = total_talk(turns)
        wanted = talk + int(deficit * (1 + overlap))
        if end > rules.length:
            most = talk - (end - rules.length)
        wanted = min(wanted, most)
        # Without a new beginning the search would stay where it is.
        speaker = attempt % rules.speakers
        beginnings[speaker] = phrases.draw_beginning(pool, speaker, rng.random())
    return best, least_miss


@kernel
def overlap_deficit(turns: np.ndarray, rules: Rules, targets: RatioTargets, pause_scale: float) -> int:
    """The samples of overlap that the turns lack as drafted, or 0 within the leeway."""
    speech, overlap, _ = lay_out(turns, rules, 0.0, pause_scale)
    lacking = round(targets.overlap * speech - overlap)
    return 0 if abs(lacking) <= targets.overlap_leeway * speech else lacking


@kernel
def speech_deficit(
    turns: np.ndarray, rules: Rules, targets: RatioTargets, overlap_scale: float, pause_scale: float
) -> int:
    """The samples of speech that the silence target lacks, or without one, that the length lacks."""
    speech, _, end = lay_out(turns, rules, overlap_scale, pause_scale)
    if np.isnan(targets.silence):
        return rules.length - end - rules.tail
    return round(rules.length * (1 - targets.silence)) - speech


@kernel
def meet_length(
    turns: np.ndarray, rules: Rules, targets: RatioTargets, overlap_scale: float, guess: float
) -> tuple[float, int, float]:
    """Lay the turns out over the whole session.

    Returns the pause scale, the last end, and the miss of the overlap ratio times the session's length.
    """
    pause_scale = solve_pauses(turns, rules, overlap_scale, guess)
    speech, overlap, end = lay_out(turns, rules, overlap_scale, pause_scale)
    miss = abs(overlap / speech - targets.overlap) if targets.overlap > 0 else 0.0
    return pause_scale, end, max(0.0, miss - targets.overlap_leeway) * rules.length


@kernel
def make_way_for_pauses(
    turns: np.ndarray, rules: Rules, overlap_scale: float, end: int, pool: WordPool, rng: np.random.Generator
) -> np.ndarray:
    """Turns that are laid out up to `end`, with enough merged for the rest to have `LEAST_PAUSE_SCALE`."""
    excess = lay_out(turns.copy(), rules, overlap_scale, LEAST_PAUSE_SCALE)[2] - min(end, rules.length)
    return repairs.close_own_pauses(turns, excess, pool, rng)


@kernel
def fill_in_place(turns: np.ndarray, rules: Rules, pool: WordPool, draws: np.ndarray) -> np.ndarray:
    """`turns` with their drafted starts, and words that stop short of their speaker's next turn.

    A turn with no place for a word is left out, and one that has its words stays as it is.
    """
    set_starts(turns)
    limits, longest = np.full(rules.speakers, rules.length), np.empty(len(turns), np.int64)
    for at in range(len(turns) - 1, -1, -1):
        turn = turns[at]
        if turn.is_fixed:
            continue
        longest[at] = limits[turn.speaker] - turn.start
        if rules.max_simultaneous < rules.speakers:
            longest[at] = min(longest[at], turn.length)
        if longest[at] < 2 * pool.padding + pool.frame:
            turn.length = 0
        else:
            turn.length, limits[turn.speaker] = min(turn.length, longest[at]), turn.start - rules.own_gap
    fill_turns(pool, turns, as_int64(0), longest, draws)
    return without_empty(turns)
