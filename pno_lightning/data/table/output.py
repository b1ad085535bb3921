"""The input rows again, with their predictions and decisions."""

import contextlib
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pno_lightning.data.samples import Columns
from pno_lightning.data.table import cells, workbook
from pno_lightning.data.table.layout import Layout, Placement
from pno_lightning.data.table.names import ABSENT
from pno_lightning.data.table.parameters import Parameters
from pno_lightning.data.table.sheet import Sheet, is_text
from pno_lightning.errors import InputError
from pno_lightning.files import as_csv, write_result
from pno_lightning.predictors import Task
from pno_lightning.problems import Problem
from pno_lightning.problems.parameters import Variable

FORMATS = ".csv", ".parquet", ".xlsx"
MAX_CELLS = 2**28  # rows × variables that have none
NO_AMOUNT = r"[^\PLe]|:|^\W*0\d|^\d{16,}$"  # words, times and codes
PLAIN_NUMBER = r"^(-?(0|[1-9]\d{0,14})(\.\d+)?)?$"


def refuse_taken_names(sheet: Sheet, parameters: Parameters) -> None:
    for name in (*prediction_columns(parameters), "decision"):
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
    parameters: Parameters
    task: Task
    members: np.ndarray
    decided: Columns

    def __post_init__(self) -> None:
        layout = self.layout
        self.sheet, self.members = layout.sheet, self.members[self.decided["index"].numpy()]
        sample_of = np.full(len(layout.instances), ABSENT)
        sample_of[self.members] = np.arange(len(self.members))
        self.samples = sample_of[layout.instances.codes]  # [rows]
        self.by_row: dict[str, np.ndarray] = {}
        self.by_instance: dict[str, np.ndarray] = {}
        self._add_predictions()
        self._add_decisions(self.decided["decision"].numpy())
        if not layout.placements and len(self.sheet) == len(layout.instances):
            self.by_row, self.by_instance = self.by_row | self._repeated(), {}

    def _add_predictions(self) -> None:
        columns = iter(prediction_columns(self.parameters))
        for name, values in self.task.named(self.decided["prediction"].numpy()).items():
            if name in self.parameters.by_row:
                self.by_row[next(columns)] = self._beside_rows(self.layout.placements[name], values)
            else:
                self.by_row |= {next(columns): self._on_all_rows(own) for own in values.T}

    def _add_decisions(self, decisions: np.ndarray) -> None:
        layout, problem = self.layout, self.task.problem
        shown = np.zeros(decisions.shape[1], bool)
        if (priced := _priced_entries(problem, len(shown))) is not None:
            own = problem.parameters[problem.objective]
            placement = layout.placements.get(problem.objective)
            if placement := placement or layout.beside_rows(priced.shape, own.items):
                self.by_row["decision"] = self._beside_rows(placement, decisions[:, priced])
                shown[priced] = True
        for name, variable in problem.variables.items():
            entries = variable.places.ravel()
            placement = layout.beside_rows(variable.places.shape, variable.items)
            if placement and not (name == "decision" and name in self.by_row):
                self.by_row[self._free(name)] = self._beside_rows(placement, decisions[:, entries])
                shown[entries[placement.places[placement.places != ABSENT]]] = True
            rest = np.flatnonzero(~shown[entries]).tolist()
            labels = _entry_names(name, variable, rest)
            self.by_instance |= zip(labels, decisions.T[entries[rest]], strict=True)
        if "decision" in self.by_row and (self.by_row["decision"] % 1 == 0).all():
            self.by_row["decision"] = self.by_row["decision"].astype(int)

    def _on_all_rows(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.samples == ABSENT, np.nan, values[self.samples])

    def _repeated(self) -> dict[str, np.ndarray]:
        if len(self.by_instance) * len(self.sheet) > MAX_CELLS:
            raise InputError(
                f"{len(self.by_instance):,} variables have no row, which is too many to repeat on "
                f"{len(self.sheet):,} rows. Decide fewer instances at a time, or use `pno predict`."
            )
        return {self._free(n): self._on_all_rows(own) for n, own in self.by_instance.items()}

    def _beside_rows(self, placement: Placement, values: np.ndarray) -> np.ndarray:
        """NaN where a row has none, as a cover's edges have no decision."""
        has_one = (self.samples != ABSENT) & (placement.places != ABSENT)
        return np.where(has_one, values[self.samples, placement.places], np.nan)

    def frame(self, rows: Any = None) -> Any:
        """For Python: a variable that has no row is repeated on all of its instance's."""
        given = self._with_amounts(self._input()) if rows is None else rows
        return _joined(given, self.by_row | self._repeated())

    def _with_amounts(self, frame: Any) -> Any:
        """With numbers for the text that spells them. Names and codes, such as `007`, stay text."""
        sheet, layout = self.sheet, self.layout
        naming = set(map(sheet.find, [*layout.instances.columns, *layout.items.columns]))
        for place, header in enumerate(sheet.headers):
            if place in naming or not is_text(sheet.at(place)):
                continue
            with contextlib.suppress(InputError):  # of a column that has no use
                text = cells.plain(sheet.text(header))
                filled = text.filter(~cells.is_gap(text))
                if not len(filled) or cells.matches(filled, NO_AMOUNT).any():
                    continue
                if not (found := cells.try_numbers(sheet, header)).unreadable.any():
                    are_whole = cells.matches(text, r"^-?\d+$").all()
                    frame.isetitem(place, found.values.astype(int if are_whole else float))
        return frame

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
        taken = name in self.sheet or name in self.by_row
        return f"{name} decision" if taken else name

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

    if added and all(values.dtype == float for values in added.values()):  # one block is quicker
        block = np.array(list(added.values())).T
        new = pd.DataFrame(block, frame.index, _headers(tuple(added)), copy=False)
    else:
        new = pd.DataFrame(added, frame.index)
    return pd.concat([frame, new], axis=1)


@functools.lru_cache(16)
def _headers(names: tuple[str, ...]) -> Any:
    import pandas as pd

    return pd.Index(names)


def _priced_entries(problem: Problem, width: int) -> np.ndarray | None:
    """The entry of a decision that each of the objective's values belongs to, if each has one."""
    if not problem.objective:
        return None
    try:
        return problem.item_decisions(np.arange(width))
    except InputError:
        return None


def _entry_names(name: str, variable: Variable, places: list[int]) -> list[str]:
    shape = variable.places.shape
    if variable.names or not shape or not places:
        return [(variable.names or [name])[place] for place in places]
    if variable.items:
        every = Placement(variable.places, variable.places.size, variable.items).labels()
        labels = [every[place] for place in places]
    else:
        labels = [
            ",".join(map(str, index)) for index in np.transpose(np.unravel_index(places, shape))
        ]
    return labels if name == "decision" else [f"{name}[{label}]" for label in labels]


def prediction_columns(parameters: Parameters) -> list[str]:
    names = [
        own
        for name, columns in parameters.predict.items()
        for own in (columns if len(columns) > 1 else [name])
    ]
    return ["prediction"] if len(names) == 1 else [f"prediction_{name}" for name in names]
