"""Log-mel features that do not depend on the recording level."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SAMPLE_RATE = 16_000
_WINDOW = 512
_BLUR_BANDS = 9
_LOWEST_HERTZ, _HIGHEST_HERTZ = 60.0, 7600.0


class LogMel(nn.Module):
    """Audio [batch, samples] to [batch, frames, bands]. Frame i is centred on (i + 1/2) * `hop` samples.

    The floor lies 60 dB under the mean power of the `context` frames around, so a gain only adds a constant.
    """

    window: Tensor
    filters: Tensor

    def __init__(self, bands: int, hop: int, context: int) -> None:
        super().__init__()
        self.hop, self.context = hop, context
        self.register_buffer("window", torch.hann_window(_WINDOW), persistent=False)
        self.register_buffer("filters", _mel_filters(bands), persistent=False)

    def forward(self, audio: Tensor) -> Tensor:
        margin = (_WINDOW - self.hop) // 2
        with torch.autocast(audio.device.type, enabled=False):
            padded = F.pad(audio.float(), (margin, margin + -audio.shape[1] % self.hop))
            spectrum = torch.fft.rfft(padded.unfold(1, _WINDOW, self.hop) * self.window)
            power = (spectrum.real.square() + spectrum.imag.square()) @ self.filters
            floor = 1e-6 * moving_mean(power.mean(2, keepdim=True), self.context)
            return (power + floor + 1e-20).log()


def contrasts(features: Tensor, context: int) -> Tensor:
    """[batch, 2, frames, bands]: what stands out from the `context` frames around, and from the bands around.

    Neither depends on the level. The second shows the harmonics of a voice.
    """
    over_time = features - moving_mean(features, context)
    over_bands = features - F.avg_pool1d(features, _BLUR_BANDS, 1, _BLUR_BANDS // 2, count_include_pad=False)
    return torch.stack([over_time / 2, over_bands], 3).permute(0, 3, 1, 2)


def moving_mean(values: Tensor, frames: int) -> Tensor:
    """The mean of [batch, frames, bands] over `frames` around each frame; over fewer near the ends."""
    sums = F.pad(values.double().cumsum(1), (0, 0, 1, 0))
    places = torch.arange(values.shape[1], device=values.device)
    low, high = (places - frames // 2).clamp(min=0), (places + frames // 2 + 1).clamp(max=len(places))
    return ((sums[:, high] - sums[:, low]) / (high - low)[:, None]).to(values.dtype)


def _mel_filters(bands: int) -> Tensor:
    """[FFT bins, bands] of triangles."""
    mels = (torch.linspace(0, SAMPLE_RATE / 2, _WINDOW // 2 + 1) / 700).log1p()
    low, high = (torch.tensor([_LOWEST_HERTZ, _HIGHEST_HERTZ]) / 700).log1p().tolist()
    centres = torch.linspace(low, high, bands + 2)
    return (1 - (mels[:, None] - centres[1:-1]).abs() / (centres[1] - centres[0])).clamp(min=0)
