"""The three calls that do the usual job: `fit`, `evaluate` and `predict`."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint
from torch import Tensor

from pno_lightning.checkpoint import read_record, rebuild_as
from pno_lightning.data import ProblemData, Table
from pno_lightning.data.table.module import SETTINGS
from pno_lightning.errors import CheckpointError, InputError, require_choice, suggest
from pno_lightning.methods.base import Method
from pno_lightning.runtime import console
from pno_lightning.runtime.callbacks import BestCheckpoint, EarlierRunAside
from pno_lightning.runtime.compatibility import refuse_other_split
from pno_lightning.runtime.modes import pause_training
from pno_lightning.runtime.scores import pass_over, score_split, summarize
from pno_lightning.runtime.selection import BestWeights
from pno_lightning.runtime.trainers import DEFAULTS
from pno_lightning.spec import class_path, describe, rebuild

Fitted = TypeVar("Fitted", bound=Method)
Made = TypeVar("Made")


def fit(
    method: Fitted, data: ProblemData, ckpt_path: str | Path | None = None, **settings: Any
) -> Fitted:
    """Train a method, and leave it at the epoch of least validation regret.

    By default it trains for 20 epochs on one device, shows no progress and writes no file. Give
    `default_root_dir` to keep `checkpoints/best.ckpt` and `last.ckpt` in that folder. Those of
    an earlier fit move to `checkpoints.1`, and so on. Without validation data, the method stays at
    its last epoch. Most methods draw random numbers, so call Lightning's `seed_everything` first to
    repeat a fit.

    Args:
        method: What to train, such as `SPOPlus()`. It is changed in place, and returned.
        data: The problem and its samples, such as a `Table` or `Arrays`.
        ckpt_path: A checkpoint to resume from.
        settings: Keywords for Lightning's `Trainer`, such as `max_epochs` or `accelerator`.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, test_samples=8)
        >>> method = pno.fit(pno.SPOPlus(), data, max_epochs=2)
        >>> method.scores["val"]["regret"] == pno.evaluate(method, data, "val")["regret"]
        True
    """
    _require(getattr(method, "_orig_mod", method), Method, "a method, such as SPOPlus(),")
    _require(data, ProblemData, "data, such as Arrays(...) or Table(...),")
    given = settings.pop("callbacks", None) or []
    callbacks = [given] if isinstance(given, Callback) else list(given)
    keeps_files = "default_root_dir" in settings or any(
        isinstance(c, Checkpoint) for c in callbacks
    )
    defaults: dict[str, Any] = DEFAULTS | {
        "logger": False,
        "enable_checkpointing": keeps_files,
        "enable_progress_bar": False,
    }
    if settings.keys() & {"max_steps", "max_time"}:
        del defaults["max_epochs"]
    if ckpt_path and Path(ckpt_path).is_file() and method.fitted_on["data"] is None:
        # Lightning reads the checkpoint only after the data, which needs the run's rules.
        method.fitted_on["learned"] = read_record(ckpt_path)["learned"]
    callbacks += [EarlierRunAside(), BestWeights()]
    with console.quiet():
        trainer = Trainer(**defaults | settings, callbacks=callbacks)
        trainer.fit(method, datamodule=data, ckpt_path=ckpt_path, weights_only=True)
    pause_training(trainer.lightning_module)
    return trainer.lightning_module  # type: ignore[return-value]


def evaluate(
    method: Method | str | Path,
    data: ProblemData | None = None,
    split: str = "test",
    **unsaved: Any,
) -> dict[str, float]:
    """Score a fitted method's decisions against the best ones in hindsight.

    Args:
        method: A fitted method, or the path of its checkpoint.
        data: What to score it on; by default the data that it was fitted on, loaded again.
        split: `test`, `val` or `train`.
        unsaved: With a path, the `predictor` or `problem` that the checkpoint couldn't hold.

    Returns:
        The means of `regret`, `objective` and `optimum`, the `relative_regret`, the `quality` and
        any other metric of the method, and the number of `samples`. `worst_regret` is the mean
        regret if each tie between decisions went the worst way. Each sample's own figures are
        then in `method.sample_results`.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, test_samples=8)
        >>> scores = pno.evaluate(pno.fit(pno.TwoStage(), data, max_epochs=1), data)
        >>> scores["samples"], scores["regret"] >= 0
        (8, True)
    """
    require_choice("split", split, ["train", "val", "test"])
    if unsaved and not isinstance(method, str | os.PathLike):
        raise InputError(f"evaluate takes {', '.join(unsaved)} only with a checkpoint's path.")
    method = _fitted(method, **unsaved)
    if data is None:
        try:
            stored = method.fitted_on["data"]
            shared = unsaved.keys() & stored["init_args"].keys() & {"problem"}
            data = rebuild_as(ProblemData, stored, {name: unsaved[name] for name in shared})
        except CheckpointError:
            raise InputError("give evaluate the data too: it can't be loaded again.") from None
    with _meeting(method, data, "validate" if split == "val" else "test"):
        method.sample_results = scored = score_split(method, data, split)
    scores = summarize(scored) | {"samples": len(scored["index"])}
    if scores.get("unrepairable") and data.task.problem.recourse is not None:
        warnings.warn(
            "Some plans break the true constraints beyond repair, so the regret is infinite. Check "
            "that `recourse` names every variable that is set once the truth is known, such as "
            "both a shortage and a surplus.",
            stacklevel=2,
        )
    return scores


def predict(method: Method | str | Path, rows: Any, **settings: Any) -> Any:
    """Decide for new samples, whose true values are not known yet.

    Args:
        method: A fitted method, or the path of its checkpoint. It is left as it is, and several
            threads may share it.
        rows: For a method that was fitted on a `Table`, a DataFrame or the path of a file. For any
            other, an array of features with a row for each sample, or data such as `Arrays`, of
            which the test split is taken if it has targets.
        settings: `problem` replaces the problem that the method was fitted for. With a table, the
            others replace the `Table`'s own, such as `encoding`, and `known` adds to its columns.
            With an array of features, they are the known parameters, batch first, by keyword or
            together as `known`. With a path, `predictor` is the plain network that the checkpoint
            couldn't hold.

    Returns:
        For a table, its rows as a DataFrame, with the predictions and decisions added. Otherwise
        a mapping from each variable's name to a tensor of its values, with a row for each sample.

    Example:
        >>> import numpy as np
        >>> import pno_lightning as pno
        >>> x = np.random.default_rng(0).normal(size=(50, 3))
        >>> problem = pno.Knapsack([1, 1, 1])
        >>> data = pno.Arrays(x, 5 + x, problem=problem, known={"capacity": 1})
        >>> method = pno.fit(pno.Regressor(), data)
        >>> (taken,) = pno.predict(method, [[0, 2, 1]], capacity=[2]).values()
        >>> taken.tolist()
        [[0.0, 1.0, 1.0]]
    """
    unsaved = {key: settings[key] for key in settings.keys() & {"problem"}}
    if "predictor" in settings and isinstance(method, str | os.PathLike):
        unsaved["predictor"] = settings.pop("predictor")
    method = _fitted(method, **unsaved)
    if isinstance(rows, ProblemData):
        if settings:
            raise InputError(f"give {', '.join(settings)} to {type(rows).__name__} itself.")
        with _meeting(method, rows, "predict"):
            decided = pass_over(method, rows.predict_dataloader(), method.decided)
        if isinstance(rows, Table):
            return rows.decision_frame(decided, rows.source)
        return rows.task.problem.by_name(decided["decision"])
    if "features" in (method.fitted_on["learned"] or {}):  # a table's rules for its columns
        return _predict_for_table(method, rows, settings)
    if isinstance(rows, str | os.PathLike):
        raise InputError(
            "this method was not fitted on a Table, so it takes an array of features, not a file."
        )
    with method.lock:
        problem, known = settings.pop("problem", method.task.problem), settings.pop("known", {})
    with method.deciding_for(replace(method.task, problem=problem)):
        return problem.by_name(method.decide(_as_array(rows), **known, **settings))


def _predict_for_table(method: Method, rows: Any, settings: dict[str, Any]) -> Any:
    stored = method.fitted_on["data"]
    if not settings and stored["class_path"] == class_path(Table):
        table = _blank_table(method).for_rows(rows)
    else:
        if strange := sorted(settings.keys() - stored["init_args"].keys() - SETTINGS):
            raise InputError(
                f"{strange[0]} is no setting of a Table. {suggest(strange[0], sorted(SETTINGS))} "
                "To change a parameter of the problem, give another `problem`, or read it from a "
                "column under `known`."
            )
        if settings.get("known"):  # else the other parameters would lose their columns
            settings["known"] = (stored["init_args"].get("known") or {}) | settings["known"]
        problem = settings.get("problem") or _problem_as_given(method)
        table = rebuild_as(Table, stored, settings | {"path": rows, "problem": problem})
    with _meeting(method, table, "predict"):
        decided = pass_over(method, table.predict_dataloader(), method.decided)
    return table.decision_frame(decided, rows)


def _once_a_fit(make: Callable[[Method], Made]) -> Callable[[Method], Made]:
    """Keep what is rebuilt from a method's record, since that takes longer than deciding."""
    kept: WeakKeyDictionary[Method, tuple[Any, Made]] = WeakKeyDictionary()

    def made(method: Method) -> Made:
        stored, entry = method.fitted_on["data"], kept.get(method)
        if entry is None or entry[0] is not stored:
            with method.lock:
                entry = kept[method] = stored, make(method)
        return entry[1]

    return made


@_once_a_fit
def _blank_table(method: Method) -> Table:
    settings = {"path": None, "problem": _problem_as_given(method)}
    return rebuild_as(Table, method.fitted_on["data"], settings)


@_once_a_fit
def _problem_as_given(method: Method) -> Any:
    """The table's problem, before its rows completed it."""
    stored, own = method.fitted_on["data"]["init_args"]["problem"], method.task.problem
    try:
        given = own if describe(own) == stored else rebuild(stored)
    except CheckpointError:  # it can't be stored, but the method still holds it
        return own
    return own if describe(own) == describe(given) else given  # it may have gained a default


def _as_array(features: Any) -> Any:
    """So that the decisions come in float64 on the CPU, as they were checked."""
    return features.numpy(force=True) if isinstance(features, Tensor) else features


def _require(value: Any, kind: type, wanted: str) -> None:
    if not isinstance(value, kind):
        found = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
        raise InputError(f"expected {wanted} but got {found}.")


def _fitted(method: Any, **overrides: Any) -> Method:
    if isinstance(method, str | os.PathLike):
        return Method.load_from_checkpoint(Path(method), **overrides)
    method = getattr(method, "_orig_mod", method)  # inside torch.compile
    _require(method, Method, "a fitted method, or the path of its checkpoint,")
    if method.fitted_on["data"] is None:
        raise InputError(f"this {type(method).__name__} has not been fitted. Call pno.fit first.")
    _warn_if_past_its_best(method)
    return method


def _warn_if_past_its_best(method: Method) -> None:
    trainer, scores = method.attached_trainer, method.scores.get("val", {})
    keeper = trainer and trainer.checkpoint_callback
    if not isinstance(keeper, BestCheckpoint) or keeper.best_model_score is None:
        return
    if scores.get("regret", 0) > float(keeper.best_model_score) * (1 + 1e-6):
        warnings.warn(
            "Trainer.fit left this method at its last epoch, but an earlier one decided better. "
            f"Train with pno.fit, or give the path {keeper.best_model_path}.",
            stacklevel=4,
        )


@contextmanager
def _meeting(method: Method, data: ProblemData, stage: str) -> Iterator[None]:
    """The two ready for each other, in this process alone. The method is left as it was."""
    _require(data, ProblemData, "data, such as Arrays(...) or Table(...),")
    trainer, data.trainer = data.trainer, None
    try:
        data.adopt(method.fitted_on["learned"])
        data.setup(stage)
        refuse_other_split(method.fitted_on["split"], data)
        with method.deciding_for(data.task):
            data.serve(method.oracle)
            yield
    finally:
        data.trainer = trainer
