"""The files and manifest lines of single sessions."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from onthefly_sim import toolkits
from onthefly_sim.base.errors import DataError
from onthefly_sim.base.randomness import Split
from onthefly_sim.export import folder as names
from onthefly_sim.export import text
from onthefly_sim.export.folder import Folder
from onthefly_sim.io.audio_writer import SUFFIXES, AudioFormat, fits_16_bits, write_audio
from onthefly_sim.labels.transcript import Transcript
from onthefly_sim.plan.session import session_id
from onthefly_sim.session import Session
from onthefly_sim.simulator import Simulator

COMPARED_SESSIONS = 8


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
        return names.MANIFESTS if self.audio_format else names.LABEL_MANIFESTS

    @property
    def split(self) -> Split:
        return self.simulator.key(0, self.epoch).split

    def present(self) -> set[int]:
        """The sessions in the folder, by their RTTM, which is written last."""
        pattern = re.compile(re.escape(session_id(0, self.epoch, self.prefix)[:-6]) + r"([0-9]{6,18})\.rttm")
        found = (pattern.fullmatch(path.name) for path in (self.folder.path / "rttm").glob("*.rttm"))
        return {int(name[1]) for name in found if name}

    def require_same_sessions(self, version: str) -> None:
        """For a folder that another `version` began: its first sessions must be those that we would write."""
        for index in sorted(self.present())[:COMPARED_SESSIONS]:
            transcript = self._transcript(self.simulator.session(index, self.epoch))
            written = self.folder.path / f"rttm/{transcript.session_id}.rttm"
            if written.read_bytes() != text.rttm(transcript).encode():
                raise DataError(
                    f"{self.folder.path} holds an export of version {version}, which made other sessions "
                    "from this config, so it is left as it is; choose another folder"
                )

    def preamble(self, manifest: str) -> bytes:
        """What a manifest holds before any session's lines."""
        if manifest != names.DATABASE or not self.audio_format:
            return b""
        name = re.sub(r"\W", "_", f"{self.prefix}_{self.split}")
        return text.pyannote_database(name, self.split, SUFFIXES[self.audio_format]).encode()

    def finish(self, index: int, may_write: bool = True) -> Done | None:
        """None if the session lacks a file and `may_write` is false."""
        session = self.simulator.session(index, self.epoch)
        transcript = self._transcript(session)
        name = transcript.session_id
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
            signals = self._signals(session)
            # Enrollment can also hold speakers who are absent from the session.
            for sound, (kind, column) in reversed(self._sounds(session, name, signals).items()):
                if not self._sound_file(sound):
                    self._write_sound(sound, signals[kind][column], session.sample_rate)
        for file_name in missing_texts:
            with self.folder.new_file(file_name) as file:
                file.write(texts[file_name]().encode())
        return Done(session.duration, is_new, self._lines(session, transcript))

    def _transcript(self, session: Session) -> Transcript:
        name = session_id(session.index, self.epoch, self.prefix)
        return replace(self.simulator.config.targets.text(session.transcript), session_id=name)

    @cached_property
    def _collator(self) -> Any:
        from onthefly_sim.data.collate import Collator

        return Collator(self.simulator)

    def _signals(self, session: Session) -> dict[str, np.ndarray]:
        return {kind: signal[0].numpy() for kind, signal in self._collator.signals([session]).items()}

    @cached_property
    def _signal_names(self) -> list[str]:
        return list(self._signals(self.simulator.session(0, self.epoch))) if self.audio_format else []

    def _sounds(
        self, session: Session, name: str, signals: dict[str, np.ndarray] | None = None
    ) -> dict[str, tuple[str, int | slice]]:
        """Audio files without their suffix, and which part of which signal each holds.

        A speaker's signals are named by target column, so that no speaker's name gets into a path.
        """
        whole = {"audio": f"audio/{name}", "noise": f"stems/{name}/noise"}
        sounds: dict[str, tuple[str, int | slice]] = {}
        for kind in self._signal_names:
            if kind in whole:
                sounds[whole[kind]] = kind, slice(None)
                continue
            columns, rows = list(range(len(session.speakers))), signals[kind] if signals else ()
            columns += [column for column in range(len(columns), len(rows)) if rows[column].any()]
            sounds |= {f"{kind}/{name}/{column}": (kind, column) for column in columns}
        return sounds

    def _sound_file(self, sound: str) -> str | None:
        assert self.audio_format
        files = (sound + suffix for suffix in dict.fromkeys([SUFFIXES[self.audio_format], ".wav"]))
        return next((name for name in files if (self.folder.path / name).exists()), None)

    def _write_sound(self, sound: str, signal: np.ndarray, sample_rate: int) -> None:
        assert self.audio_format
        audio_format = self.audio_format if sound.startswith("audio/") or fits_16_bits(signal) else "float"
        with self.folder.new_file(sound + SUFFIXES[audio_format]) as file:
            write_audio(file, signal, sample_rate, audio_format)

    def _lines(self, session: Session, transcript: Transcript) -> dict[str, bytes]:
        name, root = transcript.session_id, self.folder.path
        supervisions = toolkits.lhotse_supervisions(session, transcript)
        about = {"id": name, "duration": session.duration, **toolkits.facts(session)}
        entries = {
            names.SESSIONS: [about | {"text": transcript.serialized()}],
            names.SUPERVISIONS: supervisions,
        }
        rttm = text.rttm(transcript)
        lines = {
            names.ALL_RTTM: rttm,
            names.ALL_UEM: text.uem(name, session.duration),
            names.ALL_NAMES: f"{name}\n",
        }
        if self.audio_format:
            audio = f"{root}/{self._sound_file(f'audio/{name}')}"
            labels = (f"{root}/{kind}/{name}.{kind}" for kind in ("rttm", "uem", "ctm"))
            recording = toolkits.lhotse_recording(session, name, audio)
            entries[names.RECORDINGS] = [recording]
            entries[names.CUTS] = [toolkits.lhotse_cut(session, recording, supervisions)]
            entries[names.NEMO] = [toolkits.nemo_entry(session, audio, *labels)]
            tables = {
                "wav.scp": f"{name} {audio}\n",
                "reco2dur": f"{name} {session.duration:.7f}\n",
                "rttm": rttm,
            }
            lines |= {f"kaldi/{table}": rows for table, rows in (tables | text.kaldi(transcript)).items()}
        for manifest, listed in entries.items():
            lines[manifest] = "".join([json.dumps(entry) + "\n" for entry in listed])
        # A path may hold bytes that are no UTF-8.
        return {manifest: rows.encode(errors="surrogateescape") for manifest, rows in lines.items()}
