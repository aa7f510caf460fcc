"""Sessions into a batch."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.data.batch import Batch
from onthefly_sim.data.bundle import Bundle
from onthefly_sim.data.layouts import format_labels
from onthefly_sim.render.outputs import Outputs
from onthefly_sim.render.renderer import Renderer
from onthefly_sim.session import Session
from onthefly_sim.simulator import Simulator
from onthefly_sim.timeline import Timeline


class Collator:
    """Makes the targets, and either mixes on the CPU or packs for a GPU."""

    def __init__(self, simulator: Simulator, resident: bool) -> None:
        config = simulator.config
        self.targets = config.targets
        self.outputs = Outputs(simulator.channels, simulator.width, config.stems, config.anechoic)
        if resident and simulator.real is not None:
            raise ConfigError("resident: real recordings are read from their files; turn resident off")
        self.renderer = Renderer(
            simulator.configs, self.outputs, simulator.speech_buffers, simulator.noise_buffers, resident
        )

    def __call__(self, sessions: Sequence[Session], for_gpu: bool) -> Batch:
        labels, first = self._labels(sessions), sessions[0]
        has_text = self.targets.transcripts or self.targets.format == "dicow"
        transcripts = [session.transcript for session in sessions] if has_text else None
        about = first.epoch, first.sample_rate, self.targets, transcripts
        if not for_gpu or self.renderer.needs_host:
            return Batch(labels, self.renderer.mix(sessions), *about)
        packed, sources = self.renderer.pack(sessions)
        return Batch(labels, sources, *about, Bundle.of(packed))

    def _labels(self, sessions: Sequence[Session]) -> dict[str, torch.Tensor]:
        timelines, lengths = (
            [session.timeline for session in sessions],
            [session.length for session in sessions],
        )
        targets, vad, frames = self.targets.frames(
            timelines, lengths, sessions[0].sample_rate, self.outputs.width
        )
        speakers = np.full((len(sessions), self.outputs.width), -1, np.int64)
        for row, session in enumerate(sessions):
            speakers[row, : len(session.speakers)] = session.speech.speakers
        labels = {
            "targets": targets,
            "vad": vad,
            "lengths": np.array(lengths, np.int64),
            "target_lengths": frames,
            "index": np.array([session.index for session in sessions], np.int64),
            "speakers": speakers,
            "ratios": np.array(list(map(Timeline.ratios, timelines, lengths)), np.float32),
            "is_real": np.array([session.recording is not None for session in sessions]),
        }
        counts = [len(session.speakers) for session in sessions]
        labels |= format_labels(self.targets.format, labels, counts)
        return {name: torch.from_numpy(label) for name, label in labels.items()}
