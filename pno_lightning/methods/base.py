"""What every method shares: prediction, evaluation and checkpoints."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, get_args
from weakref import WeakKeyDictionary

import torch
from lightning.pytorch import Callback
from torch import Tensor

from pno_lightning import checkpoint as checkpoints
from pno_lightning.data import Batch, ProblemData
from pno_lightning.data.array_arguments import batch_first, in_trained_order, require_known
from pno_lightning.data.baselines import training_mean
from pno_lightning.data.batches import as_features, on_cpu, sent_to
from pno_lightning.data.rows import with_gaps
from pno_lightning.data.samples import naming_samples
from pno_lightning.errors import (
    InputError,
    NotApplicableError,
    require_choice,
    require_positive,
)
from pno_lightning.evaluation import worst_regret
from pno_lightning.evaluation.outcomes import require_repair
from pno_lightning.oracles import Backend, Oracle
from pno_lightning.predictors import Predictor, Task
from pno_lightning.problems import Problem
from pno_lightning.runtime.compatibility import (
    refuse_other_inputs,
    refuse_other_split,
    refuse_other_weights,
)
from pno_lightning.runtime.modes import pause_training, resume_training
from pno_lightning.runtime.module import RunModule
from pno_lightning.runtime.scores import (
    Columns,
    evaluating,
    gather,
    refuse_nothing_to_decide,
    score_decisions,
    summarize,
)
from pno_lightning.spec import Adjustable, describe, files_named, rebuild

FITTED_ON = "data", "split", "learned", "files", "mean"

_locks: "WeakKeyDictionary[Method, threading.RLock]" = WeakKeyDictionary()  # a lock can't be copied


class Method(Adjustable, RunModule):
    """Predicts a problem's parameter, decides on the prediction, and is scored by regret.

    A subclass defines `build`, `forward` and its training.

    Args:
        backend: The oracle's back end.
        threads: The most threads to solve on; by default torch's number.
        time_limit: Seconds for each solve on Gurobi or HiGHS. One that reaches it is an error.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> _ = pno.fit(pno.SPOPlus(), data, max_epochs=1, default_root_dir="run")
        >>> type(Method.load_from_checkpoint("run/checkpoints/best.ckpt")).__name__
        'SPOPlus'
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
        self.fitted_on: dict[str, Any] = dict.fromkeys(FITTED_ON)
        self._scored: list[Columns] = []
        self._solver_seconds = 0.0

    def build(self, task: Task) -> None:
        """Make the model for this task, before any weights are loaded."""
        raise NotImplementedError

    def fit_statistics(self, data: ProblemData) -> None:
        """Learn from the training data whatever is fixed before training starts."""

    def notes(self) -> list[str]:
        """Sentences on what fitting found, for a run's summary."""
        return []

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        """The predicted parameter, `[B, n]`, from `[B, items, *feature_shape]`."""
        raise NotImplementedError

    def plan_for(self, features: Tensor, known: dict[str, Any]) -> Tensor:
        """The value of the predicted parameter that the decision is made for."""
        return self(features, known.get("mask"))

    def predict_and_decide(self, features: Tensor, known: dict[str, Any]) -> tuple[Tensor, Tensor]:
        """The prediction to report and the decision, which here is the optimum for `plan_for`."""
        prediction = self.plan_for(features, known)
        given = {name: v.cpu() if isinstance(v, Tensor) else v for name, v in known.items()}
        return prediction, self.oracle.decide(self.task.named(prediction.cpu().double()), given)

    def decide(self, features: Any, **known: Any) -> Tensor:
        """The decisions for new problem-samples, `[B, n]`.

        Args:
            features: Their features. A tensor gives decisions in the model's precision and on its
                device; any other array gives them in float64 on the CPU.
            known: The problem's known parameters, batch first, and any `mask`.
        """
        if twice := known.keys() & self.task.predicted:
            raise InputError(f"{twice.pop()} is predicted, so it can't be given too.")
        arrays = (self.fitted_on["learned"] or {}).get("arrays", {})
        require_known(self.task.problem, known, arrays.get("known", {}))
        features = with_gaps(in_trained_order(features, arrays.get("columns")))
        is_tensor, checked = isinstance(features, Tensor), self.task.checked(as_features(features))
        known = {n: batch_first(self.task.problem, n, v, len(checked)) for n, v in known.items()}
        if "mask" in known and known["mask"] is not None:
            known["mask"] = torch.as_tensor(known["mask"]).bool().to(self.device)
        with self.lock, evaluating(self), self.full_precision():
            prediction, decisions = self.predict_and_decide(sent_to(checked, self.device), known)
        precision = torch.promote_types(prediction.dtype, torch.float32)
        return decisions.to(precision).to(prediction.device) if is_tensor else decisions

    def configure_callbacks(self) -> list[Callback]:
        self.data.adopt(self._learned())  # this is the one hook before the data loads
        return super().configure_callbacks()

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.take_data(self.data)
        if stage == "fit":
            resume_training(self)
            self._note_training_data()
        for logger in self.trainer.loggers:
            logger.log_hyperparams({"model": describe(self), "data": describe(self.data)})

    def teardown(self, stage: str) -> None:
        super().teardown(stage)
        self.data.serve(self.oracle)  # its training loader gives batches again

    def take_data(self, data: ProblemData) -> None:
        """Build the model for the data if it is new, and hand the data what it needs."""
        data.adopt(self._learned())
        task, is_new = data.task, not hasattr(self, "task")
        refuse_other_split(self.fitted_on["split"], data)
        self.take_task(task)
        data.serve(self.oracle, getattr(self, "steps_per_epoch", None))
        if is_new and "train" in data.splits:
            self.fit_statistics(data)

    def _learned(self) -> dict[str, Any] | None:
        """How to read the data, and which samples are known: its own, or its trained network's."""
        inherited = (each.learned for each in self.children() if isinstance(each, Predictor))
        return self.fitted_on["learned"] or next(inherited, None)

    def _record_fit(self, record: dict[str, Any]) -> None:
        self.fitted_on = {name: record.get(name) for name in FITTED_ON}
        for child in self.children():
            if isinstance(child, Predictor):
                child.learned = self.fitted_on["learned"]

    def _note_training_data(self) -> None:
        data, described = self.data, describe(self.data)
        record = {
            "data": described,
            "split": describe(data.split_identity()),
            "learned": data.learned,
            "mean": training_mean(data.task, data.samples("train")).tolist(),  # for summaries
            "files": sorted(
                {
                    *(self.fitted_on["files"] or []),
                    *files_named([self.fitted_on["data"] or {}, described]),
                }
            ),
        }
        self._record_fit(record)

    def on_setting_changed(self, name: str) -> None:
        if name in ("backend", "threads", "time_limit") and hasattr(self, "task"):
            self.take_task(self.task)

    def make_oracle(self, problem: Problem) -> Oracle:
        return Oracle(problem, self.backend, self.threads, self.time_limit, self.task.predicted)

    def take_task(self, task: Task) -> None:
        """Build the model for it, or check that the built one suits it."""
        if task.predicts_constraint and not self.predicts_constraints:
            raise NotApplicableError(
                f"{type(self).__name__} predicts the objective only, but the data asks for "
                f"{' and '.join(task.predicted)}. Use Auto, BranchAndLearnCorrection, Hedged, "
                "RecourseGradient, ScoreFunction, TwoStage or Regressor."
            )
        if task.predicts_constraint:
            require_repair(task.problem)
        if hasattr(self, "task"):
            refuse_other_inputs(self.task, task)
            self.task.problem = task.problem  # a model may meet problems of another size
        else:
            self.task = replace(task)
            self.build(self.task)
        self.oracle = self.make_oracle(task.problem)
        self._solver_seconds = 0.0

    @contextmanager
    def deciding_for(self, task: Task) -> Iterator[None]:
        """Take another task of the same kind for a while, and then be as before."""
        with self.lock:
            if task.problem is self.task.problem and task == self.task:
                yield
                return
            before = self.task.problem, self.oracle, self._solver_seconds
            try:
                self.take_task(task)
                if task.problem is before[0]:  # its solver is set up already
                    self.oracle = before[1]
                yield
            finally:
                self.task.problem, self.oracle, self._solver_seconds = before

    @property
    def lock(self) -> "threading.RLock":
        """Threads take turns, since a call may swap the problem or the network's mode."""
        return _locks.get(self) or _locks.setdefault(self, threading.RLock())

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        with self.ranks.failing_together(), self.full_precision():
            self._scored.append(self.score_batch(batch, "val"))

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        with self.ranks.failing_together(), self.full_precision():
            self._scored.append(self.score_batch(batch, "test"))

    def predict_step(self, batch: Batch, batch_idx: int) -> Columns:
        with self.ranks.failing_together(), self.full_precision():
            self._scored.append(self.decided(batch, self.data.split_to_decide))
        return self._scored[-1]

    def decided(self, batch: Batch, split: str = "predict") -> Columns:
        """The index, prediction and decision of each sample that is not padding."""
        prediction, decision = self._predict_and_decide(batch, split)
        columns = {"index": batch.index, "prediction": prediction, "decision": decision}
        if batch.weight.all():
            return columns
        return {name: column[batch.weight.cpu() > 0] for name, column in columns.items()}

    def score_batch(self, batch: Batch, split: str) -> Columns:
        """Figures with one row a sample, whose means are reported."""
        prediction, decision = self._predict_and_decide(batch, split)
        batch = on_cpu(batch)
        truth = batch.true, batch.solution, batch.known
        with naming_samples(batch.index, split):
            columns = score_decisions(self.task, self.oracle, decision, prediction, *truth)
            if split == "test" and not self.task.predicts_constraint:
                lost = worst_regret(
                    prediction, batch.true, self.oracle, batch.solution, known=batch.known
                )
                columns["worst_regret"] = torch.maximum(lost, columns["regret"])
        return columns | {"index": torch.where(batch.weight.cpu() > 0, batch.index, -1)}

    def _predict_and_decide(self, batch: Batch, split: str) -> tuple[Tensor, Tensor]:
        with naming_samples(batch.index, split):
            prediction, decisions = self.predict_and_decide(batch.features, batch.known)
        return prediction.cpu().double(), decisions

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
        refuse_nothing_to_decide(self.data, self.sample_results)
        self.scores[split] = summarize(self.sample_results)
        for name, value in self.scores[split].items():
            self.log_figure(f"{split}/{name}", value, prog_bar=name in ("regret", "quality"))

    def on_train_epoch_end(self) -> None:
        self.log_figure("solver_seconds", self.oracle.seconds - self._solver_seconds)
        self._solver_seconds = self.oracle.seconds

    def checkpoint_record(self) -> dict[str, Any]:
        return {
            "format": checkpoints.FORMAT,
            "model": describe(self),
            "task": describe(self.task),
            **self.fitted_on,
            "trainer": self.trainer_settings,
            "scores": self.scores,
        }

    def restore_record(self, record: dict[str, Any]) -> None:
        self.take_task(rebuild(record["task"]))
        self._record_fit(record)
        self.scores = record["scores"]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        record = checkpoint[checkpoints.KEY]
        self._record_fit(record)
        stage = self.attached_trainer and self.trainer.state.fn
        if stage != "fit":
            self.scores = dict(record["scores"])
        if stage:
            self.take_data(self.data)
        refuse_other_inputs(rebuild(record["task"], problem=self.task.problem), self.task)
        refuse_other_weights(checkpoint["state_dict"], self.state_dict())
        if stage == "fit":
            self._note_training_data()

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | Path, map_location: Any = "cpu", **overrides: Any
    ) -> Self:
        """The fitted method that a checkpoint holds, in evaluation mode until it is fitted again.

        Args:
            checkpoint_path: The file.
            map_location: The device to put the method on.
            overrides: These replace stored settings, such as `backend`, or the `problem`.
        """
        if not isinstance(map_location, str | int | torch.device | None):
            raise InputError(f"map_location must be a device, such as 'cpu', not {map_location!r}.")
        checkpoint = checkpoints.read(checkpoint_path)
        record, overrides = checkpoint[checkpoints.KEY], checkpoints.settings_among(overrides)
        problem = {"problem": overrides.pop("problem")} if "problem" in overrides else {}
        method = checkpoints.rebuild_as(cls, record["model"], overrides)
        method.take_task(rebuild(record["task"], **problem))
        method.on_load_checkpoint(checkpoint)
        method.load_state_dict(checkpoint["state_dict"])
        pause_training(method)
        return method.to(map_location or "cpu")
