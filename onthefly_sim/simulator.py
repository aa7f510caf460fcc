"""A session as a pure function of its key, over any schedule of configs and real recordings."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.randomness import VALIDATION_EPOCH, Dimension, Key, Split
from onthefly_sim.base.settings import choices, convert
from onthefly_sim.config.config import Config
from onthefly_sim.config.domains import BATCH_KEYS
from onthefly_sim.config.effects import Effects
from onthefly_sim.config.schedule import (
    Choice,
    Curriculum,
    Position,
    Schedule,
    as_schedule,
    choose,
    configs_in,
    in_domain,
    walk,
    with_domains_blended,
)
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.io.audio_buffer import AudioBuffer, MappedBuffer
from onthefly_sim.io.cache import digest
from onthefly_sim.plan.feasibility import report_repeats
from onthefly_sim.plan.planner import Planner
from onthefly_sim.plan.real_crop import plan_real_crop
from onthefly_sim.plan.targets import SessionTargets
from onthefly_sim.session import Session

if TYPE_CHECKING:
    from onthefly_sim.real.recordings import Recordings


class Simulator:
    """Plans any session at once. It does not need torch.

    Attributes:
        config: The first config; all agree on what shapes a batch.
        channels: Microphones.
        width: The size of the speaker axis.
    """

    def __init__(
        self,
        corpus: Corpus | None,
        config: Schedule,
        seed: int = 0,
        sessions_per_epoch: int | None = None,
        real: Recordings | None = None,
        split: Split = "train",
    ) -> None:
        if not isinstance(corpus, Corpus) and (corpus is not None or real is None):
            raise ConfigError(f"expected a Corpus, got {corpus!r}; use Corpus.open(store)")
        self.corpus, self.schedule, self.real = corpus, as_schedule(config), real
        try:
            self.split: Split = convert(split, Split)
        except ConfigError as error:
            raise ConfigError(f"split: {error}") from None
        self.seed = whole_number("seed", seed, 0)
        self.sessions_per_epoch = sessions_per_epoch
        if sessions_per_epoch is not None:
            self.sessions_per_epoch = whole_number("sessions_per_epoch", sessions_per_epoch, 1)
        # Taken now, before a user's effect or turn model has run and stored anything on itself.
        self._choices = choices(with_domains_blended(self.schedule))
        self.configs = configs_in(self.schedule)
        self.config = self.configs[0]
        self.width = max(config.width for config in self.configs)
        self.planners = {config: Planner(corpus, config) for config in self.configs} if corpus else {}
        self.channels = max((planner.channels for planner in self.planners.values()), default=1)
        self._check()
        report_repeats(planner.conversations for planner in self.planners.values())

    def _check(self) -> None:
        for name in BATCH_KEYS:
            if len(values := {getattr(config, name) for config in self.configs}) > 1:
                raise ConfigError(
                    f"{name}: configs that share batches must agree, got {values}; use one value"
                )
        if len(seconds := {config.enrollment and config.enrollment.seconds for config in self.configs}) > 1:
            raise ConfigError(
                f"enrollment: configs that share batches must agree, got {seconds}; use one length"
            )
        if any(planner.channels != self.channels for planner in self.planners.values()):
            raise ConfigError("reverb: configs that share batches need the same number of microphones")
        wants_real = not self.corpus or any(config.real_share for config in self.configs)
        if wants_real != (self.real is not None):
            raise ConfigError(
                "real_share and real= go together; give both a share above 0 and the recordings"
            )
        if wants_real and (
            self.config.stems or self.config.anechoic or self.config.enrollment or self.channels > 1
        ):
            raise ConfigError(
                "real recordings have no stems, no enrollment and one channel; "
                "turn off stems, anechoic, enrollment and arrays"
            )
        # What would fail in a worker fails here, and the kernels are compiled once, before workers start.
        for config, planner in self.planners.items():
            key = Key(self.seed, 0, 0)
            planner.plan(key, SessionTargets.draw(config, key))

    @property
    def counts_steps(self) -> bool:
        return any(isinstance(part, Curriculum) and part.sessions_per_step for part in walk(self.schedule))

    @property
    def speakers(self) -> list[str]:
        """Names by the index in `batch.speakers`: those of the corpus, then those of the real recordings."""
        return [*(self.corpus.speakers if self.corpus else ()), *(self.real.speakers if self.real else ())]

    @property
    def noise_buffers(self) -> list[MappedBuffer]:
        banks = [planner.noise for planner in self.planners.values() if planner.noise]
        return list(dict.fromkeys(buffer for bank in banks for buffer in bank.buffers))

    @property
    def speech_buffers(self) -> list[AudioBuffer]:
        """The audio that simulated speakers play."""
        sounds = [buffer for p in self.planners.values() if p.sounds for buffer in p.sounds.buffers]
        return [*(store.buffer for store in (self.corpus.stores if self.corpus else ())), *sounds]

    def fingerprints(self) -> dict[str, str]:
        """What decides the sessions, by content and not by location."""
        banks = [[bank and bank.fingerprint for bank in (p.rooms, p.noise)] for p in self.planners.values()]
        files: list[object] = [
            config.turns.fingerprint for config in self.configs if config.turns.fingerprint
        ]
        files += [planner.sounds.fingerprints for planner in self.planners.values() if planner.sounds]
        return {
            "corpus": digest([source and source.fingerprint for source in (self.corpus, self.real)]),
            "config": digest([self._choices, banks, *files]),
            "seed": str(self.seed),
        }

    def key(self, index: int, epoch: int = 0, split: Split | None = None) -> Key:
        """Validation and test sessions are the same in every epoch. Training's epoch -1 is validation."""
        epoch, split = whole_number("epoch", epoch, VALIDATION_EPOCH), split or self.split
        if split == "validation" or (split, epoch) == ("train", VALIDATION_EPOCH):
            epoch, split = VALIDATION_EPOCH, "validation"
        return Key(self.seed, 0 if split == "test" else epoch, whole_number("index", index, 0), split)

    def session(self, index: int, epoch: int = 0, split: Split | None = None) -> Session:
        """Of this simulator's split, unless another is given."""
        key = self.key(index, epoch, split)
        domain, (config, toward, share) = self._choose(key)
        targets = SessionTargets.draw(config, key)
        if toward is not None:
            targets = targets.toward(SessionTargets.draw(toward, key), share, config.max_speakers)
        if self.corpus and key.low_discrepancy[Dimension.REAL] >= config.real_share:
            plan: dict[str, Any] = vars(self.planners[config].plan(key, targets)) | {"domain": domain}
            return Session(**plan)
        assert self.real is not None
        if not self.corpus and key.split != "train":
            # A model is scored on real recordings as they are.
            config = replace(config, levels=None, channel=None, effects=Effects())
        first_speaker = self.corpus.num_speakers if self.corpus else 0
        return Session(
            **vars(plan_real_crop(self.real, config, key, targets.delivered, self.width, first_speaker))
        )

    def _choose(self, key: Key) -> tuple[str | None, Choice]:
        """The session's domain, and its config, which has none."""
        if isinstance(self.schedule, Config) and not self.schedule.domains:
            return None, Choice(self.schedule)
        position = Position(key.epoch, key.epoch * (self.sessions_per_epoch or 0) + key.index)
        if key.split != "train":
            position = Position(math.inf, math.inf)
        elif key.epoch and not self.sessions_per_epoch and self.counts_steps:
            raise ConfigError(
                "a curriculum by step cannot count across endless epochs; set sessions_per_epoch"
            )
        rng = key.stream("blend")
        config, toward, share = choose(self.schedule, position, rng)
        # One draw for both stages, so that a call's ratios move toward those of a call.
        name, config = in_domain(config, draw := rng.random())
        return name, Choice(config, toward and in_domain(toward, draw)[1], share)


def whole_number(name: str, value: object, least: int) -> int:
    """`value` as an int. Takes numpy and torch integers, as `batch.index` holds."""
    index = getattr(value, "__index__", None)
    if index is None or isinstance(value, bool) or not least <= index() < 2**63:
        raise ConfigError(f"{name}: got {value!r}; use a whole number from {least} to 2**63 - 1")
    return int(index())
