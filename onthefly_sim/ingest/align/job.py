"""`align`: a TextGrid for every recording that has a transcript. A later run does only what is missing."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from onthefly_sim.base.errors import ConfigError, DataError
from onthefly_sim.ingest.align.edges import refine_edges
from onthefly_sim.ingest.align.texts import TEXT_ENDINGS, read_texts
from onthefly_sim.ingest.alignment import Alignment, Interval, label_kind
from onthefly_sim.ingest.catalog import Catalog, Recording
from onthefly_sim.ingest.collect import Collector, existing
from onthefly_sim.ingest.report import LeftOut, Reason, Report, Unusable
from onthefly_sim.ingest.sources import describe, locate, opened
from onthefly_sim.ingest.vad import RATE, one_channel
from onthefly_sim.io.atomic import atomic_write
from onthefly_sim.io.text import walk_files
from onthefly_sim.store.layout import LEFT_OUT
from onthefly_sim.store.summary import describe_left_out

DEFAULT_MODEL = "facebook/wav2vec2-base-960h"
DEFAULT_MIN_FIT = 0.6
# One text's audio is held in memory whole.
LONGEST_SECONDS = 3 * 3600


def align(
    source: Any,
    out: str | os.PathLike[str],
    *,
    transcripts: str | os.PathLike[str] | None = None,
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    device: str | None = None,
    min_fit: float = DEFAULT_MIN_FIT,
    audio_root: str | None = None,
    progress: bool = True,
) -> str:
    """Write model-labelled word times under `out`, for `prepare` to read, and return a summary.

    Args:
        source: As for `prepare`. A manifest, Kaldi folder or iterable brings its own texts.
        transcripts: A folder of texts, or one file of `recording text` lines. By default, `source`.
        model: A CTC model's name on Hugging Face, or its folder.
        device: By default the GPU if there is one.
        min_fit: Leave out texts that agree less than this, from 0 to 1, with what the model hears.
    """
    from tqdm import tqdm

    from onthefly_sim.ingest.align.ctc import CtcAligner

    if not 0 <= min_fit <= 1:
        raise ConfigError(f"min_fit: {min_fit} is out of range; use a value between 0 and 1")
    folder, counts = Path(out).expanduser(), Counter[str]()
    load_aligner = cache(partial(CtcAligner, os.fspath(model), device))
    with Catalog() as catalog, closing(Report()) as report:
        collector = Collector(catalog, report, audio_root, realign=True)
        collector.add_source(source)
        if transcripts or collector.is_audio_folder:
            _add_texts(collector, existing(transcripts or catalog.root or source))
        for recording in tqdm(catalog, unit="file", disable=not progress):
            target = folder.joinpath(*_safe_parts(f"{recording.name}.TextGrid"))
            if target.exists():
                counts["kept"] += 1
                continue
            try:
                _write_textgrid(target, _align_recording(recording, load_aligner, min_fit, report))
                counts["aligned"] += 1
            except Unusable as error:
                report.add(LeftOut(describe(recording.audio), *error.args))
        left_out = describe_left_out(report.left_out())
        if not counts:
            remedy = "Put a .txt or .lab beside each audio file or give --transcripts, and check --model."
            raise DataError("\n".join(["nothing could be aligned:", *left_out, remedy]))
        report.save(folder / LEFT_OUT)
    lines = [f"{counts['aligned']:,} recordings aligned and {counts['kept']:,} already there, in {folder}"]
    return "\n".join(
        [*lines, *([f"Left out (listed in {folder / LEFT_OUT}):"] if left_out else []), *left_out]
    )


def _add_texts(collector: Collector, place: Path) -> None:
    for file in walk_files(place, TEXT_ENDINGS) if place.is_dir() else [place]:
        collector.add_alignments(read_texts(file, is_list=not place.is_dir()), file)


def _safe_parts(name: str) -> list[str]:
    """A manifest's ids are anybody's text, and must not lead out of the folder or into a hidden one."""
    return [part for part in name.replace("\\", "/").replace(":", "").split("/") if part and part[0] != "."]


def _align_recording(
    recording: Recording, load_aligner: Any, min_fit: float, report: Report
) -> dict[str, list[Interval]]:
    """Each speaker's words. A turn that fails is reported, and the recording fails if all do."""
    turns = [t for t in recording.alignments if t.kind == "turns" and t.words[0][2].strip()]
    if not turns:
        raise Unusable(Reason.NO_TEXT, "")
    tiers: dict[str, list[Interval]] = {}
    errors = []
    for turn in turns:
        try:
            if len({tuple(text.split()) for _, _, text in turn.words}) > 1:
                raise Unusable(Reason.TWICE, turn.origin)
            words = _align_turn(recording, turn, load_aligner(), min_fit)
        except Unusable as error:
            errors.append(error)
            continue
        sides = len({t.channel for t in turns}) > 1
        name = turn.speaker or (f"channel {turn.channel}" if sides else "")
        tier = tiers.setdefault(f"{name} - words" if name else "words", [])
        # A second text for the same stretch adds nothing, and a tier cannot hold overlaps.
        if all(end <= words[0][0] or words[-1][0] <= start for start, end, label in tier if label):
            tier += words
    if not tiers:
        raise errors[0]
    for failure in errors:
        report.add(LeftOut(describe(recording.audio), *failure.args))
    return tiers


def _align_turn(recording: Recording, turn: Alignment, aligner: Any, min_fit: float) -> list[Interval]:
    source, channel = locate(recording.audio, turn.channel if isinstance(turn.channel, int) else None)
    with opened(source) as file:
        start, end = max(turn.span[0], 0), min(turn.span[1], file.length / file.sample_rate)
        where = f"from {start:.2f} to {end:.2f} s in {turn.origin}"
        if end - start > LONGEST_SECONDS:
            raise Unusable(
                Reason.NO_FIT, f"{where}; cut it into parts of at most {LONGEST_SECONDS // 3600} hours"
            )
        if end - start < 0.1:
            raise Unusable(Reason.NO_FIT, f"{where}: it is too short")
        audio = one_channel(file.read(round(start * RATE), round(end * RATE), RATE), channel)
    words = [word for word in turn.words[0][2].split() if label_kind(word) == "word"]
    if not words:
        raise Unusable(Reason.NO_TEXT, where)
    try:
        spans, fit = aligner.align(aligner.emissions(audio), words)
    except ValueError as error:
        raise Unusable(Reason.NO_FIT, f"{where}: {error}") from None
    if fit < min_fit:
        raise Unusable(Reason.NO_FIT, f"{where}: the fit is {fit:.2f}, and --min-fit is {min_fit}")
    times = np.round(refine_edges(audio, spans) + start, 4).tolist()
    timed = [(first, last, word) for (first, last), word in zip(times, words, strict=True) if first < last]
    # The closing pause says how far the audio was listened to.
    return [*timed, (times[-1][1], round(end, 4), "")]


def _write_textgrid(path: Path, tiers: dict[str, list[Interval]]) -> None:
    from praatio import textgrid

    grid, end = textgrid.Textgrid(), max(word[1] for words in tiers.values() for word in words)
    for name, words in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, [word for word in words if word[2]], 0, end))
    with atomic_write(path) as draft:
        grid.save(str(draft), "long_textgrid", includeBlankSpaces=True)
