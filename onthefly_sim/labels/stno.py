"""DiCoW's four classes, as one target speaker sees a conversation."""

import numpy as np


def stno_mask(activity: np.ndarray, target: int) -> np.ndarray:
    """float32 [4, frames]: silence, target alone, others alone, and target overlapped. They add up to 1.

    `activity` is [frames, speakers] in [0, 1], such as soft targets or a diarizer's output.
    """
    own = activity[:, target]
    others_quiet = np.prod(1 - np.delete(activity.T, target, axis=0), axis=0)
    quiet_and_not = (others_quiet, 1 - others_quiet)
    return np.array([mine * others for others in quiet_and_not for mine in (1 - own, own)], np.float32)
