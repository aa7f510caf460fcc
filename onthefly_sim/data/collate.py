"""Sessions into a batch. Every call from this package into the mixer is here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.data.batch import Batch, PackedBatch, Tensors
from onthefly_sim.data.flat_buffer import TreeSpec, flatten
from onthefly_sim.labels.formats import FORMATS, SIGNALS
from onthefly_sim.labels.frame_targets import FRAME_TARGETS, sound_target, stacked
from onthefly_sim.render.memory import bucket, empty
from onthefly_sim.render.mixer import mix
from onthefly_sim.render.outputs import Outputs
from onthefly_sim.render.renderer import Renderer
from onthefly_sim.session import Session
from onthefly_sim.simulator import Simulator


class Collator:
    """Makes the targets, and either mixes on the CPU or packs for a GPU."""

    def __init__(self, simulator: Simulator, resident: bool = False) -> None:
        config = simulator.config
        self.targets = config.targets
        # Held here, so that a spawned worker imports the module that registers a user's own.
        self.format, self.normalizer = FORMATS[self.targets.format], self.targets.normalize
        self.extra = {name: FRAME_TARGETS[name] for name in self.targets.extra}
        for one in simulator.configs:
            labelled = (name for name, sound in (one.sounds or {}).items() if sound.label == "target")
            self.extra |= {name: partial(sound_target, name) for name in labelled}
        seconds = config.enrollment.seconds if config.enrollment else 0
        enrollment = (simulator.width, round(seconds * config.sample_rate)) if seconds else None
        self.outputs = Outputs(simulator.channels, simulator.width, config.stems, config.anechoic, enrollment)
        if resident and simulator.real is not None:
            raise ConfigError("resident: real recordings are read from their files; turn resident off")
        self.renderer = Renderer(
            simulator.configs, self.outputs, simulator.speech_buffers, simulator.noise_buffers, resident
        )

    def __call__(self, sessions: Sequence[Session], for_gpu: bool) -> Batch | PackedBatch:
        batch = self._labels(sessions)
        if for_gpu and not self.renderer.needs_host:
            return self._packed(sessions, batch)
        for name, signal in self.signals(sessions).items():
            setattr(batch, name, signal)
        return batch

    def signals(self, sessions: Sequence[Session]) -> Tensors:
        """float32 [batch, ..., samples] by name, mixed on the CPU."""
        return self.renderer.mix(sessions)

    def _packed(self, sessions: Sequence[Session], labels: Batch) -> PackedBatch:
        tables, sources = self.renderer.pack(sessions)
        spec, arrays = flatten(tables)
        buffer = empty((bucket(spec.size),), torch.uint8)
        spec.write(arrays, buffer.numpy())
        return PackedBatch(labels, {"tables": buffer, **sources}, partial(_mix, spec))

    def _labels(self, sessions: Sequence[Session]) -> Batch:
        settings, first, width = self.targets, sessions[0], self.outputs.width
        timelines = [session.timeline for session in sessions]
        lengths = [session.length for session in sessions]
        targets, vad, frames = settings.grid.frames(timelines, lengths, first.sample_rate, width)
        speakers = np.full((len(sessions), width), -1, np.int64)
        for row, session in enumerate(sessions):
            # Enrollment also has the speakers who are absent.
            own = (session.enrollment or session).speech.speakers
            speakers[row, : len(own)] = own
        labels = {
            "targets": targets,
            "vad": vad,
            "lengths": np.array(lengths, np.int64),
            "target_lengths": frames,
            "index": np.array([session.index for session in sessions], np.int64),
            "speakers": speakers,
            "ratios": np.array([session.timeline.ratios(session.length) for session in sessions], np.float32),
            "is_real": np.array([session.recording is not None for session in sessions]),
        }
        if self.format.more_labels:
            labels |= self.format.more_labels(targets, [len(session.speakers) for session in sessions])
        has_text = settings.transcripts or settings.format == "dicow"
        batch = Batch(
            {name: torch.from_numpy(label) for name, label in labels.items()},
            epoch=first.epoch,
            split=first.split,
            sample_rate=first.sample_rate,
            settings=settings,
            extra=tuple(self.extra),
            transcripts=[settings.text(session.transcript) for session in sessions] if has_text else None,
        )
        grid = replace(settings.grid, width=width)
        for name, compute in self.extra.items():
            if name in SIGNALS or hasattr(batch, name):
                raise ConfigError(
                    f"targets: a batch has its own {name!r}; give the frame target another name"
                )
            setattr(batch, name, torch.from_numpy(stacked(name, compute, sessions, grid)))
        return batch


def _mix(spec: TreeSpec, inputs: Tensors) -> Tensors:
    """Mix the inputs of a `PackedBatch` on the device that they are on."""
    sources = dict(inputs)
    tables = sources.pop("tables")
    return mix(spec.unflatten(tables), sources, tables.device)
