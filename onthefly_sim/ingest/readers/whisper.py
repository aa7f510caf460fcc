"""Word timestamps from Whisper, WhisperX, OpenAI's API and the `transformers` pipeline."""

import math
from collections.abc import Iterator
from typing import Any

from onthefly_sim.ingest.alignment import UNTIMED, Alignment, Interval


def read_whisper(recording: str, document: dict[str, Any]) -> Iterator[Alignment]:
    speakers: dict[str | None, list[Interval]] = {}
    for segment in _segments(document):
        words = segment.get("words") or [{}]
        for i, word in enumerate(words):
            if _is_timed(word):
                entry = float(word["start"]), float(word["end"]), word.get("word", word.get("text")).strip()
            else:
                # WhisperX gives no times for what its alphabet lacks, such as numbers.
                start = next((w["end"] for w in reversed(words[:i]) if _is_timed(w)), segment["start"])
                end = next((w["start"] for w in words[i:] if _is_timed(w)), segment.get("end", start))
                entry = float(start), float(end), UNTIMED
            speakers.setdefault(word.get("speaker", segment.get("speaker")), []).append(entry)
    for speaker, entries in speakers.items():
        yield Alignment(
            recording, entries, None if speaker is None else str(speaker), local=speaker is not None
        )


def _segments(document: dict[str, Any]) -> list[dict[str, Any]]:
    # Whisper keeps the segments that it has cleared, with no text and no words.
    segments = [s for s in document.get("segments") or () if s.get("words") or s.get("text", "?").strip()]
    if any(segment.get("words") for segment in segments):
        return segments
    chunks = document.get("chunks") or ()
    words = document.get("words") or [
        {"word": chunk["text"], "start": chunk["timestamp"][0], "end": chunk["timestamp"][1]}
        for chunk in chunks
    ]
    if (segments and not words) or sum(len(chunk["text"].split()) for chunk in chunks) > 2 * len(chunks):
        raise ValueError(
            'it has no word times; run Whisper with `--word_timestamps True` or `return_timestamps="word"`'
        )
    return [{"start": 0.0, "words": words}] if words else []


def _is_timed(word: dict[str, Any]) -> bool:
    return all(word.get(key) is not None and not math.isnan(float(word[key])) for key in ("start", "end"))
