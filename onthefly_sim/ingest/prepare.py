"""`prepare`: from audio and alignments to a store, on all cores."""

from __future__ import annotations

import os
import re
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

from onthefly_sim.base.errors import ConfigError, DataError
from onthefly_sim.base.settings import Settings
from onthefly_sim.base.threads import Threads
from onthefly_sim.base.version import __version__
from onthefly_sim.ingest.attribution import attribute, number_channels
from onthefly_sim.ingest.catalog import Catalog, Recording
from onthefly_sim.ingest.collect import Collector, existing
from onthefly_sim.ingest.decode import DecodeJob, decode, failed_job, start_jobs
from onthefly_sim.ingest.dialogues import name_dialogue
from onthefly_sim.ingest.readers.formats import Reader, with_own_readers
from onthefly_sim.ingest.recipes import PREFIX, recipe_items
from onthefly_sim.ingest.report import ORDINARY, Reason, Report, Unusable
from onthefly_sim.ingest.speakers import SpeakerNamer, compile_pattern
from onthefly_sim.ingest.vad import add_speech, require_vad
from onthefly_sim.io.cache import digest
from onthefly_sim.store import layout
from onthefly_sim.store.publish import claim, draft_of, scratch_file
from onthefly_sim.store.store import Store
from onthefly_sim.store.writer import StoreWriter

_BATCH = 16


@dataclass(frozen=True)
class PrepareOptions(Settings):
    """How to prepare a store.

    Attributes:
        alignments: Files or folders. By default an audio folder's alignments are looked for in it.
        sample_rate: The store's rate, in Hz.
        speakers: `folder`, `top-folder`, `file`, `alignment`, a utt2spk file, or a pattern with one group.
        dialogues: A pattern for recording names. Its groups give the dialogue and, optionally, the order.
        audio_root: Where a manifest's relative paths start.
        index_only: Leave the audio in its files instead of copying it.
        vad: Find the speech in recordings that have no alignment.
        max_unusable: Fail when faults take more than this share of the recordings or words.
        jobs: Threads. By default one for each core.
        progress: Show a progress bar.
    """

    alignments: tuple[str, ...] | None = None
    sample_rate: int = 16000
    speakers: str | None = None
    dialogues: str | None = None
    audio_root: str | None = None
    index_only: bool = False
    vad: Literal["silero", "energy"] | None = None
    max_unusable: float = 0.5
    jobs: int | None = None
    progress: bool = True

    def check(self) -> None:
        self.require("sample_rate", 4000, 192000)
        self.require("max_unusable", 0, 1)
        self.require("jobs", 1, 1024)
        require_vad(self.vad)


def prepare(
    source: Any,
    store: str | os.PathLike[str],
    *,
    readers: Mapping[str, Reader | str] | None = None,
    corpus_dir: str | os.PathLike[str] | None = None,
    parts: Sequence[str] | None = None,
    recipe_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Path:
    """Write a store, unless `store` was already prepared from the same input, and return its path.

    Args:
        source: A folder of audio, a lhotse or NeMo manifest, a Kaldi or Shar folder, `lhotse:NAME` for a
            public corpus, lhotse cuts, or any iterable of dicts or tuples of audio, speaker and words.
        store: A new or empty folder, or a store, which is replaced once the new one is whole.
        readers: For a file ending, a function from a `Path` to its `Alignment`s, or its `module:function`.
        corpus_dir, parts, recipe_options: For `lhotse:NAME`: your copy of the corpus, its subsets, and
            further arguments of lhotse's recipe.
        options: The fields of `PrepareOptions`.
    """
    settings, all_readers = PrepareOptions.from_dict(options), with_own_readers(readers or {})
    path = Path(store).expanduser().resolve()
    name = str(source) if isinstance(source, str | os.PathLike) else "the iterable"
    if name.startswith(PREFIX):
        with claim(path):  # A wrong STORE should not cost a download.
            pass
        source = list(recipe_items(name.removeprefix(PREFIX), corpus_dir, parts, recipe_options))
        if name.lower() == f"{PREFIX}librispeech" and not (corpus_dir or settings.alignments or settings.vad):
            from onthefly_sim.ingest.librispeech_words import word_time_options

            settings = PrepareOptions.from_dict(options | word_time_options(source))
    elif corpus_dir or parts or recipe_options:
        raise ConfigError(f"--corpus-dir, --parts and --recipe-option need a SOURCE like {PREFIX}librispeech")
    alignments = [existing(place) for place in settings.alignments or ()]
    places = [*([existing(source)] if isinstance(source, str | os.PathLike) else []), *alignments]
    if any(place.resolve().is_relative_to(path) for place in places):
        raise ConfigError(f"the store {path} would replace its own input; choose a new folder")
    with claim(path), Catalog(scratch_file(path)) as catalog, closing(Report()) as report:
        folders = [place if place.is_dir() else place.parent for place in places]
        namer = SpeakerNamer(catalog, settings.speakers, folders)
        collector = Collector(catalog, report, settings.audio_root, bool(alignments), all_readers)
        _collect(source, collector, alignments)
        decisive = settings.to_dict() | {"jobs": None, "progress": None}
        counts = [report.files(reason) for reason in Reason]
        inputs = digest([__version__, catalog.digest, decisive, counts])
        with suppress(DataError):
            header = Store(path).header
            root = str(catalog.root) if settings.index_only else None
            if (header.get("inputs"), header["source_root"]) == (inputs, root):
                return path
        source_root = (catalog.root or path) if settings.index_only else None
        with draft_of(path) as draft, StoreWriter(draft, settings.sample_rate, source_root) as writer:
            _convert(catalog, namer, writer, report, settings)
            report.require_usable(name, settings.max_unusable)
            report.save(draft / layout.LEFT_OUT)
            writer.finish(inputs=inputs, notes=report.notes, left_out=report.left_out())
    return path


def _collect(source: Any, collector: Collector, alignments: list[Path]) -> None:
    collector.add_source(source, alignments)
    for place in alignments:
        if not collector.add_files(place):
            raise DataError(f"{place} has no alignments; they end in {', '.join(collector.readers)}")
    if collector.folder and not alignments:
        collector.add_files(collector.folder)
        if Path(source).is_dir():
            # Alignments that lie among the audio are meant for it, so their files have been lost.
            collector.report.failed_recordings += collector.report.files(Reason.NO_AUDIO)


def _convert(
    catalog: Catalog, namer: SpeakerNamer, writer: StoreWriter, report: Report, settings: PrepareOptions
) -> None:
    from tqdm import tqdm

    with (
        closing(_finished_jobs(catalog, namer, report, settings)) as jobs,
        tqdm(total=len(catalog), unit="file", disable=not settings.progress) as bar,
    ):
        used = faulty = False
        for job in jobs:
            _write(job, writer, report)
            used |= bool(job.utterances)
            faulty |= any(item.reason not in ORDINARY for item in job.left_out)
            if job.ends_recording:
                report.used_recordings += used
                report.failed_recordings += faulty and not used
                used = faulty = False
                bar.update()


def _finished_jobs(
    catalog: Catalog, namer: SpeakerNamer, report: Report, settings: PrepareOptions
) -> Generator[DecodeJob, None, None]:
    rate, example = settings.sample_rate, r"one such as '(.+)_(\d+)$'"
    dialogues = compile_pattern("dialogues", settings.dialogues, example) if settings.dialogues else None

    with Threads(settings.jobs) as threads:
        recordings: Iterable[Recording] = catalog
        if settings.vad:
            recordings = threads.map(partial(add_speech, vad=settings.vad), recordings)
        labelled = (_label(recording, namer, dialogues, report) for recording in recordings)
        batches = iter(lambda: list(islice(labelled, _BATCH)), [])
        jobs = chain.from_iterable(
            threads.map(partial(start_jobs, rate=rate, index_only=settings.index_only), batches)
        )
        yield from threads.map(lambda job: decode([job], rate)[0], jobs, needed=lambda job: job.spans)


def _label(
    recording: Recording, namer: SpeakerNamer, dialogues: re.Pattern[str] | None, report: Report
) -> Recording | DecodeJob:
    """The recording with its speakers and channels settled, or the job that reports why it cannot be."""
    try:
        if not recording.alignments:
            raise Unusable(Reason.NO_ALIGNMENT, "")
        for alignment in recording.alignments:
            if alignment.problem:
                raise Unusable(Reason.UNREADABLE, f"{alignment.origin}: {alignment.problem}")
        number_channels(recording.alignments)
        recording.alignments = attribute(recording.alignments)
        if all(alignment.kind == "turns" for alignment in recording.alignments):
            raise Unusable(Reason.UNALIGNED, f"{recording.name} in {recording.alignments[0].origin}")
        report.notes[f"speakers named by {namer.name(recording)}"] += 1
    except Unusable as error:
        return failed_job(recording, error)
    name_dialogue(recording, dialogues)
    if any(alignment.kind == "speech" for alignment in recording.alignments):
        report.notes["speech without word times, divided into word-sized units with no text"] += 1
    return recording


def _write(job: DecodeJob, writer: StoreWriter, report: Report) -> None:
    for item in job.left_out:
        report.add(item)
    if job.utterances:
        file = Path(job.audio).relative_to(writer.source_root).as_posix() if writer.source_root else ""
        writer.begin_recording(job.name, file, job.marks)
    for utterance in job.utterances:
        writer.add(utterance)
        report.used_words += len(utterance.words)
