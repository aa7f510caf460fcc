"""The one fact about a FLAC file that libsndfile hides (RFC 9639, sections 8 and 9.1)."""

from typing import BinaryIO


def first_sample_number(file: BinaryIO) -> int:
    """The number that the first audio frame gives its first sample. Seeking counts from there."""
    head = file.read(10)
    if head[:4] != b"fLaC":
        return 0
    block_size, place, is_last = int.from_bytes(head[8:], "big"), 4, False
    while not is_last:
        file.seek(place)
        header = file.read(4)
        place, is_last = place + 4 + int.from_bytes(header[1:], "big"), len(header) < 4 or header[0] > 127
    file.seek(place)
    frame = file.read(11)
    if len(frame) < 11 or frame[:2] not in (b"\xff\xf8", b"\xff\xf9"):
        return 0
    # The number is coded like a UTF-8 character. It counts frames, or samples if their size varies.
    size = 8 - (frame[4] ^ 0xFF).bit_length()
    number = frame[4] & (0x7F >> size)
    for byte in frame[5 : 4 + size]:
        number = number << 6 | byte & 0x3F
    return number if frame[1] & 1 else number * block_size
