"""A bank of room impulse responses (RIRs) on disk, and the room that a session draws from it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from onthefly_sim.acoustics.room_settings import MAX_POSITIONS
from onthefly_sim.io.ragged import RaggedArray


@dataclass(frozen=True, eq=False)
class Geometry:
    """Metres from a corner: `size` [3], `microphones` [channels, 3], `speakers` [positions used, 3]."""

    size: np.ndarray
    microphones: np.ndarray
    speakers: np.ndarray


@dataclass(frozen=True, eq=False)
class Room:
    """Where each turn of a session is spoken from.

    Attributes:
        bank: The bank that it comes from.
        number: Which of the bank's rooms.
        positions: int64 [positions used]: which of that room's positions.
        position_of_turn: int64 [turns], indexing the first axis of `responses`.
        reverberant: False for an array in a session without reverb, which hears the direct sound only.
    """

    bank: RoomBank = field(repr=False)
    number: int
    positions: np.ndarray
    position_of_turn: np.ndarray
    reverberant: bool = True
    spare_position: int = 0

    def spare(self) -> Room:
        """The same room for one source, at a position where no speaker starts."""
        return replace(
            self, positions=np.array([self.spare_position]), position_of_turn=np.zeros(1, np.int64)
        )

    @property
    def responses(self) -> np.ndarray:
        """float32 [positions used, channels, taps], read from the bank on each access."""
        return self.bank.read(self._members, self.reverberant)

    @property
    def direct_responses(self) -> np.ndarray:
        """As `responses`, with the direct sound alone: the delays between microphones, at unit gain."""
        return self.bank.read(self._members, reverberant=False)

    @property
    def lead(self) -> int:
        """The direct-path delay: the tap at which the direct sound reaches the first microphone."""
        return self.bank.lead

    @property
    def rt60(self) -> float:
        """Seconds: as drawn for a simulated room, as estimated for a measured one, 0 without reverb."""
        return float(self.bank.index["rt60"][self.number]) if self.reverberant else 0.0

    @property
    def geometry(self) -> Geometry | None:
        """None for measured responses."""
        index, room = self.bank.index, self.number
        if "size" not in index:
            return None
        return Geometry(
            index["size"][room], index["microphones"][room], index["speakers"][room, self.positions]
        )

    @property
    def _members(self) -> np.ndarray:
        return self.bank.index["members"][self.number, self.positions]


@dataclass(frozen=True)
class RoomBank:
    """Rooms in a cached folder, memory-mapped.

    Each response lies in the samples as [channels, taps], followed by its direct sound alone. The
    index holds `taps` [responses, 2] for those two, `members` [rooms, positions] that names the
    responses of each room, `rt60` [rooms], and the geometry of simulated rooms. With several `spots`
    to a position, all first spots come first.
    """

    folder: Path
    prob: float = 1.0
    move_prob: float = 0.0
    spots: int = 1

    @cached_property
    def _arrays(self) -> RaggedArray:
        return RaggedArray.open(self.folder, "<f4")

    @property
    def index(self) -> dict[str, np.ndarray]:
        return self._arrays.index

    @property
    def fingerprint(self) -> str:
        """Names the responses, wherever they are kept."""
        return str(self.index["fingerprint"])

    @cached_property
    def channels(self) -> int:
        return int(self.index["channels"])

    @cached_property
    def lead(self) -> int:
        return int(self.index["lead"])

    def __len__(self) -> int:
        return len(self.index["members"])

    def draw(self, rng: np.random.Generator, turn_speakers: np.ndarray) -> Room | None:
        """A room for turns spoken by the slots `turn_speakers` (int64 [turns], 0 to n - 1).

        None means one microphone and no reverb. `rng` advances by the number of turns alone.
        """
        draws = rng.random(2 + MAX_POSITIONS + 2 * len(turn_speakers))
        reverberant = bool(draws[0] < self.prob)
        if not reverberant and self.channels == 1:
            return None
        rooms, available = len(self), self.index["members"].shape[1] // self.spots
        speakers = int(turn_speakers.max(initial=0)) + 1
        if speakers > available:
            raise ValueError(
                f"{speakers} speakers, but the bank was opened with {available} positions a room"
            )
        # A measured room lists its most alike responses first, so speakers start on those.
        pool = available if "size" in self.index else speakers
        order = np.arange(available)
        order[:pool] = draws[2 : 2 + pool].argsort()
        positions, position_of_turn = order[:speakers], turn_speakers
        if self.move_prob and available > speakers:
            chances = draws[2 + MAX_POSITIONS :].reshape(-1, 2)
            visited = self._walk(order.tolist(), speakers, turn_speakers, chances)
            positions, position_of_turn = np.unique(visited, return_inverse=True)
        return Room(self, int(draws[1] * rooms), positions, position_of_turn, reverberant, int(order[-1]))

    def _walk(
        self, order: list[int], speakers: int, turn_speakers: np.ndarray, chances: np.ndarray
    ) -> list[int]:
        """Each turn's position, when a speaker who moves takes a nearby spot or a free position."""
        visited, heard = [], set()
        for slot, (move, where) in zip(turn_speakers.tolist(), chances.tolist(), strict=True):
            if move < self.move_prob and slot in heard:
                if self.spots > 1:
                    step = 1 + int(where * (self.spots - 1))
                    order[slot] = (order[slot] + step * len(order)) % (self.spots * len(order))
                else:
                    free = speakers + int(where * (len(order) - speakers))
                    order[slot], order[free] = order[free], order[slot]
            heard.add(slot)
            visited.append(order[slot])
        return visited or order[:1]

    def read(self, members: np.ndarray, reverberant: bool) -> np.ndarray:
        """The responses numbered `members`, padded to one length: float32 [members, channels, taps]."""
        part = 0 if reverberant else 1
        taps = self.index["taps"][members, part].tolist()
        out = np.zeros((len(members), self.channels, max(taps)), np.float32)
        for row, member, count in zip(out, members.tolist(), taps, strict=True):
            row[:, :count] = self._arrays.item(2 * member + part).reshape(self.channels, count)
        return out

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder, self.prob, self.move_prob, self.spots)
