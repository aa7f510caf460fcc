"""The mixer as one would write it on paper: float64, a clip at a time, direct convolution."""

import numpy as np
import soxr
from scipy.signal import fftconvolve


def played(clips, row, rate):
    """The start and samples of a clip at `rate`, with its times on whole samples of its buffer."""
    buffer, source, *times = clips.table[row]
    own_rate = clips.buffers[buffer].sample_rate
    start, length, fade_in, fade_out = (int(time * own_rate / rate + 0.5) for time in times)
    samples = clips.buffers[buffer].samples[source : source + length] / 32768 * clips.gain[row]
    time = np.arange(length) + 0.5
    ramp = np.minimum(time / fade_in if fade_in else 1, (length - time) / fade_out if fade_out else 1)
    samples = samples * np.sin(np.pi / 2 * np.minimum(ramp, 1))
    if own_rate == rate:
        return start, samples
    lead_in = start % own_rate + own_rate
    return (start // own_rate - 1) * rate, soxr.resample(
        np.pad(samples, (lead_in, 500)), own_rate, rate, "VHQ"
    )


def add(track, start, samples):
    first, stop = max(start, 0), min(start + len(samples), len(track))
    track[first:stop] += samples[first - start : stop - start]


def add_through(track, start, samples, response, lead, band):
    for taps, delay in ((response, lead), (band, 0 if band is None else len(band) // 2)):
        if taps is not None:
            samples, start = fftconvolve(samples, taps.astype(float)), start - delay
    add(track, start, samples)


def mix(session, channels):
    """Stems [speakers, channels, samples] and noise [channels, samples] of a session with no floor."""
    stems = np.zeros((len(session.speakers), channels, session.length))
    noise = np.zeros((channels, session.length))
    room, band = session.room, session.channel.taps(session.sample_rate) if session.channel else None
    rate, responses = session.sample_rate, room and room.responses
    for row, turn in enumerate(session.speech.clips[:, 6]):
        for channel, track in enumerate(stems[session.timeline[turn, 0]]):
            response = responses[room.position_of_turn[turn], channel] if room else None
            add_through(track, *played(session.clips, row, rate), response, room.lead if room else 0, band)
    if session.noise:
        for row, channel in enumerate(session.noise.channel):
            if not (room and session.noise.in_room):
                add_through(noise[channel], *played(session.noise.clips, row, rate), None, 0, band)
            elif channel == 0:
                for track, response in zip(noise, room.spare().responses[0], strict=True):
                    add_through(track, *played(session.noise.clips, row, rate), response, room.lead, band)
        active = np.zeros(session.length, bool)
        for _, start, end in session.timeline:
            active[start:end] = True
        noise *= np.sqrt(
            np.mean(stems.sum(0)[:, active] ** 2) / np.mean(noise**2) / 10 ** (session.snr_db / 10)
        )
    gain = min(1, 0.99 / np.abs(stems.sum(0) + noise).max())
    return stems * gain, noise * gain
