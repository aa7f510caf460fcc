"""pyannote.audio's speaker diarization task, fed by the stream."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from onthefly_sim.base.errors import ConfigError, DataError
from onthefly_sim.base.settings import Range, convert
from onthefly_sim.config.config import Config
from onthefly_sim.config.schedule import Schedule, as_schedule, configs_in, map_configs, with_domains_blended
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.integrations.lightning import SessionDataModule
from onthefly_sim.io.audio import Excerpt
from onthefly_sim.io.rttm import merge_own_overlaps
from onthefly_sim.labels.targets import GRID_KEYS
from onthefly_sim.real.annotations import Annotated
from onthefly_sim.real.index import index_folder
from onthefly_sim.real.recordings import Recordings
from onthefly_sim.timeline import Segment

try:
    from pyannote.audio.core.task import Problem, Resolution, Specifications
    from pyannote.audio.tasks import SpeakerDiarization
    from pyannote.audio.utils.protocol import check_protocol
    from pyannote.database.protocol import SpeakerDiarizationProtocol
except ModuleNotFoundError as error:
    if not str(error.name).startswith("pyannote"):
        raise
    raise ModuleNotFoundError(
        "DiarizationTask needs pyannote.audio: pip install 'onthefly_sim[pyannote]'", name=error.name
    ) from None

USUAL_REAL_SHARE = 0.5


class DiarizationTask(SpeakerDiarization):
    """Trains or fine-tunes a segmentation model on chunks of simulated sessions, with pyannote's own loss.

    The sample rate and the frame grid are the model's. The config is capped at the speakers that the
    model can tell apart, so that no speech goes unlabelled.

    Args:
        corpus: The speech to draw from; None to use `protocol` alone.
        config: By default the `diarization` preset. A chunk is a random crop of a session.
        protocol: Real conversations. Its training files give `real_share` of the chunks, and its
            development files, if it has any, are validated on in place of held-out speakers.
        duration: Of a chunk, in seconds.
        max_speakers_per_chunk: By default the config's largest count. To fine-tune, give the model's.
        real_share: By default the config's, or else a half.
        augmentation: A torch-audiomentations transform, applied on the device.
        options: Passed on to `SessionDataModule`, such as `num_workers`, `seed` and `val_corpus`.

    Example:
        >>> Trainer(max_epochs=10).fit(PyanNet(task=DiarizationTask(Corpus.open("store"))))
    """

    def __init__(
        self,
        corpus: Corpus | None,
        config: Schedule | None = None,
        protocol: SpeakerDiarizationProtocol | None = None,
        *,
        duration: float = 10.0,
        max_speakers_per_chunk: int | None = None,
        max_speakers_per_frame: int = 2,
        batch_size: int = 32,
        sessions_per_epoch: int | None = 10_000,
        real_share: float | None = None,
        augmentation: Any = None,
        metric: Any = None,
        **options: Any,
    ) -> None:
        config = as_schedule(Config.preset("diarization") if config is None else config)
        speakers = max_speakers_per_chunk or max(2, *(one.max_speakers for one in configs_in(config)))
        if max_speakers_per_frame > speakers:
            raise ConfigError(
                f"max_speakers_per_frame: {max_speakers_per_frame} is over the chunk's {speakers}"
            )
        super().__init__(
            _NoFiles(),
            duration=duration,
            max_speakers_per_chunk=speakers,
            max_speakers_per_frame=max_speakers_per_frame,
            batch_size=batch_size,
            num_workers=0,
            augmentation=augmentation,
            metric=metric,
        )
        if real_share is None and protocol is not None and not any(c.real_share for c in configs_in(config)):
            real_share = USUAL_REAL_SHARE
        if real_share is not None:
            config = map_configs(config, lambda one: one.replace(real_share=real_share))
        if protocol is not None:
            self.protocol, checks = check_protocol(protocol)
            if corpus is None or any(one.real_share for one in configs_in(config)):
                options["real"] = _recordings(protocol.train(), protocol.name)
            if checks["has_validation"]:
                options["val_real"] = _recordings(protocol.development(), protocol.name)
                options.setdefault("val_config", map_configs(config, lambda one: one.replace(real_share=0)))
        self.has_validation = options.get("val_sessions") != 0
        self._corpus, self._config = corpus, config
        self._options = {"batch_size": batch_size, "sessions_per_epoch": sessions_per_epoch, **options}
        self.specifications = Specifications(
            problem=Problem.MONO_LABEL_CLASSIFICATION,
            resolution=Resolution.FRAME,
            duration=duration,
            min_duration=duration,
            classes=[f"speaker#{number + 1}" for number in range(speakers)],
            powerset_max_classes=max_speakers_per_frame,
            permutation_invariant=True,
        )

    def prepare_data(self) -> None:
        """There are no files to list."""

    def setup(self, stage: str | None = None) -> None:
        """The specifications do not depend on the data."""

    @cached_property
    def data(self) -> SessionDataModule:
        """The datasets and loaders. They are made once the task has a model, whose frames they follow."""
        options = dict(self._options)

        def as_chunks(config: Schedule) -> Schedule:
            return map_configs(with_domains_blended(as_schedule(config)), self._as_chunks)

        if options.get("val_config") is not None:
            options["val_config"] = as_chunks(options["val_config"])
        return SessionDataModule(self._corpus, as_chunks(self._config), **options)

    def _as_chunks(self, config: Config) -> Config:
        model, speakers = self.model, dict[int, float]()
        if model.hparams.num_channels != 1:
            raise ConfigError(f"the model has {model.hparams.num_channels} channels; the task gives one")
        for count, weight in config.speakers.items():
            capped = min(count, self.max_speakers_per_chunk)
            speakers[capped] = speakers.get(capped, 0) + weight
        field, is_longer = model.receptive_field, convert(config.duration, Range)[0] > self.duration
        grid = {"frame_shift": field.step, "frame_length": field.duration, "padding": max(0, -field.start)}
        config = config.replace(
            **({"crop": self.duration} if is_longer else {"duration": self.duration, "crop": None}),
            sample_rate=model.hparams.sample_rate,
            speakers=speakers,
            max_simultaneous=min(
                config.max_simultaneous or self.max_speakers_per_frame, self.max_speakers_per_frame
            ),
            targets=dict.fromkeys(GRID_KEYS)
            | grid
            | {"format": "pyannote", "width": self.max_speakers_per_chunk},
        )
        samples = round(self.duration * config.sample_rate)
        if (frames := config.targets.grid.count(samples, config.sample_rate)) != model.num_frames(samples):
            raise ConfigError(
                f"the model's receptive_field gives {frames} frames in a chunk and its num_frames "
                f"{model.num_frames(samples)}; make its receptive field methods agree"
            )
        return config

    def train_dataloader(self) -> Any:
        return self.data.train_dataloader()

    def val_dataloader(self) -> Any:
        return self.data.val_dataloader()

    def training_step(self, batch: Any, batch_idx: int) -> Any:
        return super().training_step(self._augmented(batch, True), batch_idx)

    def validation_step(self, batch: Any, batch_idx: int) -> Any:
        return super().validation_step(self._augmented(batch, False), batch_idx)

    def _augmented(self, batch: Any, is_training: bool) -> dict[str, Any]:
        audio, labels = batch["X"], batch["y"]
        # A real crop can be shorter than a chunk, and so can a whole batch of them.
        samples = round(self.duration * self.model.hparams.sample_rate)
        audio = torch.nn.functional.pad(audio, (0, samples - audio.shape[2]))
        labels = torch.nn.functional.pad(labels, (0, 0, 0, self.model.num_frames(samples) - labels.shape[1]))
        self.augmentation.train(is_training)
        changed = self.augmentation(
            samples=audio, sample_rate=self.model.hparams.sample_rate, targets=labels[:, None]
        )
        return {"X": changed.samples, "y": changed.targets[:, 0]}


class _NoFiles(SpeakerDiarizationProtocol):
    """pyannote's tasks insist on a protocol with a first file."""

    name = "onthefly_sim"

    def train_iter(self) -> Iterator[dict[str, Any]]:
        yield {"uri": "stream", "database": self.name, "scope": "file", "audio": None, "annotated": None}


def _recordings(files: Iterable[Any], protocol: str) -> Recordings:
    return Recordings(index_folder(map(_annotated, files), f"the protocol {protocol}"))


def _annotated(file: Any) -> Annotated:
    if not isinstance(path := file.get("audio"), str | os.PathLike):
        raise DataError(
            f"{file['uri']} has no audio file; give the protocol an `audio` preprocessor with paths"
        )
    audio, tracks = Excerpt.whole(Path(path).resolve()), file["annotation"].itertracks(yield_label=True)
    prefix = f"{file['uri']}/" if file.get("scope") == "file" else ""
    segments = merge_own_overlaps(
        [Segment(f"{prefix}{name}", span.start, span.end) for span, _, name in tracks]
    )
    regions = [(max(span.start, 0), min(span.end, audio.seconds)) for span in file["annotated"].support()]
    channel = file.get("channel")
    return Annotated(
        file["uri"], audio, segments, regions, channels=[channel] if isinstance(channel, int) else None
    )
