"""Methods that train a network by gradient descent on one loss."""

import math
from typing import Any, Literal

import torch
from lightning.pytorch.utilities import rank_zero_warn
from torch import Tensor, nn

from pno_lightning.data import Batch, ProblemData
from pno_lightning.data.samples import naming_samples
from pno_lightning.errors import InputError, require_choice, require_not_negative, require_positive
from pno_lightning.evaluation.classification import area_under_curve
from pno_lightning.methods.base import Method
from pno_lightning.oracles.inputs import as_batch
from pno_lightning.predictors import (
    MLP,
    GumbelHead,
    Head,
    LinearHead,
    Predictor,
    SigmoidHead,
    Task,
    Wrapped,
)
from pno_lightning.predictors.heads import PositiveHead
from pno_lightning.predictors.normalization import SharedBatchNorm
from pno_lightning.runtime.scores import Columns

RELATIVE_EPSILON = 1e-2

HEADS: dict[str, type[Head]] = {
    "linear": LinearHead,
    "positive": PositiveHead,
    "sigmoid": SigmoidHead,
    "gumbel": GumbelHead,
}


class GradientMethod(Method):
    """A predictor trained with AdamW. A subclass defines `loss`.

    Args:
        predictor: The network; by default one hidden layer of 200 units.
        learning_rate: The step size.
        final_learning_rate: If given, the rate moves geometrically to this by the last epoch.
        weight_decay: AdamW's decay; 0 gives plain Adam.
        head: What turns the network's output into a value.
        tau: The Gumbel head's temperature.
        final_tau: If given, the temperature moves geometrically to this by the last epoch.
        pretrain_epochs: The first epochs train on the head's ordinary supervised loss.
    """

    head: Head
    spread = 1.0  # the true training values' deviation, as a unit for noise and margins

    def __init__(
        self,
        predictor: MLP | Predictor | None = None,  # MLP first: `--model.predictor.hidden` means it
        learning_rate: float = 1e-3,
        final_learning_rate: float | None = None,
        weight_decay: float = 0.0,
        head: Literal["linear", "positive", "sigmoid", "gumbel"] = "linear",
        tau: float = 1.0,
        final_tau: float | None = None,
        pretrain_epochs: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_positive(learning_rate=learning_rate, final_learning_rate=final_learning_rate)
        require_positive(tau=tau, final_tau=final_tau)
        require_not_negative(weight_decay=weight_decay, pretrain_epochs=pretrain_epochs)
        require_choice("head", head, HEADS)
        self.head_name, self.tau, self.final_tau = head, tau, final_tau
        self.pretrain_epochs = pretrain_epochs
        network: Any = MLP() if predictor is None else predictor
        if not isinstance(network, nn.Module):
            raise InputError(f"predictor must be a Predictor, such as MLP(), not {predictor!r}.")
        self.predictor = network if isinstance(network, Predictor) else Wrapped(network)
        if predictor is None:  # stored like any other default
            self.remember(predictor=network)
        self.learning_rate, self.final_learning_rate = learning_rate, final_learning_rate
        self.weight_decay = weight_decay
        self._losses: list[Tensor] = []

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        """One value a problem-sample, `[B]`, for the predicted parameter `[B, n]`."""
        raise NotImplementedError(f"{type(self).__name__} must define loss(predicted, batch).")

    def make_head(self, task: Task) -> Head:
        return HEADS[self.head_name](task)

    def build(self, task: Task) -> None:
        self.head = self.make_head(task)
        self.predictor.prepare(task, self.head.outputs * len(task.parts))

    def fit_statistics(self, data: ProblemData) -> None:
        if isinstance(self.predictor, Wrapped):  # it may be trained already: leave its scales alone
            return
        self.predictor.fit_statistics(data.samples("train").item_features(self.task))
        if isinstance(self.head, LinearHead):
            self.head.statistics.copy_(data.samples("train").label_statistics(self.task))

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.task.combine(self.head(self.outputs(features, mask)))

    def outputs(self, features: Tensor, mask: Tensor | None) -> Tensor:
        """The predictor's outputs, in single precision at least."""
        self.check_features(features)
        outputs, parts = self.predictor(features, mask), self.task.parts.values()
        if outputs.dim() != 3 or outputs.shape[2] != self.head.outputs * len(parts):
            raise InputError(
                f"the predictor returned shape {list(outputs.shape)}; "
                f"expected [B, labels, {self.head.outputs * len(parts)}]."
            )
        if len(parts) > 1:  # each parameter has outputs of its own
            own = outputs.chunk(len(parts), dim=2)
            outputs = torch.cat([o[:, items] for o, items in zip(own, parts, strict=True)], dim=1)
        return outputs if outputs.dtype == torch.float64 else outputs.float()

    def prediction_loss(self, batch: Batch) -> Tensor:
        """The head's supervised loss, as a mean over each sample's real labels."""
        mask = batch.known.get("mask")
        outputs = self.outputs(batch.features, mask)
        if outputs.shape[:2] != batch.labels.shape:
            raise InputError(
                f"the predictor gave {outputs.shape[1]} values a sample, "
                f"but the labels have shape {list(batch.labels.shape)}."
            )
        losses = as_batch("the loss", self.head.prediction_loss(outputs, batch.labels), None)
        return _mean(losses, self.task.label_mask(mask))

    def score_batch(self, batch: Batch, split: str) -> Columns:
        columns = super().score_batch(batch, split)
        if self.task.classes == [0, 1]:
            outputs = self.outputs(batch.features, batch.known.get("mask"))
            mask = self.task.label_mask(batch.known.get("mask"))
            # A single output is read as a logit, whatever the head makes of it.
            logits = outputs[..., 0] if self.head.outputs == 1 else outputs.diff()[..., 0]
            losses = SigmoidHead(self.task).prediction_loss(logits[..., None], batch.labels)
            columns["cross_entropy"] = _mean(losses, mask).cpu().double()
            columns["auc"] = area_under_curve(logits, batch.labels, mask)
        return columns

    def training_loss(self, batch: Batch) -> Tensor:
        predicted = self(batch.features, batch.known.get("mask"))
        with self.full_precision():
            return self.loss(predicted, batch)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        ranks = self.ranks
        for layer in self.modules() if ranks.count > 1 else ():
            if isinstance(layer, SharedBatchNorm):
                layer.share = float(batch.weight[0] > 0)
        with ranks.failing_together(), naming_samples(batch.index, "train"):
            pretraining = self.current_epoch < self.pretrain_epochs
            losses = self.prediction_loss(batch) if pretraining else self.training_loss(batch)
            if losses.shape != batch.weight.shape:
                raise InputError(
                    f"{type(self).__name__}.loss returned shape {list(losses.shape)}, "
                    f"but must give one value a problem-sample: [{len(batch.weight)}]."
                )
        loss = (losses * batch.weight).sum()
        self._losses.append(loss.detach())  # a self.log here would cost as much as a small step
        return loss

    def annealed(self, first: float, last: float | None) -> float:
        """This epoch's value on a geometric path from `first` to `last`, after any pre-training."""
        if last is None or self._trainer is None:
            return first
        epochs = self.trainer.max_epochs
        if epochs is None or epochs < 0:
            raise InputError("a schedule with a final value needs trainer.max_epochs.")
        done, total = (count - self.pretrain_epochs for count in (self.current_epoch, epochs - 1))
        return first * (last / first) ** min(max(done, 0) / max(total, 1), 1)

    def on_fit_start(self) -> None:
        for layer in self.modules():
            if isinstance(layer, SharedBatchNorm):
                layer.share = None
        samples = self.data.samples("train")
        index, true = next(samples.parts(self.task))
        mask = samples.known_of(index).get("mask")
        real = true if mask is None else true[mask.repeat(1, len(self.task.predicted))]
        self.spread = real.std(correction=0).item() or 1.0
        pool, items = samples.pooled()
        parts = ((items[index], samples.labels_of(index)) for index, _ in samples.parts(self.task))
        self.predictor.start_training(pool, parts)
        epochs = self.trainer.max_epochs
        if self.pretrain_epochs and epochs is not None and 0 <= epochs <= self.pretrain_epochs:
            rank_zero_warn(
                f"All {epochs} epochs are pre-training, so {type(self).__name__}'s own loss is "
                "never used: trainer.max_epochs counts pretrain_epochs too."
            )

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        """Follow the schedules. Lightning may skip the start of an epoch that it resumes in."""
        if isinstance(self.head, GumbelHead):
            self.head.temperature = self.annealed(self.tau, self.final_tau)
        optimizer = self.trainer.optimizers[0]
        pretraining, group = self.current_epoch < self.pretrain_epochs, optimizer.param_groups[0]
        if group.setdefault("pretraining", pretraining) != pretraining:
            optimizer.state.clear()  # Adam's moments are on the other loss's scale
            group["pretraining"] = pretraining
            if "eps_is_set" in group:
                group["eps_is_set"] = False
        if self.final_learning_rate is not None:
            for group in optimizer.param_groups:
                group["lr"] = self.annealed(self.learning_rate, self.final_learning_rate)

    def on_train_epoch_end(self) -> None:
        super().on_train_epoch_end()
        losses, self._losses = self._losses, []
        if losses:
            mean = self.trainer.strategy.reduce(torch.stack(losses).mean())
            self.log_figure("train/loss", float(mean), prog_bar=True)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        """Set Adam's ε by the first gradient.

        Decision losses have many gradients that cancel exactly. With a fixed ε, Adam would blow
        their rounding up to whole steps, which differ with the number of processes.
        """
        group = optimizer.param_groups[0]
        if group.get("eps_is_set") is False and "eps" in group:
            gradients = [p.grad.flatten() for p in group["params"] if p.grad is not None]
            if 0 < (size := torch.cat(gradients).double().square().mean().sqrt().item()) < math.inf:
                group.update(eps=max(RELATIVE_EPSILON * size, 1e-30), eps_is_set=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # The fused step is several times faster, but Lightning can't clip around it under AMP.
        fused = not self.trainer.gradient_clip_val or "mixed" not in self.trainer.precision
        group = {"params": self.parameters(), "eps_is_set": False}
        return torch.optim.AdamW(
            [group], self.learning_rate, weight_decay=self.weight_decay, fused=fused
        )


def _mean(values: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        return values.mean(dim=1)
    return (values * mask).sum(dim=1) / mask.sum(dim=1).clamp(min=1)
