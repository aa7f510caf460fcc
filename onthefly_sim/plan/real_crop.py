"""A window of a real recording as a session."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from onthefly_sim.base.randomness import Key
from onthefly_sim.config.config import Config
from onthefly_sim.plan.effects import draw_effects
from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.plan.speech import SPOKEN_WORD, Speech, up_factor

if TYPE_CHECKING:
    from onthefly_sim.real.recordings import Recordings


def plan_real_crop(
    real: Recordings, config: Config, key: Key, seconds: float, width: int, first_speaker: int
) -> SessionPlan:
    """With the config's levels, channel and effects, so that those do not tell it from a simulated one.

    The recordings' speakers are numbered from `first_speaker`. For effects they count as one.
    """
    rate = config.sample_rate
    crop = real.draw(key.stream("real"), round(seconds * rate), rate, width)
    clips, level = crop.clips, crop.level
    if config.levels:
        level, (played,) = config.levels.draw(key.stream("levels"), np.zeros(1, np.int64), 1)
        clips = replace(clips, gain=clips.gain * played / crop.level)
    timeline, speakers = crop.timeline.in_arrival_order()
    table = np.column_stack([clips.table, np.full((len(clips.table), 3), (0, 0, up_factor(rate)))])
    channel, effects = draw_effects(config, key, 1)
    return SessionPlan(
        index=key.index,
        epoch=key.epoch,
        split=key.split,
        length=crop.length,
        sample_rate=rate,
        speakers=tuple(real.speakers[speaker] for speaker in speakers),
        speech=Speech(
            np.array(speakers, np.int64) + first_speaker, timeline, np.empty(0, SPOKEN_WORD), table
        ),
        clips=clips,
        level=level,
        channel=channel,
        effects=effects,
        recording=(crop.recording, crop.offset),
    )
