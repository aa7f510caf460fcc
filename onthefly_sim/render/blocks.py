"""Cuts spans into the blocks of an overlap-add convolution, placed so that few FFTs are needed.

A block holds one hop of one track, and takes a forward FFT. The blocks of an output row that start at the
same time are a group, and share an inverse FFT. Groups start where sound starts, not on a fixed grid.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onthefly_sim.base.kernels import kernel
from onthefly_sim.render.spans import DST, HEAD, LEN, SRC, TAIL

TRACK = np.dtype([(name, np.int64) for name in ("delay", "start", "length", "hop")])
"""As in `convolution.Track`. The tracks of a row have the same `start`, `delay` and `hop`."""
# All tracks lie on one axis, this many samples apart, so that one sorted array finds any track's spans.
TRACK_STRIDE = 2**40
# Blocks to look ahead for a pause that makes up for starting early.
LOOKAHEAD = 6


class Blocks(NamedTuple):
    """All are int64.

    Attributes:
        parts: Spans from the source into the blocks, which lie end to end.
        span, block: Of each part.
        track: Of each block.
        groups: The first block of each group, and then the number of blocks.
        outputs: The spans that add each channel of each group to the output.
    """

    parts: np.ndarray
    span: np.ndarray
    block: np.ndarray
    track: np.ndarray
    groups: np.ndarray
    outputs: np.ndarray


def cut_blocks(
    table: np.ndarray, track_of: np.ndarray, tracks: np.ndarray, size: int, channels: int, samples: int
) -> Blocks:
    """Blocks of `size` for spans whose DST is their time, in rows of `channels` times `samples`."""
    starts = table[:, DST] + track_of * TRACK_STRIDE
    order = np.argsort(starts, kind="stable")
    starts = np.append(starts[order], (len(tracks) + 1) * TRACK_STRIDE)
    reach = np.maximum.accumulate(starts[:-1] + table[order, LEN])
    track, first, groups, times = _place(starts, reach, tracks, np.argsort(tracks["start"], kind="stable"))
    parts, span, block = _parts(table, order, starts, reach, tracks, track, first, groups, times, size)
    outputs = _outputs(tracks[track[groups[:-1]]], times, size, channels, samples)
    return Blocks(parts, span, block, track, groups, outputs)


@kernel
def _next_sound(starts: np.ndarray, reach: np.ndarray, track: int, time: int) -> int:
    """When the track first sounds from `time` on, or TRACK_STRIDE if it never does."""
    origin = track * TRACK_STRIDE
    return min(max(starts[np.searchsorted(reach, origin + time, "right")] - origin, time), TRACK_STRIDE)


@kernel
def _saves_a_block(
    starts: np.ndarray, reach: np.ndarray, track: int, end: int, own_end: int, hop: int
) -> bool:
    """Whether a block that ends at `end` leaves no more blocks to come than one that ends at `own_end`."""
    for _ in range(LOOKAHEAD):
        early, late = _next_sound(starts, reach, track, end), _next_sound(starts, reach, track, own_end)
        if early == late or late == TRACK_STRIDE or early + hop <= late:
            return early == late
        end, own_end = early + hop, late + hop
    return False


@kernel
def _place(
    starts: np.ndarray, reach: np.ndarray, tracks: np.ndarray, by_row: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each block's track and first sound; each group's first block, then their number; each group's time."""
    pending = np.zeros(len(tracks), np.int64)
    for track in range(len(tracks)):
        pending[track] = _next_sound(starts, reach, track, pending[track])
    # Lists start with an item, which tells numba their type.
    block_track, first_sound, groups, times = [0], [0], [0], [0]
    first = 0
    for stop in range(1, len(by_row) + 1):
        if stop < len(by_row) and tracks[by_row[stop]].start == tracks[by_row[first]].start:
            continue
        row, hop, first = by_row[first:stop], tracks[by_row[first]].hop, stop
        while True:
            leader = row[0]
            for track in row:
                leader = track if pending[track] < pending[leader] else leader
            time = int(pending[leader])
            end = time + hop
            if time == TRACK_STRIDE:
                break
            # A track that overlaps the leader for long had better share its groups.
            goes_on = _next_sound(starts, reach, leader, end) == end
            for track in row:
                own = int(pending[track])
                if own < end and (goes_on or _saves_a_block(starts, reach, track, end, own + hop, hop)):
                    block_track.append(track)
                    first_sound.append(own)
                    pending[track] = _next_sound(starts, reach, track, end)
            groups.append(len(block_track) - 1)
            times.append(time)
    return np.array(block_track)[1:], np.array(first_sound)[1:], np.array(groups), np.array(times)[1:]


@kernel
def _parts(
    table: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    reach: np.ndarray,
    tracks: np.ndarray,
    block_track: np.ndarray,
    first_sound: np.ndarray,
    groups: np.ndarray,
    times: np.ndarray,
    size: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`parts`, `span` and `block` of `Blocks`."""
    found = [(0, 0, 0)]
    for group, time in enumerate(times):
        for block in range(groups[group], groups[group + 1]):
            origin = block_track[block] * TRACK_STRIDE
            at = np.searchsorted(reach, origin + first_sound[block], "right")
            while starts[at] < origin + time + tracks[block_track[block]].hop:
                if table[order[at], DST] + table[order[at], LEN] > first_sound[block]:
                    found.append((order[at], block, time))
                at += 1
    parts = np.empty((len(found) - 1, 7), np.int64)
    span_of, block_of = np.empty((2, len(parts)), np.int64)
    for at, part in enumerate(parts):
        span_of[at], block_of[at], time = span, block, _ = found[at + 1]
        for column in range(7):
            part[column] = table[span, column]
        part[HEAD] = max(first_sound[block] - part[DST], 0)
        part[TAIL] = max(part[DST] + part[LEN] - time - tracks[block_track[block]].hop, 0)
        part[SRC] += part[HEAD]
        part[LEN] -= part[HEAD] + part[TAIL]
        part[DST] += part[HEAD] - time + block * size
    return parts, span_of, block_of


@kernel
def _outputs(tracks: np.ndarray, times: np.ndarray, size: int, channels: int, samples: int) -> np.ndarray:
    """`Blocks.outputs`, given a track and the time of each group."""
    outputs = np.zeros((len(times) * channels, 7), np.int64)
    for at, output in enumerate(outputs):
        track = tracks[at // channels]
        begin = times[at // channels] - track.delay
        output[SRC] = at * size + max(-begin, 0)
        output[DST] = track.start + at % channels * samples + max(begin, 0)
        output[LEN] = min(begin + size, track.length) - max(begin, 0)
    return outputs
