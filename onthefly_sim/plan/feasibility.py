"""Refuses, when a dataset is built, a config that its corpus cannot meet. It tries a few sessions."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.randomness import Key
from onthefly_sim.base.settings import Range, convert
from onthefly_sim.config.config import Config
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.plan.conversation import LARGEST_MISS, Conversation, ConversationPlanner
from onthefly_sim.plan.targets import SessionTargets

# A config is refused only if this many sessions in a row fail.
TRIES = 5
# Sessions are tried for repeated audio up to these seconds in all, and it is reported from this share on.
SAMPLED_SECONDS, MOST_SAMPLED, REPORTED_REPEATS = 900, 16, 0.1


def check_feasible(planner: ConversationPlanner) -> None:
    """The keys are the same for every seed, so a config passes with all seeds or with none."""
    config = planner.config
    _check_speakers(planner.corpus, config)
    shortest, longest = convert(config.duration, Range)
    counts = list(filter(None, config.speakers))
    if config.turn_unit != "word" and counts:
        # Many speakers' phrases crowd a short session, which must not rule out a short task preset.
        counts = [max(counts, key=config.speakers.__getitem__)]
    for count in counts:
        if all(one.is_fallback for one in _tries(planner, count, shortest)):
            remedy = "" if config.turn_unit == "word" else ", a finer `turn_unit`"
            raise ConfigError(
                f"duration: {count} speakers do not fit {shortest:g} s with the {config.turn_unit}s of this "
                f"corpus; use longer sessions{remedy} or fewer speakers, or `crop` a longer one"
            )
        _check_reach(planner, count, longest)


def _check_speakers(corpus: Corpus, config: Config) -> None:
    absent = config.enrollment.absent if config.enrollment else 0
    if config.max_speakers + absent > corpus.num_speakers:
        asked = f"{config.max_speakers} speakers" + f" and {absent} absent" * (absent > 0)
        raise ConfigError(
            f"speakers: sessions of {asked} are asked for and the corpus has only {corpus.num_speakers}; "
            f"ask for at most {corpus.num_speakers}, or use a larger corpus"
        )
    if config.enrollment and len(lacking := np.flatnonzero(corpus.word_counts < 2)):
        raise ConfigError(
            f"enrollment: {len(lacking)} speakers, such as {corpus.speakers[lacking[0]]!r}, have only one "
            "word; leave them out with `corpus.filter(min_words=2)`"
        )


def _tries(planner: ConversationPlanner, count: int, duration: float) -> Iterator[Conversation]:
    """Sessions at the means of the config's ratios."""
    silence, overlap = (
        ratio.mean if ratio else None for ratio in (planner.config.silence, planner.config.overlap)
    )
    for index in range(TRIES):
        key = Key(0, 0, index)
        yield planner.converse(
            planner.set_scene(key, SessionTargets(duration, None, silence, overlap), count), key
        )


def _check_reach(planner: ConversationPlanner, count: int, duration: float) -> None:
    asked = {"silence": planner.config.silence, "overlap": planner.config.overlap}
    for scene, speech, _ in _tries(planner, count, duration):
        # A ratio that the turn model chose, or a single speaker's overlap, is not the config's.
        misses = [
            (abs(got - ratio.mean), name, ratio.mean, got)
            for (name, ratio), got in zip(asked.items(), speech.timeline.ratios(scene.length), strict=True)
            if ratio and getattr(scene, name) == ratio.mean
        ]
        if not misses or max(misses)[0] <= LARGEST_MISS[scene.turn_unit]:
            return
    _, name, target, got = max(misses)
    raise ConfigError(
        f"{name}: {target:g} is out of reach for {count} speakers in {duration:g} s, where a session had "
        f"{got:.2f}; move it that way, use longer sessions, or loosen the bounds and units of the turns"
    )


def report_repeats(planners: Iterable[ConversationPlanner]) -> None:
    """One warning at most, about the config that repeats most audio."""
    share, longest, seconds = max(map(_repeats, planners), default=(0, 0, 0))
    if share >= REPORTED_REPEATS:
        warnings.warn(
            f"about {share:.0%} of a session's speech repeats audio, because sessions last up to "
            f"{longest:g} s and the corpus's speakers have {seconds:.0f} s each at the median; use a config "
            "with a shorter `duration` or more speakers, or a corpus with more speech",
            stacklevel=2,
        )


def _repeats(planner: ConversationPlanner) -> tuple[float, float, float]:
    """The share of repeated speech, and the seconds of the longest session and of the median speaker."""
    longest = convert(planner.config.duration, Range)[1]
    if planner.corpus.least_speech_seconds >= longest:
        return 0, longest, 0
    keys = [Key(0, 0, index) for index in range(int(min(max(SAMPLED_SECONDS // longest, 1), MOST_SAMPLED)))]
    shares = [planner.plan(key, SessionTargets.draw(planner.config, key)).speech.repeated for key in keys]
    return float(np.mean(shares)), longest, float(np.median(planner.corpus.speech_seconds))
