"""Word timestamps from Whisper and WhisperX."""

from collections.abc import Iterator
from typing import Any

from onthefly_sim.ingest.alignment import UNTIMED, Alignment, Interval


def read_whisper(recording: str, document: dict[str, Any]) -> Iterator[Alignment]:
    segments = document["segments"]
    if segments and not any(segment.get("words") for segment in segments):
        raise ValueError("it has no word times; run Whisper with `--word_timestamps True`")
    speakers: dict[str | None, list[Interval]] = {}
    for segment in segments:
        words = segment.get("words") or [{}]
        for i, word in enumerate(words):
            if _is_timed(word):
                entry = float(word["start"]), float(word["end"]), word.get("word", word.get("text")).strip()
            else:
                # WhisperX gives no times for what its alphabet lacks, such as numbers.
                start = next((w["end"] for w in reversed(words[:i]) if _is_timed(w)), segment["start"])
                end = next((w["start"] for w in words[i:] if _is_timed(w)), segment["end"])
                entry = float(start), float(end), UNTIMED
            speakers.setdefault(word.get("speaker", segment.get("speaker")), []).append(entry)
    for speaker, entries in speakers.items():
        yield Alignment(recording, entries, speaker, local=speaker is not None)


def _is_timed(word: dict[str, Any]) -> bool:
    return word.get("start") is not None and word.get("end") is not None
