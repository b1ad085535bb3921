"""What every method shares: prediction, evaluation and checkpoints."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, get_args

import torch
from lightning.pytorch import Callback, LightningModule
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import Tensor
from torch.nn import functional

from pno_lightning import checkpoint as checkpoints
from pno_lightning.data import Batch, ProblemData
from pno_lightning.data.samples import naming_samples
from pno_lightning.errors import CheckpointError, InputError, require_choice, require_positive
from pno_lightning.methods.callbacks import run_checkpoints
from pno_lightning.methods.scores import Columns, gather, score_decisions, summarize
from pno_lightning.oracles import Backend, Oracle
from pno_lightning.predictors import Task
from pno_lightning.spec import Configurable, describe, rebuild


class Method(LightningModule, Configurable):
    """Predicts a problem's parameter, decides on the prediction, and is scored by regret.

    A subclass defines `build`, `forward` and its training.

    Args:
        backend: The oracle's back end.
        threads: The most threads to solve on; by default torch's number.
    """

    predicts_constraints = False  # whether it can, besides objectives
    task: Task
    oracle: Oracle

    def __init__(self, backend: Backend = "auto", threads: int | None = None) -> None:
        super().__init__()
        require_choice("backend", backend, get_args(Backend))
        require_positive(threads=threads)
        self.backend, self.threads = backend, threads
        self.scores: dict[str, dict[str, float]] = {}  # the latest of each split, in float64
        self.trainer_settings: dict[str, Any] = {}  # what the command line resumes with
        self._fitted_on: dict[str, Any] = {"data": None, "split": None}
        self._scored: list[Columns] = []
        self._solver_seconds = 0.0

    def build(self, task: Task) -> None:
        """Make the model for this task, before any weights are loaded."""
        raise NotImplementedError

    def fit_statistics(self, data: ProblemData) -> None:
        """Learn from the training data whatever is fixed before training starts."""

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        """The predicted parameter, `[B, n]`, from `[B, items, *feature_shape]`."""
        raise NotImplementedError

    def check_features(self, features: Tensor) -> None:
        if list(features.shape[2:]) != self.task.feature_shape:
            shape = ", ".join(map(str, ["B", "items", *self.task.feature_shape]))
            raise InputError(f"features have shape {list(features.shape)}; expected [{shape}].")

    def plan_for(self, features: Tensor, known: dict[str, Any]) -> Tensor:
        """The value of the predicted parameter that the decision is made for."""
        return self(features, known.get("mask"))

    def decide(self, features: Tensor, **known: Any) -> Tensor:
        """The decisions for new problem-samples; `known` goes to the oracle."""
        was_training = self.training
        try:
            with torch.no_grad():
                return self.oracle.solve(
                    **self.task.named(self.eval().plan_for(features, known)), **known
                )
        finally:
            self.train(was_training)

    @property
    def data(self) -> ProblemData:
        """The Trainer's DataModule."""
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, ProblemData):
            raise InputError("a method needs a DataModule: Trainer().fit(method, MNISTKnapsack()).")
        return data

    def setup(self, stage: str) -> None:
        data = self.data
        self._refuse_other_split(data)
        is_new = not hasattr(self, "task")
        self._take_task(data.task)
        if is_new and "train" in data.splits:
            self.fit_statistics(data)
        if stage == "fit":
            self._fitted_on = {"data": describe(data), "split": describe(data.split_identity())}
        for logger in self.trainer.loggers:
            logger.log_hyperparams({"model": describe(self), "data": describe(data)})

    def _take_task(self, task: Task) -> None:
        if task.predicts_constraint and not self.predicts_constraints:
            raise InputError(
                f"{type(self).__name__} predicts the objective only, but the data asks for "
                f"{' and '.join(task.predicted)}. Use BranchAndLearnCorrection, Hedged, "
                "ScoreFunction, TwoStage or Regressor."
            )
        if task.predicts_constraint and not task.problem.has_correction:
            raise InputError(
                f"to predict a constraint, {type(task.problem).__name__} must define correct()."
            )
        if hasattr(self, "task"):
            _refuse_other_inputs(self.task, task)
            self.task.problem = task.problem  # a model may meet problems of another size
        else:
            self.task = replace(task)
            self.build(self.task)
        self.oracle = Oracle(task.problem, self.backend, self.threads)
        self._solver_seconds = 0.0

    def _refuse_other_split(self, data: ProblemData) -> None:
        fitted, (name, settings) = self._fitted_on["split"], describe(data.split_identity())
        if fitted and fitted[0] == name and fitted[1] != settings:
            raise InputError(
                f"the model was fitted on the split {fitted[1]} of {name}. The split {settings} "
                "would score it on items that it was trained on: keep the first."
            )

    def configure_callbacks(self) -> list[Callback]:
        existing = self.trainer.checkpoint_callbacks
        chosen: list[Callback] = [callback for callback in existing if not _is_default(callback)]
        if chosen or not existing:  # the user has arranged checkpoints, or turned them off
            return []
        self.trainer.callbacks.remove(existing[0])  # type: ignore[attr-defined]
        return run_checkpoints()

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._scored.append(self.score_batch(batch, "val"))

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self._scored.append(self.score_batch(batch, "test"))

    def predict_step(self, batch: Batch, batch_idx: int) -> Columns:
        prediction, decision = self._predict_and_decide(batch, "test")
        # Items beyond the decision's, such as a cover's edges, have no decision.
        decision = functional.pad(
            decision, (0, prediction.shape[1] - decision.shape[1]), value=math.nan
        )
        present = batch.known.get("mask", torch.ones_like(decision, dtype=torch.bool)).cpu()
        columns = {"index": batch.index.cpu(), "prediction": prediction, "decision": decision}
        return columns | {"mask": present}

    def score_batch(self, batch: Batch, split: str) -> Columns:
        """Figures with one row a sample, whose means are reported."""
        prediction, decision = self._predict_and_decide(batch, split)
        truth = batch.true, batch.solution, batch.known
        with naming_samples(batch.index, split):
            columns = score_decisions(self.task, self.oracle, decision, prediction, *truth)
        return columns | {"index": batch.index.cpu()}

    def _predict_and_decide(self, batch: Batch, split: str) -> tuple[Tensor, Tensor]:
        with naming_samples(batch.index, split):
            prediction = self.plan_for(batch.features, batch.known).cpu().double()
            return prediction, self.oracle.solve(**self.task.named(prediction), **batch.known)

    def on_validation_epoch_end(self) -> None:
        self._report("val")

    def on_test_epoch_end(self) -> None:
        self._report("test")

    def _report(self, split: str) -> None:
        scored, self._scored = self._scored, []
        self.scores[split] = summarize(gather(scored))
        for name, value in self.scores[split].items():
            self.log_figure(f"{split}/{name}", value, prog_bar=name in ("regret", "quality"))

    def on_train_epoch_end(self) -> None:
        self.log_figure("solver_seconds", self.oracle.seconds - self._solver_seconds)
        self._solver_seconds = self.oracle.seconds

    def log_figure(self, name: str, value: float, prog_bar: bool = False) -> None:
        """Log once an epoch, in full precision, a figure that needs no averaging over processes."""
        figure = torch.tensor(value, dtype=torch.float64)
        self.log(name, figure, prog_bar=prog_bar, rank_zero_only=True)

    def checkpoint_record(self) -> dict[str, Any]:
        return {
            "format": checkpoints.FORMAT,
            "model": describe(self),
            "task": describe(self.task),
            **self._fitted_on,
            "trainer": self.trainer_settings,
            "scores": self.scores,
        }

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[checkpoints.KEY] = self.checkpoint_record()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        record = checkpoints.record_of(checkpoint)
        _refuse_other_inputs(rebuild(record["task"], problem=self.task.problem), self.task)
        _refuse_other_weights(checkpoint["state_dict"], self.state_dict())
        stored = {name: record[name] for name in self._fitted_on}
        fitting = self._trainer is not None and self.trainer.state.fn == "fit"
        current, self._fitted_on = self._fitted_on, stored
        if self._trainer is not None:
            self._refuse_other_split(self.data)
        if fitting:
            self._fitted_on = current

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: str | Path, **overrides: Any) -> Self:  # type: ignore[override]
        """The fitted method, on the CPU. Keywords replace stored settings, such as `backend`."""
        checkpoint = checkpoints.read(checkpoint_path)
        record = checkpoint[checkpoints.KEY]
        problem = {"problem": overrides.pop("problem")} if "problem" in overrides else {}
        method = checkpoints.rebuild_as(cls, record["model"], overrides)
        method._take_task(rebuild(record["task"], **problem))
        method.on_load_checkpoint(checkpoint)
        method.load_state_dict(checkpoint["state_dict"])
        return method


def _is_default(callback: Callback) -> bool:
    """Whether this is the checkpoint callback that a Trainer adds when it is given none."""
    return type(callback) is ModelCheckpoint and vars(callback) == vars(ModelCheckpoint())


def _refuse_other_inputs(fitted: Task, task: Task) -> None:
    for name in ("feature_shape", "classes", "pairing", "scaling", "predicted"):
        if getattr(fitted, name) != getattr(task, name):
            raise InputError(
                f"the model was built for data with {name} {getattr(fitted, name)}, "
                f"but this data has {getattr(task, name)}."
            )


def _refuse_other_weights(stored: dict[str, Tensor], needed: dict[str, Tensor]) -> None:
    for name in sorted(stored.keys() | needed.keys()):
        shapes = [
            list(getattr(held[name], "shape", [])) if name in held else "absent"
            for held in (stored, needed)
        ]
        if shapes[0] != shapes[1]:
            raise CheckpointError(
                f"the checkpoint doesn't fit this model: {name} is {shapes[0]} there and "
                f"{shapes[1]} here. Leave the predictor's settings as they were in training."
            )
