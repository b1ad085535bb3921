"""Features and true values as researchers hold them: arrays, tensors or a torch Dataset."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data import row_identity
from pno_lightning.data.array_arguments import (
    SPLITS,
    by_row,
    checksum,
    chosen_rows,
    column_labels,
    in_trained_order,
    known_rows,
    overridden,
    predicted_names,
    require_axes,
    require_known,
)
from pno_lightning.data.base import ProblemData
from pno_lightning.data.rows import Rows, RowSamples, stored
from pno_lightning.data.samples import Samples
from pno_lightning.errors import InputError, require_choice
from pno_lightning.predictors import Task
from pno_lightning.predictors.task import Scaling
from pno_lightning.problems import Problem


class Arrays(ProblemData):
    """Your own samples, one to a row, from NumPy arrays, tensors, `.npy` files or a `Dataset`.

    Args:
        features: `[N, p]` for features of the whole sample, which may also be images or
            sequences, or `[N, n, p]` for features of each item. A `Dataset` gives a sample's
            features, or a tuple of its features and targets, and is read a batch at a time.
        targets: The true values of the predicted parameter, `[N, n]`; for several parameters,
            a mapping from their names.
        problem: What is decided for each sample.
        predict: The parameter that `targets` holds; by default the one that is neither fixed
            nor `known`.
        known: Parameters that are known when deciding, each with a row for every sample or as
            one number. `mask` marks the real items where sizes vary.
        splits: The rows for `train`, `val` and `test`, as indices, slices or masks. By default
            the first rows train, the next validate and the last test.
        decisions: Observed decisions in place of `targets`, for `FenchelYoung` to imitate.
        features_of: Whether features belong to the `sample` or to each `item`. By default they
            are the items' if there are three axes or more, and the second has the targets' length.
        val_share: Without `splits`, the share of the rows for choosing the epoch.
        test_share: Without `splits`, the share for testing.
        scaling: Whether our own predictors standardise `each` feature, all `together`, or `none`.
        classes: The values that a target can take, ascending, for a classifier to predict.

    Example:
        >>> import pno_lightning as pno
        >>> x = np.random.default_rng(0).normal(size=(100, 5))
        >>> data = Arrays(x, np.exp(x[:, :3]), problem=pno.Knapsack([2, 3, 4], capacity=5))
        >>> [len(data.samples(split)) for split in ("train", "val", "test")]
        [60, 20, 20]
    """

    def __init__(
        self,
        features: Any,
        targets: Any = None,
        *,
        problem: Problem,
        predict: str | list[str] | None = None,
        known: dict[str, Any] | None = None,
        splits: dict[str, Any] | None = None,
        decisions: Any = None,
        features_of: Literal["sample", "item"] | None = None,
        val_share: float = 0.2,
        test_share: float = 0.2,
        scaling: Scaling = "each",
        classes: list[float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not isinstance(problem, Problem):
            raise InputError(f"problem must be a Problem, such as Knapsack(...), not {problem!r}.")
        require_choice("features_of", features_of or "item", ["sample", "item"])
        if min(val_share, test_share) < 0 or not val_share + test_share < 1:
            raise InputError("val_share and test_share must be 0 or more, and add up to below 1.")
        if targets is not None and decisions is not None:
            raise InputError("give targets or decisions, not both: targets give their own optima.")
        given = {"features": features, "targets": targets, "decisions": decisions}
        given |= {"known": known, "splits": splits}
        self._remember(**{name: stored(value) for name, value in given.items()})
        self._given, self._checksums = given, checksum(given)
        self.problem, self.features_of, self.scaling = problem, features_of, scaling
        self.classes = classes
        self.val_share, self.test_share = val_share, test_share
        self._features, self._columns = Rows(features), column_labels(features)
        self._frame = features if self._columns else None
        count = len(self._features)
        self._predicted = predicted_names(problem, predict, targets, known or {})
        self._known = {
            name: known_rows(problem, name, v, count) for name, v in (known or {}).items()
        }
        if targets is not None and not isinstance(targets, Mapping):
            if len(self._predicted) > 1:
                raise InputError(f"give targets as a mapping from the names {self._predicted}.")
            targets = {self._predicted[0]: targets}
        self._targets = targets and [
            by_row(f"the target {name}", targets[name], count) for name in self._predicted
        ]
        self._decisions = None if decisions is None else by_row("decisions", decisions, count)
        self._chosen = None if splits is None else chosen_rows(splits, count)
        self._earlier: dict[str, Any] | None = None  # what the model learned from other data
        self._stage: str | None = None
        self._has_new_model, self._is_own = True, False  # whether it was fitted on these arrays
        self._for_training = True  # else all rows that the model hasn't seen are for testing
        self._prints: dict[str, np.ndarray] | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        is_data = name in ("features", "targets", "decisions", "known", "predict")
        if is_data and type(self) is Arrays:
            raise InputError(f"the {name} of Arrays can't be assigned. Make new Arrays with them.")
        super().__setattr__(name, value)

    def split_identity(self) -> tuple[str, dict[str, Any]]:
        return "Arrays", {}  # what was learned names the training rows themselves

    def adopt(self, learned: dict[str, Any] | None) -> None:
        self._has_new_model = learned is None
        if (earlier := (learned or {}).get("arrays")) is None:
            return
        self._is_own = learned == self.learned
        if earlier != self._earlier and not (self._is_own and self._for_training):
            self._earlier, self.splits = earlier, {}

    def setup(self, stage: str | None = None) -> None:
        self._stage = stage or self._stage
        if stage and self._checksums != checksum(self._given):
            raise InputError("the arrays have changed since Arrays read them. Make new Arrays.")
        if stage == "predict" and self._earlier:
            require_known(self.problem, self._known, self._earlier.get("known", {}))
        if stage == "fit" and self._has_new_model and self._earlier is not None:
            self._earlier, self.splits = None, {}
        for_training = self._stage == "fit" or self._is_own or self._earlier is None
        if for_training != self._for_training:
            self._for_training, self.splits = for_training, {}
        super().setup(stage)

    def load(self) -> tuple[Task, dict[str, Samples]]:
        frame = in_trained_order(self._frame, (self._earlier or {}).get("columns"))
        if (columns := column_labels(frame)) != self._columns:
            self._features, self._columns, self._prints = Rows(frame), columns, None
        if self._prints is None:
            self._read()
        task, count = self._task_of_the_arrays(), len(self._features)
        parts = [part.reshape(count, -1) for part in self._targets or []]
        labels = torch.zeros(()).expand(count, sum(self._widths()))
        if parts:
            labels = parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
        self._members = self._split_rows()
        return task, {
            split: RowSamples(
                self._features.select(rows, task.feature_shape),  # type: ignore[arg-type]
                labels[rows],
                known={name: value[rows] for name, value in self._known.items()},
                observed=None if self._decisions is None else self._decisions[rows].flatten(1),
            )
            for split, rows in self._members.items()
        }

    def _read(self) -> None:
        """The one pass over all rows, which checks them and tells them apart."""
        prints, carried, last = [], [], []
        for first, features, targets in self._features.chunks():
            if not (finite := features.reshape(len(features), -1).isfinite().all(dim=1)).all():
                raise InputError(
                    f"row {first + int(finite.int().argmin())} of the features has NaN or "
                    "infinity. Fill in or drop it."
                )
            prints.append(row_identity.prints_of(features))
            last.append(features.reshape(len(features), -1)[:, -1].clone())
            if targets is not None:
                carried.append(targets)
        if carried and self._targets is None and self._decisions is None:
            if len(self._predicted) > 1:
                raise InputError(f"give targets as a mapping from the names {self._predicted}.")
            self._targets = [by_row("the targets", torch.cat(carried), len(self._features))]
        outcomes = self._targets or [self._decisions]
        self._prints = {}
        if outcomes[0] is not None:
            outcome = torch.cat([part.reshape(len(part), -1) for part in outcomes], dim=1)
            self._prints = row_identity.identify(np.concatenate(prints), features, outcome)
            self._trace = row_identity.trace_of(torch.cat(last), outcome)

    def _widths(self) -> list[int]:
        if self._targets:
            return [math.prod(part.shape[1:]) for part in self._targets]
        if self._decisions is not None:
            declared = self.problem.parameters
            return [declared[name].size or self._decisions[0].numel() for name in self._predicted]
        if self._earlier is None:
            raise InputError("Arrays needs targets to train on, or observed decisions.")
        return self._earlier["widths"]

    def _task_of_the_arrays(self) -> Task:
        shape, widths = self._features.shape, self._widths()
        for name, width in zip(self._predicted, widths, strict=True):
            if (size := self.problem.parameters[name].size) not in (None, width):
                raise InputError(
                    f"the target {name} has {width} numbers a sample, but the problem has {size}."
                )
        for name, part in zip(self._predicted, self._targets or [], strict=False):
            require_axes(self.problem, name, tuple(part.shape[1:]))
        # Items lie along the second axis, or along the targets' own, as the cells of a map do.
        layouts = [[sum(widths)], *([list(self._targets[0].shape[1:])] if self._targets else [])]
        fitting = [a for a in layouts if shape[: len(a)] == a and math.prod(a) == sum(widths)]
        axes = len(fitting[0]) if fitting else 0
        owner = self.features_of or (self._earlier or {}).get("features_of")
        self._owner = owner or ("item" if 0 < axes < len(shape) else "sample")
        if self._owner == "item" and not axes:
            raise InputError(
                f"features of each item must be [N, {sum(widths)}, ...] like the targets, but "
                f"they are {[len(self._features), *shape]}."
            )
        shared = self._owner == "sample"
        return Task(
            self.problem,
            (shape or [1]) if shared else shape[axes:],
            pairing="shared" if shared else "none",
            classes=self.classes,
            scaling=self.scaling,
            predicts=self._predicted,
            widths=widths if shared or len(widths) > 1 else None,
            fold_items=True,
            has_truth=self._decisions is None,
        )

    def _split_rows(self) -> dict[str, Tensor]:
        count = len(self._features)
        if not self._prints:
            return {"predict": torch.arange(count)}
        before = self._earlier or {}
        traces = before.get("traces", [])
        seen = {
            split: row_identity.among(self._prints, before.get(split, {}))
            | row_identity.in_step(self._trace, traces, SPLITS.index(split))
            for split in ("val", "train")
        }
        if self._chosen is None:
            members = self._rows_in_order(seen)
        else:
            members = self._chosen
            for split, earlier in (("val", "train"), ("test", "train"), ("test", "val")):
                rows = members.get(split, torch.arange(0)).numpy()
                if len(used := rows[seen[earlier][rows]]):
                    raise InputError(
                        f"row {used[0]} is in the {split} split, but the model had it in its "
                        f"{earlier} split, as it had {len(used) - 1} more. Leave them out."
                    )
        if self._for_training:
            record: dict[str, Any] = {"features_of": self._owner, "widths": self._widths()}
            record["columns"] = self._columns or before.get("columns")
            record["known"] = overridden(self.problem, self._known)
            split_of = np.full(count, SPLITS.index("test"))
            for split in seen:
                rows = members.get(split, torch.arange(0)).numpy()
                record[split] = row_identity.recorded(self._prints, rows, before.get(split, {}))
                split_of[rows] = SPLITS.index(split)
            trace = row_identity.recorded_trace(self._trace, split_of)
            record["traces"] = list(dict.fromkeys([*traces, trace]))
            self.learned = {"arrays": record}
        return members

    def _rows_in_order(self, seen: dict[str, np.ndarray]) -> dict[str, Tensor]:
        """A row that the model has seen stays in its split. Other rows test a fitted model."""
        count = len(self._features)
        split_of = np.full(count, SPLITS.index("test"))
        if self._for_training:
            val, test = (
                max(round(share * count), share > 0) for share in (self.val_share, self.test_share)
            )
            if val + test >= count:
                raise InputError(f"{count} rows are too few to split. Give more, or give splits.")
            split_of = np.repeat(range(len(SPLITS)), [count - val - test, val, test])
        for split, rows in seen.items():
            split_of[rows] = SPLITS.index(split)
        members = {split: np.flatnonzero(split_of == at) for at, split in enumerate(SPLITS)}
        return {split: torch.from_numpy(rows) for split, rows in members.items() if len(rows)}

    def samples(self, split: str, epoch: int = 0) -> Samples:
        self.setup()
        is_split_by_us = self._chosen is None and not self._for_training
        if split == "test" and is_split_by_us and not self.splits.keys() - {"train", "val"}:
            raise InputError("no row is left to test on: the model has seen all of these.")
        return super().samples(split, epoch)

    def sample_name(self, split: str, sample: int) -> str:
        return f"row {int(self._members[split][sample])} of the arrays (counting from 0)"
