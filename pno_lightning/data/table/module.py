"""The DataModule of a table with one row an item."""

import codecs
import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data.base import ProblemData
from pno_lightning.data.samples import Columns, Samples
from pno_lightning.data.table import output
from pno_lightning.data.table.features import feature_place
from pno_lightning.data.table.loading import Loading, Purpose, announce
from pno_lightning.data.table.parameters import Parameters
from pno_lightning.data.table.periods import Period
from pno_lightning.data.table.series import Series
from pno_lightning.errors import InputError, require_choice, require_positive
from pno_lightning.predictors import Task
from pno_lightning.problems import Problem


class Table(ProblemData):
    """Your own history, with one row an item, from a CSV, Parquet or Excel file, or a DataFrame.

    Args:
        path: The file; from Python, also a DataFrame.
        problem: What is decided for each instance.
        instance: The column, or columns, whose values name a row's problem-sample.
        predict: The problem's parameters to predict, each with the column of its true values.
        item: The column that names a row's item; for an edge or a matrix's entry, two columns.
        time: A column of timestamps, in place of `instance` and `item`, or beside them.
        period: The stretch of that time which is one instance.
        known: Parameters that are known when deciding, each with its column or columns.
        features: The columns to predict from; by default those with no other role.
        forecast: The column of a forecast that you already have, or one for each predicted column.
            It is a feature too, and summaries and backtests compare with deciding on it.
        categorical: Features whose numbers are labels, not amounts.
        lags: Columns whose values so many periods earlier are features, like `{price: [2, 7]}`.
        rolling: Likewise, their means over so many periods, from the column's shortest lag back.
        relative: Features to set beside the instance's other items: the neighbours' values, the
            rank, and the difference from the mean.
        history: A file, or DataFrame, with earlier rows for lags to look back at.
        max_categories: How many of a text feature's commonest values are told apart.
        item_order: The items in the order of the problem's own lists, such as its weights.
        split: A column of `train`, `val` and `test`.
        split_by: Otherwise, hold out the last instances in the `order` of their names, or
            `random` ones.
        val_share: The share of the instances for choosing the epoch.
        test_share: The share for testing.
        incomplete: Whether an instance with a gap in a target or a known parameter, or with rows
            that don't fit the problem, is an `error`, or one to `drop` from training and scoring.
        extremes: Whether a lone outcome far from all others is an `error`, or one to `keep`.
        optional_items: Whether a new instance may lack items that training always had.
        sheet: The sheet of a workbook; by default the one that has the columns.
        encoding: The text encoding of a CSV file.
        decimal: Its decimal mark, where the numbers don't show it.
        day_first: Whether 01/02/2024 is in February, where the other dates don't show it.
        date_format: How dates are written, as for `strptime`, where that is not recognised.
        batch_size: By default 32, or fewer where an epoch would have under 32 steps.

    Example:
        >>> import pandas as pd
        >>> import pno_lightning as pno
        >>> rows = pd.DataFrame({"day": sorted([*range(10)] * 3), "forecast": range(30)})
        >>> table = pno.Table(
        ...     rows.assign(profit=2 * rows.forecast),
        ...     problem=pno.Knapsack(capacity=1),
        ...     instance="day",
        ...     predict={"values": "profit"},
        ... )
        >>> table.notes()[0]
        'Training: 6 instance(s), day 0 to day 5.'
    """

    _restored: dict[str, Any] | None = None  # a checkpoint's rules, where it came from one

    def __init__(
        self,
        path: str | Path | None = None,
        *,
        problem: Problem,
        predict: dict[str, str | list[str]],
        instance: str | list[str] | None = None,
        item: str | list[str] | None = None,
        time: str | None = None,
        period: Period = "day",
        known: dict[str, str | list[str]] | None = None,
        features: list[str] | None = None,
        forecast: str | list[str] | None = None,
        categorical: Sequence[str] = (),
        lags: dict[str, int | list[int]] | None = None,
        rolling: dict[str, int | list[int]] | None = None,
        relative: Sequence[str] = (),
        history: str | Path | None = None,
        max_categories: int = 100,
        item_order: list[str] | list[list[str]] | None = None,
        split: str | None = None,
        split_by: Literal["order", "random"] = "order",
        val_share: float = 0.2,
        test_share: float = 0.2,
        incomplete: Literal["error", "drop"] = "error",
        extremes: Literal["error", "keep"] = "error",
        optional_items: bool = False,
        sheet: str | None = None,
        encoding: str = "utf-8",
        decimal: Literal[".", ","] | None = None,
        day_first: bool | None = None,
        date_format: str | None = None,
        batch_size: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size=1 if batch_size is None else batch_size, **kwargs)
        self._sizes_batches = batch_size is None
        require_choice("split_by", split_by, ["order", "random"])
        require_choice("incomplete", incomplete, ["error", "drop"])
        require_choice("extremes", extremes, ["error", "keep"])
        require_choice("period", period, get_args(Period))
        require_choice("decimal", decimal or ".", ".,")
        require_positive(max_categories=max_categories)
        if min(val_share, test_share) < 0 or not val_share + test_share < 1:
            raise InputError("val_share and test_share must be 0 or more, and add up to below 1.")
        try:
            codecs.lookup(encoding)
        except LookupError:
            raise InputError(f"unknown encoding {encoding!r}. Try utf-8 or cp1252.") from None
        self.source, self.instance, self.item = path, _listed(instance), _listed(item)
        if not (self.instance or time):
            raise InputError("instance must name at least one column, unless `time` is given.")
        if (lags or rolling) and not time:
            raise InputError("lags count in periods: name the column of dates as `time`.")
        self.time, self.period, self.history = time, period, history
        self._remember(path=_as_path(path), history=_as_path(history))
        if not isinstance(predict, dict) or not predict or not all(predict.values()):
            raise InputError("predict must map a parameter to its column, like {values: profit}.")
        self.parameters = Parameters(problem, _columns(predict), _columns(known))
        self.series = Series(_counts(lags), _counts(rolling), _listed(relative))
        self.features = None if features is None else _listed(features)
        self.forecast = _listed(forecast)
        self.categorical, self.max_categories = _listed(categorical), max_categories
        self.item_order = item_order and [_listed(each) for each in item_order]
        self.split, self.split_by, self.incomplete = split, split_by, incomplete
        self.val_share, self.test_share = val_share, test_share
        self.encoding, self.decimal, self.day_first = encoding, decimal, day_first
        self.extremes, self.optional_items = extremes, optional_items
        self.sheet, self.date_format = sheet, date_format
        self.path, self.problem, self.predict, self.known = path, problem, predict, known
        self.lags, self.rolling, self.relative = lags, rolling, relative
        self.learned = self._restored
        self._trained = self._restored  # what the model that is served learned before
        self._has_new_model, self._version = False, self._current_version()
        self._stage = ""

    def __setattr__(self, name: str, value: Any) -> None:
        """A setting that is assigned later counts as if the constructor had been given it."""
        is_constructed = "_stage" in vars(self) and type(self).__init__ is Table.__init__
        if not (is_constructed and name in SETTINGS):
            super().__setattr__(name, value)
            return
        twin = self.with_arguments(**{"path": self.source, "history": self.history, name: value})
        if name in ("batch_size", "eval_batch_size"):  # no reason to read the file again
            self._remember(**{name: value})
            vars(self).update({name: getattr(twin, name), "_sizes_batches": twin._sizes_batches})
            return
        kept = {"trainer": self.trainer, "learned": self._restored, "_trained": self._restored}
        vars(self).update(vars(twin) | kept)

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: str | Path, **overrides: Any) -> Self:  # type: ignore[override]
        table = super().load_from_checkpoint(checkpoint_path, **overrides)
        table._restored = table.learned
        return table

    def for_rows(self, rows: Any) -> Self:
        """A twin for other rows, from a table that has read none: quicker than a new one."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), source=rows, path=rows, splits={})
        return twin

    @property
    def roles(self) -> list[str]:
        """The columns that name a row, or feed a parameter."""
        names = [*self.instance, *self.item, *_listed(self.time), *_listed(self.split)]
        return [*names, *self.parameters.columns]

    def split_identity(self) -> tuple[str, dict[str, Any]]:
        return "Table", {}  # what was learned names the training instances themselves

    def setup(self, stage: str | None = None) -> None:
        if stage and (version := self._current_version()) not in (None, self._version):
            self._version, self.splits = version, {}
        if stage == "fit" and self._has_new_model and self._trained is not self._restored:
            self._trained, self.splits = self._restored, {}
        stage = stage or self._stage or ("test" if self.learned else "fit")
        if stage != self._stage and (stage in ("fit", "predict") or "predict" in self.splits):
            self.splits = {}
        self._stage = stage
        super().setup(stage)

    def _current_version(self) -> list[Any] | None:
        """What changes when rows are added or a file is saved again. None once a file is gone."""
        version: list[Any] = []
        for source in (self.source, self.history):
            if (path := _as_path(source)) is None:
                version.append(getattr(source, "shape", None))
            elif path.is_file():
                version.append((path.stat().st_size, path.stat().st_mtime_ns))
            else:
                return None
        return version

    def adopt(self, learned: dict[str, Any] | None) -> None:
        self._has_new_model = not learned
        if learned:
            if learned is not self.learned and learned != self.learned:
                self.learned, self.splits = learned, {}
            self._trained = learned

    def load(self) -> tuple[Task, dict[str, Samples]]:
        purpose: Purpose = "fit" if self._stage == "fit" or not self.learned else "score"
        if self._stage == "predict":
            purpose = "predict"
            if not self.learned:
                raise InputError(
                    "a Table predicts with the encoding that training learned. Use pno.predict, or "
                    "Table.load_from_checkpoint(checkpoint, path=...)."
                )
        self._version = self._current_version()
        learned = self._trained if purpose == "fit" else self.learned
        self._loaded = Loading(self, purpose, learned or {})
        task, splits = self._loaded.load()
        if purpose == "fit":
            self.learned = self._loaded.learned
            # Past __setattr__, since a size that we chose is no setting of the user's.
            vars(self)["batch_size"] = self.batch_size_for(len(splits.get("train", ())))
        return task, splits

    def batch_size_for(self, samples: int) -> int:
        return int(np.clip(samples // 32, 1, 32)) if self._sizes_batches else self.batch_size

    def samples(self, split: str, epoch: int = 0) -> Samples:
        self.setup()
        if split == "test" and split not in self.splits and self._loaded.purpose == "score":
            raise InputError(
                f"{self._loaded.instances.sheet.name} has no test split: the model was trained or "
                "validated on all the instances that could be tested. Give it later ones."
            )
        return super().samples(split, epoch)

    def solved(self, split: str, epoch: int = 0) -> Samples:
        is_new = self.samples(split, epoch).solutions is None
        samples = super().solved(split, epoch)
        idle = is_new and self._loaded.purpose == "fit" and not self._takes_any(samples)
        # A few instances may be best left alone, so the training instances have the last word.
        if idle and not self._takes_any(super().solved("train", epoch)):
            raise InputError(
                f"{self._loaded.instances.sheet.name}: the best decision is 0 throughout every "
                "training instance, so there is nothing to decide. Check the problem's sense, "
                "bounds and capacities, and the sign of what is predicted."
            )
        return samples

    def _takes_any(self, samples: Samples) -> bool:
        """Whether any variable with a predicted price, or else any at all, is ever used."""
        prices = getattr(self.task.problem.objective_function.coefficients, "matrices", {})
        priced = [prices[name].tocoo().row for name in self.task.predicted if name in prices]
        assert samples.solutions is not None
        used = samples.solutions.bool().any(dim=0).numpy()
        return bool(used[np.concatenate(priced)].any() if priced else used.any())

    def notes(self) -> list[str]:
        """Each split's range, what was left out, and how new rows depart from training's."""
        self.setup()
        return self._loaded.notes

    def time_order(self, split: str) -> Tensor | None:
        self.setup()
        return None if self.split_by == "random" else torch.from_numpy(self._loaded.in_time(split))

    def feature_place(self, column: int | str) -> tuple[int, float]:
        self.setup()
        return feature_place((self.learned or {})["features"], str(column))

    def sample_name(self, split: str, sample: int) -> str:
        return self._loaded.sample_name(split, sample)

    def check_output(self, path: Path) -> None:
        if path.suffix.lower() not in output.FORMATS:
            raise InputError(f"--output must name a .csv, .parquet or .xlsx file, not {path}.")
        for source in filter(None, map(_as_path, (self.source, self.history))):
            for target in (path, output.others_path(path)):
                if source.exists() and target.exists() and target.samefile(source):
                    raise InputError(f"--output {target} is the input itself. Choose another file.")

    def write_decisions(self, path: Path, decided: Columns) -> None:
        self._result(decided).write(path)

    def decision_frame(self, decided: Columns, rows: Any = None) -> Any:
        """The rows that were decided as a DataFrame, with the predictions and decisions added."""
        for note in self.notes():
            announce(note)
        return self._result(decided).frame(rows if hasattr(rows, "columns") else None)

    def _result(self, decided: Columns) -> output.Result:
        loaded = self._loaded
        members = loaded.members[self.split_to_decide]
        return output.Result(loaded.layout, self.parameters, self.task, members, decided)


SETTINGS = {*inspect.signature(Table.__init__).parameters, "eval_batch_size", "seed"}
SETTINGS -= {"self", "kwargs"}


def _as_path(source: Any) -> Path | None:
    return Path(source) if isinstance(source, str | Path) else None


def _columns(given: dict[str, Any] | None) -> dict[str, list[str]]:
    return {name: _listed(columns) for name, columns in (given or {}).items()}


def _counts(given: dict[str, Any] | None) -> dict[str, list[int]]:
    return {column: np.atleast_1d(counts).tolist() for column, counts in (given or {}).items()}


def _listed(names: Any) -> list[str]:
    listed = [] if names is None else [names] if isinstance(names, str | int) else names
    return list(map(str, listed))
