"""Sound in numbers: real against simulated."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import soxr

from onthefly_sim.fitting.sound.measures import RATE, SoundMeasures, as_columns, measure_windows
from onthefly_sim.fitting.sound.recordings import Block
from onthefly_sim.fitting.stats import aligned
from onthefly_sim.fitting.tell_apart import Examples, auc_cell
from onthefly_sim.session import Session

SHOWN = {
    "level": "level, dBFS",
    "snr": "SNR, dB",
    "pause_range": "range of the pauses, dB",
    "speaker_range": "range of the speakers, dB",
    "tilt": "spectral tilt, dB",
    "hollow": "quiet labelled frames, %",
    "decay": "decay, s",
    "bandwidth": "bandwidth, kHz",
}
"""The fields of `SoundMeasures` that are compared, with their captions."""
# Bands further under the whole than this hold only rounding.
_EMPTY_BAND_DB = -50


@dataclass
class SoundSet:
    """Measured windows, and the recording or session that each is from."""

    windows: list[SoundMeasures] = field(default_factory=list)
    names: list[str] = field(default_factory=list)

    @classmethod
    def of_blocks(cls, blocks: Iterable[Block]) -> SoundSet:
        sound = cls()
        for block in blocks:
            sound.add(block)
        return sound

    @classmethod
    def of_sessions(cls, sessions: Iterable[Session]) -> SoundSet:
        def as_block(session: Session) -> Block:
            audio = soxr.resample(np.atleast_2d(session.load_audio())[0], session.sample_rate, RATE)
            return Block(session.id, 0, audio, session.timeline.rescaled(session.sample_rate, RATE))

        return cls.of_blocks(map(as_block, sessions))

    def add(self, block: Block) -> None:
        found = list(measure_windows(block.audio, block.timeline))
        self.windows += found
        self.names += [block.file] * len(found)

    @property
    def by_window(self) -> dict[str, np.ndarray]:
        """By caption, the values of the windows that have one."""
        columns = {
            caption: np.array([getattr(one, name) for one in self.windows]) for name, caption in SHOWN.items()
        }
        return {caption: values[np.isfinite(values)] for caption, values in columns.items()}

    def features(self, names: Iterable[str]) -> Examples:
        """These measures and the spectrum."""
        if not self.windows:
            return Examples(np.empty(0), np.empty(0))
        measured = as_columns(self.windows)
        columns = [*(getattr(measured, name) for name in names), measured.spectrum.clip(_EMPTY_BAND_DB)]
        return Examples(np.column_stack(columns), np.array(self.names))


def sound_comparison(sounds: Mapping[str, SoundSet]) -> str:
    """A table with a column for each set and, for two, how well they can be told apart."""
    rows = [
        ["sound: 25%, 50%, 75%", *sounds],
        ["windows of 30 s", *(f"{len(one.windows):,}" for one in sounds.values())],
    ]
    columns = [one.by_window for one in sounds.values()]
    for name, caption in SHOWN.items():
        quartiles = (
            np.quantile(column[caption], (0.25, 0.5, 0.75)) if len(column[caption]) else ()
            for column in columns
        )
        digits = 2 if name == "decay" else 1
        rows.append(
            [caption, *(" ".join(f"{value:.{digits}f}" for value in own) or "-" for own in quartiles)]
        )
    if len(sounds) == 2:
        # A measure that one side lacks, such as the speakers' range without labels, would give it away.
        shared = [name for name, caption in SHOWN.items() if all(len(column[caption]) for column in columns)]
        rows.append(
            ["tell-apart AUC by sound", "", auc_cell(*(one.features(shared) for one in sounds.values()))]
        )
    return aligned(rows)
