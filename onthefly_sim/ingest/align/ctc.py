"""Forced alignment of words with a CTC model."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from onthefly_sim.base.errors import ConfigError, with_audio_backend_remedy
from onthefly_sim.ingest.vad import RATE

_WINDOW_SECONDS, _CONTEXT_SECONDS = 24, 3
_PIECE_TOKENS, _PIECE_FRAMES = 1500, 30_000


class CtcAligner:
    """A character-level CTC model of the wav2vec2 family, from Hugging Face or a folder."""

    def __init__(self, model: str, device: str | None = None) -> None:
        self._forced_align = _import_forced_align()
        try:
            import transformers
        except ImportError:
            raise ConfigError("align needs transformers; run `pip install 'onthefly_sim[align]'`") from None
        try:
            self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
            torch.empty(0, device=self.device)
        except (RuntimeError, AssertionError) as error:
            raise ConfigError(f"device: {device!r} cannot be used ({error}); use cpu") from None
        verbosity = transformers.logging.get_verbosity()
        # Loading warns of a weight that only training uses.
        transformers.logging.set_verbosity_error()
        try:
            self._model: Any = transformers.AutoModelForCTC.from_pretrained(model).to(self.device).eval()
            self._features = transformers.AutoFeatureExtractor.from_pretrained(model)
            tokenizer: Any = transformers.AutoTokenizer.from_pretrained(model)
        except (OSError, ValueError) as error:
            raise ConfigError(
                f"model: {model!r} cannot be loaded ({error}); name a CTC model or folder"
            ) from None
        finally:
            transformers.logging.set_verbosity(verbosity)
        self.hop = getattr(self._model.config, "inputs_to_logits_ratio", 0)
        if not self.hop or self._features.sampling_rate != RATE:
            raise ConfigError(
                f"model: {model!r} does not take 16 kHz waveforms; use one like wav2vec2 or HuBERT"
            )
        self._alphabet: dict[str, int] = tokenizer.get_vocab()
        self._blank = tokenizer.pad_token_id
        self._space = self._alphabet.pop(getattr(tokenizer, "word_delimiter_token", None) or "|", None)

    def emissions(self, audio: np.ndarray) -> torch.Tensor:
        """Log probabilities [frames, tokens] of 16 kHz audio, computed in overlapping windows."""
        window, context = (seconds * RATE // self.hop for seconds in (_WINDOW_SECONDS, _CONTEXT_SECONDS))
        pieces = []
        for first in range(0, max(1, len(audio) // self.hop - 1), window):
            start = max(0, first - context)
            excerpt = audio[start * self.hop : (first + window + context) * self.hop]
            inputs = self._features(excerpt, sampling_rate=RATE, return_tensors="pt").to(self.device)
            with torch.inference_mode():
                logits = self._model(**inputs).logits[0, first - start : first - start + window]
            pieces.append(logits.float().log_softmax(-1).cpu())
        return torch.cat(pieces)

    def align(self, emissions: torch.Tensor, words: list[str]) -> tuple[np.ndarray, float]:
        """int [words, 2], the samples from each word's first letter to its last, and the fit.

        The fit, from 0 to 1, is the share of the letters and heard sounds on which model and text agree.

        Raises:
            ValueError: The text has more letters than the audio has frames.
        """
        wildcard = emissions.shape[1]
        letters = [i for i in range(wildcard) if i not in (self._blank, self._space)]
        anything = emissions[:, letters].max(dim=1, keepdim=True).values
        tokens, owners = [], []
        for number, word in enumerate(words):
            if number and self._space is not None:
                tokens.append(self._space)
                owners.append(-1)
            spelled = self._spell(word, wildcard)
            tokens += spelled
            owners += [number] * len(spelled)
        whatever = emissions.max(dim=1, keepdim=True).values
        try:
            path = self._best_path(torch.cat([emissions, anything, whatever], dim=1), tokens)
        except RuntimeError:
            raise ValueError(f"its {len(words)} words are too many for the audio") from None
        spoken, token_at = path != self._blank, self._token_numbers(path)
        frames = np.flatnonzero(spoken & (np.array(owners)[token_at] >= 0))
        owner, numbers = np.array(owners)[token_at[frames]], np.arange(len(words))
        first, last = frames[owner.searchsorted(numbers)], frames[owner.searchsorted(numbers, "right") - 1]
        best = emissions.argmax(dim=1).numpy()
        heard = np.isin(best, letters)
        agreed = heard & ((best == path) | (path == wildcard))
        fit = agreed.sum() / np.union1d(frames, np.flatnonzero(heard)).size
        return np.stack([first, last + 1], axis=1) * self.hop, float(fit)

    def _best_path(self, scores: torch.Tensor, tokens: list[int]) -> np.ndarray:
        """The token at each frame. The last column of `scores` matches whatever is said.

        One search needs memory for frames times tokens, so a long text goes in pieces. Each ends in a
        token that soaks up the speech after it, and the next starts a little before its end.
        """
        paths = []
        while len(tokens) > _PIECE_TOKENS:
            piece = torch.tensor([[*tokens[:_PIECE_TOKENS], scores.shape[1] - 1]])
            path = self._forced_align(scores[None, :_PIECE_FRAMES], piece, blank=self._blank)[0][0].numpy()
            done = _PIECE_TOKENS * 7 // 8
            paths.append(path[: self._token_numbers(path).searchsorted(done)])
            scores, tokens = scores[len(paths[-1]) :], tokens[done:]
        last = self._forced_align(scores[None], torch.tensor([tokens]), blank=self._blank)[0][0].numpy()
        return np.concatenate([*paths, last])

    def _token_numbers(self, path: np.ndarray) -> np.ndarray:
        """For each frame, the place in the text of the latest token; -1 before the first."""
        return np.cumsum((path != self._blank) & (np.diff(path, prepend=-1) != 0)) - 1

    def _spell(self, word: str, wildcard: int) -> list[int]:
        """The word's tokens. What the alphabet lacks, such as a digit, may match any letter."""
        tokens = []
        for character in unicodedata.normalize("NFC", word.replace("\u2019", "'")):
            plain = unicodedata.normalize("NFKD", character)[0]
            forms = [form for c in (character, plain) for form in (c, c.upper(), c.lower())]
            if known := [self._alphabet[form] for form in forms if form in self._alphabet]:
                tokens.append(known[0])
            elif character.isalnum():
                tokens += [wildcard] * (3 if character.isdigit() else 1)
        return tokens or [wildcard]


def _import_forced_align() -> Callable[..., Any]:
    try:
        from torchaudio.functional import forced_align
    except (ImportError, OSError, RuntimeError) as error:
        raise ConfigError(
            with_audio_backend_remedy(f"align needs torchaudio, which does not load here ({error})")
        ) from None
    return forced_align
