"""Who meets whom in a session, and who gets which share of the talk."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.randomness import Key
from onthefly_sim.base.settings import Settings
from onthefly_sim.corpus.corpus import Corpus

# Similar voices are this share of the speakers, the nearest in pitch, but no fewer than a session needs.
SIMILAR_SHARE = 0.1
# Speakers change only if that saves this share of the talk from being repeated.
LEAST_SAVING = 0.05
# A speaker with too little speech gives way to the first of so many others who has enough, or failing
# that to the one with the most, if that is so many times more. More tries would favour a few speakers.
REPLACEMENT_DRAWS, LEAST_GAIN = 16, 1.5


@dataclass(frozen=True)
class SpeakerChoice(Settings):
    """The settings under `speaker_choice`.

    Attributes:
        same_group: The share of sessions whose speakers are of one group: see `Corpus.grouped`.
        similar_voices: The share of sessions whose speakers are near in pitch.
        enough_speech: Give large shares of the talk to speakers who need not repeat themselves.
    """

    same_group: float = 0.0
    similar_voices: float = 0.0
    enough_speech: bool = True

    def check(self) -> None:
        self.require("same_group", 0, 1)
        self.require("similar_voices", 0, 1)


class SpeakerSampler:
    """Draws the speakers of sessions of up to `most` speakers. Speakers are indices of the corpus."""

    def __init__(self, corpus: Corpus, choice: SpeakerChoice, most: int) -> None:
        self._corpus, self._choice, self._most = corpus, choice, most
        if choice.same_group and (largest := np.bincount(corpus.groups).max()) < most:
            raise ConfigError(
                f"speaker_choice: same_group needs a group of {most} speakers and the largest has {largest}; "
                "ask for fewer speakers, or make larger groups"
            )

    def candidates(self, key: Key, count: int) -> np.ndarray | None:
        """Those from whom a session's `count` speakers are drawn, or None for everybody."""
        if not (self._choice.same_group or self._choice.similar_voices):
            return None
        group_draw, voice_draw, first_draw = key.stream("speaker choice").random(3).tolist()
        is_grouped, is_similar = (
            group_draw < self._choice.same_group,
            voice_draw < self._choice.similar_voices,
        )
        if not (is_grouped or is_similar):
            return None
        # The first speaker is drawn by weight, and the others are those around them.
        order, firsts, running_weight = self._by_group if is_grouped else self._together
        sizes, totals = np.diff(firsts), np.diff(running_weight[firsts])
        running_total = np.r_[0, np.cumsum(totals * (sizes >= count))]
        group = running_total.searchsorted(first_draw * running_total[-1], "right") - 1
        first, stop = firsts[group : group + 2]
        if is_similar:
            weight = running_weight[first] + first_draw * running_total[-1] - running_total[group]
            size = min(max(count + 1, round(SIMILAR_SHARE * sizes[group])), sizes[group])
            first = min(max(running_weight.searchsorted(weight, "right") - 1 - size // 2, first), stop - size)
            stop = first + size
        return order[first:stop]

    def draw(self, candidates: np.ndarray | None, count: int, rng: np.random.Generator) -> np.ndarray:
        if candidates is None:
            return self._corpus.draw_speakers(rng, count)
        return rng.choice(candidates, count, replace=False)

    def for_talk(
        self, speakers: np.ndarray, talk: np.ndarray, candidates: np.ndarray | None, key: Key
    ) -> np.ndarray:
        """`speakers`, or if they would repeat themselves in these seconds of `talk`, ones who repeat less."""
        seconds, least_saving = self._corpus.speech_seconds, LEAST_SAVING * talk.sum()
        lacking = np.maximum(talk - seconds[speakers], 0).sum()
        if lacking <= least_saving:
            return speakers
        rng, slots, better = key.stream("enough speech"), np.argsort(-talk, kind="stable"), speakers.copy()
        better[slots] = speakers[np.argsort(-seconds[speakers], kind="stable")]
        for slot in slots.tolist():
            if seconds[better[slot]] < talk[slot]:
                # From the same corpus, which keeps the corpora's weights.
                among = self._corpus.stored_with(better[slot]) if candidates is None else candidates
                others = [among[at] for at in rng.integers(len(among), size=REPLACEMENT_DRAWS).tolist()]
                others = [other for other in others if other not in better] or [better[slot]]
                best = others[np.minimum(seconds[others], talk[slot]).argmax()]
                if seconds[best] >= min(talk[slot], LEAST_GAIN * seconds[better[slot]]):
                    better[slot] = best
        return better if lacking - np.maximum(talk - seconds[better], 0).sum() > least_saving else speakers

    @cached_property
    def _by_group(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._sorted(self._corpus.groups)

    @cached_property
    def _together(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._sorted(np.zeros(self._corpus.num_speakers, np.int64))

    def _sorted(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The speakers by group and pitch, where each group begins, and the running sum of their weights."""
        order = np.lexsort((self._corpus.pitches, groups) if self._choice.similar_voices else (groups,))
        return order, np.r_[0, np.bincount(groups).cumsum()], np.r_[0, self._corpus.weights[order].cumsum()]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._corpus, self._choice, self._most)
