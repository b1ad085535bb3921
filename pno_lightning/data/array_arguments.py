"""The arguments of `Arrays`, checked and brought to one form."""

import math
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data.rows import as_numbers
from pno_lightning.errors import InputError, require_choice
from pno_lightning.problems import BipartiteMatching, Problem
from pno_lightning.problems.names import Family
from pno_lightning.problems.parameters import checked_values, open_names

SPLITS = "train", "val", "test"
CHECKED_NUMBERS = 2**22  # of a larger array, only evenly spaced rows are watched for changes


def checksum(source: Any) -> Any:
    """Changes when an array or a file is overwritten. A `Dataset` may vary, and isn't watched."""
    if isinstance(source, Mapping):
        return list(map(checksum, source.values()))
    if isinstance(source, str | os.PathLike):
        status = Path(source).stat() if Path(source).is_file() else None
        return status and (status.st_size, status.st_mtime_ns)
    if not isinstance(source, np.ndarray | Tensor) or not source.ndim:
        return None
    rows = source[:: 1 + math.prod(source.shape) // CHECKED_NUMBERS]
    if isinstance(rows, Tensor):
        rows = rows.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
    return None if rows.dtype.kind not in "biuf" else zlib.crc32(np.ascontiguousarray(rows).data)


def predicted_names(
    problem: Problem, predict: Any, targets: Any, known: dict[str, Any]
) -> list[str]:
    names = [predict] if isinstance(predict, str) else list(predict or [])
    if isinstance(targets, Mapping):
        if names and set(names) != set(targets):
            raise InputError(f"predict names {names}, but targets has {list(targets)}.")
        names = names or list(targets)
    for name in [*names, *known]:
        require_choice("parameter", name, [*problem.parameters, "mask"])
    unset = open_names(problem.parameters, [*names, *known])
    if not names and len(unset) == 1:
        return unset
    if twice := set(names) & set(known):
        raise InputError(f"{twice.pop()} can't be both predicted and known.")
    if unset or not names:
        raise InputError(
            f"{' and '.join(unset) or 'no parameter'} of the problem must be given: name the one "
            "that the targets hold with predict=, and give the others under known=."
        )
    return names


def by_row(name: str, values: Any, count: int) -> Tensor:
    numbers = as_numbers(name, values)
    if numbers.shape[:1] != (count,):
        raise InputError(
            f"{name} has shape {list(numbers.shape)}, but needs a row for each of the {count} "
            "samples."
        )
    numbers = numbers if numbers.dim() > 1 else numbers[:, None]
    if not (finite := numbers.flatten(1).isfinite().all(dim=1)).all():
        row = int(finite.int().argmin())
        raise InputError(f"row {row} of {name} has NaN or infinity. Fill in or drop it.")
    return numbers if numbers.dtype == torch.float32 else numbers.double()


def batch_first(problem: Problem, name: str, values: Any, count: int) -> Any:
    """`values` as one row for all `count` samples, if they can only be a single sample's."""
    declared = problem.parameters.get(name)
    if declared is None or declared.choices is not None or not hasattr(values, "__len__"):
        return values
    numbers = values if isinstance(values, Tensor) else as_numbers(name, values)
    if not numbers.dim() or len(numbers) in (1, count):
        return values
    is_list = declared.shape is None and declared.per_item and numbers.dim() == 1
    return numbers[None] if is_list or numbers.shape == declared.shape else values


def column_labels(features: Any) -> list[str] | None:
    """A DataFrame's, unless they only count its columns."""
    labels = list(map(str, getattr(features, "columns", ())))
    return None if labels == list(map(str, range(len(labels)))) else labels


def in_trained_order(features: Any, trained: list[str] | None) -> Any:
    """A DataFrame's columns as training had them. Anything else goes by position."""
    labels = column_labels(features)
    if not (labels and trained) or labels == trained:
        return features
    if any(labels.count(label) != 1 for label in trained) or len(set(trained)) < len(trained):
        raise InputError(
            f"the model was trained on the columns {trained}, but the features have {labels}. "
            "Rename them, or give a plain array to go by position."
        )
    return features[[features.columns[labels.index(label)] for label in trained]]


def known_rows(problem: Problem, name: str, values: Any, count: int) -> Tensor:
    declared = problem.parameters.get(name)
    if declared is not None and declared.choices is not None:  # such as the names of vertices
        values = checked_values(name, declared, values)
    numbers = batch_first(problem, name, torch.atleast_1d(as_numbers(name, values)), count)
    if len(numbers) not in (1, count):
        raise InputError(
            f"the known {name} has shape {list(numbers.shape)}, but needs a row for each of the "
            f"{count} samples, or one row for all."
        )
    return numbers.expand(count, *numbers.shape[1:])


def overridden(problem: Problem, known: Mapping[str, Tensor]) -> dict[str, Any]:
    """The known parameters that replace the problem's own values, with a checksum of those."""
    found = {}
    for name, rows in known.items():
        declared = problem.parameters.get(name)
        if declared is None or declared.is_open:
            continue
        own, flat = declared.value, rows.reshape(len(rows), -1)
        if own is None or own.size != flat.shape[1] or not np.allclose(flat, own.ravel(), 1e-6, 0):
            found[name] = checksum(own)
    return found


def require_known(problem: Problem, given: Mapping[str, Any], trained: dict[str, Any]) -> None:
    """Refuse to fall back on a value that training replaced, since it may be a placeholder.

    Args:
        trained: What `overridden` gave for the training data.
    """
    for name, own in trained.items():
        declared = problem.parameters.get(name)
        if given.get(name) is None and declared and checksum(declared.value) == own:
            raise InputError(
                f"{name} was known for each sample in training, so give it here too. Without it, "
                "the decisions would be for the number that the model was written with."
            )


def require_axes(problem: Problem, name: str, shape: tuple[int, ...]) -> None:
    """Refuse a sample's targets that have several axes, but other ones than their parameter's."""
    given = tuple(side for side in shape if side != 1)
    if len(given) < 2:
        return
    declared = problem.parameters[name]
    expected = declared.shape or ()
    if isinstance(problem, BipartiteMatching):
        expected = problem.left, problem.right
    elif len(expected) < 2 and declared.items:  # a Gurobi model's matrix shows only in its names
        cells = {at: item for item, at in declared.items.items() if len(item) == len(shape)}
        if len(cells) == declared.size:
            expected = Family([], [cells[at] for at in sorted(cells)]).shape
    sides = tuple(side for side in expected if side != 1)
    if len(sides) > 1 and sides != given:
        raise InputError(
            f"the target {name} has shape {list(shape)} for a sample, but the problem's is "
            f"{list(expected)}. Put its axes in that order."
        )


def chosen_rows(splits: Mapping[str, Any], count: int) -> dict[str, Tensor]:
    members: dict[str, np.ndarray] = {}
    for split, given in splits.items():
        require_choice("split", split, SPLITS)
        index = given if isinstance(given, slice) else as_numbers(split, given).numpy()
        try:
            rows = np.arange(count)[index] if isinstance(index, slice) or index.size else index
        except IndexError as error:
            raise InputError(f"the {split} split doesn't fit {count} rows: {error}.") from None
        if rows.ndim != 1:
            raise InputError(f"the {split} split must be a list of rows, a slice or a mask.")
        for other, taken in members.items():
            if len(both := np.intersect1d(rows, taken)):
                raise InputError(
                    f"the {other} and {split} splits overlap in {len(both)} rows, the first of "
                    f"which is {both[0]}. A row belongs to one split."
                )
        if len(rows):
            members[split] = rows
    if not members:
        raise InputError("splits names no rows. Leave it out to split the rows in their order.")
    return {split: torch.from_numpy(rows) for split, rows in members.items()}
