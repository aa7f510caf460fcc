"""Corpora written from text, so that a transcript tells where each word is from."""

import numpy as np

import onthefly_sim as ots
from onthefly_sim.store.publish import claim, draft_of
from onthefly_sim.store.writer import StoredUtterance, StoreWriter


def write_texts(path, lines):
    """A corpus from (speaker, text, other fields). A letter lasts 60 ms, and `|` is a 0.3 s pause."""
    with claim(path), draft_of(path) as draft, StoreWriter(draft, 8000) as writer:
        for number, (speaker, text, fields) in enumerate(lines):
            now, words = 2400, []
            for word in text.split():
                length = 2400 if word == "|" else 480 * min(len(word), 5)
                words += [(now, now + length)] * (word != "|")
                now += length
            samples = np.full(now + 2400, 1000, np.int16)
            writer.begin_recording(f"line-{number}")
            writer.add(
                StoredUtterance(
                    speaker, samples, np.array(words), text.replace("|", "").split(), 0.03, **fields
                )
            )
        writer.finish()
    return ots.Corpus.open(path)
