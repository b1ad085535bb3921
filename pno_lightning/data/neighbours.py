"""Training targets that are averaged over each sample's nearest neighbours (Schutte et al.)."""

from typing import NamedTuple

import torch
from torch import Tensor

from pno_lightning.data.base import ProblemData
from pno_lightning.data.optima import kept_if_slow, solved_in_pieces
from pno_lightning.data.samples import SOLVE_AT_ONCE, Batch, Samples, naming_samples
from pno_lightning.errors import InputError, NotApplicableError
from pno_lightning.oracles import Oracle
from pno_lightning.predictors import Task
from pno_lightning.ranks import ALONE, Ranks

MOST_NUMBERS = 2**28  # of features, which are all held at once


class Targets(NamedTuple):
    """What to train on, with a row for each training sample."""

    true: Tensor
    solution: Tensor

    def put_in(self, batch: Batch, task: Task) -> Batch:
        """The batch with these targets. Labels that are classes, or nodes', stay as they are."""
        true = self.true[batch.index].to(batch.true.dtype).to(batch.true.device)
        solution = self.solution[batch.index].to(batch.solution.dtype).to(batch.solution.device)
        are_values = task.classes is None and batch.labels.shape == true.shape
        return batch._replace(
            true=true, solution=solution, labels=true if are_values else batch.labels
        )


def neighbour_targets(
    data: ProblemData, oracle: Oracle, count: int, share: float, ranks: Ranks = ALONE
) -> Targets:
    """Mix each sample's values with each neighbour's, solve the mixes, and average both.

    Args:
        count: Neighbours for each sample, by the distance between standardised features.
        share: The neighbour's share in a mix.
    """
    samples, task = data.samples("train"), data.task
    if data.samples("train", epoch=1) is not samples:
        raise NotApplicableError("neighbours needs the same training samples in every epoch.")
    if task.predicts_constraint or not task.has_truth:
        raise NotApplicableError("neighbours needs a predicted objective, and its true values.")
    if "mask" in samples.known:
        raise NotApplicableError(
            "neighbours mixes samples item by item, so it can't take a mask, or sizes that vary."
        )
    if count >= len(samples):
        raise InputError(f"neighbours must be fewer than the {len(samples)} training samples.")
    nearest, true = _nearest(samples, count), torch.cat([own for _, own in samples.parts(task)])
    most = max(1, SOLVE_AT_ONCE // true.shape[1])

    def mixes(pairs: Tensor) -> dict[str, Tensor]:
        own = pairs // count
        return task.named(true[own].lerp(true[nearest.flatten()[pairs]], share))

    def solve(pairs: Tensor) -> Tensor:
        with naming_samples(pairs // count, "train"):
            return oracle.optimum(mixes(pairs), samples.known_of(pairs // count))

    def mean_optima(among: slice) -> Tensor:
        pairs = torch.arange(among.start * count, among.stop * count)
        title = None if ranks.own else "Solving the neighbours' mixes"
        optima = kept_if_slow(
            lambda: solved_in_pieces(solve, pairs, most, title),
            oracle,
            len(pairs),
            lambda: (mixes(part) | samples.known_of(part // count) for part in pairs.split(most)),
        )
        return optima.unflatten(0, (-1, count)).mean(dim=1, dtype=torch.float64)

    theirs = torch.nn.functional.embedding_bag(nearest, true, mode="mean")
    return Targets(true.lerp(theirs, share), torch.cat(ranks.share(mean_optima, len(samples))))


def _nearest(samples: Samples, count: int) -> Tensor:
    """`[samples, count]`: the nearest other samples."""
    from sklearn.neighbors import NearestNeighbors

    if len(samples) * samples.features_of(torch.arange(1)).numel() > MOST_NUMBERS:
        raise InputError(f"neighbours takes training features of {MOST_NUMBERS:,} numbers at most.")
    features = samples.features_of(torch.arange(len(samples))).flatten(1).double()
    deviation, mean = torch.std_mean(features, dim=0)
    scaled = (features - mean) / torch.where(deviation > 0, deviation, 1.0)
    search = NearestNeighbors(n_neighbors=count).fit(scaled.numpy())
    return torch.from_numpy(search.kneighbors(return_distance=False))
