"""Makes `onthefly_sim/demo/voices`. It needs libespeak-ng (Debian: `apt install espeak-ng`).

    python -m tools.make_voices [FOLDER]

Each phrase is spoken by itself and trimmed to its sound, so pauses are exact by construction. The
boundaries inside a phrase are the samples at which the synthesiser says that it began each word.
"""

from __future__ import annotations

import ctypes
import ctypes.util
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr

import onthefly_sim.demo

RATE = 16000
UTTERANCES_PER_VOICE = 6
# espeak-ng's voice, and its words per minute.
VOICES = {
    "ada": ("en-us+f2", 165),
    "ben": ("en-us+m3", 170),
    "cleo": ("en+f4", 160),
    "dan": ("en+m1", 175),
    "eva": ("en-gb-x-rp+f3", 170),
    "finn": ("en-gb-scotland+m7", 160),
    "gia": ("en-us+f5", 180),
    "hal": ("en-029+m2", 165),
    "ivy": ("en+f1", 175),
    "jon": ("en-gb-x-rp+m4", 155),
    "kay": ("en-us+Annie", 170),
    "leo": ("en-us+m6", 185),
}
_OPENERS = "well|yes|right|okay|no|so|hmm|actually|after lunch|last winter|every morning|as you know|oh"
_WHO = "my neighbour|our teacher|the old sailor|her brother|the night porter|we|they|somebody|a young baker"
_DID = "painted|borrowed|found|carried|repaired|measured|forgot|sold|described|never saw|quietly moved"
_WHAT = "a wooden boat|the yellow kettle|six heavy boxes|two maps|his garden gate|some fresh bread|it"
_WHERE = "near the harbour|before sunrise|behind our school|during the storm|again|without any help|today"

_WORD_EVENT, _SYNCHRONOUS, _RATE_PARAMETER = 1, 2, 1


class _Event(ctypes.Structure):
    _fields_ = [
        *(
            (name, ctypes.c_int)
            for name in ("type", "id", "text_position", "length", "milliseconds", "sample")
        ),
        ("user_data", ctypes.c_void_p),
        ("name", ctypes.c_void_p),
    ]


class Synthesiser:
    def __init__(self) -> None:
        self._library = ctypes.CDLL(ctypes.util.find_library("espeak-ng") or "libespeak-ng.so.1")
        self._rate = self._library.espeak_Initialize(_SYNCHRONOUS, 0, None, 0)
        arguments = ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.POINTER(_Event)
        self._callback = ctypes.CFUNCTYPE(ctypes.c_int, *arguments)(self._receive)
        self._library.espeak_SetSynthCallback(self._callback)
        self._samples: list[int] = []
        self._starts: list[int] = []

    def _receive(self, samples: Any, count: int, events: Any) -> int:
        self._samples += samples[:count] if count else []
        i = 0
        while events[i].type:
            self._starts += [events[i].sample] if events[i].type == _WORD_EVENT else []
            i += 1
        return 0

    def choose(self, voice: str, words_per_minute: int) -> None:
        if self._library.espeak_SetVoiceByName(voice.encode()):
            raise ValueError(f"espeak-ng has no voice {voice}")
        self._library.espeak_SetParameter(_RATE_PARAMETER, words_per_minute, 0)

    def speak(self, phrase: str) -> tuple[np.ndarray, np.ndarray]:
        """The phrase's audio at `RATE`, and the samples at which its words begin and the last one ends."""
        self._samples, self._starts, text = [], [], phrase.encode()
        self._library.espeak_Synth(text, ctypes.c_size_t(len(text) + 1), 0, 1, 0, 0, None, None)
        audio = soxr.resample(np.array(self._samples, np.float32) / 32768, self._rate, RATE)
        first, last = np.flatnonzero(np.abs(audio) > 0.01)[[0, -1]]
        inner = np.array(self._starts[1:], int) * RATE // self._rate
        return audio[first:last], np.r_[first, inner, last] - first


def _phrase(rng: np.random.Generator) -> str:
    slots = [_OPENERS] if rng.random() < 0.35 else [_WHO, _DID, _WHAT, _WHERE][: rng.integers(3, 5)]
    return " ".join(rng.choice(slot.split("|")) for slot in slots)


def make_voices(folder: Path) -> None:
    synthesiser, lines = Synthesiser(), []
    for number, (name, voice) in enumerate(VOICES.items()):
        synthesiser.choose(*voice)
        rng = np.random.default_rng(number)
        (folder / name).mkdir(parents=True, exist_ok=True)
        for take in range(UTTERANCES_PER_VOICE):
            recording, audio = f"{name}-{take}", np.zeros(RATE // 4, np.float32)
            while len(audio) < 9 * RATE:
                phrase = _phrase(rng)
                sound, edges = synthesiser.speak(phrase)
                # espeak-ng says some pairs of words as one, and then gives no boundary between them.
                if len(edges) != len(phrase.split()) + 1 or np.diff(edges).min() < 0.03 * RATE:
                    continue
                times = np.round((len(audio) + edges) / RATE, 4)
                for word, (start, end) in zip(phrase.split(), pairwise(times), strict=True):
                    lines.append(f"{recording} 1 {start:.4f} {end - start:.4f} {word}\n")
                audio = np.r_[audio, 0.6 * sound, np.zeros(int(rng.uniform(0.12, 0.6) * RATE), np.float32)]
            path = folder / name / f"{recording}.opus"
            soundfile.write(path, audio, RATE, "OPUS", format="OGG", compression_level=0.955)
    (folder / "words.ctm").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    make_voices(Path(sys.argv[1]) if sys.argv[1:] else Path(onthefly_sim.demo.__file__).with_name("voices"))
