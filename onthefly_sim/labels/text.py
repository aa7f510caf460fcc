"""Text normalisers, named in `targets.normalizer`."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from typing import TypeVar

Normalizer = TypeVar("Normalizer", bound=Callable[[str], str])

NORMALIZERS: dict[str, Callable[[str], str]] = {}


def text_normalizer(name: str) -> Callable[[Normalizer], Normalizer]:
    """Make a function from a segment's text to new text the normaliser `name`.

    Example:
        >>> @text_normalizer("no_fillers")
        ... def no_fillers(text):
        ...     return " ".join(word for word in text.split() if word.lower() not in ("uh", "um"))
    """

    def register(normalize: Normalizer) -> Normalizer:
        NORMALIZERS[name] = normalize
        return normalize

    return register


@text_normalizer("no_punctuation")
def no_punctuation(text: str) -> str:
    """Without the punctuation around words, in any script. That inside them stays: don't, 3.5, e-mail."""
    marks = "".join({letter for letter in text if unicodedata.category(letter).startswith("P")})
    return " ".join(filter(None, (word.strip(marks) for word in text.split())))
