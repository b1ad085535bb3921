"""The DataModule of a table with one row an item."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data.base import ProblemData
from pno_lightning.data.samples import Columns, Samples
from pno_lightning.data.table import output
from pno_lightning.data.table.features import encode, learn_rule
from pno_lightning.data.table.instances import (
    DROPPED,
    SPLITS,
    TEST,
    TRAIN,
    VAL,
    Instances,
    held_out,
)
from pno_lightning.data.table.layout import ABSENT, Layout
from pno_lightning.data.table.parameters import Parameters, tell
from pno_lightning.data.table.sheet import Sheet, read_sheet
from pno_lightning.errors import InputError, require_choice, require_positive
from pno_lightning.predictors import Task
from pno_lightning.problems import Problem


class Table(ProblemData):
    """Your own history, with one row an item, from a CSV file, a Parquet file or a DataFrame.

    Args:
        path: The file; from Python, also a DataFrame.
        problem: What is decided for each instance.
        instance: The column, or columns, whose values name a row's problem-sample.
        predict: The problem's parameters to predict, each with the column of its true values.
        item: The column that names a row's item; for an edge, the columns of its two ends.
        known: Parameters that are known when deciding, each with its column or columns.
        features: The columns to predict from; by default those with no other role.
        categorical: Features whose numbers are labels, not amounts.
        max_categories: How many of a text feature's commonest values are told apart.
        item_order: The items in the order of the problem's own lists, such as its weights.
        split: A column of `train`, `val` and `test`.
        split_by: Otherwise, hold out the last instances in the `order` of their names, or
            `random` ones.
        val_share: The share of the instances for choosing the epoch.
        test_share: The share for testing.
        incomplete: Whether an instance with a gap in a target or a known parameter is an
            `error`, or one to `drop` from training and scoring.
        encoding: The text encoding of a CSV file.
        decimal: Its decimal mark, where the numbers don't show it.
        day_first: Whether 01/02/2024 is in February, where the other dates don't show it.
        batch_size: By default 32, or fewer where an epoch would have under 32 steps.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        *,
        problem: Problem,
        instance: str | list[str],
        predict: dict[str, str],
        item: str | list[str] | None = None,
        known: dict[str, str | list[str]] | None = None,
        features: list[str] | None = None,
        categorical: Sequence[str] = (),
        max_categories: int = 100,
        item_order: list[str] | list[list[str]] | None = None,
        split: str | None = None,
        split_by: Literal["order", "random"] = "order",
        val_share: float = 0.2,
        test_share: float = 0.2,
        incomplete: Literal["error", "drop"] = "error",
        encoding: str = "utf-8",
        decimal: Literal[".", ","] | None = None,
        day_first: bool | None = None,
        batch_size: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size=1 if batch_size is None else batch_size, **kwargs)
        self._sizes_batches = batch_size is None
        require_choice("split_by", split_by, ["order", "random"])
        require_choice("incomplete", incomplete, ["error", "drop"])
        require_choice("decimal", decimal or ".", ".,")
        require_positive(max_categories=max_categories)
        if min(val_share, test_share) < 0 or not val_share + test_share < 1:
            raise InputError("val_share and test_share must be 0 or more, and add up to below 1.")
        try:
            codecs.lookup(encoding)
        except LookupError:
            raise InputError(f"unknown encoding {encoding!r}. Try utf-8 or cp1252.") from None
        self.source, self.instance, self.item = path, _listed(instance), _listed(item)
        if not self.instance:
            raise InputError("instance must name at least one column.")
        self.remember(path=Path(path) if isinstance(path, str | Path) else None)
        columns = {name: _listed(given) for name, given in (known or {}).items()}
        self.parameters = Parameters(problem, predict, columns)
        self.features = None if features is None else _listed(features)
        self.categorical, self.max_categories = _listed(categorical), max_categories
        self.item_order = item_order and [_listed(each) for each in item_order]
        self.split, self.split_by, self.incomplete = split, split_by, incomplete
        self.val_share, self.test_share = val_share, test_share
        self.encoding, self.decimal, self.day_first = encoding, decimal, day_first
        self._purpose = ""

    def split_identity(self) -> tuple[str, dict[str, Any]]:
        return "Table", {}  # what was learned names the training instances themselves

    def setup(self, stage: str | None = None) -> None:
        self.adopt(getattr(self.trainer and self.trainer.lightning_module, "data_learned", None))
        purpose = stage or self._purpose or ("test" if self.learned else "fit")
        if purpose != self._purpose and (purpose in ("fit", "predict") or "predict" in self.splits):
            self.splits = {}
        self._purpose = purpose
        super().setup(stage)

    def adopt(self, learned: dict[str, Any] | None) -> None:
        if learned and learned is not self.learned and learned != self.learned:
            self.learned, self.splits = learned, {}

    def load(self) -> tuple[Task, dict[str, Samples]]:
        predicting, learned = self._purpose == "predict", self.learned or {}
        if predicting and not learned:
            raise InputError(
                "a Table predicts with the encoding that training learned. Use pno.predict, or "
                "Table.load_from_checkpoint(checkpoint, path=...)."
            )
        sheet = self._read()
        splitting = not predicting and (self._purpose == "fit" or not learned)
        instances = Instances.of(sheet, self.instance, splitting and self.split_by == "order")
        order = self.item_order or learned.get("item_order")
        layout = Layout(instances, self.item, self.parameters.problem, order)
        drop = self.incomplete == "drop" and not predicting
        labels, known, complete = self.parameters.read(layout, not predicting, drop)
        rows = np.concatenate([layout.rows[name] for name in self.parameters.predict], axis=1)
        if predicting:
            output.refuse_taken_names(sheet, self.parameters)
            members = {"predict": np.arange(len(instances))}
        else:
            prints = instances.fingerprints(_extremes(labels, rows != ABSENT))
            splits = self._splits(instances, complete, prints, splitting)
            members = {name: np.flatnonzero(splits == at) for at, name in enumerate(SPLITS)}
        if splitting:
            if self._sizes_batches:
                self.batch_size = int(np.clip(len(members["train"]) // 32, 1, 32))
            training = np.flatnonzero(splits[instances.codes] == TRAIN)
            self.learned = learned = {
                "features": learned.get("features") or self._learn_features(sheet, training),
                "item_order": layout.item_order,
                **{
                    name: sorted({*learned.get(name, []), *(prints[i] for i in members[name])})
                    for name in ("train", "val")
                },
            }
        if self.features not in (None, fitted := [rule["column"] for rule in learned["features"]]):
            raise InputError(f"the model was trained on the features {fitted}: keep them.")
        pool = torch.from_numpy(encode(sheet, learned["features"]))
        if not predicting:  # the cells are needed only to name an instance
            sheet.cells = sheet.cells.select(list(map(sheet.find, self.instance)))
        self.layout, self._members = layout, members
        rows[rows == ABSENT] = len(sheet)
        task = Task(layout.problem, [pool.shape[1]], predicts=list(self.parameters.predict))
        return task, {
            name: _RowSamples(
                pool,
                torch.from_numpy(labels[chosen]),
                torch.from_numpy(rows[chosen]),
                {key: torch.from_numpy(values[chosen]) for key, values in known.items()},
            )
            for name, chosen in members.items()
            if len(chosen)
        }

    def _read(self) -> Sheet:
        if self.source is None:
            raise InputError("Table needs a path: the file, or from Python a DataFrame.")
        wanted = [*self.instance, *self.item, *self.parameters.columns, *(self.features or [])]
        sheet = read_sheet(self.source, wanted, self.encoding)
        sheet.decimal, sheet.day_first = self.decimal, self.day_first
        return sheet

    def _splits(
        self, instances: Instances, complete: np.ndarray, prints: list[str], splitting: bool
    ) -> np.ndarray:
        """Each instance's split. One that the model has seen stays where it was."""
        splits = np.full(len(instances), TRAIN if splitting else TEST)
        if self.split is not None:
            splits = instances.marked_splits(self.split)
        splits[~complete] = DROPPED
        order = np.arange(len(instances))
        if self.split_by == "random":
            order = torch.randperm(len(instances), generator=self.generator("split")).numpy()
        if splitting:
            total = int((splits == TRAIN).sum())
            if self.split is None:
                splits = held_out(splits, order, TEST, self.test_share, total)
            if not total or VAL not in splits:
                splits = held_out(splits, order, VAL, self.val_share, total)
        for split in (VAL, TRAIN) if self.learned else ():
            seen = set((self.learned or {})[SPLITS[split]])
            splits[np.array([each in seen for each in prints]) & complete] = split
        return splits

    def _learn_features(self, sheet: Sheet, training: np.ndarray) -> list[dict[str, Any]]:
        targets = set(map(sheet.find, self.parameters.predict.values()))
        columns = self.features
        if columns is None:
            roles = [*self.instance, *self.item, *self.parameters.columns, *_listed(self.split)]
            taken = set(map(sheet.find, roles)) - set(map(sheet.find, self.categorical))
            columns = [
                header.strip()
                for place, header in enumerate(sheet.cells.column_names)
                if place not in taken | targets and header.strip()
            ]
            tell(f"Features: {', '.join(columns)}.")
        for column in columns:
            if sheet.find(column) in targets:
                raise InputError(f"{column!r} is to be predicted, so it can't be a feature too.")
        labelled = set(map(sheet.find, self.categorical))
        return [
            learn_rule(sheet, name, training, sheet.find(name) in labelled, self.max_categories)
            for name in columns
        ]

    def sample_name(self, split: str, sample: int) -> str:
        instances, number = self.layout.instances, self._members[split][sample]
        row = instances.sheet.rows[instances.first_rows[number]]
        return f"{instances.sheet.name}, {instances.name(number)} (from row {row})"

    def check_output(self, path: Path) -> None:
        if path.suffix.lower() not in (".csv", ".parquet"):
            raise InputError(f"--output must name a .csv or .parquet file, not {path}.")
        source = Path(self.source) if isinstance(self.source, str | Path) else None
        if source and source.exists() and path.exists() and path.samefile(source):
            raise InputError(f"--output {path} is the input itself. Choose another file.")

    def write_decisions(self, path: Path, decided: Columns) -> None:
        output.write(path, self.layout, self.task, decided)


@dataclass
class _RowSamples(Samples):
    """Features are shared by row, but labels go by sample: one row may hold several."""

    def labels_of(self, index: Tensor) -> Tensor:
        return self.labels[index]  # type: ignore[index]

    def label_rows(self) -> int:
        return len(self)


def _extremes(labels: np.ndarray, real: np.ndarray) -> np.ndarray:
    lowest, highest = np.where(real, labels, np.inf), np.where(real, labels, -np.inf)
    return np.stack([lowest.min(axis=1), highest.max(axis=1), real.sum(axis=1)], axis=1)


def _listed(names: Any) -> list[str]:
    listed = [] if names is None else [names] if isinstance(names, str | int) else names
    return list(map(str, listed))
