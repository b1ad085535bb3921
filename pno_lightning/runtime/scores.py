"""From each sample's regret to the figures that are reported."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from pno_lightning.data import ProblemData
from pno_lightning.data.base import Batches
from pno_lightning.data.baselines import column_forecast, mean_forecast
from pno_lightning.data.batches import on_device
from pno_lightning.data.samples import Batch, Columns, naming_samples
from pno_lightning.errors import InputError, SampleError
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
        decisions, task.named(predicted), task.named(true), oracle, solution, known
    )._asdict()
    if not task.predicts_constraint:
        del columns["corrected"]
    else:
        columns["unrepairable"] = columns["regret"].isinf().double()
    return columns


def summarize(columns: Columns) -> dict[str, float]:
    means = {name: values.nanmean().item() for name, values in columns.items() if name != "index"}
    if "regret" not in columns:  # observed decisions, with no true values
        return means
    scale = columns["optimum"].abs().sum().item()
    relative = columns["regret"].sum().item() / scale if scale else math.nan
    if means.get("unrepairable"):  # their regret is infinite, and so is the mean
        means["repaired_regret"] = columns["regret"][columns["regret"].isfinite()].mean().item()
    return {"relative_regret": relative, "quality": 1 - relative} | means


def criterion(task: Task) -> str:
    """The score that the best epoch has least of."""
    return "regret" if task.has_truth else "decision_error"


def badness(scores: dict[str, float]) -> tuple[float, float]:
    """What epochs are ranked by: the share of plans beyond repair, then the others' regret."""
    name = next(name for name in ("repaired_regret", "regret", "decision_error") if name in scores)
    return scores.get("unrepairable", 0.0), math.inf if math.isnan(scores[name]) else scores[name]


def refuse_nothing_to_decide(data: ProblemData, scored: Columns) -> None:
    """An optimum of 0 throughout is sound if it takes the right decision, as a newsvendor's."""
    if "optimum" not in scored or scored["optimum"].any() or "train" not in data.splits:
        return
    samples = data.solved("train")
    optima: Any = samples.solutions
    if (optima == optima[0]).all() or not any(t.any() for _, t in samples.parts(data.task)):
        raise InputError(
            "every optimum is 0, and one decision is best for all the training samples, so there "
            "is nothing to decide. Check whether the model should maximise or minimise, its "
            "limits, and the signs of the values."
        )


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Without gradient or dropout, and leaving each layer in the mode that it had."""
    modes = [(layer, layer.training) for layer in module.modules()]
    try:
        with torch.no_grad():
            module.eval()
            yield
    finally:
        for layer, mode in modes:
            vars(layer)["training"] = mode  # past a module's slow __setattr__


def pass_over(
    method: Any, batches: Batches, step: Callable[[Batch, str], Columns], limit: int | None = None
) -> Columns:
    """The rows that `step` gives for a split, outside the Trainer's loops."""
    parts = []
    try:
        with evaluating(method), method.full_precision():
            for batch in islice(batches, limit):
                with batches.ranks.failing_together():
                    parts.append(step(on_device(batch, method.device), batches.split))
    except SampleError as error:
        batches.data.on_exception(error)
        raise
    return gather(parts, batches.ranks)


def score_split(method: Any, data: ProblemData, split: str, limit: int | None = None) -> Columns:
    """Each sample's figures, of at most `limit` batches."""
    scored = pass_over(
        method, Batches(data, split, data.eval_batch_size), method.score_batch, limit
    )
    refuse_nothing_to_decide(data, scored)
    return scored


def _scores_of_guesses(
    data: ProblemData, split: str, oracle: Oracle, guessed: Callable[[Tensor, Tensor], Tensor]
) -> dict[str, float]:
    """`guessed` gives the predictions for some samples, from their indices and true values."""
    samples, task = data.solved(split), data.task
    solutions = samples.solutions
    assert solutions is not None

    def scored(index: Tensor, guess: Tensor, true: Tensor, part: slice) -> Columns:
        index, guess, known = index[part], guess[part], samples.known_of(index[part])
        with naming_samples(index, split):
            decisions = oracle.decide(task.named(guess), known)
            return score_decisions(
                task, oracle, decisions, guess, true[part], solutions[index], known
            )

    parts = []
    for index, true in samples.parts(task):
        job = partial(scored, index, guessed(index, true), true)
        parts += Ranks.of(data.trainer).share(job, len(index))
    return summarize(join(parts))


def random_scores(data: ProblemData, split: str, oracle: Oracle) -> dict[str, float]:
    """The scores of deciding on random positive values, or for a constraint, on random labels."""
    samples, generator, task = data.samples(split), data.generator(f"random {split}"), data.task
    scale_matters = task.predicts_constraint or not task.problem.objective_function.is_plain

    def guessed(index: Tensor, true: Tensor) -> Tensor:
        guess = 1 - torch.rand(true.shape, generator=generator, dtype=torch.float64)
        if scale_matters:
            mask = task.label_mask(samples.known_of(index).get("mask"))
            real = torch.ones_like(true, dtype=torch.bool) if mask is None else mask
            for part in task.parts.values():
                seen = true[:, part][real[:, part]]
                guess[:, part] = seen[((1 - guess[:, part]) * len(seen)).long()]
        return guess

    return _scores_of_guesses(data, split, oracle, guessed)


def baseline_scores(
    data: ProblemData, split: str, oracle: Oracle, mean: list[float] | None
) -> tuple[str, dict[str, float]]:
    """The name and scores of the data's own forecast, or else of the training `mean`, if known."""
    samples, places = data.samples(split), list(map(data.feature_place, data.forecast))

    def guessed(index: Tensor, true: Tensor) -> Tensor:
        if places:
            return column_forecast(data.task, samples.features_of(index), places)
        return mean_forecast(torch.tensor(mean, dtype=torch.float64), *true.shape)

    name = ", ".join(data.forecast) or "training mean"
    return name, _scores_of_guesses(data, split, oracle, guessed) if places or mean else {}


def join(parts: list[Columns]) -> Columns:
    if len(parts) == 1:
        return parts[0]
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def gather(parts: list[Columns], ranks: Ranks) -> Columns:
    """All processes' rows in the order of `index`, without the padding, whose index is -1."""
    columns = join(ranks.gather(join(parts)))
    if len(columns["index"]) == 1 and columns["index"].item() >= 0:  # one decision, as in serving
        return columns
    index, order = columns["index"].sort()
    return {name: column[order[index >= 0]] for name, column in columns.items()}
