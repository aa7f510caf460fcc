"""A store in a few lines of text."""

from __future__ import annotations

from typing import Any

import numpy as np

from onthefly_sim.store import layout
from onthefly_sim.store.store import Store


def summarise(store: Store, rows: np.ndarray | None = None) -> str:
    """Speakers, hours and words of the utterances `rows` (all by default), and what was left out."""
    table = store.utterances if rows is None else store.utterances[rows]
    seconds = np.bincount(table[:, layout.SPEAKER], table[:, layout.SAMPLES]) / store.sample_rate
    minutes = np.sort(seconds[seconds > 0]) / 60
    kind = f"index-only, audio under {store.source_root}" if store.source_root else "packed"
    lines = [
        f"{store.path} ({kind}, {store.sample_rate} Hz, {sum(store.header['bytes'].values()) / 1e6:,.1f} MB)",
        f"  {len(minutes):,} speakers, {seconds.sum() / 3600:,.2f} hours, "
        f"{table[:, layout.WORDS].sum():,} words in {len(table):,} utterances",
        f"  minutes per speaker: least {minutes.min():.1f}, median {minutes[len(minutes) // 2]:.1f}, "
        f"most {minutes.max():.1f}",
        *(f"  {note}: {count:,} recordings" for note, count in store.header.get("notes", {}).items()),
    ]
    if filtered := table[:, layout.HUM].sum():
        lines.append(f"  DC or hum removed: {filtered:,} utterances")
    if store.has_dialogues:
        lines.append(f"  dialogues: {len(store.dialogue_names):,}")
    if store.has_vocal_sounds:
        counts = np.bincount(store.sounds[:, layout.KIND])
        kinds = [f"{store.sound_kinds[kind]} {counts[kind]:,}" for kind in np.argsort(-counts)[:8]]
        lines.append(f"  vocal sounds, kept apart from the speech: {', '.join(kinds)}")
    if left_out := store.header.get("left_out"):
        lines += [f"Left out (listed in {store.path / layout.LEFT_OUT}):", *describe_left_out(left_out)]
    else:
        lines.append("Nothing was left out.")
    return "\n".join(lines)


def list_speakers(store: Store, in_full: bool = False) -> str:
    """The names of the first hundred, or in full a line for each with its minutes and words."""
    names = [
        name if name.isprintable() else ascii(name)
        for name in store.speakers.take(range(len(store.speakers)))
    ]
    if not in_full:
        more = f", and {len(names) - 100:,} more that --speakers lists" if len(names) > 100 else ""
        return f"Speakers: {', '.join(names[:100])}{more}"
    samples, words = (
        np.bincount(*store.utterances[:, [layout.SPEAKER, c]].T) for c in (layout.SAMPLES, layout.WORDS)
    )
    rows = zip(samples / store.sample_rate / 60, words, names, strict=True)
    return "\n".join(
        ["minutes    words  speaker", *(f"{m:7.1f} {count:8,.0f}  {name}" for m, count, name in rows)]
    )


def describe_left_out(left_out: dict[str, dict[str, Any]]) -> list[str]:
    """For each reason: how many files and words, and the first case."""
    lines = []
    for reason, tally in left_out.items():
        counts = [
            f"{tally[unit]:,} {unit[: -1 if tally[unit] == 1 else None]}" for unit in ("files", "words")
        ]
        lines.append(f"  {reason}: {' in '.join(counts[::-1]) if tally['words'] else counts[0]}")
        lines.append(f"    first: {tally['first']}")
    return lines
