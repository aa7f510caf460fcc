"""Endless simulated conversations with exact frame targets, mixed on the fly for PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from onthefly_sim.base.version import __version__ as __version__
from onthefly_sim.integrations import entry_points as _entry_points

if TYPE_CHECKING:
    from onthefly_sim.base.errors import ConfigError as ConfigError
    from onthefly_sim.base.errors import DataError as DataError
    from onthefly_sim.config.config import Config as Config
    from onthefly_sim.config.schedule import Blend as Blend
    from onthefly_sim.config.schedule import Curriculum as Curriculum
    from onthefly_sim.corpus.corpus import Corpus as Corpus
    from onthefly_sim.data.batch import Batch as Batch
    from onthefly_sim.data.batch import PackedBatch as PackedBatch
    from onthefly_sim.data.dataset import SessionDataset as SessionDataset
    from onthefly_sim.data.dataset import SessionError as SessionError
    from onthefly_sim.data.loader import SessionLoader as SessionLoader
    from onthefly_sim.effects.effect import Effect as Effect
    from onthefly_sim.export.run import export_sessions as export_sessions
    from onthefly_sim.fitting.fit import fit as fit
    from onthefly_sim.ingest.align.job import align as align
    from onthefly_sim.ingest.alignment import Alignment as Alignment
    from onthefly_sim.ingest.prepare import prepare as prepare
    from onthefly_sim.integrations.lightning import SessionDataModule as SessionDataModule
    from onthefly_sim.integrations.lightning import SessionMonitor as SessionMonitor
    from onthefly_sim.io.audio import AudioReader as AudioReader
    from onthefly_sim.io.audio import find_audio_files as find_audio_files
    from onthefly_sim.io.rttm import read_rttm as read_rttm
    from onthefly_sim.io.rttm import read_uem as read_uem
    from onthefly_sim.labels.formats import batch_format as batch_format
    from onthefly_sim.labels.frame_targets import frame_target as frame_target
    from onthefly_sim.labels.text import text_normalizer as text_normalizer
    from onthefly_sim.labels.transcript import Transcript as Transcript
    from onthefly_sim.preview.save import save_preview as save_preview
    from onthefly_sim.real.recordings import Recordings as Recordings
    from onthefly_sim.session import Session as Session
    from onthefly_sim.turns.draft import Scene as Scene
    from onthefly_sim.turns.model import Turn as Turn
    from onthefly_sim.turns.model import TurnModel as TurnModel

# Names load on first use, so that a worker or a command imports only what it needs.
_HOMES = {
    "Alignment": "ingest.alignment",
    "AudioReader": "io.audio",
    "Batch": "data.batch",
    "Blend": "config.schedule",
    "Config": "config.config",
    "ConfigError": "base.errors",
    "Corpus": "corpus.corpus",
    "Curriculum": "config.schedule",
    "DataError": "base.errors",
    "Effect": "effects.effect",
    "PackedBatch": "data.batch",
    "Recordings": "real.recordings",
    "Scene": "turns.draft",
    "Session": "session",
    "SessionDataModule": "integrations.lightning",
    "SessionDataset": "data.dataset",
    "SessionError": "data.dataset",
    "SessionLoader": "data.loader",
    "SessionMonitor": "integrations.lightning",
    "Transcript": "labels.transcript",
    "Turn": "turns.model",
    "TurnModel": "turns.model",
    "align": "ingest.align.job",
    "batch_format": "labels.formats",
    "export_sessions": "export.run",
    "find_audio_files": "io.audio",
    "fit": "fitting.fit",
    "frame_target": "labels.frame_targets",
    "prepare": "ingest.prepare",
    "read_rttm": "io.rttm",
    "read_uem": "io.rttm",
    "save_preview": "preview.save",
    "text_normalizer": "labels.text",
}
__all__ = list(_HOMES)
_entry_points.offer()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
