"""Losses on logits and targets [batch, frames, speakers]. `valid` [batch, frames] is false in padding."""

from itertools import permutations

import torch
import torch.nn.functional as F
from torch import Tensor

_LEAST_FRAMES_APART = 12


def sort_and_permutation_losses(logits: Tensor, targets: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """Cross-entropy with the speakers in order of arrival, as they come, and in the best order."""
    speakers = logits.shape[2]
    logits, targets = logits[..., None], targets[:, :, None]
    costs = ((F.softplus(logits) - logits * targets) * valid[..., None, None]).sum(1)
    orders = torch.tensor(list(permutations(range(speakers))), device=logits.device)
    by_order = costs[:, orders[0], orders].mean(2) / valid.sum()
    return by_order[:, 0].sum(), by_order.min(1).values.sum()


def voice_loss(voices: Tensor, targets: Tensor) -> Tensor:
    """Tell from unit `voices` [batch, frames, size] whether two frames of a session have one speaker.

    Only frames with a single speaker count, and only pairs too far apart to share any audio.
    """
    alone = targets * (targets.sum(2, keepdim=True) == 1)
    places = torch.arange(targets.shape[1], device=targets.device)
    is_apart = places[:, None] - places >= _LEAST_FRAMES_APART
    heard = alone.sum(2, keepdim=True)
    same = alone @ alone.mT * is_apart
    different = heard @ heard.mT * is_apart - same
    logits = same_speaker_logits(voices)
    weights = [pairs / pairs.sum().clamp(min=1) / 2 for pairs in (same, different)]
    return (F.softplus(-logits) * weights[0] + F.softplus(logits) * weights[1]).sum()


def same_speaker_logits(voices: Tensor) -> Tensor:
    """[batch, frames, frames] from unit `voices` [batch, frames, size]."""
    return 8 * (voices @ voices.mT).float() - 4
