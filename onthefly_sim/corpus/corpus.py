"""The speakers that sessions draw from: one store, part of one, or several with weights."""

from __future__ import annotations

import hashlib
import math
import os
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, combinations
from typing import Any

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.corpus.backchannels import SEARCHED_WORDS, find_backchannels
from onthefly_sim.corpus.pitch import speaker_pitches
from onthefly_sim.corpus.selection import Selection
from onthefly_sim.corpus.utterances import SourceUtterance, read_utterances
from onthefly_sim.corpus.words import SOURCE_WORD, gather_words
from onthefly_sim.io.cache import digest
from onthefly_sim.store import layout
from onthefly_sim.store.store import Store

CACHED_SPEAKERS = 8192


class Corpus:
    """Aligned speech, indexed by speaker. Methods that select return a new corpus and copy nothing.

    Example:
        >>> train, validation = Corpus.open("store").split(validation=0.1, seed=0)
    """

    def __init__(self, parts: Sequence[Selection], weights: Sequence[float] | None = None) -> None:
        """Use `open`, `from_cuts` or `combine`. Without weights, every speaker is equally likely."""
        used = [i for i, part in enumerate(parts) if len(part.speakers)]
        if not used:
            raise ConfigError("the selection leaves no speaker; exclude fewer or allow more lengths")
        self._parts = tuple(parts[i] for i in used)
        self._sizes = [len(part.speakers) for part in self._parts]
        self._firsts = [0, *accumulate(self._sizes)]
        self._weights = None if weights is None else [weights[i] for i in used]
        self.stores = tuple(part.store for part in self._parts)
        self.num_speakers = self._firsts[-1]
        self._backchannels: dict[tuple[int, tuple[str, ...], int], np.ndarray] = {}

    @classmethod
    def open(cls, path: str | os.PathLike[str], source_root: str | os.PathLike[str] | None = None) -> Corpus:
        """Open a prepared store. `source_root` says where an index-only store's audio lies now."""
        return cls([Selection(Store(path, source_root))])

    @classmethod
    def from_cuts(cls, cuts: Iterable[Any], path: str | os.PathLike[str], **options: Any) -> Corpus:
        """Prepare a store at `path` from lhotse cuts with word alignments, and open it.

        Takes the options of `onthefly_sim.prepare`, such as `sample_rate` and `index_only`.
        """
        from onthefly_sim.ingest.prepare import prepare

        return cls.open(prepare(cuts, path, **options))

    @classmethod
    def combine(
        cls, corpora: Sequence[Corpus] | Mapping[str, Corpus], weights: Sequence[float] | None = None
    ) -> Corpus:
        """Several corpora as one, with speakers named `corpus/speaker`.

        Args:
            corpora: A list, named after the stores' folders, or a dict from name to corpus.
            weights: Each corpus's share of the drawn speakers. Without, all speakers are equally likely.
        """
        if isinstance(corpora, Mapping):
            names, corpora = list(corpora), list(corpora.values())
        else:
            names = [corpus.stores[0].path.name for corpus in corpora]
            names = [f"{name}.{i}" if names.count(name) > 1 else name for i, name in enumerate(names)]
        is_weighted = weights is not None or any(corpus._weights for corpus in corpora)
        if weights is None:
            weights = [corpus.num_speakers for corpus in corpora]
        if len(weights) != len(corpora) or not all(
            not isinstance(weight, str) and 0 < weight < math.inf for weight in weights
        ):
            raise ConfigError(f"weights: got {weights}; give a list of {len(corpora)} positive numbers")
        parts, shares = [], []
        for name, corpus, weight in zip(names, corpora, weights, strict=True):
            parts += [replace(part, prefix=f"{name}/{part.prefix}") for part in corpus._parts]
            shares += [float(weight * share / sum(weights)) for share in corpus._shares]
        for a, b in combinations(parts, 2):
            if a.store.fingerprint == b.store.fingerprint and np.intersect1d(a.speakers, b.speakers).size:
                raise ConfigError(
                    f"{a.store.path} and {b.store.path} hold the same speech, so one voice could be two "
                    "speakers of a session; list it once and raise its weight"
                )
        return cls(parts, shares if is_weighted else None)

    @cached_property
    def speakers(self) -> list[str]:
        """Names, by the index that `batch.speakers` holds."""
        return [name for part in self._parts for name in part.names()]

    @cached_property
    def fingerprint(self) -> str:
        """Equal for corpora that give the same sessions, wherever and however their audio is kept."""
        return digest([[part.describe() for part in self._parts], self._shares])

    @cached_property
    def _shares(self) -> list[float]:
        weights = self._weights or self._sizes
        return [weight / sum(weights) for weight in weights]

    @cached_property
    def weights(self) -> np.ndarray:
        """float64 [speakers]: the chance of each to be drawn first."""
        return np.repeat(np.divide(self._shares, self._sizes), self._sizes)

    @cached_property
    def groups(self) -> np.ndarray:
        """int64 [speakers]: their groups, numbered from 0. Unless `grouped`, each combined corpus is one."""
        codes = [part.group_codes() for part in self._parts]
        codes = [np.where(own < 0, -1 - number, own) for number, own in enumerate(codes)]
        return np.unique(np.concatenate(codes), return_inverse=True)[1]

    @cached_property
    def pitches(self) -> np.ndarray:
        """float64 [speakers]: their median pitch in Hz."""
        return np.concatenate([speaker_pitches(part.store)[part.speakers] for part in self._parts])

    @cached_property
    def word_counts(self) -> np.ndarray:
        """int64 [speakers]."""
        return np.concatenate([part.word_counts() for part in self._parts])

    @cached_property
    def speech_seconds(self) -> np.ndarray:
        """float64 [speakers]: about how long each can talk without a repeat."""
        return np.concatenate([part.speech_seconds() for part in self._parts])

    @cached_property
    def least_speech_seconds(self) -> float:
        return float(self.speech_seconds.min())

    def select(self, speakers: Iterable[str]) -> Corpus:
        """Only the named speakers."""
        return self._keeping(self._named(speakers))

    def exclude(self, speakers: Iterable[str]) -> Corpus:
        """All but the named speakers."""
        return self._keeping(~self._named(speakers))

    def filter(
        self,
        min_seconds: float = 0.0,
        max_seconds: float = math.inf,
        min_utterances: int = 1,
        min_words: int = 1,
    ) -> Corpus:
        """Only utterances of these lengths, and the speakers who then have this many and this many words."""
        if not 0 <= min_seconds <= max_seconds:
            raise ConfigError(
                f"no utterance lasts from {min_seconds} to {max_seconds} s; use 0 <= min <= max"
            )
        low, high = float(min_seconds), float(max_seconds)
        parts = [replace(p, seconds=(max(low, p.seconds[0]), min(high, p.seconds[1]))) for p in self._parts]
        if min_utterances > 1:
            parts = [part.keeping(np.diff(part.index[2])[part.speakers] >= min_utterances) for part in parts]
        if min_words > 1:
            parts = [part.keeping(part.word_counts() >= min_words) for part in parts]
        return Corpus(parts, self._weights)

    def grouped(self, groups: Mapping[str, Any]) -> Corpus:
        """With the speakers in groups, such as by language, sex or microphone, for `speaker_choice`.

        Args:
            groups: From a speaker's name to their group's. The others of each store form one group.
        """
        self._named(groups)
        codes = {str(name): zlib.crc32(ascii(str(group)).encode()) for name, group in groups.items()}
        parts = [part.grouped([codes.get(name, -1) for name in part.names()]) for part in self._parts]
        return Corpus(parts, self._weights)

    def split(self, validation: float = 0.1, seed: int = 0) -> tuple[Corpus, Corpus]:
        """Training and validation corpora with no speaker in common.

        `validation` is a share of the speakers (below 1) or their number. Combined corpora each give
        their part of it. Speakers who share dialogues stay on one side as far as the number allows.
        """
        count = max(1, round(validation * self.num_speakers)) if 0 < validation < 1 else validation
        if not 0 < count < self.num_speakers or count != int(count):
            raise ConfigError(
                f"validation: {validation} does not divide {self.num_speakers} speakers in two; "
                f"give a share between 0 and 1, or a whole number below {self.num_speakers}"
            )
        ranks = []
        for part in self._parts:
            # A hash of the name keeps most speakers on their side when others come or go.
            keys = [
                [
                    hashlib.sha256(ascii((int(seed), name)).encode()).hexdigest()
                    for name in part.store.speakers.take(rows)
                ]
                for rows in (part.speakers, part.circles())
            ]
            ranks.append((np.argsort(np.lexsort(keys)) + 0.5) / len(part.speakers))
        held_out = np.zeros(self.num_speakers, bool)
        held_out[np.argsort(np.concatenate(ranks), kind="stable")[: int(count)]] = True
        return self._keeping(~held_out), self._keeping(held_out)

    def _named(self, speakers: Iterable[str]) -> np.ndarray:
        wanted = {speakers} if isinstance(speakers, str) else set(map(str, speakers))
        if unknown := sorted(wanted.difference(self.speakers)):
            raise ConfigError(
                f"the corpus has no speaker {', '.join(map(repr, unknown[:5]))}; "
                f"use names from corpus.speakers, such as {self.speakers[0]!r}"
            )
        return np.array([name in wanted for name in self.speakers])

    def _keeping(self, keep: np.ndarray) -> Corpus:
        pieces = zip(self._parts, np.split(keep, self._firsts[1:-1]), strict=True)
        return Corpus([part.keeping(piece) for part, piece in pieces], self._weights)

    def draw_speakers(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """int64 [count]: distinct speakers in random order, each from a corpus drawn by weight."""
        if count > self.num_speakers:
            raise ConfigError(
                f"{count} speakers are asked for and the corpus has {self.num_speakers}; ask for fewer"
            )
        left, shares = self._sizes.copy(), self._shares.copy()
        drawn: list[int] = []
        # A Fisher-Yates shuffle that remembers only the places it has touched.
        moved: dict[int, int] = {}
        for which, place in rng.random((count, 2)).tolist():
            part = 0
            if len(left) > 1:
                bounds = list(accumulate(shares))
                part = bisect_right(bounds, which * bounds[-1])
            slot = self._firsts[part] + int(place * left[part])
            left[part] -= 1
            last = self._firsts[part] + left[part]
            drawn.append(moved.get(slot, slot))
            moved[slot] = moved.get(last, last)
            if not left[part]:
                shares[part] = 0.0
        if len(left) > 1:
            # A small corpus runs out first, which would tie its speakers to the early slots.
            rng.shuffle(drawn)
        return np.array(drawn, np.int64)

    def locate(self, speaker: int) -> tuple[int, int]:
        """The place in `stores` of a speaker's store, and their row in it."""
        which = bisect_right(self._firsts, speaker) - 1
        return which, self._parts[which].speakers[speaker - self._firsts[which]]

    def index_of(self, speaker: str) -> int:
        """The place of a name in `speakers`."""
        if speaker not in self._indices:
            self._named([speaker])
        return self._indices[str(speaker)]

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.speakers)}

    def stored_with(self, speaker: int) -> range:
        """The speakers of the same combined corpus as this one."""
        which = self.locate(speaker)[0]
        return range(self._firsts[which], self._firsts[which + 1])

    def utterances(self, speaker: str) -> list[SourceUtterance]:
        """All of one speaker's, in spoken order."""
        which, row = self.locate(self.index_of(speaker))
        order, _, speaker_first = self._parts[which].index
        rows = order[speaker_first[row] : speaker_first[row + 1]]
        return read_utterances(self.stores[which], rows, [str(speaker)] * len(rows))

    @property
    def dialogues(self) -> list[str]:
        """The names of the dialogues whose speakers are all in this corpus."""
        return [name for part in self._parts for name in part.dialogues]

    def dialogue(self, name: str, least_pause: float = math.inf) -> list[SourceUtterance]:
        """Its utterances in their order, parted wherever they pause for `least_pause` seconds."""
        for part, first in zip(self._parts, self._firsts, strict=False):
            if name in part.dialogues:
                rows, order = part.dialogues[name]
                speakers = first + part.speakers.searchsorted(part.store.utterances[rows, layout.SPEAKER])
                return read_utterances(
                    part.store, rows, [self.speakers[at] for at in speakers.tolist()], least_pause, order
                )
        raise ConfigError(f"the corpus has no dialogue {name!r}; use a name from corpus.dialogues")

    @cached_property
    def dialogues_by_size(self) -> dict[int, tuple[list[str], np.ndarray]]:
        """By number of speakers: the dialogues' names, and the running sum of their weighted lengths."""
        found: dict[int, dict[str, float]] = {}
        for part, first in zip(self._parts, self._firsts, strict=False):
            for name, (rows, _) in part.dialogues.items():
                speakers, samples = part.store.utterances[rows][:, [layout.SPEAKER, layout.SAMPLES]].T
                weight = self.weights[first] * samples.sum() / part.store.sample_rate
                found.setdefault(len(set(speakers.tolist())), {})[name] = weight
        if not found:
            # A store without any says why, and what to do.
            _ = max(self.stores, key=lambda store: store.has_dialogues).dialogues
            raise ConfigError(
                "the corpus holds no dialogue with all its speakers; select the speakers of whole dialogues, "
                "for validation too"
            )
        return {size: (list(found[size]), np.cumsum(list(found[size].values()))) for size in sorted(found)}

    def read_words(
        self, speaker: int, position: float, out: np.ndarray, whole_utterances: bool = False
    ) -> tuple[int, int]:
        """Fill `out` with `SOURCE_WORD` records of a speaker in spoken order, wrapping round, none twice.

        Args:
            position: Where to start, in [0, 1) of all their words.

        Returns:
            Their store's place in `stores`, and the number of words written.
        """
        which, row = self.locate(speaker)
        store, index = self.stores[which], self._parts[which].index
        return which, gather_words(
            store.utterances, store.words, *index, row, position, whole_utterances, out
        )

    def backchannels(self, speaker: int, listed: tuple[str, ...], least_pause: int) -> np.ndarray:
        """The `SOURCE_WORD` records that `find_backchannels` picks for a speaker."""
        found = self._backchannels.get((speaker, listed, least_pause))
        if found is None:
            if len(self._backchannels) >= CACHED_SPEAKERS:
                self._backchannels.clear()
            words = np.empty(SEARCHED_WORDS, SOURCE_WORD)
            which, count = self.read_words(speaker, 0.0, words, whole_utterances=True)
            found = find_backchannels(words[:count], self.stores[which], listed, least_pause)
            self._backchannels[speaker, listed, least_pause] = found
        return found

    def summary(self) -> str:
        """Speakers, hours and words of each store in use, and what `prepare` left out."""
        from onthefly_sim.store.summary import summarise

        return "\n\n".join(summarise(part.store, part.utterances()) for part in self._parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._parts, self._weights)

    def __repr__(self) -> str:
        return f"<Corpus of {self.num_speakers} speakers in {', '.join(str(s.path) for s in self.stores)}>"
