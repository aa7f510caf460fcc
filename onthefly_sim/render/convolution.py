"""Overlap-add FFT convolution that skips silent blocks, and sums each output row before the inverse FFT."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from onthefly_sim.render import fourier
from onthefly_sim.render.backends.backend import Backend
from onthefly_sim.render.blocks import TRACK, cut_blocks
from onthefly_sim.render.spans import DST, SRC, Operation

# Shorter FFTs are mostly padding, and longer ones mostly silence.
LEAST_SIZE_PER_TAP = 2.2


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
    """`rirs` is float32 [tracks, channels, taps], and `size` the samples of one FFT."""

    rirs: torch.Tensor
    size: int
    tiles: list[Tile]
    backend: Backend

    def add(self, source: torch.Tensor, onto: torch.Tensor | None = None) -> torch.Tensor:
        filters = fourier.forward(self.rirs, self.size)
        for tile in self.tiles:
            # One name, so that each step's memory is free for the next but one, and still in the cache.
            blocks = tile.into_blocks.add(source).view(-1, self.size)
            blocks = fourier.forward(blocks, self.size)
            blocks = self.backend.filter_and_sum(blocks, filters, tile.tracks, tile.groups)
            blocks = fourier.inverse(blocks, self.size)
            onto = tile.overlap_add.add(blocks.reshape(-1), onto)
            del blocks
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
    places = np.array([(*track[1:], size + 1 - track.rir.shape[1]) for track in tracks], TRACK)
    parts, span, block, block_track, groups, outputs = cut_blocks(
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
    return Convolution(torch.from_numpy(rirs), size, tiles, backend)
