"""Training items with their classes made equally frequent, apart from any problem-sample."""

import math
from typing import Literal

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pno_lightning.data.base import ProblemData
from pno_lightning.errors import InputError

Rebalance = Literal["none", "up", "down", "smote"]
MAX_SMOTE_ENTRIES = 50_000_000  # nonzero features after SMOTE
SMOTE_NEIGHBOURS = 5


class BalancedItems:
    """Each row is one labelled item, or the two nodes of one edge, as indices into a pool."""

    def __init__(self, data: ProblemData, how: Rebalance) -> None:
        from imblearn.over_sampling import RandomOverSampler
        from imblearn.under_sampling import RandomUnderSampler

        task, samples = data.task, data.samples("train")
        if not task.layout.has_items:
            raise InputError("rebalance trains on single items, but these share their features.")
        if task.classes is None:
            raise InputError("rebalance needs labels in classes, but these are real numbers.")
        self.generator, self.shares, self.shape = data.generator, len(samples), task.feature_shape
        self.pool, items = samples.pooled()
        labels = samples.labels_of(torch.arange(len(samples)))
        rows = task.layout.items_of_labels(items)
        present = task.label_mask(samples.known.get("mask"))
        kept = slice(None) if present is None else present.flatten()
        self.rows = rows.reshape(labels.numel(), -1)[kept]
        values, classes, counts = labels.flatten()[kept].unique(
            return_inverse=True, return_counts=True
        )
        if len(values) < 2:
            raise InputError("rebalance needs two classes or more in the training data.")
        seed = self.generator("rebalance").initial_seed()
        self.table: sparse.csr_array | None = None
        if how == "smote":
            self.table, balanced = self._smote(classes.numpy(), counts, seed)
        else:
            sampler = RandomOverSampler if how == "up" else RandomUnderSampler
            rows, balanced = sampler(random_state=seed).fit_resample(
                self.rows.numpy(), classes.numpy()
            )
            self.rows = torch.from_numpy(rows)
        self.labels = values[balanced]
        self._order: tuple[int, Tensor] | None = None

    def _smote(
        self, classes: np.ndarray, counts: Tensor, seed: int
    ) -> tuple[sparse.csr_array, np.ndarray]:
        from imblearn.over_sampling import SMOTE

        if counts.min() <= SMOTE_NEIGHBOURS:
            raise InputError(
                f"SMOTE needs more than {SMOTE_NEIGHBOURS} training items of each class, but one "
                f"has {counts.min()}. Use rebalance 'up'."
            )
        per_row = self.rows.shape[1] * self.pool.count_nonzero() / len(self.pool)
        if (entries := int(per_row * len(counts) * counts.max())) > MAX_SMOTE_ENTRIES:
            raise InputError(
                f"SMOTE would hold about {entries:,} nonzero features, over its limit of "
                f"{MAX_SMOTE_ENTRIES:,}. Use rebalance 'up', which copies none."
            )
        pool = sparse.csr_array(self.pool.reshape(len(self.pool), -1).numpy())
        table = sparse.hstack([pool[column] for column in self.rows.T.numpy()], format="csr")
        return SMOTE(random_state=seed, k_neighbors=SMOTE_NEIGHBOURS).fit_resample(table, classes)

    def share(self, index: Tensor, epoch: int) -> tuple[Tensor, Tensor]:
        """The features and labels that stand in for these problem-samples in this epoch.

        Each sample stands for an equal share of the shuffled rows, so an epoch sees them all.
        """
        if self._order is None or self._order[0] != epoch:
            order = torch.randperm(len(self.labels), generator=self.generator("shares", epoch))
            width = math.ceil(len(order) / self.shares)
            self._order = (
                epoch,
                order[torch.arange(self.shares * width) % len(order)].view(-1, width),
            )
        chosen = self._order[1][index.cpu()].flatten()
        if self.table is None:
            features = self.pool.index_select(0, self.rows[chosen].flatten())
        else:
            features = torch.from_numpy(self.table[chosen.numpy()].toarray())
        return features.view(len(chosen), -1, *self.shape), self.labels[chosen, None]
