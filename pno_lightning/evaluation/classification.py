"""How well predictions classify, where the labels are 0 and 1."""

import numpy as np
import torch
from scipy.stats import rankdata
from torch import Tensor


def area_under_curve(scores: Tensor, labels: Tensor, mask: Tensor | None) -> Tensor:
    """Each sample's chance that a positive outranks a negative; NaN if it has only one class."""
    real = np.ones(labels.shape, bool) if mask is None else mask.numpy(force=True)
    positive = (labels.numpy(force=True) > 0) & real
    ranks = rankdata(np.where(real, scores.numpy(force=True), np.inf), axis=1)
    positives = positive.sum(axis=1)
    wins = (ranks * positive).sum(axis=1) - positives * (positives + 1) / 2
    return torch.from_numpy(wins) / torch.from_numpy(positives * (real.sum(axis=1) - positives))
