"""What simulated and measured RIRs share: their direct-path delay, their gain and where they end."""

import numpy as np

DELAY_SECONDS = 0.005
TRIM_DB = -50.0
"""An RIR ends where the energy still to come falls this far below the whole."""

_FADE_SECONDS = 0.002


def speech_spectrum(hertz: np.ndarray) -> np.ndarray:
    """Roughly the share of speech power at each: flat from 100 to 500 Hz, then down 7.5 dB an octave."""
    power = hertz**6 / (hertz**6 + 100.0**6) / (1 + (hertz / 500) ** 2.5)
    return power / power.sum()


def speech_gain(rirs: np.ndarray, sample_rate: int) -> np.ndarray:
    """The RMS gain [..., 1, 1] that `rirs` [..., channels, taps] give speech, over all channels.

    Plain energy would also count DC and high treble, where speech has no power.
    """
    from scipy import fft

    size = fft.next_fast_len(max(rirs.shape[-1], sample_rate // 16), real=True)
    weight = speech_spectrum(fft.rfftfreq(size, 1 / sample_rate))
    power = (np.abs(fft.rfft(rirs, size)) ** 2 * weight).sum(axis=-1, keepdims=True)
    return np.sqrt(power.mean(axis=-2, keepdims=True))


def finish(rirs: np.ndarray, sample_rate: int) -> np.ndarray:
    """`rirs` [..., channels, taps] as float32 with unit gain for speech, less their negligible tail."""
    energy = np.square(rirs).sum(axis=-2)
    remaining = np.cumsum(energy[..., ::-1], axis=-1)
    audible = int((remaining > remaining[..., -1:] * 10 ** (TRIM_DB / 10)).sum(axis=-1).max())
    kept = rirs[..., : audible + round(_FADE_SECONDS * sample_rate)].astype(np.float32)
    kept[..., audible:] *= np.linspace(1, 0, kept.shape[-1] - audible, dtype=np.float32)
    return kept / speech_gain(kept, sample_rate).astype(np.float32)
