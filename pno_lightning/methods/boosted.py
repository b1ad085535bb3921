"""Gradient-boosted trees that are trained on decisions."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, get_args

import numpy as np
import torch
from torch import Tensor

from pno_lightning import losses
from pno_lightning.data.samples import SOLVE_AT_ONCE, Samples, naming_samples
from pno_lightning.errors import (
    renumbering,
    require_choice,
    require_not_negative,
    require_positive,
)
from pno_lightning.evaluation.expected_regret import expected_regret
from pno_lightning.evaluation.trials import Trials
from pno_lightning.losses.named import Context, Loss, LossName, loss_named
from pno_lightning.methods.direct import DirectMethod
from pno_lightning.predictors import boosting
from pno_lightning.predictors.boosting import GrowingTrees, StoredTrees

SCORE_FUNCTION: dict[str, Any] = {"noise": 0.3, "pairs": 16}
WIDENING = 4  # rounds, after each so many of which one more shares a gradient
STILL_LEARNING = 0.9  # a squared error that falls to this share of itself renews the patience
STEP_VALUES = SOLVE_AT_ONCE // 8  # a loss may solve for many noisy copies of them


class Boosted(DirectMethod):
    """Grows LightGBM's trees along the gradient of a decision loss, or of squared error.

    This is gradient boosting (Friedman, "Greedy Function Approximation", 2001) with the library's
    losses as its objective. Choose it for tables, where trees often beat a network. It keeps the
    number of rounds with the least validation regret, and takes a single epoch. Tune
    `learning_rate`, and `num_leaves` or `min_data_in_leaf` among the `options`. With little
    data, try `{"extra_trees": True, "num_leaves": 7}`.

    Args:
        loss: `mse` for squared error, or a decision loss, by name or as its function, such as
            `pno.qptl`. `mse` and `score_function` can predict constraints too.
        loss_options: That method's own settings, such as `sigma` for `fenchel_young`.
        rounds: The most rounds, each of which adds a tree.
        learning_rate: How far a round moves the predictions, in deviations of the true values.
        patience: Stop after this many rounds without a better validation regret. Decisions may not
            change until forecasts cross a threshold, so a tie goes to the lower squared error, and
            the count starts again whenever that error has fallen by a tenth.
        pretrain_rounds: The first rounds train on squared error.
        options: LightGBM's parameters. Those that have a unit, such as `lambda_l1`, are in
            deviations of the true values.
        solve_every: The most rounds that share one gradient of a decision loss, and one look at
            the validation regret. Solving costs more than growing a tree, and late rounds change
            few decisions, so the gap widens from 1 to this.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(Boosted("spo_plus", rounds=5, options={"num_leaves": 4}), data)
    """

    steps_per_epoch = 1
    takes_shared_features = True

    def __init__(
        self,
        loss: LossName = "spo_plus",
        loss_options: dict[str, Any] | None = None,
        rounds: int = 300,
        learning_rate: float = 0.05,
        patience: int = 30,
        pretrain_rounds: int = 0,
        options: dict[str, Any] | None = None,
        solve_every: int = 12,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_positive(rounds=rounds, learning_rate=learning_rate, patience=patience)
        require_positive(solve_every=solve_every)
        require_not_negative(pretrain_rounds=pretrain_rounds)
        if options:
            boosting.refuse_unknown(options)
        if getattr(losses, getattr(loss, "__name__", ""), None) is loss:
            loss = loss.__name__
            self._remember(loss=loss)
        require_choice("loss", loss, get_args(LossName))
        self.loss, self.loss_options, self.options = loss, loss_options, options
        self.rounds, self.learning_rate, self.patience = rounds, learning_rate, patience
        self.pretrain_rounds, self.solve_every = pretrain_rounds, solve_every
        self.kept_rounds = 0  # by the latest fit
        self._trees: dict[str, StoredTrees] = {}
        self._decision_loss()

    @property
    def predicts_constraints(self) -> bool:  # type: ignore[override]
        return self.loss in ("mse", "score_function")

    def _decision_loss(self) -> Loss | None:
        settings = self.loss_options or {}
        if not self.predicts_constraints:
            return loss_named(self.loss, settings)
        for name in settings:
            require_choice(
                f"setting of {self.loss}", name, SCORE_FUNCTION if self.loss != "mse" else []
            )
        return None if self.loss == "mse" else partial(self._regret, **SCORE_FUNCTION | settings)

    def _regret(self, predicted: Tensor, context: Context, noise: float, pairs: int) -> Tensor:
        require_positive(noise=noise)
        deviation = noise * torch.from_numpy(self._scales["deviation"])
        return expected_regret(predicted, context, self.task.parts, deviation, pairs)

    def fit_step(self, step: int) -> None:
        if not (self.current_epoch and self.fitted):  # a resumed run is complete already
            seed = self.ranks.gather(int(torch.randint(2**31, ())))[0]
            with torch.random.fork_rng([]), self.full_precision():
                torch.default_generator.manual_seed(seed)  # every process grows the same trees
                self.fitted = self._boost(seed)
        self.trainer.should_stop = True

    def _boost(self, seed: int) -> dict[str, np.ndarray]:
        labels, real = self.training_labels(self.data)
        self._scales = self._scales_of(labels, real)
        held_out = self.data.samples("val") if "val" in self.data.splits else None
        trees = self._plant(real, held_out, seed)
        loss, context, size = self._decision_loss(), self._context(), 0.0
        trials = self._trials(held_out) if held_out else None
        best, kept = (-math.inf, 0.0, 0.0), dict.fromkeys(trees, 0)
        done, idle, error_to_beat = 0, 0, math.inf
        while done < self.rounds:
            steps = 1
            predicted = self._values({name: each.scores() for name, each in trees.items()}, real)
            if loss is None or done < self.pretrain_rounds:
                gradient = (predicted - labels) / self._scales["deviation"]
            else:  # on the scale of the first one, which frees the rate from any unit
                gradient = self._gradient(loss, predicted, context) * self._scales["deviation"]
                size = size or math.sqrt(np.square(gradient[real]).mean())
                gradient /= size or 1.0
                widened = 1 + (done - self.pretrain_rounds) // WIDENING
                steps = min(widened, self.solve_every, self.rounds - done)
            for name, part in self.task.parts.items():
                trees[name].grow(self._of_rows(gradient[:, part], real[:, part]), steps)
            done += steps
            worth = (0.0, done, 0.0) if trials is None else self._validation_worth(trees, trials)
            idle, error = idle + steps, -worth[2]
            if worth > best or error < error_to_beat or done <= self.pretrain_rounds:
                idle, error_to_beat = 0, min(error_to_beat, STILL_LEARNING * error)
            if worth > best:
                best, kept = worth, {name: each.rounds for name, each in trees.items()}
            if idle >= self.patience:
                break
        self.kept_rounds = max(kept.values())
        return self._scales | {f"{name}.trees": trees[name].stored(kept[name]) for name in trees}

    def _scales_of(self, labels: np.ndarray, real: np.ndarray) -> dict[str, np.ndarray]:
        """Where the predictions start, and their unit: for each label, or one for all."""
        statistics = self.data.samples("train").label_statistics(self.task).double().numpy()
        if len(self.task.parts) > 1:
            statistics = statistics.repeat(self.task.sizes(), axis=1)
        mean, deviation = statistics
        if not self.task.layout.has_items:
            mean = mean + ((labels - mean) * real).sum(axis=0) / real.sum(axis=0).clip(min=1)
        return {"mean": mean, "deviation": deviation}

    def _plant(
        self, real: np.ndarray, held_out: Samples | None, seed: int
    ) -> dict[str, GrowingTrees]:
        given = self.options or {}
        options = {"learning_rate": self.learning_rate, "num_threads": self._threads()}
        options |= given if "random_state" in given else {"seed": seed} | given
        trees = {}
        for name, part in self.task.parts.items():
            rows = self._all_rows(self.data.samples("train"), part, real[:, part])
            others = self._all_rows(held_out, part, None) if held_out else None
            outputs = 1 if self.task.layout.has_items else real[:, part].shape[1]
            trees[name] = GrowingTrees(rows, others, outputs, options)
        return trees

    def _all_rows(self, samples: Samples, part: slice, real: np.ndarray | None) -> np.ndarray:
        def parts() -> Iterator[np.ndarray]:
            for index, features in self.features_in_parts(samples, np.arange(len(samples))):
                own = self._rows_of(features, part).astype(np.float32)
                is_whole = real is None or not self.task.layout.has_items
                yield own if is_whole else own[real[index].ravel()]  # type: ignore[index]

        return np.concatenate(list(parts()))

    def _rows_of(self, features: np.ndarray, part: slice) -> np.ndarray:
        own = features[:, part] if self.task.layout.has_items else features
        return own.reshape(-1, features.shape[2])

    def _of_rows(self, values: np.ndarray, real: np.ndarray) -> np.ndarray:
        """From `[samples, labels]` to the trees' rows, where padding has no say."""
        if self.task.layout.has_items:
            return values[real]
        return (values * real)[:, 0] if values.shape[1] == 1 else values * real

    def _values(self, scores: dict[str, np.ndarray], real: np.ndarray) -> np.ndarray:
        """The predictions, from the scores of each parameter's training rows."""
        values = np.zeros(real.shape)
        for name, part in self.task.parts.items():
            marked = real[:, part] if self.task.layout.has_items else np.ones_like(real[:, part])
            values[:, part][marked] = scores[name].ravel()
        return self._scales["mean"] + self._scales["deviation"] * values

    def _context(self) -> Context:
        """What the losses take of all the training samples, whose own fields are still to cut."""
        if self.loss == "mse":
            return Context(torch.empty(0), None, {}, self.oracle)
        samples = self.data.solved("train")
        true, deviation = (
            samples.labels_of(torch.arange(len(samples))),
            samples.value_deviation(self.task),
        )
        units = deviation, deviation / samples.decision_size(), samples.gamma_shares()
        return Context(true, samples.solutions, samples.known, self.oracle, *units)

    def _gradient(self, loss: Loss, predicted: np.ndarray, whole: Context) -> np.ndarray:
        assert whole.solution is not None
        gradient, count = np.empty_like(predicted), math.ceil(STEP_VALUES / predicted.shape[1])
        for start in range(0, len(predicted), count):
            part = slice(start, start + count)
            context = whole._replace(
                true=whole.true[part].double(),
                solution=whole.solution[part].double(),
                known={name: values[part] for name, values in whole.known.items()},
            )
            values = torch.from_numpy(predicted[part]).requires_grad_()
            with naming_samples(torch.arange(len(predicted))[part], "train"):
                gradient[part] = torch.autograd.grad(loss(values, context).sum(), values)[0]
        return gradient

    def _trials(self, samples: Samples) -> Trials:
        true = samples.labels_of(torch.arange(len(samples)))
        with renumbering(None, "the val split"):
            return Trials(self.oracle, self.task.named(true), samples.known)

    def _validation_worth(
        self, trees: dict[str, GrowingTrees], trials: Trials
    ) -> tuple[float, float, float]:
        """How many plans can be carried out, their true value, and minus the squared error."""
        samples = self.data.samples("val")
        everyone = np.arange(len(samples))
        scores = [each.scores(held_out=True).reshape(len(everyone), -1) for each in trees.values()]
        predicted = self._scales["mean"] + self._scales["deviation"] * np.hstack(scores)
        with renumbering(None, "the val split"):
            plans = trials.plan(everyone, self.task.named(predicted))
            achieved = trials.achieved(everyone, plans)
        true = samples.labels_of(torch.from_numpy(everyone)).numpy()
        errors = (predicted - true) / self._scales["deviation"]
        if (mask := self.task.label_mask(samples.known.get("mask"))) is not None:
            errors = errors[mask.numpy()]
        is_done = np.isfinite(achieved)
        return is_done.sum(), achieved[is_done].sum(), -np.square(errors).sum()

    def _threads(self) -> int:
        return self.threads or torch.get_num_threads()

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        rows = self.rows(features)
        if not self.fitted:
            return self.unfitted_prediction(rows)
        scores = np.zeros((len(rows), self.label_count(rows)))
        for name, part in self.task.parts.items():
            if len(stored := self.fitted[f"{name}.trees"]):
                if name not in self._trees or self._trees[name].stored is not stored:
                    self._trees[name] = StoredTrees(stored)
                found = self._trees[name].scores(self._rows_of(rows, part), self._threads())
                scores[:, part] = found.reshape(len(rows), -1)
        return torch.from_numpy(self.fitted["mean"] + self.fitted["deviation"] * scores)
