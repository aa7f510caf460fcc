"""Simulates box-shaped rooms: image sources for the early sound, then a diffuse tail.

A full image model is slow, and its decay misses the RT60 that it was asked for. Here the images
hand their energy over to noise that decays at exactly the drawn rate.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pyroomacoustics
from scipy import fft, signal, special

from onthefly_sim.acoustics.microphones import Microphones
from onthefly_sim.acoustics.rir import DELAY_SECONDS, TRIM_DB, finish, speech_gain
from onthefly_sim.acoustics.room_geometry import Layout, draw_layout
from onthefly_sim.acoustics.room_settings import SPEED_OF_SOUND, Reverb, shortest_rt60
from onthefly_sim.base.threads import map_on_threads
from onthefly_sim.io.ragged import write_index, write_items

_IMAGE_ORDER = 5
_HANDOVER_SECONDS = (0.003, 0.04)
"""After the direct sound: when the tail begins, and when the last image is gone."""
_HIGH_PASS_HERTZ = 70
_HALF_SINC = 16
_SINC_PHASES = 256
_COHERENCE_STEP_HERTZ = 16


def build_simulated(folder: Path, reverb: Reverb, sample_rate: int, positions: int, fingerprint: str) -> None:
    """Fill `folder` with a bank of `reverb.rooms` rooms."""
    seeds = [np.random.SeedSequence(reverb.seed, spawn_key=[room]).spawn(2) for room in range(reverb.rooms)]
    layouts = [draw_layout(reverb, positions, np.random.default_rng(seed)) for seed, _ in seeds]
    simulator = RoomSimulator(reverb.microphones, sample_rate)
    taps = []

    def simulate(room: int) -> tuple[np.ndarray, np.ndarray]:
        return simulator.simulate(layouts[room], np.random.default_rng(seeds[room][1]))

    def items() -> Iterator[np.ndarray]:
        for whole, direct in map_on_threads(simulate, range(reverb.rooms), "Simulating rooms"):
            for pair in zip(whole, direct, strict=True):
                taps.append([part.shape[-1] for part in pair])
                yield from pair

    write_items(folder, items(), "<f4")
    geometry = ("rt60", "size", "microphones", "speakers")
    write_index(
        folder,
        fingerprint=fingerprint,
        channels=reverb.microphones.channels,
        lead=simulator.delay,
        taps=taps,
        members=np.arange(len(taps)).reshape(reverb.rooms, -1),
        **{name: [getattr(layout, name) for layout in layouts] for name in geometry},
    )


class RoomSimulator:
    """Makes the responses of any room for one array and sample rate."""

    def __init__(self, array: Microphones, sample_rate: int) -> None:
        self.array, self.sample_rate = array, sample_rate
        offsets = array.offsets()
        aperture = np.linalg.norm(offsets - offsets[0], axis=1).max() / SPEED_OF_SOUND
        self.direct_margin = int(np.ceil(aperture * sample_rate)) + _HALF_SINC + 1
        self.delay = max(round(DELAY_SECONDS * sample_rate), self.direct_margin)
        self.diffuser = _diffuse_field(array, sample_rate)
        # Images all have one sign, so they pile up at DC.
        self.high_pass = signal.butter(2, _HIGH_PASS_HERTZ, "highpass", fs=sample_rate)

    def simulate(self, layout: Layout, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The responses and their direct sound alone, each float32 [positions, channels, taps]."""
        images, damping = _image_sources(layout)
        paths = images[:, None] - layout.microphones[:, None]  # [positions, channels, images, 3]
        metres = np.linalg.norm(paths, axis=-1)
        seconds = metres / SPEED_OF_SOUND
        gains = damping[:, None] / metres * self.array.pickup(paths / metres[..., None], layout.turn)
        gains *= np.sqrt(1 - _diffuse_share(seconds - seconds[..., :1]))
        arrivals = self.delay + (seconds - seconds[:, :1, :1]) * self.sample_rate

        direct = _render(arrivals[..., :1], gains[..., :1], self.delay + self.direct_margin)
        early_taps = direct.shape[-1] + round(_HANDOVER_SECONDS[1] * self.sample_rate)
        whole = self._tail(layout, seconds[..., 0], early_taps, rng)
        whole[..., :early_taps] += _render(arrivals[..., 1:], gains[..., 1:], early_taps)
        whole = signal.lfilter(*self.high_pass, whole).astype(np.float32)
        whole[..., : direct.shape[-1]] += direct
        # A figure of eight can be deaf to a speaker.
        direct /= np.maximum(speech_gain(direct, self.sample_rate), 1e-12)
        return finish(whole, self.sample_rate), direct

    def _tail(
        self, layout: Layout, flight: np.ndarray, early_taps: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Diffuse sound [positions, channels, taps], given the direct sound's seconds of `flight`."""
        rate = self.sample_rate
        taps = fft.next_fast_len(early_taps + round(layout.rt60 * rate * (5 - TRIM_DB) / 60), real=True)
        noise = rng.standard_normal((flight.shape[1], len(flight), taps), np.float32)
        if len(noise) > 1:
            steps = np.rint(fft.rfftfreq(taps, 1 / rate) / _COHERENCE_STEP_HERTZ).astype(int)
            spectra = self.diffuser[steps] @ np.ascontiguousarray(fft.rfft(noise).transpose(2, 0, 1))
            noise = fft.irfft(spectra.transpose(1, 2, 0), taps)
        else:
            noise *= self.diffuser[0, 0, 0].real
        tail = noise.transpose(1, 0, 2)
        clock = (np.arange(taps) - self.delay) / rate
        # A shell of images at radius r holds 4 pi r^2 dr / volume of them, each with energy 1 / r^2.
        level = np.sqrt(4 * np.pi * SPEED_OF_SOUND / (layout.size.prod() * rate))
        tail *= (level * 10 ** (-3 * flight[:, :1, None] / layout.rt60)).astype(np.float32)
        tail *= (10 ** (-3 * np.maximum(clock, 0) / layout.rt60)).astype(np.float32)
        tail[..., :early_taps] *= np.sqrt(
            _diffuse_share(clock[:early_taps] - (flight - flight[:, :1])[..., None])
        )
        return tail


def _image_sources(layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Points [positions, images, 3], direct sound first, and the amplitude that the walls leave each."""
    absorption = 1 - np.exp(-shortest_rt60(layout.size) / layout.rt60)  # Eyring's formula
    # Only the image model runs, which touches neither the library's generator nor its thread count.
    room = pyroomacoustics.ShoeBox(
        layout.size, materials=pyroomacoustics.Material(float(absorption)), max_order=_IMAGE_ORDER
    )
    room.add_microphone(layout.microphones[0])
    for speaker in layout.speakers:
        room.add_source(speaker)
    room.image_source_model()
    by_order = np.argsort(room.sources[0].orders, kind="stable")
    images = np.array([source.images.T[by_order] for source in room.sources], np.float64)
    return images, np.array([source.damping[0, by_order] for source in room.sources])


def _diffuse_share(seconds_after_direct: np.ndarray) -> np.ndarray:
    return np.interp(seconds_after_direct, _HANDOVER_SECONDS, (0, 1))


def _render(arrivals: np.ndarray, gains: np.ndarray, taps: int) -> np.ndarray:
    """Pulses [..., n] at fractional `arrivals` as float32 [..., taps]. Those past the end must be silent."""
    heard = np.nonzero(gains)
    sample, phase = np.divmod(np.rint(arrivals[heard] * _SINC_PHASES).astype(int), _SINC_PHASES)
    rows = np.ravel_multi_index(heard[:-1], gains.shape[:-1])
    places = (rows * taps + sample)[:, None] + np.arange(1 - _HALF_SINC, _HALF_SINC + 1)
    pulses = _sinc_table()[phase] * gains[heard][:, None]
    summed = np.bincount(places.ravel(), pulses.ravel(), minlength=gains[..., 0].size * taps)
    return summed.reshape(*gains.shape[:-1], taps).astype(np.float32)


@cache
def _sinc_table() -> np.ndarray:
    lag = np.arange(1 - _HALF_SINC, _HALF_SINC + 1) - np.arange(_SINC_PHASES)[:, None] / _SINC_PHASES
    return np.round(np.sinc(lag) * np.cos(np.pi / 2 * lag / _HALF_SINC) ** 2, 12)


def _diffuse_field(array: Microphones, sample_rate: int) -> np.ndarray:
    """Matrices [frequency steps, channels, channels] that mix independent noises into a diffuse field."""
    hertz = np.arange(sample_rate // 2 // _COHERENCE_STEP_HERTZ + 2) * _COHERENCE_STEP_HERTZ
    apart = array.offsets()[:, None] - array.offsets()
    metres = np.linalg.norm(apart, axis=-1)
    axis = apart / np.maximum(metres, 1e-12)[..., None]
    phase = 2 * np.pi * hertz[:, None, None] / SPEED_OF_SOUND * metres
    j0, j1, j2 = (special.spherical_jn(order, phase) for order in range(3))
    # The mean over all directions u of pickup_i(u) pickup_j(u) exp(i k u . (p_i - p_j)), in closed form.
    omni, dipoles = array.omni_share, (1 - array.omni_share) * array.fronts()
    along_i, along_j = (axis * dipoles[:, None]).sum(axis=-1), (axis * dipoles).sum(axis=-1)
    coherence = omni**2 * j0 + 1j * omni * (along_i + along_j) * j1
    coherence += dipoles @ dipoles.T * (j0 + j2) / 3 - along_i * along_j * j2
    return np.linalg.cholesky(coherence + 1e-6 * np.eye(array.channels)).astype(np.complex64)
