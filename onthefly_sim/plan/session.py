"""One planned conversation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from onthefly_sim.base.randomness import Split
from onthefly_sim.config.channel import Channel
from onthefly_sim.io.audio_buffer import Clips
from onthefly_sim.labels.transcript import Transcript, Utterance, Word
from onthefly_sim.plan.effects import DrawnEffects
from onthefly_sim.plan.noise_floor import NoiseFloor
from onthefly_sim.plan.speech import CLIP_DOWN, CLIP_TURN, Speech, up_factor
from onthefly_sim.timeline import Segment, Timeline

if TYPE_CHECKING:
    from onthefly_sim.acoustics.noise_bank import LayerDraw, NoiseDraw
    from onthefly_sim.acoustics.reverb import Room
    from onthefly_sim.plan.sounds import SoundDraw
    from onthefly_sim.store.store import Store


@dataclass(frozen=True, eq=False)
class SessionPlan:
    """Who speaks when, and every random draw that the mixer needs. It holds no audio.

    Attributes:
        length: Samples.
        speakers: Names in order of arrival, which is the order of the target columns.
        target_silence: The ratio that the session was steered to; None if it was not.
        target_overlap: Likewise; 0 for a single speaker.
        bridge, label_padding: Seconds, as drawn for this session; None for a real recording.
        level: RMS of the session's speech before per-speaker offsets, with full scale at 1.
        enrollment: A session of its own, in which each speaker's stem is their enrollment.
        recording: For a crop of a real recording, its id and the crop's offset in seconds.
        domain: Which of its config's `domains` it follows, if any.
    """

    index: int
    epoch: int
    length: int
    sample_rate: int
    speakers: tuple[str, ...]
    speech: Speech = field(repr=False)
    clips: Clips = field(repr=False)
    stores: Sequence[Store] = field(default=(), repr=False)
    target_silence: float | None = None
    target_overlap: float | None = None
    bridge: float | None = field(default=None, repr=False)
    label_padding: float | None = field(default=None, repr=False)
    level: float = field(default=1.0, repr=False)
    room: Room | None = field(default=None, repr=False)
    noise: NoiseDraw | None = field(default=None, repr=False)
    noise_layers: LayerDraw | None = field(default=None, repr=False)
    noise_floor: NoiseFloor | None = field(default=None, repr=False)
    sounds: SoundDraw | None = field(default=None, repr=False)
    effects: DrawnEffects = field(default=DrawnEffects(), repr=False)
    enrollment: SessionPlan | None = field(default=None, repr=False)
    channel: Channel | None = field(default=None, repr=False)
    recording: tuple[str, float] | None = None
    split: Split = "train"
    domain: str | None = None

    @property
    def id(self) -> str:
        """The name in transcripts and exported files, such as session-000042."""
        return session_id(self.index, self.epoch)

    @property
    def channels(self) -> int:
        """Microphones."""
        return self.room.bank.channels if self.room else 1

    @property
    def duration(self) -> float:
        """Seconds."""
        return self.length / self.sample_rate

    @property
    def timeline(self) -> Timeline:
        """In samples, with speakers numbered by their target column."""
        return self.speech.timeline

    @property
    def word_timeline(self) -> Timeline:
        """As `timeline`, but only where words sound. A real recording has only its own labels."""
        return self.timeline if self.recording else self.speech.word_timeline

    def sound_timeline(self, name: str) -> Timeline:
        """As `timeline`, for the entry `name` of the config's `sounds`."""
        return (self.sounds.timelines if self.sounds else {}).get(name, self.timeline[:0])

    @property
    def segments(self) -> list[Segment]:
        """(speaker, start, end) in seconds, in order of start."""
        rate = self.sample_rate
        return [Segment(self.speakers[who], start / rate, end / rate) for who, start, end in self.timeline]

    @property
    def words(self) -> list[Word]:
        """(speaker, start, end, text) in seconds, segment by segment."""
        words = self.speech.whole_words
        if not len(words):  # A real crop has its one clip even where it has no segment.
            return []
        turns, starts, ends, word_ids = (words[name] for name in ("turn", "start", "end", "id"))
        store_of_turn = np.zeros(len(self.timeline), np.int64)
        store_of_turn[self.speech.clips[:, CLIP_TURN]] = self.clips.table[:, 0]
        texts = np.empty(len(turns), object)
        for number, store in enumerate(self.stores):
            is_from_store = store_of_turn[turns] == number
            texts[is_from_store] = store.text(word_ids[is_from_store])
        speakers = [self.speakers[column] for column in self.timeline.speaker[turns].tolist()]
        rate = self.sample_rate
        return list(map(Word, speakers, (starts / rate).tolist(), (ends / rate).tolist(), texts))

    @property
    def transcript(self) -> Transcript:
        """The words by segment and by speaker, as serialized output, and as SegLST."""
        utterances = [Utterance(*segment, []) for segment in self.segments]
        for turn, word in zip(self.speech.whole_words["turn"].tolist(), self.words, strict=True):
            if word.text:
                utterances[turn].words.append(word)
        return Transcript(self.id, self.speakers, utterances)

    @property
    def speeds(self) -> list[float]:
        """How fast each of `speakers` is played; 1 is as recorded."""
        speeds, clips = np.ones(len(self.speakers)), self.speech.clips
        if self.stores:
            rates = np.array([store.sample_rate for store in self.stores])[self.clips.table[:, 0]]
            played = clips[:, CLIP_DOWN] * self.sample_rate / up_factor(self.sample_rate)
            speeds[self.timeline.speaker[clips[:, CLIP_TURN]]] = played / rates
        return speeds.tolist()

    @property
    def silence(self) -> float:
        """Delivered: time with nobody active, over the session's length."""
        return self.timeline.ratios(self.length)[0]

    @property
    def overlap(self) -> float:
        """Delivered: time with two or more active, over time with at least one."""
        return self.timeline.ratios(self.length)[1]

    @property
    def repeated(self) -> float:
        """The share of the time in words that repeats audio which the session has already used."""
        return self.speech.repeated

    @property
    def snr_db(self) -> float | None:
        """The drawn SNR, or None without noise."""
        return self.noise.snr_db if self.noise else None


def session_id(index: int, epoch: int = 0, prefix: str = "session") -> str:
    return f"{prefix}-{f'e{epoch}-' if epoch else ''}{index:06d}"
