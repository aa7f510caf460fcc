"""The frame grid that each toolkit's models are trained on."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from onthefly_sim.labels.grid import Grid

FormatName = Literal["plain", "sortformer", "nemo_vad", "pyannote", "eend", "lhotse", "dicow"]

FEATURE_SHIFT = 0.01


class Format(NamedTuple):
    """The usual frame shift in seconds, and the toolkit's grid for any shift."""

    frame_shift: float
    grid: Callable[[float], Grid]


def _sortformer(shift: float) -> Grid:
    # A frame pools the 10 ms steps from `half + 1` before its start to `half` after: -5 to 3 for 80 ms.
    half = round(shift / FEATURE_SHIFT) // 2
    return Grid(
        shift,
        frame_length=(2 * half + 1) * FEATURE_SHIFT,
        padding=(half + 1) * FEATURE_SHIFT if half else 0.0,
        resolution=FEATURE_SHIFT,
        rounding="down",
        # NeMo asks for more than a half.
        threshold=0.5001,
        stretches_last=True,
    )


FORMATS: dict[str, Format] = {
    "plain": Format(0.08, lambda shift: Grid(shift, shift)),
    "sortformer": Format(0.08, _sortformer),
    "nemo_vad": Format(0.02, lambda shift: Grid(shift, shift, padding=shift / 2, rule="centre")),
    "pyannote": Format(270 / 16000, lambda shift: Grid(shift, 991 / 16000, frame_count="whole", rule="any")),
    "eend": Format(0.1, lambda shift: Grid(shift, FEATURE_SHIFT, resolution=FEATURE_SHIFT)),
    "lhotse": Format(0.01, lambda shift: Grid(shift, shift, frame_count="nearest", resolution=shift)),
    "dicow": Format(0.02, lambda shift: Grid(shift, shift, soft=True, chunk=30.0)),
}
