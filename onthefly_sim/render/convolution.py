"""Overlap-add FFT convolution that skips silent blocks, and sums each output row before the inverse FFT."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from onthefly_sim.base.kernels import kernel
from onthefly_sim.render import fourier
from onthefly_sim.render.backends.backend import Backend
from onthefly_sim.render.spans import DST, HEAD, LEN, SRC, TAIL, Operation

# Shorter FFTs are mostly padding, and longer ones mostly silence.
LEAST_SIZE_PER_TAP = 2.4
LONGEST_SHARED = 2**18
"""Samples of the longest session whose convolution the CPU shares with others."""


class Track(NamedTuple):
    """Sound that passes through one RIR into one output row.

    Attributes:
        rir: float32 [channels, taps].
        delay: The tap of the direct path, which counts as no delay.
        start: Where the row's first channel begins in the flat output.
        length: Samples after which the row is silent.
    """

    rir: np.ndarray
    delay: int
    start: int
    length: int


@dataclass(frozen=True)
class Tile:
    """Input blocks, each with its track, summed in groups that start at `groups`, then overlap-added."""

    into_blocks: Operation
    tracks: torch.Tensor
    groups: torch.Tensor
    overlap_add: Operation


@dataclass(frozen=True)
class Convolution:
    """`rirs` is float32 [tracks, channels, taps], and `size` the samples of one FFT.

    `is_shared` says that its sessions are short enough for the CPU to mix several at once.
    """

    rirs: torch.Tensor
    size: int
    tiles: list[Tile]
    backend: Backend
    is_shared: bool

    def add(self, source: torch.Tensor, onto: torch.Tensor | None = None) -> torch.Tensor:
        filters = fourier.forward(self.rirs, self.size, self.is_shared)
        for tile in self.tiles:
            spectra = fourier.forward(
                tile.into_blocks.add(source).view(-1, self.size), self.size, self.is_shared
            )
            sums = self.backend.filter_and_sum(spectra, filters, tile.tracks, tile.groups)
            onto = tile.overlap_add.add(fourier.inverse(sums, self.size, self.is_shared).reshape(-1), onto)
        assert onto is not None
        return onto


def fft_size(taps: int) -> int:
    return max(4096, 1 << int(LEAST_SIZE_PER_TAP * taps).bit_length())


def pack_convolution(
    table: np.ndarray,
    gain: np.ndarray,
    track_of: np.ndarray,
    tracks: Sequence[Track],
    samples: int,
    out_size: int,
    backend: Backend,
) -> Convolution:
    """For spans whose DST is their time in the session, each on the track that `track_of` says.

    `samples` lie between one channel and the next in the flat output of `out_size` samples.
    """
    channels = len(tracks[0].rir)
    taps = max(track.rir.shape[1] for track in tracks)
    size = fft_size(taps)
    rirs = np.zeros((backend.round_up(len(tracks)), channels, taps), np.float32)
    for number, track in enumerate(tracks):
        rirs[number, :, : track.rir.shape[1]] = track.rir
    places = np.array([(*track[1:], size + 1 - track.rir.shape[1]) for track in tracks])
    parts, span, block, block_track, groups, outputs = _blocks(
        table, track_of, places, size, channels, samples
    )
    gain, count = gain[span], len(groups) - 1

    # Equal tiles, with no small last one.
    step = -(-count // max(1, round(count / max(4, backend.tile_samples // (size * channels)))))
    tiles = []
    for first in range(0, count, step):
        stop = min(first + step, count)
        low, high = block.searchsorted(groups[[first, stop]])
        inputs, tile_outputs = parts[low:high], outputs[first * channels : stop * channels]
        tile_tracks, tile_groups = (
            block_track[groups[first] : groups[stop]],
            groups[first:stop] - groups[first],
        )
        inputs[:, DST] -= groups[first] * size
        tile_outputs[:, SRC] -= first * channels * size
        if not backend.is_local:
            # Empty groups give the spare samples at both ends, and round the FFT counts up.
            after = backend.round_up(len(tile_groups) + 2) - len(tile_groups) - 1
            tile_groups = np.concatenate([[0], tile_groups, np.full(after, len(tile_tracks))])
            tile_tracks = np.pad(tile_tracks, (0, backend.round_up(len(tile_tracks) + 1) - len(tile_tracks)))
            tile_outputs[:, SRC] += channels * size
        into_blocks = backend.add_spans(inputs, gain[low:high], len(tile_tracks) * size)
        overlap_add = backend.add_spans(tile_outputs, 1 / size, out_size)
        tiles.append(
            Tile(into_blocks, torch.from_numpy(tile_tracks), torch.from_numpy(tile_groups), overlap_add)
        )
    return Convolution(torch.from_numpy(rirs), size, tiles, backend, samples <= LONGEST_SHARED)


@kernel
def _blocks(
    table: np.ndarray, track_of: np.ndarray, places: np.ndarray, size: int, channels: int, samples: int
) -> tuple[np.ndarray, ...]:
    """Cut the spans at multiples of their hop, into input blocks of `size` that lie end to end.

    `places` is [tracks, 4] of delay, start, length and hop. Blocks of one row and time form a group.

    Returns:
        The parts as spans, with the span and the block of each; each block's track; the first block of
        each group, then the number of blocks; and the spans that add each group's channels to the output.
    """
    count = 0
    for row in range(len(table)):
        hop = places[track_of[row], 3]
        count += (table[row, DST] + table[row, LEN] - 1) // hop + 1 - table[row, DST] // hop
    keys, spans, times = np.empty((3, count), np.int64)
    count = 0
    for row in range(len(table)):
        hop = places[track_of[row], 3]
        for time in range(table[row, DST] // hop, (table[row, DST] + table[row, LEN] - 1) // hop + 1):
            keys[count] = (places[track_of[row], 1] + time * hop) * len(places) + track_of[row]
            spans[count], times[count] = row, time * hop
            count += 1
    order = np.argsort(keys, kind="mergesort")
    parts, outputs = np.empty((count, 7), np.int64), np.zeros((count * channels, 7), np.int64)
    span_of, block_of, block_track, groups = np.empty((4, count + 1), np.int64)
    block = group = last_key = -1
    for at in range(count):
        key, row, time = keys[order[at]], spans[order[at]], times[order[at]]
        if key != last_key:
            block += 1
            block_track[block] = track = track_of[row]
            if key // len(places) != last_key // len(places):
                group += 1
                groups[group], begin = block, time - places[track, 0]
                for channel in range(channels):
                    output = outputs[group * channels + channel]
                    output[SRC] = (group * channels + channel) * size + max(-begin, 0)
                    output[DST] = places[track, 1] + channel * samples + max(begin, 0)
                    output[LEN] = min(begin + size, places[track, 2]) - max(begin, 0)
            last_key = key
        part, offset = parts[at], table[row, DST] - time
        for column in range(7):
            part[column] = table[row, column]
        part[HEAD], part[TAIL] = max(-offset, 0), max(offset + part[LEN] - places[track_of[row], 3], 0)
        part[SRC] += part[HEAD]
        part[LEN] -= part[HEAD] + part[TAIL]
        part[DST] = block * size + max(offset, 0)
        span_of[at], block_of[at] = row, block
    groups[group + 1] = block + 1
    return (
        parts,
        span_of[:count],
        block_of[:count],
        block_track[: block + 1],
        groups[: group + 2],
        outputs[: (group + 1) * channels],
    )
