"""Decisions as CSV, for data that has no rows of its own to add them to."""

from contextlib import suppress
from itertools import zip_longest

import numpy as np
from torch import Tensor

from pno_lightning.data.samples import Columns
from pno_lightning.errors import InputError
from pno_lightning.files import as_csv
from pno_lightning.predictors import Task
from pno_lightning.problems import LinearProblem


def decisions_as_csv(task: Task, decided: Columns, masks: Tensor | None) -> str:
    """A row for each item where a decision is one number an item, and else for each variable."""
    problem = task.problem
    has_items = list(problem.variables) in ([], ["decision"])
    if has_items or (isinstance(problem, LinearProblem) and task.predicted == [problem.objective]):
        with suppress(InputError):  # a value belongs to several variables
            return _by_item(decided, problem.item_decisions(decided["decision"]), masks)
    return _by_name(task, decided)


def _by_item(decided: Columns, decisions: Tensor, masks: Tensor | None) -> str:
    lines = ["sample,item,prediction,decision"]
    rows = decided["index"].tolist(), decided["prediction"].tolist(), decisions.tolist()
    for sample, *cells in zip(*rows, strict=True):
        present = None if masks is None else masks[sample].tolist()
        # Items beyond the decision's, such as a cover's edges, have no decision.
        for item, pair in enumerate(zip_longest(*cells)):
            if present is None or present[item % len(present)]:
                figures = ("" if cell is None else f"{cell:.12g}" for cell in pair)
                lines.append(",".join([str(sample), str(item), *figures]))
    return "\n".join(lines) + "\n"


def _by_name(task: Task, decided: Columns) -> str:
    import pandas as pd

    kinds = {
        "prediction": task.named(decided["prediction"]),
        "decision": task.problem.by_name(decided["decision"]),
    }
    samples, parts = decided["index"].numpy(), []
    for kind, named in kinds.items():
        for name, values in named.items():
            flat = values.numpy().reshape(len(samples), -1)
            rows, items = np.indices(flat.shape).reshape(2, -1)
            columns = {"sample": samples[rows], "name": name, "item": items, kind: flat.ravel()}
            parts.append(pd.DataFrame(columns))
    return as_csv(pd.concat(parts).sort_values("sample", kind="stable"), digits=12)
