"""From each sample's regret to the figures that are reported."""

import math
from functools import partial

import torch
from torch import Tensor

from pno_lightning.data import ProblemData
from pno_lightning.data.samples import Columns, naming_samples
from pno_lightning.evaluation import score
from pno_lightning.oracles import Oracle
from pno_lightning.predictors import Task
from pno_lightning.ranks import Ranks


def score_decisions(
    task: Task,
    oracle: Oracle,
    decisions: Tensor,
    predicted: Tensor,
    true: Tensor,
    solution: Tensor,
    known: dict[str, Tensor],
) -> Columns:
    columns = score(
        decisions, task.named(predicted), task.named(true), oracle, solution, **known
    )._asdict()
    if not task.predicts_constraint:
        del columns["corrected"]
    return columns


def summarize(columns: Columns) -> dict[str, float]:
    regret, optimum = columns["regret"], columns["optimum"]
    scale = optimum.abs().sum().item()
    relative = regret.sum().item() / scale if scale else math.nan
    return {
        "relative_regret": relative,
        "quality": 1 - relative,
    } | {name: values.nanmean().item() for name, values in columns.items() if name != "index"}


def random_scores(data: ProblemData, split: str, oracle: Oracle) -> dict[str, float]:
    """The scores of deciding on random positive values, or for a constraint, on random labels."""
    samples, generator = data.solved(split), data.generator(f"random {split}")
    solutions, task = samples.solutions, data.task
    assert solutions is not None

    def scored(index: Tensor, guess: Tensor, true: Tensor, part: slice) -> Columns:
        index, guess, known = index[part], guess[part], samples.known_of(index[part])
        with naming_samples(index, split):
            decisions = oracle.solve(**task.named(guess), **known)
            return score_decisions(
                task, oracle, decisions, guess, true[part], solutions[index], known
            )

    parts = []
    for index, true in samples.parts(task):
        guess = 1 - torch.rand(true.shape, generator=generator, dtype=torch.float64)
        if task.predicts_constraint or task.problem.has_known_part:  # where the scale matters
            mask = task.label_mask(samples.known_of(index).get("mask"))
            real = torch.ones_like(true, dtype=torch.bool) if mask is None else mask
            for part in task.parts.values():
                seen = true[:, part][real[:, part]]
                guess[:, part] = seen[((1 - guess[:, part]) * len(seen)).long()]
        parts += Ranks.of(data.trainer).share(partial(scored, index, guess, true), len(index))
    return summarize(join(parts))


def join(parts: list[Columns]) -> Columns:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def gather(parts: list[Columns], ranks: Ranks) -> Columns:
    """All processes' rows in the order of `index`, without the padding, whose index is -1."""
    columns = join(ranks.gather(join(parts)))
    index, order = columns["index"].sort()
    return {name: column[order[index >= 0]] for name, column in columns.items()}
