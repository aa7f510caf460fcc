"""Utterances given in Python: dicts, as Hugging Face `datasets` and WebDataset yield them, or tuples."""

from __future__ import annotations

import io
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from onthefly_sim.base.errors import DataError
from onthefly_sim.ingest.alignment import Alignment, Interval, script_place
from onthefly_sim.ingest.readers.lhotse_manifests import is_lhotse_item, read_lhotse_item
from onthefly_sim.io.audio import AUDIO_ENDINGS, EncodedAudio


def read_items(items: Iterable[Any]) -> Iterator[Alignment]:
    """From dicts, (audio, speaker, words) tuples, and lhotse cuts, recordings and supervisions."""
    for number, item in enumerate(items):
        if is_lhotse_item(item):
            yield from read_lhotse_item(item)
            continue
        if isinstance(item, tuple | list) and len(item) == 3:
            item = dict(zip(("audio", "speaker", "words"), item, strict=True))
        if not isinstance(item, Mapping):
            raise DataError(
                f"item {number} is a {type(item).__name__}; pass lhotse cuts, or dicts or tuples of audio, "
                "speaker and words (of a DatasetDict, one split)"
            )
        try:
            yield _read_item(_fields(item), number)
        except (ValueError, TypeError, KeyError) as error:
            problem = f"it has no {error}" if isinstance(error, KeyError) else error
            yield Alignment(f"item {number}", problem=str(problem))


def _fields(item: Mapping[str, Any]) -> dict[str, Any]:
    """WebDataset names a sample's files by their endings, and keeps the rest in `json`."""
    described = item.get("json", {})
    fields = {**(described if isinstance(described, Mapping) else json.loads(described)), **item}
    for key, value in item.items():
        if f".{key}".lower().endswith(AUDIO_ENDINGS):
            fields["audio"] = value
    return fields


def _read_item(fields: dict[str, Any], number: int) -> Alignment:
    name = _first(fields, "id", "__key__")
    audio = _audio(fields["audio"], _first(fields, "sampling_rate", "sample_rate"), f"{number:09d}")
    if name is not None and isinstance(audio, EncodedAudio):
        audio = EncodedAudio(str(name), audio.data)
    name = getattr(audio, "id", audio) if name is None else name
    speaker = _first(fields, "speaker", "speaker_id", "client_id")
    alignment = Alignment(str(name), audio=audio, firm=True, **script_place(fields, number))
    alignment.speaker = None if speaker is None else str(speaker)
    words = fields.get("words")
    if isinstance(words, Mapping):  # `datasets` turns a sequence of dicts into a dict of lists.
        words = [dict(zip(words, values, strict=True)) for values in zip(*words.values(), strict=True)]
    alignment.words = [] if words is None else list(map(_word, words))
    if not alignment.words:
        text = _first(fields, "text", "txt", "sentence", "transcript") or ""
        alignment.kind = "turns"
        alignment.words = [(0.0, math.inf, text.decode() if isinstance(text, bytes) else str(text))]
    return alignment


def _first(fields: Mapping[str, Any], *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) not in (None, "")), None)


def _word(word: Any) -> Interval:
    if isinstance(word, Mapping):
        word = word["start"], word["end"], word["word" if "word" in word or "text" not in word else "text"]
    elif hasattr(word, "symbol"):
        word = word.start, word.end, word.symbol
    if isinstance(word, str) or len(word) != 3 or isinstance(word[0], str) == isinstance(word[2], str):
        raise ValueError(f"{word!r} is not a word with times; give (start, end, word) in seconds")
    start, end, text = (*word[1:], word[0]) if isinstance(word[0], str) else word
    return float(start), float(end), text.strip()


def _audio(audio: Any, rate: Any, name: str) -> str | EncodedAudio:
    if isinstance(audio, Mapping):
        name = PurePath(audio.get("path") or name).stem
        rate = _first(audio, "sampling_rate", "sample_rate") or rate
        audio = audio["array"] if "array" in audio else audio.get("bytes") or audio["path"]
    elif hasattr(audio, "get_all_samples"):  # torchcodec's decoder, which `datasets` yields.
        samples = audio.get_all_samples()
        audio, rate = samples.data, samples.sample_rate
    elif isinstance(audio, tuple) and len(audio) == 2:
        audio, rate = audio
    if isinstance(audio, str | os.PathLike):
        return os.fspath(audio)
    return EncodedAudio(name, audio if isinstance(audio, bytes) else _as_wav(audio, rate))


def _as_wav(audio: Any, rate: Any) -> bytes:
    from scipy.io import wavfile

    samples = np.asarray(audio.detach().cpu() if hasattr(audio, "detach") else audio)
    if samples.ndim not in (1, 2) or not (samples.dtype.kind == "f" or samples.dtype in (np.int16, np.int32)):
        raise ValueError(f"its audio is {samples.dtype} {list(samples.shape)}; give a path, bytes or samples")
    if not rate or rate != int(rate) or rate < 1000:
        raise ValueError(f"its samples have the `sampling_rate` {rate}; give it in Hz")
    if samples.ndim == 2 and samples.shape[0] < samples.shape[1]:
        samples = samples.T
    # Unlike libsndfile, it writes no time of day, so the same input is known again.
    wavfile.write(
        file := io.BytesIO(), int(rate), samples.astype(np.float32) if samples.dtype.kind == "f" else samples
    )
    return file.getvalue()
