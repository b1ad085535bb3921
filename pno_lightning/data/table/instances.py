"""Which rows form an instance, and which instances are left out."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pno_lightning.data.table import cells
from pno_lightning.data.table.chronology import in_time, naming, require_clear_order
from pno_lightning.data.table.dates import Reading
from pno_lightning.data.table.periods import Periods
from pno_lightning.data.table.sheet import Sheet, first, some

TOTALS = ["total", "totals", "grand total", "subtotal", "sum"]


@dataclass
class Instances:
    """Numbered in the order of their names, so that the order of the rows doesn't matter.

    Args:
        named_by: The columns that name an instance, besides its period.
        periods: The rows' periods, if the table has a column of times.
        order_matters: Whether names with no clear place in time are an error.
        trained: How training read the columns of dates.
    """

    sheet: Sheet
    named_by: list[str]
    periods: Periods | None
    order_matters: bool
    trained: dict[str, Reading]
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        namings = {self.periods.column: self.periods.naming()} if self.periods else {}
        for column in self.named_by:
            _refuse_unnamed(self.sheet, column)
            trained = self.trained.get(column)
            namings[column] = naming(self.sheet, column, self.order_matters, trained)
        self.columns, self.keys = list(namings), [each.keys for each in namings.values()]
        self.readings = {column: each.reading for column, each in namings.items() if each.reading}
        self.codes = cells.joint_codes([keys.codes for keys in self.keys])  # [rows]
        self.first_rows = cells.first_rows(self.codes)  # [instances]
        self._namings = list(namings.values())
        if self.order_matters:
            require_clear_order(self.sheet, namings, np.sort(self.first_rows))
        self.kept = np.ones(len(self), bool)
        self.droppable = np.zeros(len(self), bool)  # where a fault drops it, and is no error
        self.droppable_for_clocks = False  # whether a day of 23 or 25 hours may go unasked
        self.remedy = ""  # how to have faulty instances dropped

    def __len__(self) -> int:
        return len(self.first_rows)

    @cached_property
    def in_time(self) -> np.ndarray:
        """The instances, from the earliest to the latest."""
        return in_time(self._namings)[self.first_rows].argsort(kind="stable")

    def name(self, instance: int) -> str:
        row = self.first_rows[instance]
        period = [f"{self.periods.period} {self.periods.name(row)}"] if self.periods else []
        return ", ".join(period + [f"{c} {self.sheet.cell(row, c)}" for c in self.named_by])

    def listed(self, instances: np.ndarray) -> str:
        return some(map(self.name, instances), len(instances), "; ")

    def plain_names(self) -> list[str]:
        """Names that stay the same however a file spells them."""
        parts = [
            cells.canonical(keys.names).take(keys.codes[self.first_rows]) for keys in self.keys
        ]
        return pc.binary_join_element_wise(*parts, "\n").to_pylist()

    def holding(self, rows: np.ndarray) -> np.ndarray:
        """Which instances have any of these rows."""
        return np.bincount(self.codes[rows], minlength=len(self)) > 0

    def drop(self, faulty: np.ndarray, reason: str) -> None:
        if len(dropped := np.flatnonzero(faulty & self.kept)):
            self.notes.append(
                f"Left out {len(dropped):,} instance(s) {reason}: {self.listed(dropped)}."
            )
            self.kept &= ~faulty

    def drop_if_allowed(self, faulty: np.ndarray, reason: str) -> np.ndarray:
        """Drop the faulty instances that may go, and return those that are an error."""
        if faulty.any() and (self.kept & ~faulty).any():  # else the fault is in the settings
            self.drop(faulty & self.droppable, reason)
        return faulty & self.kept

    def first_faulty(self, rows: np.ndarray, reason: str) -> int | None:
        """Likewise for a flag on each row: the first one that is an error."""
        if not rows.any():
            return None
        return first(rows & self.drop_if_allowed(self.holding(rows), reason)[self.codes])

    def constant(self, column: str, values: np.ndarray) -> np.ndarray:
        """One value for each instance, from those of its rows that have one."""
        return self.shared(column, values, self.codes, len(self), "")

    def shared(
        self, column: str, values: np.ndarray, groups: np.ndarray, count: int, within: str
    ) -> np.ndarray:
        """Likewise for groups of an instance's rows. A row of group -1 is in none."""
        filled = np.flatnonzero(~np.isnan(values) & (groups >= 0))
        source = np.full(count, -1)
        source[groups[filled[::-1]]] = filled[::-1]
        differs = values[filled] != values[source[groups[filled]]]
        if (place := first(differs & self.kept[self.codes[filled]])) is not None:
            row, other = filled[place], source[groups[filled[place]]]
            raise self.sheet.fault(
                row,
                column,
                f"{self.sheet.cell(row, column)!r} differs from {self.sheet.cell(other, column)!r} "
                f"in row {self.sheet.rows[other]}, but must be the same throughout "
                f"{self.name(self.codes[row])}{within}.",
            )
        return np.where(source < 0, np.nan, values[source])


def _refuse_unnamed(sheet: Sheet, column: str) -> None:
    encoded = sheet.text(column).dictionary_encode()
    faults = {
        "it is empty, but must name the row's instance. If cells are merged, unmerge them and "
        "fill the name down.": ["", "?", "#n/a"],
        "this looks like a row of totals. Remove it.": TOTALS,
    }
    for cause, names in faults.items():
        found = cells.flags(pc.is_in(cells.plain(encoded.dictionary), pa.array(names)))
        if (row := first(found[encoded.indices])) is not None:
            raise sheet.fault(row, column, cause)
