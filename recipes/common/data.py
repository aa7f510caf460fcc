"""The stream, from values that a YAML file or the command line can hold."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader

import onthefly_sim as ots


class Speakers(NamedTuple):
    """Three parts of a corpus with no speaker in common."""

    train: ots.Corpus
    validation: ots.Corpus
    test: ots.Corpus


def split_speakers(store: str, val_speakers: int, test_speakers: int) -> Speakers:
    """The same split for every seed and recipe."""
    rest, test = ots.Corpus.open(store).split(test_speakers)
    return Speakers(*rest.split(val_speakers), test)


class Conversations(ots.SessionDataModule):
    """Sessions of the training speakers, and fixed ones of the validation and test speakers.

    Args:
        store: A folder made by `onthefly-sim prepare`.
        extra_store: Another, whose speakers are all for training.
        preset: The config to start from; the library's defaults without one.
        simulation: Changes to it, with the keys of a config file.
        changes: Further changes, for training only.
        test_changes: Further changes, for validation and test only.
        noise: A folder of recorded noise, used beside generated noise.
        rooms: A folder of measured responses, used for a third of the sessions with reverb.
        real_share: Of the training sessions, how many are crops of real conversations.
        real_audio: A folder of those.
        real_rttm: Their labels.
        real_uem: Their labelled stretches.
        replay_hours: Train on only this many hours of sessions, reshuffled each epoch.
        batch_size: Per rank.
        num_workers: Processes that prepare batches.
        val_speakers: How many speakers are kept for validation.
        test_speakers: How many are kept for `test`.
        val_sessions: Sessions in validation.
        test_sessions: Sessions in `test`.
        seed: Of the training sessions; follows `seed_everything`.
    """

    def __init__(
        self,
        store: str,
        extra_store: str | None = None,
        preset: str | None = None,
        simulation: dict[str, Any] | None = None,
        changes: dict[str, Any] | None = None,
        test_changes: dict[str, Any] | None = None,
        noise: str | None = None,
        rooms: str | None = None,
        real_share: float | None = None,
        real_audio: str | None = None,
        real_rttm: str | None = None,
        real_uem: str | None = None,
        replay_hours: float | None = None,
        batch_size: int = 16,
        num_workers: int = 1,
        val_speakers: int = 6,
        test_speakers: int = 10,
        val_sessions: int = 128,
        test_sessions: int = 256,
        seed: int = 0,
    ) -> None:
        speakers = split_speakers(store, val_speakers, test_speakers)
        base = (ots.Config.preset(preset) if preset else ots.Config()).replace(**simulation or {})
        self.config = base.replace(**changes or {})
        if real_share is not None:
            self.config = self.config.replace(real_share=real_share)
        training, held_out = (
            _with_rooms(_with_noise(config, noise), rooms)
            for config in (self.config, base.replace(**test_changes or {}))
        )
        real = None
        if self.config.real_share or real_audio or real_rttm:
            if not (real_audio and real_rttm):
                raise ots.ConfigError("real conversations need both --data.real_audio and --data.real_rttm")
            real = ots.Recordings.from_rttm(real_audio, real_rttm, real_uem)
        corpus = speakers.train
        if extra_store:
            corpus = ots.Corpus.combine({"main": corpus, "extra": ots.Corpus.open(extra_store)})
        super().__init__(corpus, training, batch_size, None, seed, num_workers, val_sessions=0, real=real)
        self.batch_size, self.num_workers, self.replay_hours = batch_size, num_workers, replay_hours
        # One seed for all runs, so that they are scored on the same sessions.
        self.val_dataset: ots.SessionDataset = ots.SessionDataset(
            speakers.validation, held_out, 0, val_sessions, split="validation"
        )
        self.test_dataset = ots.SessionDataset(speakers.test, held_out, 0, test_sessions, split="test")
        self._speeds = sorted({1.0, *(self.config.speed or ())})

    @property
    def num_voices(self) -> int:
        """A speaker at another speed counts as another voice, as is usual in speaker recognition."""
        return len(self.dataset.speakers) * len(self._speeds)

    def voices(self, batch: ots.Batch) -> torch.Tensor:
        """int64 [batch, speakers]: the voice in each column of a training batch; negative where empty."""
        speeds = torch.ones(batch.speakers.shape)
        for row, index in enumerate(batch.index.tolist()):
            own = self.dataset.session(index, batch.epoch).speeds
            speeds[row, : len(own)] = torch.tensor(own)
        nearest = (speeds[..., None] - torch.tensor(self._speeds)).abs().argmin(2)
        return batch.speakers * len(self._speeds) + nearest.to(batch.speakers.device)

    def train_dataloader(self) -> Any:
        if self.replay_hours is None:
            return super().train_dataloader()
        count = max(self.batch_size, round(self.replay_hours * 3600 / self.dataset.session(0).duration))
        return DataLoader(
            [self.dataset.session(index) for index in range(count)],  # type: ignore[arg-type]
            self.batch_size,
            shuffle=True,
            drop_last=True,
            collate_fn=self.dataset.collate,
        )

    def val_dataloader(self) -> ots.SessionLoader:
        return self._fixed(self.val_dataset)

    def test_dataloader(self) -> ots.SessionLoader:
        return self._fixed(self.test_dataset)

    def _fixed(self, dataset: ots.SessionDataset) -> ots.SessionLoader:
        return ots.SessionLoader(dataset, self.batch_size)


def _with_noise(config: ots.Config, folder: str | None) -> ots.Config:
    if config.noise is None or folder is None:
        return config
    return config.replace(noise={"source": {"generated": 2.0, folder: 1.0}})


def _with_rooms(config: ots.Config, folder: str | None) -> ots.Config | ots.Blend:
    if config.reverb is None or folder is None:
        return config
    return ots.Blend([config, config.replace(reverb={"source": folder})], weights=[2, 1])
