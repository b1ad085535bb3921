"""Branch & Learn (Hu et al.): a linear model, fitted by exact coordinate descent on regret."""

import itertools
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data import ProblemData
from pno_lightning.errors import NotApplicableError, require_positive
from pno_lightning.evaluation.outcomes import true_constraints
from pno_lightning.evaluation.realized import has_gradient, realized, realized_worth
from pno_lightning.evaluation.trials import Trials
from pno_lightning.methods.direct import DirectMethod
from pno_lightning.oracles.parametric import flows
from pno_lightning.oracles.parametric.breakpoints import breakpoint_finder
from pno_lightning.oracles.parametric.chords import chord_pieces
from pno_lightning.oracles.parametric.lines import Line, Pieces
from pno_lightning.oracles.parametric.search import best_places, constant_pieces
from pno_lightning.oracles.sensitivity import Slopes
from pno_lightning.predictors import Task
from pno_lightning.problems import MaxFlow, Plan
from pno_lightning.problems.base import defines

REACH = 1e4  # a step may move the predictions by this many times the labels' size
SLOPING_REACH = 4  # the same, along the constraints of your own model
CHECKED_PLACES = 8
WORST = 1.2  # the most that training may multiply a flow's first regret by
AT_ONCE = 2**21  # items whose plans are held in memory together


class Block(NamedTuple):
    """The values that one row of coefficients predicts."""

    name: str  # their parameter
    values: slice  # their places in it
    items: slice  # the items whose features they are predicted from


class BranchAndLearn(DirectMethod):
    """Fits a linear model by exact line searches on the decisions' loss, with no gradients.

    It minimises |true optimum − the plan's value under the truth|, whether or not the plan is
    feasible. Where only the objective is predicted, that is regret. Choose it for few features and
    a linear objective. There is little to tune but `ridge`. It follows Hu, Lee, Lee and Zhong,
    "Branch & Learn for Recursively and Iteratively Solvable Problems in Predict+Optimize" (2022).

    Each predicted parameter has its own coefficients and intercept, or each of its numbers where
    the features belong to the whole sample. An epoch sweeps them all once, and training stops when
    a sweep changes none. On a flow it takes no step that leaves the training regret a fifth above
    that of its start.

    Args:
        ridge: The penalty of the ridge regression that the descent starts from.
        tolerance: How closely a curved loss is followed, as a share of each sample's optimum.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.ICONKnapsack(items=5, prices="artificial", size=20)
        >>> method = pno.fit(BranchAndLearn(), data, max_epochs=1)
    """

    corrects = False
    takes_shared_features = True

    def __init__(self, ridge: float = 1.0, tolerance: float = 1e-4, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(ridge=ridge, tolerance=tolerance)
        self.ridge, self.tolerance = ridge, tolerance

    def build(self, task: Task) -> None:
        super().build(task)
        self._blocks = [Block(name, slice(None), items) for name, items in task.parts.items()]
        if not task.layout.has_items:
            self._blocks = [
                Block(name, slice(place, place + 1), slice(None))
                for name, size in zip(task.predicted, task.sizes(), strict=True)
                for place in range(size)
            ]
        shape = len(self._blocks), int(np.prod(task.feature_shape)) + 1
        self.fitted = {
            "coefficients": np.zeros(shape),
            "mean": np.zeros(shape),
            "deviation": np.ones(shape),
        }
        self.steps_per_epoch = shape[0] * shape[1]

    def fit_statistics(self, data: ProblemData) -> None:
        features, *columns = self.training_arrays(data)
        labels, real = map(self.task.named, columns)
        for row, (name, values, items) in enumerate(self._blocks):
            if not (used := real[name][:, values]).any():
                continue
            rows, targets = features[:, items][used], labels[name][:, values][used]
            constant = np.ptp(rows, axis=0) == 0
            self.fitted["mean"][row, 1:] = rows.mean(axis=0)
            self.fitted["deviation"][row, 1:] = np.where(constant, np.inf, rows.std(axis=0))
            design = self._design(rows, row)
            penalty = np.diag([0.0] + [self.ridge] * rows.shape[1])
            self.fitted["coefficients"][row] = np.linalg.solve(
                design.T @ design + penalty, design.T @ targets
            )

    def _design(self, features: np.ndarray, row: int) -> np.ndarray:
        """A column of ones, then the features as that row of coefficients standardises them."""
        columns = np.concatenate([np.ones((*features.shape[:-1], 1)), features], axis=-1)
        return (columns - self.fitted["mean"][row]) / self.fitted["deviation"][row]

    def _predict(self, features: np.ndarray) -> np.ndarray:
        parts = [
            _linear(self._design(features[:, block.items], row), self.fitted["coefficients"][row])
            for row, block in enumerate(self._blocks)
        ]
        return np.concatenate(parts, axis=1)

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        return torch.from_numpy(self._predict(self.rows(features)))

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self._features, labels, _ = self.training_arrays(self.data)
        true, known = self.task.named(labels), self.data.samples("train").known
        self._trials = Trials(self.oracle, true, known)
        self._everyone = np.arange(len(labels))
        solutions: Any = self.data.solved("train").solutions
        truth = self._trials.true
        optimal = Plan(self.task.problem, solutions.double().numpy(), truth, truth)
        self._choose_searches(optimal.select(self._everyone[:1]))
        self._optimum = optimal.worth(optimal.decisions)
        self._label_size = {name: np.abs(values).mean() or 1.0 for name, values in true.items()}
        self._predicted = self.task.named(self._predict(self._features))
        self.training_loss = self._mean_loss(self._predicted)
        self._idle_steps = 0
        # A flow's face value is blind to its scale, so its plans could shrink to nothing unseen.
        is_blind = self._ignores_corrections and isinstance(self.task.problem, MaxFlow)
        if is_blind and self.trainer.ckpt_path is None:  # a resumed run has the limit stored
            self.fitted["worst"] = np.array(WORST * self._mean_loss(self._predicted, self.regrets))

    @property
    def _ignores_corrections(self) -> bool:
        """Whether the loss takes a plan at its face value, feasible or not."""
        has_recourse = self.task.problem.recourse is not None
        return self.task.predicts_constraint and not (self.corrects or has_recourse)

    def _choose_searches(self, example: Plan) -> None:
        """Refuse what the line searches can't follow."""
        problem = example.problem
        self._slopes: dict[str, Slopes] = {}
        if isinstance(problem, MaxFlow):
            if self.corrects:
                flows.refuse_own_correction(problem)
            return
        has_cones = defines(problem, "formulation") and true_constraints(example).formulation.cones
        if has_cones or problem.objective_function.quadratic is not None:
            raise NotApplicableError(
                "Branch & Learn needs a decision that changes in jumps, but under a quadratic "
                "term it moves with every change of a prediction. Use a gradient method."
            )
        self._finders = {}
        for name in self.task.predicted:
            is_sloping = problem.parameters[name].in_constraints and has_gradient(problem)
            if is_sloping and not self._ignores_corrections:
                self._slopes[name] = Slopes(self.oracle, self.task.predicted, example.true)
            else:
                self._finders[name] = breakpoint_finder(problem, name)

    def regrets(self, samples: np.ndarray, predicted: dict[str, np.ndarray]) -> np.ndarray:
        plan = self._trials.plan(samples, predicted)
        if self._slopes:  # finite, so that a step can bring plans back within repair
            return np.abs(self._optimum[samples] - realized_worth(self._trials, samples, plan))
        return np.abs(self._optimum[samples] - self._trials.achieved(samples, plan))

    def losses(self, samples: np.ndarray, predicted: dict[str, np.ndarray]) -> np.ndarray:
        # Under true constraints a plan needs no correction, but it may still have recourse.
        needs_settling = self.corrects and self.task.predicts_constraint
        if needs_settling or self.task.problem.recourse is not None:
            return self.regrets(samples, predicted)
        return np.abs(self._optimum[samples] - face_value(self._trials.plan(samples, predicted)))

    def _mean_loss(self, predicted: dict[str, np.ndarray], losses: Any = None) -> float:
        losses = losses or self.losses

        def own(part: slice) -> np.ndarray:
            return losses(self._everyone[part], {k: v[part] for k, v in predicted.items()})

        return np.concatenate(self.ranks.share(own, len(self._everyone))).mean()

    def fit_step(self, step: int) -> None:
        row, column = divmod(step, self.fitted["coefficients"].shape[1])
        name, values, items = self._blocks[row]
        design = self._design(self._features[:, items], row)
        coefficients = self.fitted["coefficients"][row]
        self._idle_steps += 1
        # After a whole round without a move, no coordinate can improve.
        if self._idle_steps > self.steps_per_epoch or not design[..., column].any():
            return
        unit = self._label_size[name] / np.abs(design[..., column]).max()
        slope = np.zeros_like(self._predicted[name])
        slope[:, values] = design[..., column] * unit
        reach = REACH + 4 * np.abs(self._predicted[name]).max() / self._label_size[name]
        reach = SLOPING_REACH if name in self._slopes else reach
        # Each process follows its own samples, and all then choose from all the pieces.
        shares = self.ranks.share(partial(self._pieces, name, slope, reach), len(slope))
        pieces = Pieces(*map(np.concatenate, zip(*shares, strict=True)))
        size = np.abs(self._optimum)
        tolerance = self.tolerance * np.where(size > 0, size, size.mean() or 1.0)
        places = best_places(pieces, reach, tolerance)
        to_beat = self.training_loss - 1e-9 * (size.mean() or self.training_loss)
        for t, total in itertools.islice(places, CHECKED_PLACES):
            if total / len(size) >= to_beat:
                return
            moved = coefficients + t * unit * (np.arange(len(coefficients)) == column)
            predicted = self._predicted | {name: self._predicted[name].copy()}
            predicted[name][:, values] = _linear(design, moved)
            # The oracle has the last word, so that neither a tie nor a chord can raise the loss.
            if (loss := self._mean_loss(predicted)) < to_beat and self._is_sound(predicted):
                coefficients[:], self._predicted, self.training_loss = moved, predicted, loss
                self._idle_steps = 0
                return

    def _is_sound(self, predicted: dict[str, np.ndarray]) -> bool:
        worst = self.fitted.get("worst")
        return worst is None or bool(self._mean_loss(predicted, self.regrets) <= worst)

    def _pieces(self, name: str, slope: np.ndarray, reach: float, among: slice) -> Pieces:
        """The loss of each of those training samples, as `name` moves by t · slope."""
        problem, first = self.task.problem, among.start

        def moved(samples: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
            others = {key: values[first + samples] for key, values in self._predicted.items()}
            return first + samples, others | {name: line.at(samples, t)}

        def solve(samples: np.ndarray, t: np.ndarray) -> np.ndarray:
            return self._trials.solve(*moved(samples, t))

        def loss(samples: np.ndarray, t: np.ndarray) -> np.ndarray:
            parts = np.array_split(np.arange(len(t)), 1 + slope[0].size * len(t) // AT_ONCE)
            return np.concatenate([self.losses(*moved(samples[p], t[p])) for p in parts])

        def with_slope(samples: np.ndarray, t: np.ndarray) -> np.ndarray:
            own, predicted = moved(samples, t)
            slopes, ordered = self._slopes[name], {k: predicted[k] for k in self.task.predicted}
            # Whole plans are searched by their relaxation, and then checked as they are.
            relax = slopes.has_integers and problem.recourse is not None
            worth, gradient = realized(self._trials.select(own), slopes, ordered, relax)
            rise = (self.task.named(gradient)[name] * slope[own]).sum(axis=1)
            return np.stack([self._optimum[own] - worth, -rise])

        true = {key: values[among] for key, values in self._trials.true.items()}
        start = {key: values[among] for key, values in self._predicted.items()}
        line = Line(name, start[name], slope[among], reach, true, self.oracle.clipped(start), solve)
        if name in self._slopes:
            tolerance = self.tolerance * self.training_loss
            pieces = chord_pieces(with_slope, len(line.base), reach, tolerance)
            return pieces._replace(sample=first + pieces.sample)
        if not isinstance(problem, MaxFlow):
            pieces = constant_pieces(line, self._finders[name](line), loss)
            return pieces._replace(sample=first + pieces.sample)
        table = self.oracle.run_shared(
            "pieces", partial(flows.value_table, problem, line, self.corrects), len(line.base)
        )
        sample, starts, (a, b, c, d) = first + table[:, 0].astype(int), table[:, 1], table[:, 2:].T
        optimum = self._optimum[sample]
        lost = optimum * c - a
        # A face value is constant on its piece, and may exceed the optimum.
        ratio = np.stack([lost if self.corrects else np.abs(lost), optimum * d - b, c, d], axis=1)
        return Pieces(sample, starts, ratio)

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if batch_idx == self.steps_per_epoch - 1 and self._idle_steps >= self.steps_per_epoch:
            self.trainer.should_stop = True

    def on_train_epoch_end(self) -> None:
        super().on_train_epoch_end()
        self.log_figure("train/loss", self.training_loss, prog_bar=True)


class BranchAndLearnCorrection(BranchAndLearn):
    """Branch & Learn on correctional regret: each plan is corrected, and pays its penalty.

    Choose it over `BranchAndLearn` wherever a constraint is predicted. It has the same settings.
    It follows Hu, Lee and Lee, "Branch & Learn with Post-hoc Correction for Predict+Optimize with
    Unknown Parameters in Constraints" (2023).

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.ICONKnapsack(items=5, prices="artificial", size=20, penalty_share=0.1)
        >>> method = pno.fit(BranchAndLearnCorrection(), data, max_epochs=1)
    """

    corrects = True


def face_value(plan: Plan) -> np.ndarray:
    """What a plan is worth under the truth, be it feasible or not."""
    if isinstance(plan.problem, MaxFlow):
        return flows.face_value(plan.problem, plan)
    return plan.worth(plan.decisions)


def _linear(design: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Unlike a matrix product, this rounds equal rows equally in any batch, so ties stay ties."""
    return (design * coefficients).sum(axis=-1)
