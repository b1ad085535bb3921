"""Methods that train a network by gradient descent on one loss."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np
import torch
from lightning.pytorch.utilities import rank_zero_warn
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from pno_lightning import checkpoint as checkpoints
from pno_lightning.data import Batch, ProblemData
from pno_lightning.data.batches import widest_float
from pno_lightning.data.neighbours import Targets, neighbour_targets
from pno_lightning.data.samples import naming_samples
from pno_lightning.errors import (
    InputError,
    NotApplicableError,
    require_choice,
    require_not_negative,
    require_positive,
)
from pno_lightning.evaluation.classification import area_under_curve
from pno_lightning.losses.named import Context
from pno_lightning.methods.base import Method
from pno_lightning.oracles.inputs import as_batch
from pno_lightning.predictors import MLP, Predictor, Recipe, Task, Wrapped
from pno_lightning.predictors.base import own_predictor
from pno_lightning.predictors.heads import (
    HEADS,
    GumbelHead,
    Head,
    HeadName,
    LinearHead,
    SigmoidHead,
)
from pno_lightning.predictors.normalization import SharedBatchNorm
from pno_lightning.predictors.probes import probe, refuse_other_network
from pno_lightning.runtime import optimizers
from pno_lightning.runtime.scores import Columns, badness
from pno_lightning.spec import describe


class GradientMethod(Method):
    """A network that is trained by gradient descent. Subclass it, and define `loss`, to add one.

    Args:
        predictor: The network: one of ours, or from Python any `nn.Module`. By default it has one
            hidden layer of 200 units. One that another method has trained is copied.
        learning_rate: The step size.
        final_learning_rate: If given, the rate moves geometrically to this by the last epoch.
        weight_decay: The optimiser's decay; 0 makes AdamW plain Adam.
        head: What turns the network's output into a value.
        tau: The Gumbel head's temperature.
        final_tau: If given, the temperature moves geometrically to this by the last epoch.
        pretrain_epochs: The first epochs train on the head's ordinary supervised loss.
        optimizer: A torch optimiser's class, or a function that makes one; by default AdamW.
        scheduler: Likewise for the learning rate. `ReduceLROnPlateau` follows validation regret.
        scheduler_interval: Whether the scheduler moves each `epoch` or each `step`; by default
            each epoch, except for `OneCycleLR` and `CyclicLR`.
        neighbours: If above 0, mix each training sample's values with those of this many nearest
            ones, and train on the mixes' mean values and mean optimum. It helps with noisy values.
        neighbour_share: The neighbour's share in each mix.

    Example:
        >>> class Absolute(GradientMethod):
        ...     def loss(self, predicted, batch):
        ...         return (predicted - batch.true).abs().mean(dim=1)
        >>> method = Absolute(learning_rate=0.01, optimizer=torch.optim.RMSprop)
    """

    head: Head
    needs_truth = True  # else observed decisions are enough
    uses_gamma = False  # whether it has `gamma_unit`
    gamma_unit: float | None
    deviation = 1.0  # of the true training values, as a unit for noise and margins
    _usual_gamma_unit = 1.0
    _gamma_shares: np.ndarray | None = None
    _targets: Targets | None = None
    may_refuse = False  # whether the loss suits only some models, and so is tried before training

    def __init__(
        self,
        predictor: MLP | Predictor | None = None,  # MLP first: `--model.predictor.hidden` means it
        learning_rate: float = 1e-3,
        final_learning_rate: float | None = None,
        weight_decay: float = 0.0,
        head: HeadName = "linear",
        tau: float = 1.0,
        final_tau: float | None = None,
        pretrain_epochs: int = 0,
        optimizer: Callable[[Iterable], Optimizer] | Recipe | None = None,
        scheduler: Callable[[Optimizer], LRScheduler] | Recipe | None = None,
        scheduler_interval: Literal["epoch", "step"] | None = None,
        neighbours: int = 0,
        neighbour_share: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_positive(learning_rate=learning_rate, final_learning_rate=final_learning_rate)
        require_positive(tau=tau, final_tau=final_tau)
        require_not_negative(weight_decay=weight_decay, pretrain_epochs=pretrain_epochs)
        require_choice("head", head, HEADS)
        require_choice("scheduler_interval", scheduler_interval or "step", ["epoch", "step"])
        if scheduler is not None and final_learning_rate is not None:
            raise InputError("scheduler and final_learning_rate both move the rate: give one.")
        require_not_negative(neighbours=neighbours)
        if not 0 <= neighbour_share <= 1:
            raise InputError(f"neighbour_share must be from 0 to 1, not {neighbour_share}.")
        self.neighbours, self.neighbour_share = neighbours, neighbour_share
        self.head_name, self.tau, self.final_tau = head, tau, final_tau
        self.pretrain_epochs, self.final_learning_rate = pretrain_epochs, final_learning_rate
        self.predictor = own_predictor(MLP() if predictor is None else predictor)
        if predictor is None:  # stored like any other default
            self._remember(predictor=self.predictor)
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self._optimizer = None if optimizer is None else Recipe.of(optimizer, Optimizer)
        if self._optimizer is not None:
            self._optimizer, own = optimizers.with_one_source(self._optimizer, self._rates())
            self.learning_rate, self.weight_decay = own["lr"], own["weight_decay"]
            self._remember(learning_rate=self.learning_rate, weight_decay=self.weight_decay)
        self._scheduler = None if scheduler is None else Recipe.of(scheduler, LRScheduler)
        self.scheduler_interval = scheduler_interval
        self._remember(optimizer=self._optimizer, scheduler=self._scheduler)
        self._losses: list[Tensor] = []

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        """One value a problem-sample, `[B]`, for the predicted parameter `[B, n]`."""
        raise NotImplementedError(f"{type(self).__name__} must define loss(predicted, batch).")

    def context(self, batch: Batch) -> Context:
        """What the named losses take besides the prediction."""
        units = self.deviation, self._usual_gamma_unit, self._gamma_shares
        return Context(batch.true, batch.solution, batch.known, self.oracle, *units)

    def make_head(self, task: Task) -> Head:
        return HEADS[self.head_name](task)

    def take_task(self, task: Task) -> None:
        if self.needs_truth and not task.has_truth:
            raise NotApplicableError(
                f"{type(self).__name__} needs true values, but the data has only observed "
                "decisions. Use FenchelYoung."
            )
        super().take_task(task)
        self.task.has_truth = task.has_truth

    def build(self, task: Task) -> None:
        if self.predictor.is_built and not self.predictor.is_trained:  # by another method, since
            self.predictor = self.predictor.with_arguments()
        self.head = self.make_head(task)
        self.predictor.prepare(task, self.head.outputs)

    def fit_statistics(self, data: ProblemData) -> None:
        if isinstance(self.predictor, Wrapped):  # it may be trained already: leave its scales alone
            return
        if not self.predictor.is_trained:
            self.predictor.fit_statistics(data.samples("train").item_features(self.task))
        if isinstance(self.head, LinearHead):
            self.head.statistics.copy_(data.samples("train").label_statistics(self.task))

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.task.combine(self.head(self.outputs(features, mask)))

    def outputs(self, features: Tensor, mask: Tensor | None) -> Tensor:
        """The predictor's outputs, in single precision at least."""
        features = self.task.checked(features)
        if features.dtype == torch.float64:
            features = features.to(widest_float(self.device))
        mask = None if mask is None else torch.as_tensor(mask).bool().to(self.device)
        outputs = self.head.own_outputs(self.predictor(features.to(self.device), mask), self.task)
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
        if not self.task.has_truth:
            decided = self.decided(batch, split)
            observed = batch.solution.cpu()[batch.weight.cpu() > 0]
            error = (decided["decision"] - observed).abs().mean(dim=1)
            return {"decision_error": error, "index": decided["index"]}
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
        if self._targets is not None:
            batch = self._targets.put_in(batch, self.task)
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
        if last is None or self.attached_trainer is None:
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
        if not self.task.has_truth and self.pretrain_epochs:
            raise NotApplicableError("pretrain_epochs needs true values, but the data has none.")
        samples = self.data.samples("train")
        self.deviation = samples.value_deviation(self.task)
        self._targets = None
        if self.neighbours:
            mixing = self.neighbours, self.neighbour_share
            self._targets = neighbour_targets(self.data, self.oracle, *mixing, self.ranks)
        if self.may_refuse:
            first = samples.batch(self.task, torch.arange(1), torch.ones(1))
            self.loss(first.true, first._replace(solution=None))  # type: ignore[arg-type]
        if self.uses_gamma:  # γ is weighed against the head's outputs
            size = 1.0 if isinstance(self.head, SigmoidHead) else self.deviation
            solved = self.data.solved("train")
            self._usual_gamma_unit = size / solved.decision_size()
            self._gamma_shares = solved.gamma_shares()
        if type(self.predictor).start_training is not Predictor.start_training:
            pool, items = samples.pooled()
            indices = (index for index, _ in samples.parts(self.task))
            self.predictor.start_training(pool, ((items[i], samples.labels_of(i)) for i in indices))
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
        optimizers.restart_after_pretraining(optimizer, self.current_epoch < self.pretrain_epochs)
        wanted = self._rates() | {"lr": self.annealed(self.learning_rate, self.final_learning_rate)}
        if self._optimizer is not None:
            wanted |= self._optimizer.settings
        optimizers.follow(optimizer, self._schedulers(), wanted)

    def on_validation_epoch_start(self) -> None:
        super().on_validation_epoch_start()
        # Every process has the same weights, so all raise. Scoring would blame the data.
        if self._losses and any(weights.isnan().any() for weights in self.parameters()):
            raise InputError(
                f"the weights became NaN in epoch {self.current_epoch}: "
                f"{type(self).__name__}.loss or its gradient is not finite. If training "
                "diverged, lower the learning rate."
            )

    def on_validation_epoch_end(self) -> None:
        super().on_validation_epoch_end()
        # Lightning would do this after the epoch's checkpoint, and so lose a step on resuming.
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            for scheduler in self._schedulers():
                if isinstance(scheduler, ReduceLROnPlateau) and self._scheduler is not None:
                    scheduler.step(badness(self.scores["val"])[1])

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if not isinstance(scheduler, ReduceLROnPlateau) or self._scheduler is None:
            super().lr_scheduler_step(scheduler, metric)

    def _schedulers(self) -> list[Any]:
        return [config.scheduler for config in self.trainer.lr_scheduler_configs]

    def _rates(self) -> dict[str, float]:
        return {"lr": self.learning_rate, "weight_decay": self.weight_decay}

    def on_train_epoch_end(self) -> None:
        super().on_train_epoch_end()
        losses, self._losses = self._losses, []
        if losses:
            mean = self.trainer.strategy.reduce(torch.stack(losses).mean())
            self.log_figure("train/loss", float(mean), prog_bar=True)

    def optimizer_zero_grad(self, epoch: int, batch_idx: int, optimizer: Optimizer) -> None:
        if self._optimizer is not None:
            super().optimizer_zero_grad(epoch, batch_idx, optimizer)
            return
        for group in optimizer.param_groups:  # as our AdamW would, less torch's slow wrappers
            for parameter in group["params"]:
                parameter.grad = None

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        optimizers.fit_to_gradients(optimizer)

    def configure_optimizers(self) -> Any:
        if self._optimizer is None:
            optimizer = optimizers.adam(self.parameters(), self._rates(), self.trainer)
        else:
            optimizer = optimizers.made_by(self._optimizer, self.parameters(), self._rates())
            applied = optimizer.param_groups[0]["applied"]
            if self._rates() == optimizers.DEFAULTS:  # a function's own rates are then recorded
                self.learning_rate, self.weight_decay = applied["lr"], applied["weight_decay"]
        if self._scheduler is None:
            return optimizer
        can_validate = "val" in self.data.splits
        schedule = optimizers.schedule(
            self._scheduler(optimizer), self.scheduler_interval, can_validate
        )
        return [optimizer], [schedule]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[checkpoints.KEY]["gamma_unit"] = self.gamma_unit if self.uses_gamma else None
        checkpoint[checkpoints.KEY]["probe"] = probe(self.predictor, checkpoint["state_dict"])

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        stored_probe = checkpoint[checkpoints.KEY].get("probe")
        refuse_other_network(self.predictor, checkpoint["state_dict"], stored_probe)
        if self.uses_gamma and self.gamma_unit is None:  # a run keeps the unit that it began with
            self.gamma_unit = checkpoint[checkpoints.KEY].get("gamma_unit")
        if self.attached_trainer is not None and self.trainer.state.fn == "fit":
            stored = checkpoint[checkpoints.KEY]["model"]["init_args"]
            optimizers.refuse_other_recipes(stored, describe(self)["init_args"])


def _mean(values: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        return values.mean(dim=1)
    return (values * mask).sum(dim=1) / mask.sum(dim=1).clamp(min=1)
