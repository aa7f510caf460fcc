"""Reads short spans of mono FLAC files (RFC 9639), for index-only stores.

A session takes dozens of spans of a second or two, and libsndfile spends as long opening, seeking and
copying as decoding. The files here have been decoded once by libsndfile and are known to be unchanged,
so the frames' own checksums are not checked again.
"""

from __future__ import annotations

import mmap
from typing import Any

import numpy as np
from numba import njit, uint64
from numba.cpython.unsafe.numbers import leading_zeros

# Inside a kernel this is a plain integer, which a type checker cannot know.
int64: Any = np.int64

_FIXED_PREDICTORS = np.array([[0, 0, 0, 0], [1, 0, 0, 0], [2, -1, 0, 0], [3, -3, 1, 0], [4, -6, 4, -1]])
_LONGEST_PREDICTOR = 32
# Of the 64 bits that `_peek` returns, this many are always from the file.
_WINDOW = 57


class MonoFlac:
    """The part of `soundfile.SoundFile` that `read_frames` uses.

    Raises:
        NotImplementedError: The file is of another kind, or a read met something unexpected.
    """

    subtype = "PCM"

    def __init__(self, path: str) -> None:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        info = int.from_bytes(data[18:26], "big")
        self.samplerate, self.frames, self._depth = info >> 44, info % 2**36, (info >> 36) % 32 + 1
        self._block, channels = int.from_bytes(data[8:10], "big"), (info >> 41) % 8 + 1
        plain = data[:4] == b"fLaC" and data[8:10] == data[10:12] and self._block and self.frames
        if not plain or channels > 1 or self._depth > 24:
            raise NotImplementedError
        self._first_frame, last = 4, False
        while not last and self._first_frame + 4 <= len(data):
            last = data[self._first_frame] >= 128
            self._first_frame += 4 + int.from_bytes(
                data[self._first_frame + 1 : self._first_frame + 4], "big"
            )
        self._data, self._position = np.frombuffer(data, np.uint8), 0

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        self._position = position

    def read(self, frames: int, dtype: str, always_2d: bool) -> np.ndarray:
        out = np.empty(max(0, min(frames, self.frames - self._position)), dtype)
        if not _read(
            self._data, self._first_frame, self._block, self._depth, self.frames, self._position, out
        ):
            raise NotImplementedError
        self._position += len(out)
        return out[:, None]


@njit(cache=True)
def _read(
    data: np.ndarray, first: int, block: int, depth: int, total: int, start: int, out: np.ndarray
) -> bool:
    """Fill float32 `out` from sample `start`. `first` is the byte at which the first frame begins."""
    number, filled = start // block, 0
    at = _find_frame(data, first, number, (total - 1) // block + 1)
    samples = np.zeros(_LONGEST_PREDICTOR + block, np.int64)
    while filled < len(out):
        found, body = _header(data, at)
        if found != number:
            return False
        size, skip = min(block, total - number * block), start + filled - number * block
        count = min(size - skip, len(out) - filled)
        end, wasted = _subframe(data, 8 * body, size, skip + count, depth, samples)
        if end < 0:
            return False
        scale = np.float32(2.0 ** (wasted + 1 - depth))
        source, target = samples[_LONGEST_PREDICTOR + skip :], out[filled:]
        for i in range(count):
            target[i] = np.float32(np.int32(source[i])) * scale
        at, number, filled = (end + 7) // 8 + 2, number + 1, filled + count
    return True


@njit(cache=True)
def _find_frame(data: np.ndarray, first: int, wanted: int, frames: int) -> int:
    """The byte at which a frame begins: guess from the mean frame size, scan to a header, and repeat."""
    low, low_number, high, high_number = first, 0, len(data), frames
    while low_number < wanted and low + 1 < high:
        guess = low + int((high - low) * (wanted - low_number - 0.3) / max(1, high_number - low_number))
        guess = max(low + 1, min(guess, high - 1))
        at, number = guess, -1
        while at < high:
            # Frames of one file agree in their sample rate, channels and depth.
            if (
                data[uint64(at)] == 0xFF
                and (_peek(data, 8 * at) ^ _peek(data, 8 * first)) & uint64(0xFFFF0FFF << 32) == 0
            ):
                number = _header(data, at)[0]
                if low_number < number < frames:
                    break
            at += 1
        if at < high and number <= wanted:
            low, low_number = at, number
        else:
            high, high_number = guess, number if at < high else high_number
    return low


@njit(cache=True)
def _header(data: np.ndarray, at: int) -> tuple[int, int]:
    """The number of the frame at a byte, or -1 if there is none, and the byte after its header."""
    if _bits(data, 8 * at, 16) != 0xFFF8:
        return -1, 0
    size_code, rate_code = _bits(data, 8 * at + 16, 4), _bits(data, 8 * at + 20, 4)
    # The number is coded as in UTF-8.
    ones = min(7, _leading_zeros(~_peek(data, 8 * at + 32)))
    number = _bits(data, 8 * at + 33 + ones, 7 - ones)
    for i in range(1, ones):
        number = number << 6 | _bits(data, 8 * (at + 4 + i) + 2, 6)
    end = at + 5 + max(ones, 1) + (size_code - 5 if 6 <= size_code <= 7 else 0)
    end += 1 if rate_code == 12 else 2 if rate_code > 12 else 0
    crc = 0
    for byte in range(at, end):
        crc ^= _bits(data, 8 * byte, 8)
        for _ in range(8):
            crc = crc << 1 ^ (0x107 if crc & 0x80 else 0)
    return -1 if crc else number, end


@njit(cache=True)
def _subframe(
    data: np.ndarray, at: int, size: int, needed: int, depth: int, history: np.ndarray
) -> tuple[int, int]:
    """Decode `needed` of `size` samples from bit `at`, into `history` after its leading zeros.

    Returns the bit after what was read, or -1, and how many zero bits each sample leaves out.
    """
    kind, wasted = _bits(data, at + 1, 6), _bits(data, at + 7, 1)
    if wasted:
        wasted += _leading_zeros(_peek(data, at + 8))
    at, depth, samples = at + 8 + wasted, depth - wasted, history[_LONGEST_PREDICTOR:]
    order = kind - 31 if kind >= 32 else kind - 8 if kind >= 8 else size if kind else 1
    if depth < 1 or order > size or 1 < kind < 8 or 12 < kind < 32:
        return -1, 0
    for i in range(order):
        samples[i] = _signed(data, at, depth)
        at += depth
    if kind < 8:
        for i in range(order, size):
            samples[i] = samples[0]
        return at, wasted
    weights, shift = np.zeros(_LONGEST_PREDICTOR, np.int64), 0
    if kind >= 32:
        precision, shift = _bits(data, at, 4) + 1, _bits(data, at + 4, 5)
        at += 9
        for i in range(order):
            weights[i] = _signed(data, at, precision)
            at += precision
    else:
        for i in range(order):
            weights[i] = _FIXED_PREDICTORS[order, i]
    at = _residuals(data, at, order, size, needed, samples)
    _predict(history, weights, order, shift, needed)
    return at, wasted


@njit(cache=True)
def _residuals(data: np.ndarray, at: int, i: int, size: int, needed: int, samples: np.ndarray) -> int:
    """Rice-coded prediction errors, from sample `i` on."""
    width, length = 4 + _bits(data, at, 2), size >> _bits(data, at + 2, 4)
    if width > 5 or length < max(i, 1) or size % length:
        return -1
    at += 6
    for stop in range(length, size + 1, length):
        k = _bits(data, at, width)
        at += width
        if k == (1 << width) - 1:
            plain = _bits(data, at, 5)
            at += 5
            while i < stop:
                samples[i] = _signed(data, at, plain)
                at, i = at + plain, i + 1
        # Several codes come from one load, in a loop whose length the processor can foresee.
        group = _WINDOW // (k + 4)
        while i < stop:
            window, used = _peek(data, at), 0
            for _ in range(min(group, stop - i)):
                zeros = _leading_zeros(window)
                step = zeros + k + 1
                if used + step > _WINDOW:
                    break
                folded = int64(window >> uint64(64 - step)) + ((zeros - 1) << k)
                samples[uint64(i)] = (folded >> 1) ^ -(folded & 1)
                window <<= uint64(step)
                used, i = used + step, i + 1
            at += used
            if not used:
                begin = at
                while not _bits(data, at, 1):
                    at += 1
                    if at > 8 * len(data):
                        return -1
                folded = (at - begin) << k | _bits(data, at + 1, k)
                samples[i] = (folded >> 1) ^ -(folded & 1)
                at, i = at + 1 + k, i + 1
        if stop >= needed:
            break
    return at


@njit(cache=True)
def _predict(history: np.ndarray, weights: np.ndarray, order: int, shift: int, needed: int) -> None:
    """Turn errors into samples. The eight nearest stay in registers, which is all that most files use."""
    first = _LONGEST_PREDICTOR + order
    w0, w1, w2, w3, w4, w5, w6, w7 = weights[:8]
    s7, s6, s5, s4, s3, s2, s1, s0 = history[first - 8 : first]
    for i in range(first, _LONGEST_PREDICTOR + needed):
        far = w7 * s7 + w6 * s6 + w5 * s5 + w4 * s4
        for lag in range(8, order):
            far += weights[uint64(lag)] * history[uint64(i - 1 - lag)]
        sample = history[uint64(i)] + ((far + w3 * s3 + w2 * s2 + w1 * s1 + w0 * s0) >> shift)
        history[uint64(i)] = sample
        s7, s6, s5, s4, s3, s2, s1, s0 = s6, s5, s4, s3, s2, s1, s0, sample


@njit(cache=True)
def _peek(data: np.ndarray, at: int) -> np.uint64:
    """The bits from bit `at` on, at the top of a word. It never reads outside `data`."""
    byte, word = min(uint64(at >> 3), uint64(len(data) - 8)), uint64(0)
    for i in range(8):
        word = word << uint64(8) | uint64(data[byte + uint64(i)])
    return word << min(uint64(at) - uint64(8) * byte, uint64(63))


@njit(cache=True)
def _leading_zeros(word: np.uint64) -> int:
    return int64(leading_zeros(word))  # type: ignore[call-arg]


@njit(cache=True)
def _bits(data: np.ndarray, at: int, count: int) -> int:
    return int64(_peek(data, at) >> uint64(64 - count)) if count else 0


@njit(cache=True)
def _signed(data: np.ndarray, at: int, count: int) -> int:
    return int64(_peek(data, at)) >> (64 - count) if count else 0
