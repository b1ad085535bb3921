"""The folds of a backtest, and fitting each method on each."""

import copy
import hashlib
import io
import json
import os
import tempfile
import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from pno_lightning import api
from pno_lightning.data import Table
from pno_lightning.data.table.folds import Timeline, Window, WindowData
from pno_lightning.errors import InputError, PnoError, require_not_negative, require_positive
from pno_lightning.files import replacing, write_result
from pno_lightning.methods import Forecast, Method
from pno_lightning.predictors import Predictor
from pno_lightning.runtime.scores import pass_over
from pno_lightning.spec import UNSAVED, describe
from pno_lightning.studies.backtests.result import Backtest
from pno_lightning.studies.grid import Run
from pno_lightning.studies.runner import RESULT, ParallelRunner, locked

SAMPLES = "samples.npz"


def backtest(
    methods: Mapping[str, Method],
    table: Table,
    folds: int = 4,
    *,
    start: Any = None,
    window: int | None = None,
    baseline: str | None = None,
    folder: str | Path | None = None,
    workers: int = 1,
    seed: int = 0,
    **settings: Any,
) -> Backtest:
    """Replay the table's history: refit each method now and then, and score the periods after.

    Each period is decided once, by a model that has seen only earlier ones. The table's `split`
    and `test_share` play no part, and its `val_share` is the latest part of each fold's history.

    Args:
        methods: Unfitted methods by name. They are left as they are.
        table: The history.
        folds: How often to refit. The scored periods are cut into so many equal stretches.
        start: The first period to score, as a date or an instance's name; by default the middle.
        window: The most periods to learn from; by default all the earlier ones.
        baseline: The method that gains are counted from, or the table's `forecast` column. By
            default it is the first `Forecast` among the methods, or else that column, or else
            the training mean.
        folder: Where to write `backtest.csv` and `backtest.html`, and to keep the finished fits,
            which the same call then skips.
        workers: Fits at once. With more than one, a script needs `if __name__ == "__main__":`.
        seed: Of each fit.
        settings: Keywords for Lightning's `Trainer`, such as `max_epochs`.

    Example:
        >>> import pno_lightning as pno
        >>> rows = pd.DataFrame({"day": np.arange(60) // 3, "size": np.arange(60) % 7})
        >>> columns = {"instance": "day", "predict": {"values": "profit"}}
        >>> rows["profit"] = 1 + rows["size"]
        >>> table = pno.Table(rows, problem=pno.Knapsack(capacity=1), **columns)
        >>> result = backtest({"linear": pno.Regressor()}, table, folds=2)
        >>> len(result.samples), float(result.summary.loc["linear", "regret"])
        (10, 0.0)
    """
    require_positive(folds=folds, window=window, workers=workers)
    require_not_negative(seed=seed)
    if not isinstance(table, Table):
        raise InputError(f"a backtest needs a Table, not {type(table).__name__}.")
    entered, baseline = _with_baseline(methods, table, baseline)
    sources = {"path": table.source, "history": table.history}
    table = table.with_arguments(**sources, split=None, split_by="order")
    timeline = Timeline(table)
    table = table.with_arguments(**sources, features=timeline.features)
    windows = _windows(timeline, folds, start, window)
    with ExitStack() as stack:
        place = Path(folder or stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(locked(place, "backtest"))
        runner = FoldRunner(place, workers, entered, table, windows, seed, settings)
        runs = runner.runs()
        if workers == 1:
            for run in runs:
                if runner.result(run) is None:
                    runner.execute(run, runner.place(run))
        elif errors := runner.run_all(runs):
            again = " The same call tries them again, and skips the rest." * bool(folder)
            failed = next(run for run in runs if run.folder_name in errors)
            raise PnoError(
                f"{len(errors)} of {len(runs)} fits failed, the first of them {failed.label}: "
                f"{errors[failed.folder_name]}{again}"
            )
        found = {name: [r for r in runs if r.levels["method"] == name] for name in entered}
        result = Backtest(
            {name: runner.columns(own) for name, own in found.items()},
            list(methods),
            baseline,
            timeline,
            list(dict.fromkeys(note for r in runs for note in (runner.result(r) or {})["notes"])),
        )
        if folder:
            result.write(place)
    return result


def _with_baseline(
    methods: Mapping[str, Method], table: Table, baseline: str | None
) -> tuple[dict[str, Method], str]:
    if not isinstance(methods, Mapping) or not methods:
        raise InputError('methods must map names to methods, like {"auto": Auto()}.')
    for name, method in methods.items():
        if not isinstance(name, str) or not isinstance(method, Method):
            raise InputError(f"methods must map names to methods, not {name!r} to {method!r}.")
        networks = (each for each in method.modules() if isinstance(each, Predictor))
        if hasattr(method, "task") or any(each.is_built or each.is_trained for each in networks):
            raise InputError(
                f"{name} or its predictor has been fitted, so it may know the future. Give a new "
                "one."
            )
    name = ", ".join(table.forecast) or "training mean"
    if baseline is None:
        baseline = next((key for key, each in methods.items() if isinstance(each, Forecast)), None)
    elif baseline not in (choices := [*methods, name]):
        raise InputError(f"the baseline {baseline!r} is none of the methods {choices}.")
    if baseline is not None and baseline in methods:
        return dict(methods), baseline
    name += " (baseline)" * (name in methods)
    return {**methods, name: Forecast()}, name


def _windows(timeline: Timeline, folds: int, start: Any, most: int | None) -> list[Window]:
    first = len(timeline) // 2 if start is None else timeline.period_from(start)
    if (count := len(timeline) - first) < folds:
        raise InputError(
            f"{count} period(s) to score are too few for {folds} folds. Start earlier, or lower "
            "folds."
        )
    windows = []
    for test in np.array_split(np.arange(first, len(timeline)), folds):
        end = max(test[0] - timeline.delay, 0)  # later outcomes have not arrived yet
        if np.isin(timeline.periods[timeline.kept], test).any():
            history = range(max(end - (most or end), 0), end)
            windows.append(Window(history, range(test[0], test[-1] + 1)))
    if not windows:
        raise InputError(f"every period to score was left out. {' '.join(timeline.notes)}")
    return windows


class FoldRunner(ParallelRunner):
    """Fits one method on one window, and keeps its decisions and scores."""

    def __init__(
        self,
        folder: Path,
        workers: int,
        methods: dict[str, Method],
        table: Table,
        windows: list[Window],
        seed: int,
        settings: dict[str, Any],
    ) -> None:
        super().__init__(folder, workers, [__name__, "lightgbm", "sklearn.linear_model"])
        self.methods, self.table, self.windows = methods, table, windows
        self.seed, self.settings = seed, settings
        self._latest: tuple[Any, WindowData] | None = None

    def runs(self) -> list[Run]:
        """Named by all that their results depend on, so that none is reused after a change."""
        inputs = [_digest(self.table.source), _digest(self.table.history)]
        runs = []
        for fold, window in enumerate(self.windows, 1):
            for name, method in self.methods.items():
                described = describe([method, self.table, self.seed, self.settings])
                text = json.dumps([described, repr(window)])
                unknown = [uuid.uuid4().hex] * (UNSAVED in text)  # what it holds may have changed
                runs.append(Run({"method": name, "fold": fold}, [], [text, *inputs, *unknown]))
        return runs

    def _data(self, fold: int, method: Method) -> WindowData:
        """A `Forecast` gets its column, whether or not the other methods may see it."""
        table, columns = self.table, method.columns if isinstance(method, Forecast) else []
        if self._latest is None or self._latest[0] != (fold, columns):
            if columns:
                sources = {"path": table.source, "history": table.history}
                table = table.with_arguments(**sources, forecast=columns)
            self._latest = (fold, columns), WindowData(table, self.windows[fold - 1])
        return self._latest[1]

    def execute(self, run: Run, place: Path) -> None:
        method, fold = copy.deepcopy(self.methods[run.levels["method"]]), run.levels["fold"]
        data = self._data(fold, method)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(self.seed)
            api.fit(method, data, **self.settings)
        api.evaluate(method, data)
        columns = {n: method.sample_results[n] for n in ("objective", "optimum", "regret")}
        decided = pass_over(method, data.predict_dataloader(), method.decided)
        samples = data.solved("test")
        columns |= {name: decided[name] for name in ("prediction", "decision")}
        columns["true"] = samples.labels_of(torch.arange(len(samples)))
        columns["best"] = samples.solutions.double()  # type: ignore[union-attr]
        arrays: dict[str, Any] = {name: column.numpy() for name, column in columns.items()}
        with replacing(place / SAMPLES) as file:
            members = data.members["test"]
            np.savez_compressed(file, instance=members, fold=np.full(len(members), fold), **arrays)
        notes = [f"Fold {fold}. {note}" for note in data.notes()]
        notes += [f"Fold {fold}, {run.levels['method']}. {note}" for note in method.notes()]
        write_result(place / RESULT, json.dumps({"notes": notes}))

    def columns(self, runs: list[Run]) -> dict[str, np.ndarray]:
        parts = [dict(np.load(io.BytesIO((self.place(r) / SAMPLES).read_bytes()))) for r in runs]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _digest(source: Any) -> str:
    if source is None:
        return ""
    if isinstance(source, str | os.PathLike):
        with Path(source).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    rows = pd.util.hash_pandas_object(pd.DataFrame(source)).to_numpy().tobytes()
    return hashlib.sha256(repr(list(source.columns)).encode() + rows).hexdigest()
