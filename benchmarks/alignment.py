"""`align` and the VADs against reference alignments, on 10 ms frames.

python -m benchmarks.alignment AUDIO_FOLDER REFERENCE_TEXTGRIDS [--model NAME]
"""

import argparse
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from praatio import textgrid

import onthefly_sim as ots
from onthefly_sim.ingest.align.job import DEFAULT_MODEL
from onthefly_sim.store import layout
from onthefly_sim.store.store import Store


def stored_words(store: Store) -> dict[str, list[np.ndarray]]:
    """Each recording's word starts and ends in seconds, as training would see them."""
    words: dict[str, list[np.ndarray]] = {}
    for number, (first, count) in enumerate(store.utterances[:, [layout.FIRST_WORD, layout.WORDS]]):
        name, offset = store.origin(number)
        words.setdefault(Path(name).name, []).extend(
            store.words[first : first + count] / store.sample_rate + offset
        )
    return words


def speech(words: np.ndarray, seconds: float) -> np.ndarray:
    centres = np.arange(0.005, seconds, 0.01)[:, None]
    return ((words[:, 0] <= centres) & (centres < words[:, 1])).any(axis=1)


def score(title: str, store: Store, references: Path) -> None:
    found, frames, misses = stored_words(store), [], []
    for path in sorted(references.rglob("*.TextGrid")):
        grid = textgrid.openTextgrid(str(path), includeEmptyIntervals=False)
        truth = np.array([entry[:2] for entry in grid.getTier("words").entries])
        words = np.reshape(found.get(path.stem, []), (-1, 2))
        frames.append([speech(truth, grid.maxTimestamp), speech(words, grid.maxTimestamp)])
        if len(words) == len(truth) and "VAD" not in title:
            misses.append(np.abs(words - truth).ravel())
    truth, got = np.concatenate(frames, axis=1)
    print(
        f"{title}: {np.mean(truth == got):.1%} of frames agree over {len(frames)} recordings "
        f"({np.mean(truth & ~got):.1%} missed, {np.mean(got & ~truth):.1%} added; {truth.mean():.1%} speech)"
    )
    if misses:
        print(f"  word edges within 50 ms: {np.mean(np.concatenate(misses) < 0.0505):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path)
    parser.add_argument("references", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        out, path, start = Path(name, "aligned"), Path(name, "store"), time.process_time()
        print(ots.align(args.audio, out, model=args.model, progress=False))
        spent = time.process_time() - start
        store = Store(ots.prepare(args.audio, path, alignments=out, progress=False))
        print(
            f"{store.utterances[:, layout.SAMPLES].sum() / store.sample_rate / spent:.1f} audio s per CPU s"
        )
        score("align", store, args.references)
        for vad in ["energy", *(["silero"] if find_spec("silero_vad") else [])]:
            score(
                f"{vad} VAD", Store(ots.prepare(args.audio, path, vad=vad, progress=False)), args.references
            )


if __name__ == "__main__":
    main()
