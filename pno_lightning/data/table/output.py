"""The input rows again, with their predictions and decisions."""

from pathlib import Path
from typing import Any

import numpy as np

from pno_lightning.data.samples import Columns
from pno_lightning.data.table.cells import file_decimal_marks
from pno_lightning.data.table.layout import ABSENT, Layout
from pno_lightning.data.table.parameters import Parameters
from pno_lightning.data.table.sheet import Sheet, plain_header
from pno_lightning.errors import InputError
from pno_lightning.files import as_csv, write_result
from pno_lightning.predictors import Task


def refuse_taken_names(sheet: Sheet, parameters: Parameters) -> None:
    added = {*_prediction_names(list(parameters.predict)), "decision"}
    for header in sheet.cells.column_names:
        if plain_header(header) in added:
            raise InputError(
                f"{sheet.name} has a column {header!r}, which the result adds too. Rename it."
            )


def added_columns(layout: Layout, task: Task, decided: Columns) -> dict[str, np.ndarray]:
    """One value a row; NaN where a row has none, as a cover's edges have no decision."""

    def by_row(parameter: str, values: np.ndarray) -> np.ndarray:
        column, rows = np.full(len(layout.sheet), np.nan), layout.rows[parameter]
        column[rows[rows != ABSENT]] = values[rows != ABSENT]
        return column

    problem = task.problem
    predictions = task.named(decided["prediction"].numpy()).items()
    names = _prediction_names(task.predicted)
    columns = {name: by_row(*part) for name, part in zip(names, predictions, strict=True)}
    decisions = problem.item_decisions(decided["decision"].numpy())
    own = problem.primary or problem.objective
    holder = own if own in layout.rows else task.predicted[0]
    if problem.item_names(holder) != problem.item_names(own):
        raise InputError(f"the decisions need a row for each item of {own}: add them, and `item`.")
    chosen = by_row(holder, decisions)
    return columns | {"decision": chosen.astype(int) if (chosen % 1 == 0).all() else chosen}


def as_frame(layout: Layout, task: Task, decided: Columns) -> Any:
    import pandas as pd

    frame = layout.sheet.cells.to_pandas(types_mapper=pd.ArrowDtype)
    return frame.assign(**added_columns(layout, task, decided))


def write(path: Path, layout: Layout, task: Task, decided: Columns) -> None:
    frames = {path: as_frame(layout, task, decided)}
    if others := task.problem.other_decisions(decided["decision"].numpy()):
        instances = layout.instances
        names = frames[path].iloc[
            instances.first_rows, list(map(layout.sheet.find, instances.columns))
        ]
        frames[path.with_suffix(f".others{path.suffix}")] = names.join(
            type(names)(others, index=names.index), rsuffix=" decision"
        )
    for target, frame in frames.items():
        is_parquet = path.suffix.lower() == ".parquet"
        write_result(
            target, frame.to_parquet(index=False) if is_parquet else _csv(layout.sheet, frame)
        )


def _csv(sheet: Sheet, frame: Any) -> str:
    """In the input's own dialect, so that the same spreadsheet opens it."""
    marks = {sheet.decimal} if sheet.decimal else file_decimal_marks(sheet)
    commas = marks == {","} or (not marks and sheet.separator == ";")
    text = as_csv(frame, sheet.separator or ",", "," if commas else ".", digits=12)
    return "\ufeff" * sheet.for_spreadsheets + text


def _prediction_names(parameters: list[str]) -> list[str]:
    return ["prediction"] if len(parameters) == 1 else [f"prediction_{n}" for n in parameters]
