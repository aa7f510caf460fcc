"""Convolution of sparse tracks: FFTs only where a track sounds, summed per bus before the inverse."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from onthefly_sim.base.kernels import kernel
from onthefly_sim.render import fourier, fused
from onthefly_sim.render.memory import bucket, empty
from onthefly_sim.render.placement import DST, HEAD, LEN, SRC, TAIL, Placement, placement, stretches

# On the CPU this many samples are transformed at a time, so that the work stays in the cache.
TILE_SAMPLES = 2**19
# Shorter FFTs are mostly padding, and longer ones mostly silence.
LEAST_SIZE_PER_TAP = 2.4


class Track(NamedTuple):
    """Sound that passes through one response into one bus.

    Attributes:
        response: float32 [channels, taps].
        lead: The tap that counts as no delay.
        bus: Where the bus's first channel begins in the flat output; the others follow a row apart.
        length: Samples after which the bus is silent.
    """

    response: np.ndarray
    lead: int
    bus: int
    length: int


@dataclass(frozen=True)
class Tile:
    """Input blocks, each with its track, summed in bags that start at `bags`, then overlap-added."""

    into_blocks: Placement
    tracks: torch.Tensor
    bags: torch.Tensor
    overlap_add: Placement


@dataclass(frozen=True)
class Convolution:
    """`responses` is float32 [tracks, channels, taps], and `size` the samples of one FFT."""

    responses: torch.Tensor
    size: int
    tiles: list[Tile]
    portable: bool

    def add(self, source: torch.Tensor, onto: torch.Tensor | None = None) -> torch.Tensor:
        """As `Placement.add`, through the responses."""
        filters = fourier.forward(self.responses, self.size)
        for tile in self.tiles:
            spectra = fourier.forward(tile.into_blocks.add(source).view(-1, self.size), self.size)
            sums = (_filter_and_sum if self.portable else _filter_and_sum_on_cpu)(spectra, filters, tile)
            # The responses carry the 1 / size.
            onto = tile.overlap_add.add(fourier.inverse(sums, self.size).reshape(-1), onto)
        assert onto is not None
        return onto


def plan_convolution(
    table: np.ndarray,
    gain: np.ndarray,
    track_of: np.ndarray,
    tracks: Sequence[Track],
    row: int,
    out_size: int,
    portable: bool,
) -> Convolution:
    """Plan stretches whose DST is their time in the session, each on the track `track_of` says.

    `row` is the samples from one channel to the next in the flat output of `out_size` samples.
    """
    channels = len(tracks[0].response)
    taps = max(track.response.shape[1] for track in tracks)
    size = max(4096, 1 << int(LEAST_SIZE_PER_TAP * taps).bit_length())
    hop = size - taps + 1
    responses = np.zeros((bucket(len(tracks)) if portable else len(tracks), channels, taps), np.float32)
    for number, track in enumerate(tracks):
        responses[number, :, : track.response.shape[1]] = track.response / np.float32(size)
    leads, buses, lengths = np.array([track[1:] for track in tracks]).T

    parts, clip, block = _split_into_blocks(table, hop)
    _, bus_number = np.unique(buses, return_inverse=True)
    bag_key = bus_number[track_of[clip]] * (row // hop + 1) + block
    keys, example, input_block = np.unique(
        bag_key * len(tracks) + track_of[clip], return_index=True, return_inverse=True
    )
    block_track = keys % len(tracks)
    bags = np.flatnonzero(np.diff(keys // len(tracks), prepend=-1, append=-1))
    order = np.argsort(input_block, kind="stable")
    parts, gain, input_block = parts[order], gain[clip[order]], input_block[order]
    parts[:, DST] += input_block * size

    bag_track = block_track[bags[:-1]]
    begins = block[example[bags[:-1]]] * hop - leads[bag_track]
    starts, stops = np.maximum(begins, 0), np.minimum(begins + size, lengths[bag_track])
    outputs = stretches(
        np.repeat(starts - begins, channels) + np.arange(len(begins) * channels) * size,
        ((buses[bag_track] + starts)[:, None] + np.arange(channels) * row).ravel(),
        np.repeat(stops - starts, channels),
    )

    tiles = []
    step = len(begins) if portable else max(4, TILE_SAMPLES // (size * channels))
    step = -(-len(begins) // max(1, round(len(begins) / step)))  # Equal tiles, with no small last one.
    for first in range(0, len(begins), step):
        stop = min(first + step, len(begins))
        low, high = np.searchsorted(input_block, bags[[first, stop]])
        tile_parts, tile_outputs = parts[low:high], outputs[first * channels : stop * channels]
        tile_tracks, tile_bags = block_track[bags[first] : bags[stop]], bags[first:stop] - bags[first]
        tile_parts[:, DST] -= bags[first] * size
        tile_outputs[:, SRC] -= (first - portable) * channels * size
        if portable:
            # Empty bags give the spare samples at both ends, and round the FFT counts to buckets.
            after = bucket(len(tile_bags) + 2) - len(tile_bags) - 1
            tile_bags = np.concatenate([[0], tile_bags, np.full(after, len(tile_tracks))])
            tile_tracks = np.pad(tile_tracks, (0, bucket(len(tile_tracks) + 1) - len(tile_tracks)))
        into_blocks = placement(tile_parts, gain[low:high], len(tile_tracks) * size, portable)
        overlap_add = placement(tile_outputs, 1.0, out_size, portable)
        tiles.append(
            Tile(into_blocks, torch.from_numpy(tile_tracks), torch.from_numpy(tile_bags), overlap_add)
        )
    return Convolution(torch.from_numpy(responses), size, tiles, portable)


def _split_into_blocks(table: np.ndarray, hop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The stretches cut at multiples of `hop`, with DST inside the block; each part's stretch; its block."""
    first = table[:, DST] // hop
    counts = (table[:, DST] + table[:, LEN] - 1) // hop + 1 - first
    clip = np.repeat(np.arange(len(table)), counts)
    block = np.arange(len(clip)) + (first + counts - np.cumsum(counts))[clip]
    parts = table[clip]
    offset = parts[:, DST] - block * hop
    parts[:, HEAD], parts[:, TAIL] = np.maximum(-offset, 0), np.maximum(offset + parts[:, LEN] - hop, 0)
    parts[:, SRC] += parts[:, HEAD]
    parts[:, LEN] -= parts[:, HEAD] + parts[:, TAIL]
    parts[:, DST] = np.maximum(offset, 0)
    return parts, clip, block


def _filter_and_sum(spectra: torch.Tensor, filters: torch.Tensor, tile: Tile) -> torch.Tensor:
    """complex64 [bags, channels, bins] from spectra [blocks, bins] and filters [tracks, channels, bins]."""
    if kernels := fused.kernels_for(spectra.device):
        return kernels.filter_and_sum(spectra, filters, tile.tracks, tile.bags)
    products = torch.view_as_real(filters[tile.tracks].mul_(spectra[:, None]))
    blocks = torch.arange(len(spectra), device=spectra.device)
    sums = embedding_bag(blocks, products.flatten(1), tile.bags, mode="sum")
    return torch.view_as_complex(sums.view(-1, *products.shape[1:]))


def _filter_and_sum_on_cpu(spectra: torch.Tensor, filters: torch.Tensor, tile: Tile) -> torch.Tensor:
    sums = empty((len(tile.bags), *filters.shape[1:]), torch.complex64)
    _multiply_add(sums.numpy(), spectra.numpy(), filters.numpy(), tile.tracks.numpy(), tile.bags.numpy())
    return sums


@kernel(nogil=True)
def _multiply_add(
    sums: np.ndarray, spectra: np.ndarray, filters: np.ndarray, tracks: np.ndarray, bags: np.ndarray
) -> None:
    for bag in range(len(bags)):
        for channel in range(sums.shape[1]):
            total = sums[bag, channel]
            for block in range(bags[bag], bags[bag + 1] if bag + 1 < len(bags) else len(spectra)):
                spectrum, response = spectra[block], filters[tracks[block], channel]
                if block == bags[bag]:
                    for at in range(len(total)):
                        total[at] = spectrum[at] * response[at]
                else:
                    for at in range(len(total)):
                        total[at] += spectrum[at] * response[at]
