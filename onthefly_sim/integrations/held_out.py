"""A training dataset and a validation dataset that share no speaker, unless asked to."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.config.schedule import Schedule, as_schedule, configs_in, map_configs
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.data.dataset import SessionDataset
from onthefly_sim.simulator import whole_number

if TYPE_CHECKING:
    from onthefly_sim.real.recordings import Recordings

HELD_OUT_SHARE, MOST_HELD_OUT = 0.1, 100


def training_and_validation(
    corpus: Corpus | None,
    config: Schedule,
    val_corpus: Corpus | None,
    val_config: Schedule | None,
    val_sessions: int,
    val_seed: int,
    val_real: Recordings | None,
    **training: Any,
) -> tuple[SessionDataset, SessionDataset | None]:
    """The arguments are those of `SessionDataModule`. `training` goes to the training dataset."""
    config, val_config = as_schedule(config), as_schedule(val_config or config)
    if val_real is None:
        # Real training recordings are finite, so they never serve for validation.
        val_config = map_configs(val_config, lambda part: part.replace(real_share=0))
    shares = [part.real_share for part in configs_in(val_config)]
    if whole_number("val_sessions", val_sessions, 0) == 0:
        val_corpus = val_real = None
    elif val_real is not None and (not any(shares) or min(shares) == 1):
        val_corpus = None
    elif val_corpus is None and isinstance(corpus, Corpus):
        corpus, val_corpus = _held_out(corpus, config, val_config)
    dataset = SessionDataset(corpus, config, **training)
    if val_corpus is None and val_real is None:
        return dataset, None
    return dataset, SessionDataset(
        val_corpus, val_config, val_seed, val_sessions, "validation", real=val_real
    )


def _held_out(corpus: Corpus, config: Schedule, val_config: Schedule) -> tuple[Corpus, Corpus]:
    trained, validated = _speakers_needed(config), _speakers_needed(val_config)
    if corpus.num_speakers < trained + validated:
        raise ConfigError(
            f"the corpus has {corpus.num_speakers} speakers: too few to train on {trained} and hold out "
            f"{validated} others for validation. Give a val_corpus of other speakers, or val_corpus=corpus "
            "to validate on the training speakers, or val_sessions=0 not to validate"
        )
    share = min(round(HELD_OUT_SHARE * corpus.num_speakers), MOST_HELD_OUT, corpus.num_speakers - trained)
    return corpus.split(validation=max(share, validated))


def _speakers_needed(config: Schedule) -> int:
    return max(
        1,
        *(one.max_speakers + (one.enrollment.absent if one.enrollment else 0) for one in configs_in(config)),
    )
