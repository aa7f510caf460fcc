"""Changes to log-mel features, for what a few dozen readers' microphones lack."""

import torch
import torch.nn.functional as F
from torch import Tensor


def equalise(features: Tensor, decibels: float) -> Tensor:
    """Give each of [batch, frames, bands] a smooth random response, with this standard deviation."""
    knots = torch.randn(len(features), 1, 8, device=features.device) * decibels * 0.23
    return features + F.interpolate(knots, features.shape[2], mode="linear", align_corners=True)


def mask_bands(planes: Tensor, widest: int) -> Tensor:
    """Set up to `widest` neighbouring bands of each plane of [batch, planes, frames, bands] to zero."""
    first = torch.randint(planes.shape[3], (*planes.shape[:2], 1, 1), device=planes.device)
    places = torch.arange(planes.shape[3], device=planes.device)
    return planes * ((places < first) | (places >= first + torch.randint_like(first, widest + 1)))
