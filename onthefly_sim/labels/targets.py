"""The settings under `targets`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import Settings, suggestion
from onthefly_sim.labels.formats import FORMATS
from onthefly_sim.labels.frame_targets import FRAME_TARGETS
from onthefly_sim.labels.grid import FrameCount, Grid, Rounding, Rule
from onthefly_sim.labels.text import NORMALIZERS
from onthefly_sim.labels.transcript import Case, Transcript

GRID_KEYS = (
    *("frame_shift", "frame_length", "padding", "frame_count"),
    *("rule", "resolution", "rounding", "soft", "threshold"),
)
SHORTEST_SECONDS = 1 / 48_000


@dataclass(frozen=True)
class Targets(Settings):
    """What a batch holds besides audio. A key left at None takes the format's value. Times are seconds.

    In the plain format, frame i covers [i, i + 1) * `frame_shift`. A soft target is the share of the
    frame in which the speaker is active, and a hard one is 1 where that share is at least a half.

    Attributes:
        width: The size of the speaker axis; by default the config's largest count.
        format: The toolkit whose frame grid and batch layout to use.
        transcripts: Add `batch.transcripts`.
        case: "lower" or "upper", for all text in batches and exports.
        normalizer: The name of a `text_normalizer` for that text.
        extra: The names of further frame targets.
        frame_length: The receptive field.
        padding: How far before the audio the first frame starts.
        frame_count: Length over shift rounded "up" or to the "nearest", or the "whole" fields that fit.
        rule: The "share" of the field that is active, the activity at its "centre", or "any" activity
            within half a shift of its centre.
        resolution: Segment boundaries are first moved onto multiples of this, by `rounding`.
        threshold: The least share that makes a hard target 1.

    Example:
        >>> Targets(format="pyannote").grid.count(160_000, 16_000)
        589
    """

    frame_shift: float | None = None
    soft: bool | None = None
    width: int | None = None
    format: str = "plain"
    transcripts: bool = False
    frame_length: float | None = None
    padding: float | None = None
    frame_count: FrameCount | None = None
    rule: Rule | None = None
    resolution: float | None = None
    rounding: Rounding | None = None
    threshold: float | None = None
    case: Case | None = None
    normalizer: str | None = None
    extra: tuple[str, ...] = ()

    def check(self) -> None:
        _require_known("format", self.format, FORMATS, "batch_format")
        if self.normalizer is not None:
            _require_known("normalizer", self.normalizer, NORMALIZERS, "text_normalizer")
        for name in self.extra:
            _require_known("extra", name, FRAME_TARGETS, "frame_target")
        if self.frame_shift is None:
            object.__setattr__(self, "frame_shift", FORMATS[self.format].frame_shift)
        for name in ("frame_shift", "frame_length", "resolution"):
            self.require(name, SHORTEST_SECONDS)
        self.require("width", 1, 256)
        self.require("threshold", 1e-6, 1)
        grid = self.grid
        self.require("padding", 0, grid.frame_length)
        if grid.rule != "share" and (grid.soft or self.threshold):
            raise ConfigError(f"soft and threshold need shares, and the rule is {grid.rule}; set rule: share")
        if self.rounding and not grid.resolution:
            raise ConfigError("rounding: there is no resolution to round to; set one")
        if grid.resolution and grid.rule == "share":
            for name in ("frame_shift", "frame_length"):
                steps = getattr(grid, name) / grid.resolution
                if round(steps) < 1 or abs(steps - round(steps)) > 1e-6:
                    raise ConfigError(
                        f"{name}: {getattr(grid, name):g} does not fit the resolution of the {self.format} "
                        f"format; use a multiple of {grid.resolution:g}"
                    )

    @cached_property
    def grid(self) -> Grid:
        """The format's grid, with the keys that are set."""
        assert self.frame_shift is not None
        given = {name: getattr(self, name) for name in GRID_KEYS if getattr(self, name) is not None}
        return replace(FORMATS[self.format].grid(self.frame_shift), **given)

    @property
    def normalize(self) -> Callable[[str], str] | None:
        return None if self.normalizer is None else NORMALIZERS[self.normalizer]

    def text(self, transcript: Transcript) -> Transcript:
        """With the `normalizer` and the `case` applied."""
        return transcript.normalized(self.normalize, self.case)

    def to_dict(self) -> dict[str, Any]:
        # So that changing `format` in a saved file does not keep the old format's shift.
        is_usual = self.frame_shift == FORMATS[self.format].frame_shift
        return super().to_dict() | ({"frame_shift": None} if is_usual else {})


def _require_known(key: str, name: str, known: Mapping[str, Any], decorator: str) -> None:
    if name not in known:
        remedy = suggestion(name, known, f"register your own first, with ots.{decorator}")
        raise ConfigError(f"{key}: {name!r} is not one of {', '.join(known)}; {remedy}")
