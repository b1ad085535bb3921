"""Output heads: from a predictor's outputs to one value for each label."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from pno_lightning.errors import InputError
from pno_lightning.predictors.task import Task

HeadName = Literal["linear", "positive", "exponential", "sigmoid", "gumbel"]
Criterion = Literal["auto", "mse", "binary_cross_entropy", "cross_entropy"]
Estimate = Literal["expected", "likeliest"]


class Head(nn.Module):
    """Maps `[B, labels, outputs]` to `[B, labels]`, and knows the ordinary loss that suits it."""

    outputs = 1

    def __init__(self, task: Task) -> None:
        super().__init__()

    def prediction_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The supervised loss of each label, `[B, labels]`."""
        raise NotImplementedError

    def own_outputs(self, outputs: Tensor, task: Task) -> Tensor:
        """A predictor's outputs as `[B, labels, outputs]`, or an error that says what is wrong."""
        parts, shape = task.parts.values(), list(outputs.shape)
        if len(parts) > 1 and shape[2:] == [self.outputs * len(parts)]:
            own = outputs.chunk(len(parts), dim=2)  # each parameter has outputs of its own
            return torch.cat([o[:, items] for o, items in zip(own, parts, strict=True)], dim=1)
        if task.layout.has_items and shape[2:] != [self.outputs]:
            hint = " If features belong to whole samples, give Arrays features_of='sample'."
            raise InputError(
                f"the predictor returned shape {shape}; expected [B, labels, {self.outputs}]."
                + hint * task.fold_items
            )
        if not task.layout.has_items and shape[1:] != [sum(task.sizes()), self.outputs]:
            raise InputError(
                f"the predictor returned {outputs[0].numel()} numbers a sample; expected "
                f"{sum(task.sizes()) * self.outputs}."
            )
        return outputs


class LinearHead(Head):
    """The output in units of the training labels' deviation from their mean, under squared error.

    A fresh network thus starts near the mean. Far from it, training can take thousands of steps,
    and with all values below zero nothing is chosen and QPTL has no gradient at all.
    """

    statistics: Tensor  # [2, parameters]

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.task = task
        self.register_buffer("statistics", torch.tensor([[0.0], [1.0]]).repeat(1, len(task.parts)))

    def forward(self, outputs: Tensor) -> Tensor:
        mean, deviation = by_label(self.statistics, self.task)
        return mean + deviation * outputs[..., 0]

    def prediction_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return ((self(outputs) - labels) / by_label(self.statistics, self.task)[1]).square()


class PositiveHead(LinearHead):
    """The linear head through a softplus, a quarter of a deviation wide."""

    def forward(self, outputs: Tensor) -> Tensor:
        width = by_label(self.statistics, self.task)[1] / 4
        return width * functional.softplus(super().forward(outputs) / width)


class ExponentialHead(LinearHead):
    """The training labels' mean times the output's exponential, under the Gamma deviance.

    It suits positive values whose noise grows with their size, such as travel times: cheap items,
    which decisions are made of, then count for as much as dear ones.
    """

    def forward(self, outputs: Tensor) -> Tensor:
        return self._size() * self._exponents(outputs).exp()

    def prediction_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        ratios = (labels / self._size()).clamp(min=1e-6).log() - self._exponents(outputs)
        return ratios.exp() - ratios - 1

    def _size(self) -> Tensor:
        mean, deviation = by_label(self.statistics, self.task)
        return torch.maximum(mean, deviation / 100)

    def _exponents(self, outputs: Tensor) -> Tensor:
        return outputs[..., 0].clamp(-30, 30)  # so that no prediction overflows


def by_label(figures: Tensor, task: Task) -> Tensor:
    """From one column a predicted parameter to one a label, or one for all."""
    if len(task.parts) == 1:
        return figures
    widths = torch.tensor([part.stop - part.start for part in task.parts.values()])
    return figures.repeat_interleave(widths.to(figures.device), dim=-1)


class SigmoidHead(Head):
    """A probability, or with `likeliest` the nearer of 0 and 1, under binary cross-entropy."""

    def __init__(self, task: Task, likeliest: bool = False) -> None:
        super().__init__(task)
        self.likeliest = likeliest

    def forward(self, outputs: Tensor) -> Tensor:
        logits = outputs[..., 0]
        if self.likeliest:
            return (logits > 0).to(logits.dtype)
        # In single precision all logits above 17 would tie at 1.
        is_exact = not self.training and logits.device.type in ("cpu", "cuda")
        return logits.double().sigmoid() if is_exact else logits.sigmoid()

    def prediction_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        if ((labels < 0) | (labels > 1)).any():
            raise InputError(
                f"binary cross-entropy needs labels from 0 to 1, but these run from "
                f"{labels.min():g} to {labels.max():g}. Use cross-entropy or squared error."
            )
        logits, targets = outputs[..., 0], labels.to(outputs.dtype)
        return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")


class SoftmaxHead(Head):
    """A classifier's expected value, or with `likeliest` that class, under cross-entropy."""

    classes: Tensor

    def __init__(self, task: Task, likeliest: bool = False) -> None:
        super().__init__(task)
        if task.classes is None:
            raise InputError("a classifier needs labels in classes, but these are real numbers.")
        self.likeliest, self.outputs = likeliest, len(task.classes)
        self.register_buffer("classes", torch.tensor(task.classes).float(), persistent=False)

    def forward(self, outputs: Tensor) -> Tensor:
        if self.likeliest:
            return self.classes[outputs.argmax(dim=-1)]
        return (outputs.softmax(dim=-1) * self.classes).sum(dim=-1)

    def prediction_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        between = (self.classes[1:] + self.classes[:-1]) / 2
        nearest = torch.bucketize(labels.to(between.dtype).contiguous(), between)
        return -outputs.log_softmax(dim=-1).gather(-1, nearest[..., None])[..., 0]


class GumbelHead(SoftmaxHead):
    """In training, a class drawn by straight-through Gumbel-softmax; else the expected value."""

    temperature = 1.0

    def forward(self, outputs: Tensor) -> Tensor:
        if not self.training:
            return super().forward(outputs)
        drawn = functional.gumbel_softmax(outputs, self.temperature, hard=True)
        # Rounded to the class exactly, or float error would break the solver's ties.
        value = (drawn * self.classes).sum(dim=-1)
        return self.classes[drawn.argmax(dim=-1)] + (value - value.detach())


HEADS: dict[str, type[Head]] = {
    "linear": LinearHead,
    "positive": PositiveHead,
    "exponential": ExponentialHead,
    "sigmoid": SigmoidHead,
    "gumbel": GumbelHead,
}


def supervised_head(task: Task, head: HeadName, criterion: Criterion, estimate: Estimate) -> Head:
    """The head whose ordinary loss is `criterion`."""
    if head != "linear":
        raise InputError("two-stage training takes its head from `criterion`, not from `head`.")
    likeliest, auto = estimate == "likeliest", criterion == "auto"
    if criterion == "mse" or (auto and task.classes is None):
        if likeliest:
            raise InputError("estimate 'likeliest' needs a classifier, not squared error.")
        return LinearHead(task)
    if criterion == "binary_cross_entropy" or (auto and task.classes == [0, 1]):
        return SigmoidHead(task, likeliest)
    return SoftmaxHead(task, likeliest)
