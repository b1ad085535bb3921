"""What every method shares: prediction, evaluation and checkpoints."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, get_args

import torch
from lightning.pytorch import Callback, LightningModule
from torch import Tensor

from pno_lightning import checkpoint as checkpoints
from pno_lightning.data import Batch, ProblemData
from pno_lightning.data.samples import naming_samples
from pno_lightning.errors import (
    InputError,
    NotApplicableError,
    require_choice,
    require_positive,
)
from pno_lightning.evaluation import worst_regret
from pno_lightning.oracles import Backend, Oracle
from pno_lightning.predictors import Task
from pno_lightning.problems import Problem
from pno_lightning.ranks import Ranks
from pno_lightning.runtime import trainers
from pno_lightning.runtime.callbacks import in_place_of_the_default
from pno_lightning.runtime.compatibility import (
    refuse_other_inputs,
    refuse_other_split,
    refuse_other_weights,
)
from pno_lightning.runtime.scores import Columns, gather, score_decisions, summarize
from pno_lightning.spec import Configurable, describe, rebuild


class Method(LightningModule, Configurable):
    """Predicts a problem's parameter, decides on the prediction, and is scored by regret.

    A subclass defines `build`, `forward` and its training.

    Args:
        backend: The oracle's back end.
        threads: The most threads to solve on; by default torch's number.
        time_limit: Seconds for each solve on Gurobi or HiGHS. One that reaches it is an error.
    """

    predicts_constraints = False  # whether it can, besides objectives
    task: Task
    oracle: Oracle

    def __init__(
        self, backend: Backend = "auto", threads: int | None = None, time_limit: float | None = None
    ) -> None:
        super().__init__()
        require_choice("backend", backend, get_args(Backend))
        require_positive(threads=threads, time_limit=time_limit)
        self.backend, self.threads, self.time_limit = backend, threads, time_limit
        self.scores: dict[str, dict[str, float]] = {}  # the latest of each split, in float64
        self.sample_results: Columns = {}  # of the latest evaluation or prediction, in order
        self.trainer_settings: dict[str, Any] = {}  # what the command line resumes with
        self.fitted_on: dict[str, Any] = {"data": None, "split": None, "learned": None}
        self._scored: list[Columns] = []
        self._solver_seconds = 0.0
        self._random_states: list[list[Tensor]] = []
        self._returns_to_launcher = False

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
            with torch.no_grad(), self.full_precision():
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

    @property
    def data_learned(self) -> dict[str, Any] | None:
        return self.fitted_on["learned"]

    @property
    def ranks(self) -> Ranks:
        return Ranks.of(self._trainer)

    def full_precision(self) -> AbstractContextManager[Any]:
        """Suspends mixed precision, which is for the network in training alone."""
        kind = self.device.type
        mixed = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
        return torch.autocast(kind, enabled=False) if mixed else nullcontext()

    def setup(self, stage: str) -> None:
        data = self.data
        trainers.use_safe_checkpoints(self.trainer)
        self.ranks.divide_cores()
        refuse_other_split(self.fitted_on["split"], data)
        is_new = not hasattr(self, "task")
        self.take_task(data.task)
        if is_new and "train" in data.splits:
            self.fit_statistics(data)
        if stage == "fit":
            self._note_training_data()
        for logger in self.trainer.loggers:
            logger.log_hyperparams({"model": describe(self), "data": describe(data)})

    def _note_training_data(self) -> None:
        data = self.data
        split = describe(data.split_identity())
        self.fitted_on = {"data": describe(data), "split": split, "learned": data.learned}

    def make_oracle(self, problem: Problem) -> Oracle:
        return Oracle(problem, self.backend, self.threads, self.time_limit)

    def take_task(self, task: Task) -> None:
        """Build the model for it, or check that the built one suits it."""
        if task.predicts_constraint and not self.predicts_constraints:
            raise NotApplicableError(
                f"{type(self).__name__} predicts the objective only, but the data asks for "
                f"{' and '.join(task.predicted)}. Use BranchAndLearnCorrection, Hedged, "
                "ScoreFunction, TwoStage or Regressor."
            )
        if task.predicts_constraint and not task.problem.has_correction:
            raise InputError(
                f"to predict a constraint, {type(task.problem).__name__} must define correct()."
            )
        if hasattr(self, "task"):
            refuse_other_inputs(self.task, task)
            self.task.problem = task.problem  # a model may meet problems of another size
        else:
            self.task = replace(task)
            self.build(self.task)
        self.oracle = self.make_oracle(task.problem)
        self._solver_seconds = 0.0

    def configure_callbacks(self) -> list[Callback]:
        trainers.refuse_unsupported(self.trainer)  # the first hook, before any process group
        return in_place_of_the_default(self.trainer)

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        with self.ranks.failing_together(), self.full_precision():
            self._scored.append(self.score_batch(batch, "val"))

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        with self.ranks.failing_together(), self.full_precision():
            self._scored.append(self.score_batch(batch, "test"))

    def predict_step(self, batch: Batch, batch_idx: int) -> Columns:
        with self.ranks.failing_together(), self.full_precision():
            split = "predict" if "predict" in self.data.splits else "test"
            self._scored.append(self.decided(batch, split))
        return self._scored[-1]

    def decided(self, batch: Batch, split: str = "predict") -> Columns:
        """The index, prediction and decision of each sample that is not padding."""
        prediction, decision = self._predict_and_decide(batch, split)
        columns = {"index": batch.index, "prediction": prediction, "decision": decision}
        return {name: column[batch.weight.cpu() > 0] for name, column in columns.items()}

    def score_batch(self, batch: Batch, split: str) -> Columns:
        """Figures with one row a sample, whose means are reported."""
        prediction, decision = self._predict_and_decide(batch, split)
        truth = batch.true, batch.solution, batch.known
        with naming_samples(batch.index, split):
            columns = score_decisions(self.task, self.oracle, decision, prediction, *truth)
            if split == "test" and not self.task.predicts_constraint:
                lost = worst_regret(
                    prediction, batch.true, self.oracle, batch.solution, **batch.known
                )
                columns["worst_regret"] = torch.maximum(lost, columns["regret"])
        return columns | {"index": torch.where(batch.weight.cpu() > 0, batch.index, -1)}

    def _predict_and_decide(self, batch: Batch, split: str) -> tuple[Tensor, Tensor]:
        with naming_samples(batch.index, split):
            prediction = self.plan_for(batch.features, batch.known).cpu().double()
            return prediction, self.oracle.solve(**self.task.named(prediction), **batch.known)

    def on_validation_epoch_end(self) -> None:
        self._report("val")

    def on_test_epoch_end(self) -> None:
        self._report("test")

    def on_predict_epoch_end(self) -> None:
        self._gather_results()

    def on_validation_epoch_start(self) -> None:
        self._scored = []  # an error may have cut the last pass short

    on_test_epoch_start = on_predict_epoch_start = on_validation_epoch_start

    def _gather_results(self) -> None:
        scored, self._scored = self._scored, []
        self.sample_results = gather(scored, self.ranks)

    def _report(self, split: str) -> None:
        self._gather_results()
        self.scores[split] = summarize(self.sample_results)
        for name, value in self.scores[split].items():
            self.log_figure(f"{split}/{name}", value, prog_bar=name in ("regret", "quality"))

    def on_train_start(self) -> None:
        saved, self._random_states = self._random_states, []
        trainers.start_random_streams(self.trainer, saved)

    def on_train_epoch_end(self) -> None:
        self.log_figure("solver_seconds", self.oracle.seconds - self._solver_seconds)
        self._solver_seconds = self.oracle.seconds

    def log_figure(self, name: str, value: float, prog_bar: bool = False) -> None:
        """Log once an epoch, in full precision, the largest of the processes' figures."""
        figure = torch.tensor(value, dtype=torch.float64)
        self.log(name, figure, prog_bar=prog_bar, reduce_fx="max", sync_dist=True)

    def checkpoint_record(self) -> dict[str, Any]:
        return {
            "format": checkpoints.FORMAT,
            "model": describe(self),
            "task": describe(self.task),
            **self.fitted_on,
            "trainer": self.trainer_settings,
            "scores": self.scores,
        }

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        states = trainers.random_states(self.trainer)
        checkpoint[checkpoints.KEY] = self.checkpoint_record() | {"random": states}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        record = checkpoints.record_of(checkpoint)
        self.fitted_on = {name: record[name] for name in self.fitted_on}
        stage = self._trainer and self.trainer.state.fn
        if stage:
            self.data.setup(stage)  # now with what the checkpoint's data learned
            refuse_other_split(record["split"], self.data)
            self.take_task(self.data.task)
        refuse_other_inputs(rebuild(record["task"], problem=self.task.problem), self.task)
        refuse_other_weights(checkpoint["state_dict"], self.state_dict())
        if stage == "fit":
            self._note_training_data()
            self._random_states = record.get("random", [])

    # After ddp_spawn the launching process gets only the state dict, and has built no model.
    def teardown(self, stage: str) -> None:
        if self.ranks.count > 1:  # gloo aborts a process that exits while it is still tidying up
            self.trainer.strategy.barrier()
        self._returns_to_launcher = stage == "fit" and trainers.is_spawned(self.trainer)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        state = super().state_dict(*args, **kwargs)
        if self._returns_to_launcher:
            state[checkpoints.KEY] = self.checkpoint_record()
        return state

    def load_state_dict(self, state_dict: Any, strict: bool = True, assign: bool = False) -> Any:
        if record := state_dict.get(checkpoints.KEY):
            self.take_task(rebuild(record["task"]))
            self.fitted_on = {name: record[name] for name in self.fitted_on}
            self.scores = record["scores"]
        return super().load_state_dict(state_dict, strict, assign)

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: str | Path, **overrides: Any) -> Self:  # type: ignore[override]
        """The fitted method, on the CPU. Keywords replace stored settings, such as `backend`."""
        checkpoint = checkpoints.read(checkpoint_path)
        record = checkpoint[checkpoints.KEY]
        problem = {"problem": overrides.pop("problem")} if "problem" in overrides else {}
        method = checkpoints.rebuild_as(cls, record["model"], overrides)
        method.take_task(rebuild(record["task"], **problem))
        method.on_load_checkpoint(checkpoint)
        method.load_state_dict(checkpoint["state_dict"])
        return method
