"""Embeddings at several scales, and the decoder that compares them with each speaker's."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recipes.common.layers import MarbleBlock

SCALES = (7, 13, 19)
"""Frames that an embedding spans: about 0.5, 1 and 1.5 s."""


def multi_scale(frames: Tensor) -> Tensor:
    """Unit embeddings [batch, frames, scales, size] around each of `frames` [batch, frames, size]."""
    pooled = [F.avg_pool1d(frames.mT, scale, 1, scale // 2).mT for scale in SCALES]
    return F.normalize(torch.stack(pooled, 2), dim=3)


class MultiScaleDecoder(nn.Module):
    """Says for each speaker on their own whether they talk, so any number can, also at once."""

    def __init__(self, cues: int, width: int = 32) -> None:
        super().__init__()
        self.scale_weights = nn.Linear(cues, len(SCALES))
        self.body = nn.Sequential(
            nn.Linear(2 * len(SCALES) + cues, width),
            MarbleBlock(width, 9),
            MarbleBlock(width, 9),
            nn.Linear(width, 1),
        )

    def forward(self, likeness: Tensor, cues: Tensor) -> Tensor:
        """Logits [batch, speakers, frames].

        Args:
            likeness: [batch, speakers, frames, scales]: cosines with each speaker's mean embedding.
            cues: [batch, frames, cues]: what the encoder makes of each frame, whoever speaks.
        """
        # Cosines are higher in one room than across rooms, so only their differences are used.
        best = F.pad(likeness, (0, 0, 0, 0, 0, 1), value=-1).topk(2, 1).values
        margins = torch.cat([likeness - best[:, :1], likeness - best[:, 1:]], 3).clamp(-1, 1)
        weights = self.scale_weights(cues).softmax(2).repeat(1, 1, 2)[:, None]
        inputs = torch.cat([8 * weights * margins, cues[:, None].expand(-1, likeness.shape[1], -1, -1)], 3)
        return self.body(inputs.flatten(0, 1)).view(likeness.shape[:3]).float()
