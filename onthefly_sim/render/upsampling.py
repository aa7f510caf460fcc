"""Speech for a session with a higher rate than its stores: mixed at their rate, and raised once at the end.

Such speech has nothing above the stores' band, so the extra samples would only make its rooms dearer.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch

from onthefly_sim.io.audio_buffer import LENGTH, START, Clips
from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.plan.speech import up_factor
from onthefly_sim.render.memory import zeros
from onthefly_sim.render.placement import DST
from onthefly_sim.render.polyphase import Polyphase, frame, polyphase, reach
from onthefly_sim.render.routing import Indices, Responses, Route, Router


def speech_period(session: SessionPlan) -> int:
    """The samples that the speech is mixed in, for each `up_factor` of the session's own."""
    rate = session.sample_rate
    highest = max((buffer.sample_rate for buffer in session.clips.buffers), default=rate)
    return round(up_factor(rate) * min(highest, rate) / rate)


def lowered_clips(clips: Clips, low: int, high: int) -> Clips:
    """The clips with their times rounded to `low` samples for every `high`."""
    if low == high:
        return clips
    table = clips.table.copy()
    table[:, START:] = (table[:, START:] * low + high // 2) // high
    table[:, LENGTH] = np.maximum(table[:, LENGTH], 1)
    return replace(clips, table=table)


@dataclass(frozen=True)
class Raised:
    """A route at the lower rate into `shape` (rows, samples) at the higher one.

    `lengths` is int64 [rows]: the samples after which each is silent. None if all are full.
    """

    route: Route
    filter: Polyphase
    shape: tuple[int, int]
    lengths: torch.Tensor | None

    def add(self, source: torch.Tensor, onto: torch.Tensor | None = None) -> torch.Tensor:
        """As `Placement.add`, but it also clears what `onto` holds past `lengths`."""
        rows, samples = self.shape
        low = self.route.add(source).view(rows, -1)
        out = low.new_zeros(rows * samples) if onto is None else onto
        self.filter.add(low, out.view(self.shape))
        if self.lengths is not None:
            out.view(self.shape).mul_(torch.arange(samples, device=out.device) < self.lengths[:, None])
        return out


class RaisingRouter:
    """As `Router`, for stretches that have `low` samples for every `high` of the output."""

    def __init__(self, buses: int, channels: int, row: int, portable: bool, low: int, high: int) -> None:
        self._low, self._high, self._margin = low, high, int(reach(low, high))
        self._row, self._channels, self._portable = row, channels, portable
        self._router = Router(buses, channels, self._low_length(row), portable)
        self._lengths = np.full(buses, row)

    def send(
        self,
        session: SessionPlan,
        table: np.ndarray,
        gain: np.ndarray,
        bus: Indices,
        through: Responses | None,
    ) -> None:
        """As `Router.send`. Only `table` is at the lower rate."""
        table = table.copy()
        table[:, DST] += self._margin
        self._lengths[bus] = session.length
        rate, length = round(session.sample_rate * self._low / self._high), self._low_length(session.length)
        lowered = replace(session, sample_rate=rate, length=length)
        self._router.send(lowered, table, gain, bus, through and self._lower(through))

    def route(self) -> Route:
        lengths = self._lengths.repeat(self._channels)
        raised = Raised(
            self._router.route(),
            polyphase(self._low, self._high, self._portable),
            (len(lengths), self._row),
            torch.from_numpy(lengths) if (lengths < self._row).any() else None,
        )
        return Route([raised])

    def _low_length(self, length: int) -> int:
        advance, outputs = frame(self._low, self._high)
        return -(-length // outputs) * advance + 2 * self._margin

    def _lower(self, through: Responses) -> Responses:
        """The responses at the lower rate, with the filter's ringing at both ends."""
        responses, chosen, lead = through
        half, taps = int(reach(self._high, self._low)), responses.shape[2]
        # Whole periods of the ratio before the lead put it on a sample of both rates.
        common = int(np.gcd(self._low, self._high))
        before = -(-(lead + half) * common // self._high)
        first, low_lead = half + before * self._high // common - lead, before * self._low // common
        rows = zeros(responses[..., 0].size * (first + taps)).view(-1, first + taps)
        rows.numpy()[:, first:] = responses.reshape(-1, taps)
        lowered = zeros(len(rows) * -(-rows.shape[1] * self._low // self._high)).view(len(rows), -1)
        polyphase(self._high, self._low, False).add(rows, lowered)
        lowered *= self._high / self._low
        return Responses(lowered.numpy().reshape(*responses.shape[:2], -1), chosen, low_lead)
