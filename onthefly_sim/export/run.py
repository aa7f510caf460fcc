"""Writes a range of sessions, and the manifests of everything in the folder."""

from __future__ import annotations

import errno
import gzip
import os
import re
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tqdm import tqdm

from onthefly_sim.base.cores import usable_cores
from onthefly_sim.base.errors import ConfigError, DataError
from onthefly_sim.base.randomness import Split
from onthefly_sim.base.settings import convert, plain
from onthefly_sim.base.version import __version__
from onthefly_sim.config.files import write_yaml
from onthefly_sim.config.schedule import Blend, Curriculum
from onthefly_sim.export.folder import open_folder, read_record
from onthefly_sim.export.pool import finish_all
from onthefly_sim.export.writer import Writer
from onthefly_sim.io.audio_writer import FLAC_MOST_CHANNELS, AudioFormat
from onthefly_sim.simulator import Simulator, whole_number

if TYPE_CHECKING:
    from onthefly_sim.data.dataset import SessionDataset


class Exported(NamedTuple):
    """The sessions that this run wrote, the sessions and hours that the manifests list, and their split."""

    path: Path
    written: int
    listed: int
    hours: float
    split: Split


def export_sessions(
    dataset: SessionDataset | Simulator,
    out: str | os.PathLike[str],
    sessions: int,
    *,
    first: int = 0,
    epoch: int | None = None,
    audio_format: AudioFormat | None = "wav",
    prefix: str = "session",
    jobs: int | None = None,
    progress: bool = True,
) -> Exported:
    """Write sessions `first` to `first + sessions - 1` of the dataset's split. Files that are there are kept.

    Args:
        epoch: Of a training dataset; by default the one that `set_epoch` has pinned, or else 0.
        audio_format: 16-bit "wav" or "flac", "float" for 32-bit WAV, or None for labels only.
        prefix: Starts each session's name, so that several exports can be used together.
        jobs: Processes; by default one for each core.

    Example:
        >>> export_sessions(SessionDataset(corpus, config, split="test"), "test_set", sessions=100)
    """
    simulator = dataset if isinstance(dataset, Simulator) else dataset.simulator
    if epoch is None:
        epoch = (None if isinstance(dataset, Simulator) else dataset.counter.pinned) or 0
    elif simulator.split != "train" and epoch != simulator.key(0).epoch:
        raise ConfigError(f"epoch: the {simulator.split} split has no epochs; leave it out, or export train")
    first, key = whole_number("first", first, 0), simulator.key(0, epoch)
    indices = range(first, first + whole_number("sessions", sessions, 1))
    jobs = whole_number("jobs", usable_cores() if jobs is None else jobs, 1)
    _check_files(simulator, convert(audio_format, AudioFormat | None), prefix)
    fingerprints = simulator.fingerprints()
    identity = {
        "seed": simulator.seed,
        "split": key.split,
        "epoch": key.epoch,
        "prefix": prefix,
        "audio_format": audio_format,
        "sessions_per_epoch": simulator.sessions_per_epoch if simulator.counts_steps else None,
        "corpus_fingerprint": fingerprints["corpus"],
        "config_fingerprint": fingerprints["config"],
    }
    stores = [str(store.path) for store in simulator.corpus.stores] if simulator.corpus else []
    notes = {"version": __version__, "stores": stores}
    path, config = Path(out).expanduser().resolve(), _described(simulator.schedule)
    if "\n" in str(path):
        raise ConfigError(f"{str(path)!r}: Kaldi's tables cannot hold a line break; choose another folder")
    try:
        with open_folder(path, identity, notes, lambda file: write_yaml(config, file)) as folder:
            writer = Writer(simulator, folder, key.epoch, prefix, audio_format)
            if (version := read_record(path, identity).get("version")) != __version__:
                writer.require_same_sessions(str(version))
            exported = _pass_over(writer, indices, True, jobs, progress)
            with folder.lock():
                present = writer.present()
                if any(index not in indices for index in present):
                    everything = _pass_over(writer, sorted(present), False, jobs, progress)
                    exported = everything._replace(written=exported.written)
                folder.require_own_manifests()
                for number, name in enumerate(writer.manifests):
                    folder.publish_manifest(folder.drafts / f"manifest-{number}", name)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise DataError(
            f"{path}: {error.strerror}. The files there are whole; make room and run again to go on"
        ) from None
    return exported


def _described(value: Any) -> Any:
    """Plain values for a config, or for a blend or curriculum of configs."""
    if isinstance(value, Blend | Curriculum):
        value = vars(value)
    if isinstance(value, dict):
        return {key: _described(item) for key, item in value.items()}
    return list(map(_described, value)) if isinstance(value, list) else plain(value)


def _check_files(simulator: Simulator, audio_format: AudioFormat | None, prefix: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,49}", prefix):
        raise ConfigError(f"prefix: {prefix!r} cannot start a file name; use up to 50 letters, digits, _ . -")
    if audio_format == "flac" and simulator.channels > FLAC_MOST_CHANNELS:
        raise ConfigError(
            f"audio_format: FLAC holds {FLAC_MOST_CHANNELS} channels and the array has "
            f"{simulator.channels}; use wav"
        )


def _pass_over(
    writer: Writer, indices: Sequence[int], may_write: bool, jobs: int, progress: bool
) -> Exported:
    """Finish `indices`, and leave drafts of the manifests that list them."""
    written, listed, seconds = 0, 0, 0.0
    with ExitStack() as stack:
        drafts: dict[str, Any] = {}
        for number, name in enumerate(writer.manifests):
            drafts[name] = file = stack.enter_context(
                (writer.folder.drafts / f"manifest-{number}").open("wb")
            )
            if name.endswith(".gz"):
                drafts[name] = stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0))
            drafts[name].write(writer.preamble(name))
        finished = stack.enter_context(closing(finish_all(writer, indices, may_write, jobs)))
        title = "Exporting" if may_write else "Listing"
        for done in stack.enter_context(
            tqdm(finished, title, len(indices), unit=" sessions", disable=not progress)
        ):
            if done:
                written, listed, seconds = written + done.is_new, listed + 1, seconds + done.duration
                for name, lines in done.lines.items():
                    drafts[name].write(lines)
    return Exported(writer.folder.path, written, listed, seconds / 3600, writer.split)
