"""The input rows again, with their predictions and decisions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pno_lightning.data.samples import Columns
from pno_lightning.data.table import cells, workbook
from pno_lightning.data.table.layout import Layout, Placement
from pno_lightning.data.table.names import ABSENT
from pno_lightning.data.table.sheet import Sheet
from pno_lightning.errors import InputError
from pno_lightning.files import as_csv, write_result
from pno_lightning.predictors import Task

FORMATS = ".csv", ".parquet", ".xlsx"
PLAIN_NUMBER = r"^(-?(0|[1-9]\d{0,14})(\.\d+)?)?$"


def refuse_taken_names(sheet: Sheet, predicted: list[str]) -> None:
    for name in (*_prediction_names(predicted), "decision"):
        if name in sheet:
            header = sheet.headers[sheet.find(name)]
            raise InputError(
                f"{sheet.name} has a column {header!r}, which the result adds too. Rename it."
            )


def others_path(path: Path) -> Path:
    return path.with_suffix(f".others{path.suffix}")


@dataclass
class Result:
    """What was decided, beside the rows that it was decided for.

    Args:
        members: The instance of each sample that was decided.
    """

    layout: Layout
    task: Task
    members: np.ndarray
    decided: Columns

    def __post_init__(self) -> None:
        layout, task, problem = self.layout, self.task, self.task.problem
        self.sheet, self.members = layout.sheet, self.members[self.decided["index"].numpy()]
        sample_of = np.full(len(layout.instances), ABSENT)
        sample_of[self.members] = np.arange(len(self.members))
        self.samples = sample_of[layout.instances.codes]  # [rows]
        predictions = task.named(self.decided["prediction"].numpy()).items()
        self.by_row = {
            column: self._beside_rows(layout.placements[name], values)
            for column, (name, values) in zip(
                _prediction_names(task.predicted), predictions, strict=True
            )
        }
        decisions = self.decided["decision"].numpy()
        own = problem.primary or problem.objective
        holder = own if own in layout.placements else task.predicted[0]
        if problem.item_names(holder) != problem.item_names(own):
            raise InputError(
                f"the decisions need a row for each item of {own}: add them, and `item`."
            )
        chosen = self._beside_rows(layout.placements[holder], problem.item_decisions(decisions))
        self.by_row["decision"] = _whole_if_all_are(chosen)
        self.by_instance = problem.other_decisions(decisions)

    def _beside_rows(self, placement: Placement, values: np.ndarray) -> np.ndarray:
        """NaN where a row has none, as a cover's edges have no decision."""
        has_one = (self.samples != ABSENT) & (placement.places != ABSENT)
        return np.where(has_one, values[self.samples, placement.places], np.nan)

    def frame(self, rows: Any = None) -> Any:
        """For Python: a variable that has no row is repeated on all of its instance's."""
        repeated = {
            self._free(name): np.where(self.samples == ABSENT, np.nan, values[self.samples])
            for name, values in self.by_instance.items()
        }
        return _joined(self._input() if rows is None else rows, self.by_row | repeated)

    def write(self, path: Path) -> None:
        suffix, instances = path.suffix.lower(), self.layout.instances
        given = self._input(numbers=suffix == ".xlsx")
        frames = {path: _joined(given, self.by_row)}
        if self.by_instance:
            places = list(map(self.sheet.find, instances.columns))
            names = given.iloc[instances.first_rows[self.members], places]
            added = {
                f"{name} decision" if name in names else name: values
                for name, values in self.by_instance.items()
            }
            frames[others_path(path)] = _joined(names, added)
        writers = {
            ".csv": self._csv,
            ".parquet": lambda frame: frame.to_parquet(index=False),
            ".xlsx": workbook.written,
        }
        for target, frame in frames.items():
            write_result(target, writers[suffix](frame))

    def _free(self, name: str) -> str:
        return f"{name} decision" if name in self.sheet else name

    def _input(self, numbers: bool = False) -> Any:
        """With `numbers`, text that was read as plain numbers becomes numbers."""
        import pandas as pd

        frame = self.sheet.cells.to_pandas(types_mapper=pd.ArrowDtype)
        if numbers and self._decimal_mark() == ".":
            for place in self.sheet.numeric & set(range(frame.shape[1])):
                if cells.matches(self.sheet.text(self.sheet.headers[place]), PLAIN_NUMBER).all():
                    frame.isetitem(place, cells.numbers(self.sheet, self.sheet.headers[place]))
        return frame

    def _decimal_mark(self) -> str:
        sheet = self.sheet
        marks = {sheet.decimal} if sheet.decimal else cells.file_decimal_marks(sheet)
        return "," if marks == {","} or (not marks and sheet.separator == ";") else "."

    def _csv(self, frame: Any) -> str:
        """In the input's own dialect, so that the same spreadsheet opens it."""
        text = as_csv(frame, self.sheet.separator or ",", self._decimal_mark(), digits=12)
        return "\ufeff" * self.sheet.for_spreadsheets + text


def _joined(frame: Any, added: dict[str, np.ndarray]) -> Any:
    import pandas as pd

    return pd.concat([frame, pd.DataFrame(added, index=frame.index)], axis=1)


def _whole_if_all_are(values: np.ndarray) -> np.ndarray:
    return values.astype(int) if (values % 1 == 0).all() else values


def _prediction_names(parameters: list[str]) -> list[str]:
    return ["prediction"] if len(parameters) == 1 else [f"prediction_{n}" for n in parameters]
