"""What labelled recordings have and simulated sessions lack. `speech` is [batch, frames] in 0 and 1."""

import torch
import torch.nn.functional as F
from torch import Tensor

HOP = 320
"""Samples in a frame."""
_PASSED_OVER_FRAMES = (15, 35, 65)


def loosen(speech: Tensor) -> Tensor:
    """The mean of the labels of three people, who pass over pauses of up to 0.3, 0.7 and 1.3 s."""
    labels = []
    for frames in _PASSED_OVER_FRAMES:
        widened = F.max_pool1d(speech, frames, 1, frames // 2)
        labels.append(-F.max_pool1d(-widened, frames, 1, frames // 2))
    return torch.stack(labels).mean(0)


def add_distant_talk(audio: Tensor, speech: Tensor) -> Tensor:
    """Put another example, unlabelled, behind half of them: the next room, which nobody labels.

    It lies around the level of the background, and at least 18 dB under the labelled speech.
    """
    power = F.avg_pool1d(audio.square(), HOP, ceil_mode=True)
    spoken = speech.sum(1)
    voice = torch.where(spoken > 0, (power * speech).sum(1) / spoken, torch.inf)

    def decibels(low: float, high: float) -> Tensor:
        return 10 ** (torch.empty_like(voice).uniform_(low, high) / 10)

    wanted = torch.minimum(voice * decibels(-32, -18), power.quantile(0.1, 1) * decibels(-8, 12))
    gain = (wanted / voice.roll(1)).sqrt().nan_to_num(0, 0) * (torch.rand_like(voice) < 0.5)
    return torch.addcmul(audio, gain[:, None], audio.roll(1, 0))


def mute(audio: Tensor, speech: Tensor) -> tuple[Tensor, Tensor]:
    """Zero a stretch of one example in twenty, as a gated line or a padded file does."""
    batch, frames = speech.shape
    ends = torch.randint(-frames // 2, frames * 3 // 2, (2, batch, 1), device=audio.device).sort(0).values
    places = torch.arange(frames, device=audio.device)
    kept = (places < ends[0]) | (places >= ends[1]) | (torch.rand_like(speech[:, :1]) > 0.05)
    return audio * kept.repeat_interleave(HOP, 1)[:, : audio.shape[1]], speech * kept
