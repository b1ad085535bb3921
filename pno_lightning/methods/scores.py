"""From each sample's regret to the figures that are reported."""

import math

import torch
import torch.distributed
from torch import Tensor

from pno_lightning.data import ProblemData
from pno_lightning.losses import score
from pno_lightning.oracles import Oracle
from pno_lightning.predictors import Task

Columns = dict[str, Tensor]  # each with one row a sample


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
    assert samples.solutions is not None
    parts, task = [], data.task
    for index, true in samples.parts(data.task):
        known = samples.known_of(index)
        guess = 1 - torch.rand(true.shape, generator=generator, dtype=torch.float64)
        if task.predicts_constraint:  # where the scale matters
            real = known.get("mask", torch.ones_like(true, dtype=torch.bool))
            for part in task.parts.values():
                seen = true[:, part][real[:, part]]
                guess[:, part] = seen[((1 - guess[:, part]) * len(seen)).long()]
        decisions = oracle.solve(**task.named(guess), **known)
        parts.append(
            score_decisions(task, oracle, decisions, guess, true, samples.solutions[index], known)
        )
    return summarize(join(parts))


def join(parts: list[Columns]) -> Columns:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def gather(parts: list[Columns]) -> Columns:
    """All processes' rows in the order of `index`, each sample once although some were padding."""
    columns = join(parts)
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        everyone = [columns] * torch.distributed.get_world_size()
        torch.distributed.all_gather_object(everyone, columns)
        columns = join(everyone)
    index, order = columns["index"].sort(stable=True)
    first = index.diff(prepend=index[:1] - 1) > 0
    return {name: column[order[first]] for name, column in columns.items()}
