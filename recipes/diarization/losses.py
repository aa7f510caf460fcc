"""Losses on logits and targets [batch, frames, speakers]. `valid` [batch, frames] is false in padding."""

from itertools import permutations

import torch
import torch.nn.functional as F
from torch import Tensor


def sort_and_permutation_losses(logits: Tensor, targets: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """Cross-entropy with the speakers in order of arrival, as they come, and in the best order."""
    speakers = logits.shape[2]
    logits, targets = logits[..., None], targets[:, :, None]
    costs = ((F.softplus(logits) - logits * targets) * valid[..., None, None]).sum(1)
    orders = torch.tensor(list(permutations(range(speakers))), device=logits.device)
    by_order = costs[:, orders[0], orders].mean(2) / valid.sum()
    return by_order[:, 0].sum(), by_order.min(1).values.sum()


def affinity_loss(voices: Tensor, targets: Tensor) -> Tensor:
    """Make `voices` [batch, frames, size] alike where the same speakers are active, and unlike elsewhere."""
    voices = F.normalize(voices, dim=2) * targets.amax(2, keepdim=True)
    labels = F.normalize(targets, dim=2)

    def energy(left: Tensor, right: Tensor) -> Tensor:
        return (left.mT @ right).square().sum()

    # The squared distance between the two frames-by-frames affinity matrices, without building them.
    with torch.autocast(voices.device.type, enabled=False):
        distance = energy(voices, voices) - 2 * energy(voices, labels) + energy(labels, labels)
    return distance / targets.amax(2).sum(1).square().sum().clamp(min=1)
