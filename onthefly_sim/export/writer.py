"""The files and manifest lines of single sessions."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onthefly_sim import toolkits
from onthefly_sim.export import text
from onthefly_sim.export.folder import CUTS, MANIFESTS, NEMO, RECORDINGS, SESSIONS, SUPERVISIONS, Folder
from onthefly_sim.io.audio_writer import SUFFIXES, AudioFormat, fits_16_bits, write_audio
from onthefly_sim.labels.transcript import Transcript
from onthefly_sim.plan.session import session_id
from onthefly_sim.render.on_cpu import mix_session
from onthefly_sim.session import Session
from onthefly_sim.simulator import Simulator


class Done(NamedTuple):
    """A finished session: its seconds, whether any file was missing, and its lines by manifest."""

    duration: float
    is_new: bool
    lines: dict[str, bytes]


@dataclass(frozen=True)
class Writer:
    """Writes whichever files of a session are missing. `audio_format` None writes no audio."""

    simulator: Simulator
    folder: Folder
    epoch: int
    prefix: str
    audio_format: AudioFormat | None

    @property
    def manifests(self) -> Sequence[str]:
        return MANIFESTS if self.audio_format else (SESSIONS, SUPERVISIONS)

    def present(self) -> set[int]:
        """The sessions in the folder, by their RTTM, which is written last."""
        pattern = re.compile(re.escape(session_id(0, self.epoch, self.prefix)[:-6]) + r"([0-9]{6,18})\.rttm")
        names = (pattern.fullmatch(path.name) for path in (self.folder.path / "rttm").glob("*.rttm"))
        return {int(name[1]) for name in names if name}

    def finish(self, index: int, may_write: bool = True) -> Done | None:
        """None if the session lacks a file and `may_write` is false."""
        session = self.simulator.session(index, self.epoch)
        name = session_id(index, self.epoch, self.prefix)
        transcript = Transcript(name, session.speakers, session.transcript.utterances)
        texts = {
            f"uem/{name}.uem": lambda: text.uem(name, session.duration),
            f"ctm/{name}.ctm": lambda: text.ctm(transcript),
            f"seglst/{name}.json": lambda: text.seglst(transcript),
            f"rttm/{name}.rttm": lambda: text.rttm(transcript),
        }
        sounds = self._sounds(session, name)
        missing_sounds = [sound for sound in sounds if not self._sound_file(sound)]
        missing_texts = [file for file in texts if not (self.folder.path / file).exists()]
        is_new = bool(missing_sounds or missing_texts)
        if is_new and not may_write:
            return None
        if missing_sounds:
            signals = mix_session(session, self.simulator.config.stems, self.simulator.config.anechoic)
            for sound in missing_sounds:
                kind, part = sounds[sound]
                self._write_sound(sound, signals[kind][part], session.sample_rate)
        for file_name in missing_texts:
            with self.folder.new_file(file_name) as file:
                file.write(texts[file_name]().encode())
        return Done(session.duration, is_new, self._lines(session, transcript))

    def _sounds(self, session: Session, name: str) -> dict[str, tuple[str, int | slice]]:
        """Audio files without their suffix, and which part of which signal each holds.

        Stems are named by target column, so that no speaker's name gets into a path.
        """
        if not self.audio_format:
            return {}
        config, columns = self.simulator.config, range(len(session.speakers))
        sounds: dict[str, tuple[str, int | slice]] = {f"audio/{name}": ("audio", slice(None))}
        if config.stems:
            sounds |= {f"stems/{name}/{column}": ("stems", column) for column in columns}
            sounds[f"stems/{name}/noise"] = "noise", slice(None)
        if config.anechoic:
            sounds |= {f"anechoic/{name}/{column}": ("anechoic", column) for column in columns}
        return sounds

    def _sound_file(self, sound: str) -> str | None:
        assert self.audio_format
        names = (sound + suffix for suffix in dict.fromkeys([SUFFIXES[self.audio_format], ".wav"]))
        return next((name for name in names if (self.folder.path / name).exists()), None)

    def _write_sound(self, sound: str, signal: np.ndarray, sample_rate: int) -> None:
        assert self.audio_format
        audio_format = self.audio_format if sound.startswith("audio/") or fits_16_bits(signal) else "float"
        with self.folder.new_file(sound + SUFFIXES[audio_format]) as file:
            write_audio(file, signal, sample_rate, audio_format)

    def _lines(self, session: Session, transcript: Transcript) -> dict[str, bytes]:
        name, root = transcript.session_id, self.folder.path
        supervisions = toolkits.lhotse_supervisions(session, transcript)
        about = {"id": name, "duration": session.duration, **toolkits.facts(session)}
        entries = {SESSIONS: [about | {"text": transcript.serialized()}], SUPERVISIONS: supervisions}
        if self.audio_format:
            audio = f"{root}/{self._sound_file(f'audio/{name}')}"
            labels = (f"{root}/{kind}/{name}.{kind}" for kind in ("rttm", "uem", "ctm"))
            recording = toolkits.lhotse_recording(session, name, audio)
            entries[RECORDINGS] = [recording]
            entries[CUTS] = [toolkits.lhotse_cut(session, recording, supervisions)]
            entries[NEMO] = [toolkits.nemo_entry(session, audio, *labels)]
        return {
            manifest: "".join([json.dumps(entry) + "\n" for entry in listed]).encode()
            for manifest, listed in entries.items()
        }
