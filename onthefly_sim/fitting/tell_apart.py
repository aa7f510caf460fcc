"""How well a classifier tells two sets of windows apart."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

FOLDS = 4
LEAST_WINDOWS = 8


class Examples(NamedTuple):
    """Features [windows, numbers], and each window's recording or session."""

    features: np.ndarray
    groups: np.ndarray


def tell_apart(first: Examples, second: Examples) -> float | None:
    """A random forest's AUC, where 0.5 is blind; None with too few windows or recordings.

    It is cross-validated by recording, so that knowing a recording earns nothing.
    """
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict

    sides = first, second
    folds = min(FOLDS, *(len(set(side.groups)) for side in sides))
    if folds < 2 or min(len(side.groups) for side in sides) < LEAST_WINDOWS:
        return None
    features = np.concatenate([side.features for side in sides])
    is_first = np.arange(len(features)) < len(first.features)
    groups = [f"{mark}{group}" for mark, side in zip("rm", sides, strict=True) for group in side.groups]
    forest = RandomForestClassifier(150, min_samples_leaf=3, class_weight="balanced", random_state=0)
    splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=0)
    chances = cross_val_predict(
        forest, features, is_first, groups=groups, cv=splitter, method="predict_proba"
    )
    return float(roc_auc_score(is_first, chances[:, 1]))


def auc_cell(first: Examples, second: Examples) -> str:
    auc = tell_apart(first, second)
    return "too few recordings" if auc is None else f"{auc:.3f}"
