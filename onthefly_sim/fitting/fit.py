"""From real conversations to a config whose sessions take turns like them and sound like them."""

from __future__ import annotations

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onthefly_sim.acoustics.noise_settings import GENERATED
from onthefly_sim.base.errors import ConfigError, DataError
from onthefly_sim.config.config import Config
from onthefly_sim.fitting.stats import WindowSet
from onthefly_sim.fitting.turn_taking import Model, TooFewTurns, fit_turn_taking, own_pause_quantile
from onthefly_sim.fitting.windows import window_seconds
from onthefly_sim.io.atomic import atomic_write, remove
from onthefly_sim.turns.labels import Labels, PathLike, read_labels

if TYPE_CHECKING:
    from onthefly_sim.fitting.sound.stats import SoundSet

USUAL_PRESET = "diarization"


@dataclass
class Fit:
    """What was learnt, and from which windows.

    Attributes:
        keys: Of the config, as plain values.
        preset: What they change, if the turn-taking was not fitted.
    """

    keys: dict[str, Any]
    preset: str | None = None
    timing: WindowSet | None = None
    sound: SoundSet | None = None

    @property
    def config(self) -> Config:
        return Config.preset(self.preset, **self.keys) if self.preset else Config(**self.keys)

    @property
    def has_cut_noise(self) -> bool:
        return self.sound is not None and self.keys["noise"]["source"] != GENERATED


def fit(
    labels: Labels | None = None,
    window: float | None = None,
    uem: PathLike | None = None,
    model: Model = "fitted",
    *,
    audio: PathLike | None = None,
    noise_folder: PathLike | None = None,
    preset: str = USUAL_PRESET,
) -> Config:
    """A config whose sessions take turns like the `labels` and sound like the `audio`. Give either or both.

    Args:
        labels: An RTTM file or folder, a lhotse manifest, or lhotse supervisions or cuts.
        window: Seconds: the length of the sessions to train on. By default 90, or less for short recordings.
        uem: A UEM file or folder. Only its regions are used.
        model: "markov" fits the Markov model and two Beta distributions: shorter, and less like the labels.
        audio: A folder of recordings, named as in the labels. They are only read.
        noise_folder: With `audio`, where to write the noise that is cut from its pauses. The config needs it.
        preset: Gives the turn-taking where there are no labels, or too few.
    """
    return fit_recordings(labels, window, uem, model, audio, noise_folder, preset).config


def fit_recordings(
    labels: Labels | None,
    window: float | None,
    uem: PathLike | None,
    model: Model,
    audio: PathLike | None,
    noise_folder: PathLike | None,
    preset: str,
) -> Fit:
    """As `fit`."""
    if labels is None and audio is None:
        raise ConfigError("there is nothing to fit; give labels (RTTM), a folder of audio, or both")
    result = Fit({} if window is None else {"duration": window_seconds([], window)}, preset)
    if labels is not None:
        # The sound needs a second pass over them.
        labels = labels if isinstance(labels, str | os.PathLike) else list(labels)
        try:
            keys, timing = fit_turn_taking(read_labels(labels, uem), window, model)
            result = Fit(keys, None, timing)
        except TooFewTurns as error:
            if audio is None:
                raise
            warnings.warn(f"The turn-taking is that of the preset {preset}: {error}", stacklevel=3)
    if audio is not None:
        if noise_folder is None:
            raise ConfigError("noise_folder: with audio, name a new folder for the noise that is cut from it")
        _add_sound(result, labels, uem, audio, Path(noise_folder).expanduser().resolve())
    return result


def _add_sound(
    result: Fit, labels: Labels | None, uem: PathLike | None, audio: PathLike, noise: Path
) -> None:
    from onthefly_sim.fitting.sound.noise import ORIGINS, NoiseWriter, refuse_to_replace
    from onthefly_sim.fitting.sound.recordings import find_recordings, read_blocks
    from onthefly_sim.fitting.sound.settings import label_settings, sound_settings
    from onthefly_sim.fitting.sound.stats import SoundSet
    from onthefly_sim.io.audio_sources import report_left_out

    refuse_to_replace(noise)
    base, sound = result.config, SoundSet()
    recordings = find_recordings(audio, labels, uem)
    # Noise from an earlier fit may lie among the recordings.
    recordings = [one for one in recordings if not (Path(one.audio.id).parent / ORIGINS).exists()]
    seconds = base.duration[1] if isinstance(base.duration, tuple) else base.duration
    with atomic_write(noise) as draft:
        writer, files = NoiseWriter(draft, seconds), list[str]()
        for block in read_blocks(recordings, labels is not None):
            sound.add(block)
            writer.add(block)
            files += [block.file] * (block.file not in files)
        if not sound.windows:
            name = next(iter(files), audio)
            raise DataError(f"no second of speech was found in {name} or elsewhere; add some")
    silent = [file for file in files if file not in sound.names]
    report_left_out(silent, "under a second of speech to measure; its pauses may still give noise")
    if not writer.usual_db:
        remove(noise)
        warnings.warn(
            f"The noise is generated: neither {sound.names[0]} nor any other recording has a second of "
            "pauses free of speech",
            stacklevel=4,
        )
    result.keys |= sound_settings(
        sound.windows, str(noise) if writer.usual_db else GENERATED, writer.usual_db
    )
    result.sound = sound
    if result.timing:
        most = own_pause_quantile(result.timing.conversations, 0.5)
        result.keys |= label_settings(sound.windows, result.keys["bridge"], min(most, 1.6))
    elif base.noise and base.noise.layers and (layers := result.keys["noise"]["layers"]):
        result.keys["noise"]["layers"] = dict.fromkeys(base.noise.layers) | layers
