"""The GPU's fused loops. Each does in one pass over memory what its torch form does in three or four."""

import math

import torch
import triton
import triton.language as tl

from onthefly_sim.render import spans

TILE = 2048
WARPS = 8

SRC, DST, LEN = tl.constexpr(spans.SRC), tl.constexpr(spans.DST), tl.constexpr(spans.LEN)
FADE_IN, FADE_OUT = tl.constexpr(spans.FADE_IN), tl.constexpr(spans.FADE_OUT)
HEAD, TAIL = tl.constexpr(spans.HEAD), tl.constexpr(spans.TAIL)
QUARTER_TURN = tl.constexpr(math.pi / 2)


def add_spans(
    out: torch.Tensor,
    source: torch.Tensor,
    table: torch.Tensor,
    gain: torch.Tensor,
    reached: torch.Tensor,
    overwrite: bool,
) -> None:
    """Add, or write, spans in order of DST. `reached` is the running maximum of their ends."""
    firsts = torch.searchsorted(reached, torch.arange(0, len(out), TILE, device=out.device), right=True)
    sizes = len(out), len(source), len(reached), table.stride(0)
    with torch.cuda.device_of(out):
        _add_spans[(len(firsts),)](out, source, table, gain, firsts, *sizes, overwrite, TILE, num_warps=WARPS)


def filter_and_sum(
    spectra: torch.Tensor, filters: torch.Tensor, tracks: torch.Tensor, groups: torch.Tensor
) -> torch.Tensor:
    """As `Backend.filter_and_sum`, for a tile whose last group is padding."""
    _, channels, bins = filters.shape
    sums = spectra.new_empty(len(groups), channels, bins)
    pairs = [torch.view_as_real(values.contiguous()) for values in (sums, spectra, filters)]
    with torch.cuda.device_of(sums):
        _multiply_add[(len(groups), channels, triton.cdiv(bins, TILE // 2))](
            *pairs, tracks, groups, bins, TILE // 2, num_warps=WARPS
        )
    return sums


@triton.jit(do_not_specialize=["source_size", "count"])
def _add_spans(
    out: tl.tensor,
    source: tl.tensor,
    table: tl.tensor,
    gains: tl.tensor,
    firsts: tl.tensor,
    size: tl.tensor,
    source_size: tl.tensor,
    count: tl.tensor,
    stride: tl.constexpr,
    overwrite: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    """Each program owns one tile of the output, so the sums need no atomics and keep their order."""
    start, lanes = tl.program_id(0).to(tl.int64) * tile, tl.arange(0, tile)
    is_inside = start + lanes < size
    total = tl.zeros((tile,), tl.float32) if overwrite else tl.load(out + start + lanes, is_inside)
    row = tl.load(firsts + tl.program_id(0))
    begin = tl.load(table + row * stride + DST, row < count, other=start + tile)
    while begin < start + tile:
        span = table + row * stride
        length = tl.load(span + LEN)
        if begin + length > start:
            elapsed = (start - begin).to(tl.int32) + lanes
            left = length.to(tl.int32) - 1 - elapsed
            first = tl.load(span + SRC)
            is_heard = (elapsed >= 0) & (left >= 0) & (first >= 0) & (first + length <= source_size)
            samples = tl.load(source + first + elapsed, is_heard, other=0).to(tl.float32)
            rising = _ramp(elapsed, tl.load(span + HEAD), tl.load(span + FADE_IN))
            falling = _ramp(left, tl.load(span + TAIL), tl.load(span + FADE_OUT))
            envelope = _sine(tl.minimum(tl.minimum(rising, falling), 1.0) * QUARTER_TURN)
            total += tl.where(is_heard, samples * tl.load(gains + row) * envelope, 0.0)
        row += 1
        begin = tl.load(table + row * stride + DST, row < count, other=start + tile)
    tl.store(out + start + lanes, total, is_inside)


@triton.jit
def _ramp(samples: tl.tensor, before: tl.tensor, fade: tl.tensor) -> tl.tensor:
    return tl.maximum(samples + (before.to(tl.float32) + 0.5), 0.0) * (
        1 / tl.maximum(fade.to(tl.float32), 0.5)
    )


@triton.jit
def _sine(x: tl.tensor) -> tl.tensor:
    """Its series up to a quarter turn. `tl.sin` reduces any angle first, in slow local memory."""
    y = x * x
    return x * (1 - y * (1 / 6 - y * (1 / 120 - y * (1 / 5040 - y * (1 / 362880 - y * (1 / 39916800))))))


@triton.jit
def _multiply_add(
    sums: tl.tensor,
    spectra: tl.tensor,
    filters: tl.tensor,
    tracks: tl.tensor,
    groups: tl.tensor,
    bins: tl.tensor,
    tile: tl.constexpr,
) -> None:
    group, channel, channels = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.num_programs(1)
    at = tl.program_id(2) * tile + tl.arange(0, tile)
    parts, is_bin = 2 * at[:, None] + tl.arange(0, 2)[None, :], at[:, None] < bins
    real, imaginary = tl.zeros((tile,), tl.float32), tl.zeros((tile,), tl.float32)
    block = tl.load(groups + group)
    stop = tl.load(groups + group + 1, group + 1 < tl.num_programs(0), other=0)
    while block < stop:
        a, b = tl.split(tl.load(spectra + block * bins * 2 + parts, is_bin))
        rir = tl.load(tracks + block) * channels + channel
        c, d = tl.split(tl.load(filters + rir * bins * 2 + parts, is_bin))
        real += a * c - b * d
        imaginary += a * d + b * c
        block += 1
    tl.store(sums + (group * channels + channel) * bins * 2 + parts, tl.join(real, imaginary), is_bin)
