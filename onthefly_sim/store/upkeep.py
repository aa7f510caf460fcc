"""Checking a whole store, and pointing an index-only one at moved audio."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from onthefly_sim.base.errors import DataError
from onthefly_sim.io.audio_buffer import MappedBuffer
from onthefly_sim.store import layout
from onthefly_sim.store.source_buffer import SourceBuffer
from onthefly_sim.store.store import Store
from onthefly_sim.store.writer import file_checksum, write_header


def verify(store: Store, progress: bool = False) -> None:
    """Read the index and all the audio, packed or in its source files, against the recorded checksums.

    Raises:
        DataError: Lists what is missing or has changed.
    """
    for name, checksum in store.header["checksums"].items():
        if file_checksum(layout.array_path(store.path, name)) != checksum:
            raise layout.damaged(store.path, f"{name}.bin has changed")
    if problems := list(_audio_problems(store, progress)):
        raise DataError(
            "\n".join([f"{len(problems)} checks of {store.path} failed, starting with:", *problems[:20]])
        )


def _audio_problems(store: Store, progress: bool) -> Iterator[str]:
    from tqdm import tqdm

    if isinstance(store.buffer, SourceBuffer):
        for recording in tqdm(range(len(store.files)), unit="file", disable=not progress):
            try:
                store.buffer.checked_file(recording, thorough=True)
            except DataError as error:
                yield str(error)
    elif isinstance(store.buffer, MappedBuffer):
        rows, count = chain(store.utterances, store.sounds), len(store.utterances) + len(store.sounds)
        for row in tqdm(rows, total=count, unit="utterance", disable=not progress):
            samples = store.buffer.samples[row[layout.BUFFER_START] :][: row[layout.SAMPLES]]
            if zlib.crc32(samples.data) != row[layout.CHECKSUM]:
                name = store.recordings[row[layout.RECORDING]]
                yield str(layout.damaged(store.path, f"the audio of {name} has changed"))


def move_source_root(path: str | Path, source_root: str | Path) -> Store:
    """Record where an index-only store's audio lies now, if all its files are there."""
    store = Store(path, source_root)
    root = Path(str(store.source_root))
    for recording in range(len(store.files)):
        if not (root / store.files[recording]).is_file():
            raise DataError(
                f"{root} has no {store.files[recording]}; "
                f"give the folder that takes the place of {store.header['source_root']}"
            )
    write_header(store.path, store.header | {"source_root": str(root)})
    return Store(path)
